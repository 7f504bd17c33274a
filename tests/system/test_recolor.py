"""A running program's pages follow `cachex recolor`, the readings and the host."""

import ctypes
import json
import mmap
import os
import re
import signal
import subprocess
import sys
import time
from pathlib import Path

import pytest
from colored_runs import AT_ONCE, EXERCISER, busy_python, keeper_of, reported

import inspection
from harness import CACHEX, process_status, running, wait_for
from inspection import PAGE

# Far above chance, and far below what scripts/bench measures.
MOST = 0.8


def recolor(pid, *flags, prefix=(), binary=CACHEX):
    command = [*prefix, binary, "recolor", str(pid), *flags]
    return subprocess.run(command, check=False, capture_output=True, text=True, timeout=120)


def await_placed(pid):
    def is_attached():
        return "SYSV" in Path(f"/proc/{pid}/maps").read_text()

    wait_for(is_attached, "the program")


def await_colors(program, wanted):
    wait_for(lambda: program.share_in_order(wanted) > MOST, f"colors {wanted}", every=0.3)


def test_pages_move_and_no_byte_changes():
    with inspection.writers([CACHEX, "run", "--"], 4, threads=2) as program:
        for listed, wanted in (("1,4,6", [1, 4, 6]), ("2-3", [2, 3]), ("5", [5])):
            done = recolor(program.pid, f"--colors={listed}", AT_ONCE)
            assert done.returncode == 0, done.stderr
            assert re.search(f"colors? {listed}", done.stdout)
            await_colors(program, wanted)
        wrong, written, _ = program.findings()
        assert wrong == 0 < written
        assert process_status(program.pid)["THP_enabled"] == "0"


def huge_mebibytes(pid):
    rollup = Path(f"/proc/{pid}/smaps_rollup").read_text()
    return int(re.search(r"AnonHugePages: +(\d+)", rollup)[1]) // 1024


def can_collapse():
    with mmap.mmap(-1, 4 << 20, flags=mmap.MAP_PRIVATE) as memory:
        memory.write(b"x" * len(memory))
        try:
            memory.madvise(25)  # MADV_COLLAPSE
        except OSError:
            return False
    return True


@pytest.mark.skipif(not can_collapse(), reason="needs MADV_COLLAPSE")
def test_memory_in_use_gets_huge_pages_which_recoloring_splits():
    with inspection.writers([CACHEX, "run", "--huge-pages", "--"], 8, threads=1) as program:
        wait_for(lambda: huge_mebibytes(program.pid) >= 6, "huge pages")
        assert recolor(program.pid, "--colors=0-3", AT_ONCE).returncode == 0
        await_colors(program, range(4))
        assert program.findings()[0] == 0


def test_by_default_cold_memory_is_left_alone_and_is_no_warning():
    report, warnings = reported("--", *busy_python(64, seconds=1))
    assert report["uncolored_by_cause"]["cold"] > 12288
    assert (report["huge_pages_made"], warnings) == (0, "")


def test_hottest_follows_the_readings(tmp_path):
    palette, _ = reported("--", "true")

    def publish(hottest):
        lines = [
            "cachex_probe_up 1",
            f"cachex_probe_last_success_timestamp_seconds {time.time()}",
            f"cachex_colors {palette['colors']}",
            f"cachex_palette_epoch {palette['palette_epoch']}",
            *(
                f'cachex_color_eviction_rate{{llc="0",color="{c}"}} {900 if c in hottest else 90}'
                for c in range(palette["colors"])
            ),
        ]
        (tmp_path / "new").write_text("\n".join(lines))
        (tmp_path / "new").replace(tmp_path / "metrics")

    publish([1, 2])
    flags = [AT_ONCE, "--colors=hottest:2", f"--metrics={tmp_path}/metrics"]
    with inspection.writers([CACHEX, "run", *flags, "--"], 2, threads=1) as program:
        publish([2, 7])
        wait_for(lambda: program.share_in_order([2, 7]) > MOST, "the new colors", every=3)


def test_filters_that_the_host_has_moved_are_made_again():
    libc = ctypes.CDLL(None)
    libc.shmat.restype = ctypes.c_void_p
    with inspection.writers([CACHEX, "run", AT_ONCE, "--colors=0-1", "--"], 2, 1) as program:
        maps = Path(f"/proc/{program.pid}/maps").read_text()
        start, end, segment = re.search(r"(\w+)-(\w+) r--s \S+ \S+ (\d+) +/SYSV", maps).groups()
        # Dropping the filters' pages gives them other frames, as a host can.
        plan = libc.shmat(int(segment), None, 0)
        size = ctypes.c_size_t(int(end, 16) - int(start, 16) - PAGE)
        assert libc.madvise(ctypes.c_void_p(plan + PAGE), size, mmap.MADV_REMOVE) == 0
        libc.shmdt(ctypes.c_void_p(plan))
        wait_for(lambda: recolor(program.pid, "--colors=4-7").returncode == 0, "the keeper")
        await_colors(program, range(4, 8))


def test_the_report_has_the_last_colors_and_an_idle_program_is_not_waited_for(tmp_path):
    script = "import sys; print(flush=True); sys.stdin.read(); sum(range(10**7))"
    command = [CACHEX, "run", f"--report={tmp_path}/report", "--", sys.executable, "-c", script]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as supervisor:
        supervisor.stdout.readline()
        done = recolor(supervisor.pid, "--colors=3")
    assert done.returncode == 0
    assert "The program is idle" in done.stdout
    assert json.loads((tmp_path / "report").read_text())["chosen_colors"] == [3]


def test_an_idle_parent_is_not_waited_for_while_its_child_works():
    then = """import os, sys
if child := os.fork():
    print(flush=True); sys.stdin.read(); os.kill(child, 9); sys.exit()
while time.process_time() < 300: pass"""
    command = [CACHEX, "run", "--", *busy_python(1, then=then)]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as parent:
        parent.stdout.readline()
        done = recolor(parent.pid, "--colors=0-7", AT_ONCE)
    assert done.returncode == 0
    assert "The rest moves when that runs" in done.stdout


def test_refusals_say_why():
    def refusal(pid, colors, status):
        done = recolor(pid, *([f"--colors={colors}"] if colors else []))
        assert (done.returncode, done.stdout) == (status, "")
        return done.stderr

    assert "not placed by this version of cachex run" in refusal(os.getpid(), "0", 1)
    assert "there is no process" in refusal(1 << 30, "0", 2)
    with running(CACHEX, "run", "--", "sleep", "600") as program:
        pid = program.process.pid
        await_placed(pid)
        assert "--colors is required" in refusal(pid, None, 2)
        assert "names no colors" in refusal(pid, "red", 2)
        assert "there is no color 64" in refusal(pid, "64", 2)
        os.kill(keeper_of(pid), signal.SIGKILL)
        wait_for(lambda: "has ended" in refusal(pid, "0", 1), "the keeper's end")
    with running(CACHEX, "run", "--", EXERCISER, "--deny", "237", "sleep", "600") as program:
        pid = program.process.pid
        wait_for(lambda: process_status(pid)["Name"] == "sleep", "the sandbox")
        assert re.search("seccomp filter|not placed", refusal(pid, "0", 1))


def test_another_user_is_refused(as_nobody):
    if not as_nobody:
        pytest.skip("needs root")
    with running(CACHEX, "run", "--", "sleep", "600") as program:
        await_placed(program.process.pid)
        done = recolor(program.process.pid, "--colors=0", **as_nobody)
    assert done.returncode == 1
    assert "is not yours" in done.stderr

"""`cachex run` never changes what a program computes, or whether it survives."""

import json
import os
import re
import shutil
import signal
import subprocess
import sys
from contextlib import contextmanager
from pathlib import Path

import pytest
from colored_runs import (
    AT_ONCE,
    EVERY_PAGE,
    EXERCISER,
    LIBRARY,
    busy_python,
    keeper_of,
    reported,
    run,
)

from harness import CACHEX, process_status, running, wait_for

CASES = subprocess.check_output([EXERCISER, "--list"], text=True).split()
MBIND, TIMER_CREATE = "237", "222"
MIB = 1 << 20

needs_root = pytest.mark.skipif(os.geteuid() != 0, reason="needs root")


@pytest.mark.parametrize("case", CASES)
def test_memory_threads_and_signals_behave_as_without_us(case):
    subprocess.run([EXERCISER, case], check=True)
    report, _ = reported(AT_ONCE, EVERY_PAGE, "--", EXERCISER, case)
    assert report["colors"] > 0


@pytest.mark.parametrize("case", ["stores_during_moves", "unmapping_during_turns"])
def test_so_they_do_while_huge_pages_are_made(case):
    report, _ = reported(AT_ONCE, "--huge-pages", "--", EXERCISER, case)
    assert report["colors"] > 0


def test_no_store_is_lost_while_pages_move():
    report, _ = reported(AT_ONCE, "--colors=0-3", "--", EXERCISER, "stores_during_moves")
    assert report["colored_pages"] > 0


def compiled(folder, compiler, name, source, *flags):
    (folder / name).write_text(source)
    subprocess.run([compiler, "-o", "program", name, *flags], cwd=folder, check=True)
    return folder / "program"


def same_as_alone(*command):
    alone = subprocess.run(command, check=True, capture_output=True, text=True)
    done = run(AT_ONCE, EVERY_PAGE, "--", *command)
    own_words = re.sub(r"(?m)^cachex: .*\n", "", done.stderr)
    assert (done.returncode, done.stdout, own_words) == (0, alone.stdout, alone.stderr)


ALLOCATING = """extern "C" int printf(const char*, ...);
extern "C" long clock();
int main() {
  long sum = 0;
  for (long i = 1; i < 1000 || clock() < 200000; ++i) {
    char* volatile block = new char[i % 1000 * 100 + 1]();
    sum += block[0] + (i < 1000);
    delete[] block;
  }
  printf("%ld\\n", sum);
}"""


@pytest.mark.parametrize(
    "flag", ["-l:libjemalloc.so.2", "-l:libtcmalloc_minimal.so.4", "-fsanitize=address"]
)
def test_a_program_keeps_its_own_allocator(tmp_path, flag):
    same_as_alone(compiled(tmp_path, "g++", "a.cpp", ALLOCATING, "-Wl,--no-as-needed", flag))


@pytest.mark.parametrize("starter", [["env"], ["sh", "-c", '"$0"']])
def test_a_child_whose_loader_is_not_ours_runs_in_silence(tmp_path, starter):
    source = "#include <stdio.h>\nint main() { puts(__FILE__); }"
    same_as_alone(*starter, compiled(tmp_path, "musl-gcc", "a.c", source))
    same_as_alone(*starter, "/usr/lib32/libc.so.6")


@needs_root
def test_a_child_to_whom_the_library_is_out_of_reach_runs_in_silence(tmp_path):
    tmp_path.chmod(0o700)
    shutil.copy(LIBRARY, tmp_path)
    nobody = ["setpriv", "--reuid=65534", "--regid=65534", "--clear-groups"]
    done = run("--", *nobody, "echo", "ran", binary=shutil.copy(CACHEX, tmp_path))
    assert (done.returncode, done.stdout, done.stderr) == (0, "ran\n", "")


def test_the_library_asks_for_no_version_of_glibc():
    dynamic = subprocess.check_output(["readelf", "--dynamic", LIBRARY], text=True)
    assert set(re.findall(r"NEEDED.*\[(.*)\]", dynamic)) == {"libdl.so.2", "libpthread.so.0"}
    assert "VERNEED" not in dynamic


@pytest.mark.parametrize(
    ("prefix", "program", "cause"),
    [
        ([], "./script", "/sbin/ldconfig is statically linked"),
        ([], "./setuid", "is setuid"),
        ([], "/usr/lib32/libc.so.6", "no x86-64 program"),
        ([EXERCISER, "--deny", MBIND], "pwd", "CAP_SYS_NICE"),
        ([EXERCISER, "--kill", MBIND], "pwd", "seccomp filter"),
        ([EXERCISER, "--kill", TIMER_CREATE], "pwd", "seccomp filter"),
    ],
)
def test_what_cannot_be_placed_runs_on_ordinary_pages(tmp_path, prefix, program, cause):
    (tmp_path / "script").write_text("#! /sbin/ldconfig -V\n")
    (tmp_path / "script").chmod(0o755)
    Path(shutil.copy("/bin/pwd", tmp_path / "setuid")).chmod(0o4700)
    done = run(program, prefix=prefix, cwd=tmp_path)
    assert done.returncode == 0 and done.stdout
    assert re.fullmatch(f"cachex: warning: the program runs on ordinary .*{cause}.*\n", done.stderr)


def test_a_sandbox_that_starts_the_program_meets_no_call_of_ours():
    same_as_alone(EXERCISER, "--kill", TIMER_CREATE, *busy_python(1, seconds=0.2))


@pytest.mark.parametrize("limit", ["--fsize=4096", "--nofile=8", "--sigpending=0", "--as=80000000"])
def test_it_runs_under_tight_limits(limit):
    done = run("--", "echo", "ran", prefix=["prlimit", limit])
    assert (done.returncode, done.stdout) == (0, "ran\n")


@pytest.mark.parametrize("blow", [signal.SIGKILL, signal.SIGSTOP])
def test_the_program_outlives_its_keeper(blow):
    with running(CACHEX, "run", AT_ONCE, EVERY_PAGE, "--", *busy_python(32, seconds=1)) as program:
        keeper = wait_for(lambda: keeper_of(program.process.pid), "the keeper", every=0.01)
        os.kill(keeper, blow)
        try:
            assert program.process.wait(120) == 0
        finally:
            if blow == signal.SIGSTOP:
                os.kill(keeper, signal.SIGCONT)


def test_the_keeper_ends_with_the_last_process():
    with running(CACHEX, "run", "--", "sleep", "600") as program:
        keeper = wait_for(lambda: keeper_of(program.process.pid), "the keeper")
    stat = Path(f"/proc/{keeper}/stat")
    wait_for(lambda: not stat.exists() or " Z " in stat.read_text(), "the keeper's end")


def test_rejected_pages_are_never_the_programs_and_leave_once_it_is_placed():
    def anonymous_mebibytes(pid):
        return int(process_status(pid)["RssAnon"].split()[0]) / 1024

    with running(CACHEX, "run", AT_ONCE, "--colors=0", "--", *busy_python(4, 600)) as program:
        keeper = wait_for(lambda: keeper_of(program.process.pid), "the keeper")
        wait_for(lambda: anonymous_mebibytes(keeper) > 32, "the search", every=0.01)
        wait_for(lambda: anonymous_mebibytes(keeper) < 16, "the end of the search")
        assert int(process_status(program.process.pid)["VmHWM"].split()[0]) < 32 * 1024


@contextmanager
def memory_limit(mebibytes):
    """Gives the words that put a command into a new cgroup, and the file that has its peak."""
    version_1 = Path("/sys/fs/cgroup/memory")
    top, limit, peak = (
        (version_1, "memory.limit_in_bytes", "memory.max_usage_in_bytes")
        if version_1.exists()
        else (version_1.parent, "memory.max", "memory.peak")
    )
    group = top / f"cachex-test-{os.getpid()}"
    group.mkdir()
    try:
        if not (group / limit).exists():
            pytest.skip("needs the memory controller")
        (group / limit).write_text(str(mebibytes * MIB))
        yield ["sh", "-c", f'echo 0 > {group}/cgroup.procs && exec "$@"', "sh"], group / peak
    finally:
        wait_for(lambda: group.rmdir() or True, "the cgroup's last process")


@needs_root
@pytest.mark.parametrize(("limit", "filled", "colors"), [(256, 236, "0"), (16, 4, "all")])
def test_what_fits_its_limit_alone_fits_it_with_us(limit, filled, colors):
    grow = f"import mmap; spare = mmap.mmap(-1, 200 << 20); more = b'y' * ({filled - 2} << 20)"
    command = busy_python(2, then=grow)
    with memory_limit(limit) as (inside, _):
        subprocess.run([*inside, *command], check=True)
        assert run(AT_ONCE, f"--colors={colors}", "--", *command, prefix=inside).returncode == 0


@needs_root
@pytest.mark.parametrize(
    "command",
    [
        ["sh", "-c", "head -c 2000000 /dev/urandom | xz -9 -T2 > /dev/null"],
        ["sh", "-c", "for i in $(seq 200); do sleep 1 & done; wait"],
    ],
)
def test_a_process_tree_takes_little_more_memory(command):
    def peak(*prefix):
        with memory_limit(4096) as (inside, file):
            subprocess.run([*inside, *prefix, *command], check=True)
            return int(file.read_text())

    assert peak(CACHEX, "run", "--") <= 1.25 * peak() + 64 * MIB


def test_a_loop_of_large_buffers_is_held_for_a_small_share_of_its_time(tmp_path):
    script = """import time
while time.process_time() < 2: b"x" * (40 << 20)
print(time.process_time())"""
    done = run(EVERY_PAGE, f"--report={tmp_path}/report", "--", sys.executable, "-c", script)
    held = json.loads((tmp_path / "report").read_text())["seconds"]["placing"]
    # The last turn may overrun, however long a busy machine makes it.
    assert 0 < held < 0.05 * float(done.stdout) + 0.5

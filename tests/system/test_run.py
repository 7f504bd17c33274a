"""`cachex run` stands in for a program, reports on it, and refuses clearly what it cannot do."""

import json
import os
import pty
import re
import shutil
import signal
import subprocess
import sys
from collections import Counter
from pathlib import Path

import pytest
from colored_runs import AT_ONCE, EVERY_PAGE, LIBRARY, busy_python, reported, run

import harness
from harness import CACHEX


@pytest.fixture(params=["in place", "supervised"])
def mode(request, tmp_path):
    return ["--"] if request.param == "in place" else [f"--report={tmp_path}/report.json", "--"]


def test_arguments_streams_and_status_pass_through(mode):
    words = ["", "[a,b]", "--", "--help", "probe", "++", "a b", "--colors=9"]
    script = 'cat; printf "<%s>" "$@"; echo oops >&2; exit 42'
    done = run(*mode, "sh", "-c", script, "sh", *words, input="in")
    assert done.stdout == "in" + "".join(f"<{word}>" for word in words)
    assert (done.returncode, done.stderr) == (42, "oops\n")


def test_signals_reach_the_program_and_its_death_shows(mode):
    script = 'trap "echo got" USR1; echo ready; while :; do sleep 0.05; done'
    with subprocess.Popen([CACHEX, "run", *mode, "sh", "-c", script], stdout=subprocess.PIPE) as sh:
        assert sh.stdout.readline() == b"ready\n"
        sh.send_signal(signal.SIGUSR1)
        assert sh.stdout.readline() == b"got\n"
        sh.terminate()
        assert sh.wait() == -signal.SIGTERM


def test_killing_cachex_kills_the_program(mode):
    command = [CACHEX, "run", *mode, "sh", "-c", "echo ready; exec sleep 600"]
    with subprocess.Popen(command, stdout=subprocess.PIPE) as sleeper:
        sleeper.stdout.readline()
        sleeper.kill()
        assert sleeper.communicate(timeout=60)[0] == b""


def test_a_terminals_interrupt_arrives_once(mode):
    script = """import signal
signal.pthread_sigmask(signal.SIG_BLOCK, [2]); print("ready", flush=True); signal.sigwait([2])
exit(7 if signal.sigtimedwait([2], 0.3) is None else 8)"""
    terminal, its_end = pty.openpty()
    command = ["setsid", "--ctty", CACHEX, "run", *mode, sys.executable, "-c", script]
    with subprocess.Popen(command, stdin=its_end, stdout=subprocess.PIPE) as program:
        program.stdout.readline()
        os.write(terminal, b"\x03")
        assert program.wait() == 7
    os.close(terminal)
    os.close(its_end)


def test_the_program_inherits_signal_settings_and_no_child(mode):
    prefix = ["env", "--ignore-signal=CHLD,HUP", "--block-signal=USR2"]
    show = [
        "grep",
        "-hE",
        "^Sig(Blk|Ign)|^[0-9]",
        "/proc/self/status",
        "/proc/thread-self/children",
    ]
    plain = subprocess.run([*prefix, *show], check=True, capture_output=True, text=True)
    assert run(*mode, *show, prefix=prefix).stdout == plain.stdout != ""


def test_a_process_that_escapes_is_a_warning():
    fill = [shutil.which("dd"), "if=/dev/zero", "of=/dev/null", "bs=128M", "count=1"]
    report, warnings = reported("--", "env", "-i", *fill)
    assert report["unseen_pages"] > 8192
    assert "cachex never saw" in warnings


def test_a_program_that_goes_on_is_warned_of_at_once():
    command = [
        CACHEX,
        "run",
        AT_ONCE,
        EVERY_PAGE,
        "--memory=1MiB",
        "--",
        *busy_python(64, seconds=60),
    ]
    with subprocess.Popen(command, stderr=subprocess.PIPE) as program:
        assert any(b"raise --memory" in line for line in program.stderr)
        assert program.poll() is None
        program.kill()


def test_a_report_on_standard_output_keeps_the_log(tmp_path):
    (tmp_path / "log").write_text("earlier\n")
    with open(tmp_path / "log", "a") as log:
        subprocess.run([CACHEX, "run", "--report=/dev/stdout", "true"], stdout=log, check=True)
    assert (tmp_path / "log").read_text().startswith("earlier\n{")


def test_programs_that_it_starts_are_counted_too():
    report, _ = reported(
        AT_ONCE, EVERY_PAGE, "--", "sh", "-c", '"$@"; "$@"; true', "sh", *busy_python(16)
    )
    assert report["colored_pages"] + report["uncolored_pages"] > 2 * 4096
    assert sum(report["pages_per_color"]) == report["colored_pages"] > 0
    assert report["seconds"]["startup"] > 0
    assert 0 < report["seconds"]["placing"] < report["seconds"]["command"]


def test_a_daemon_can_start_programs_after_its_parent_has_ended():
    done = run("--", "sh", "-c", "(sleep 2; grep -c SYSV /proc/self/maps) &")
    assert done.stdout == "1\n"


def test_beyond_the_budget_pages_are_ordinary_and_counted():
    report, warnings = reported(
        AT_ONCE, EVERY_PAGE, "--memory=256KiB", "--", *busy_python(32, seconds=1)
    )
    assert 0 < report["colored_pages"] < 2048
    assert report["uncolored_by_cause"]["budget"] >= 6144
    assert "raise --memory" in warnings


def test_a_program_that_ends_before_it_is_placed_is_a_warning(mode):
    done = run("--colors=0", "--placing-cpu=2%", *mode, *busy_python(64, seconds=1))
    assert done.returncode == 0
    assert "pages were not colored. The program ended before their turn" in done.stderr


def test_it_needs_no_privilege_and_runs_where_it_is_installed(tmp_path_factory, as_nobody):
    top = Path(as_nobody["binary"]).parent if as_nobody else tmp_path_factory.mktemp("top")
    prefix = top / "my apps"
    (prefix / "bin").mkdir(parents=True)
    options = {"prefix": as_nobody.get("prefix", ()), "binary": shutil.copy(CACHEX, prefix / "bin")}
    assert "Install cachex completely" in run("true", **options).stderr
    (prefix / "lib" / "cachex").mkdir(parents=True)
    shutil.copy(LIBRARY, prefix / "lib" / "cachex")
    report = top / "report.json"
    report.touch()
    report.chmod(0o666)
    spin = "i=0; while [ $i -lt 300000 ]; do i=$((i + 1)); done"
    done = run(AT_ONCE, EVERY_PAGE, f"--report={report}", "--", "sh", "-c", spin, **options)
    assert (done.returncode, done.stderr) == (0, "")
    assert json.loads(report.read_text())["colored_pages"] > 0


@pytest.mark.parametrize(
    ("arguments", "status", "message"),
    [
        ([], 2, "COMMAND is required"),
        (["--colors=red", "true"], 2, "names no colors"),
        (["--colors=64", "true"], 2, "there is no color 64"),
        (["--memory=lots", "true"], 2, "--memory"),
        (["--placing-cpu=0%", "true"], 2, "from 1% to 100%"),
        (["--huge-pages", "--colors=0", "true"], 2, "excludes"),
        (["no-such-program"], 127, "there is no program"),
        (["./plain"], 126, "not executable"),
        (["--report=missing/report.json", "echo", "ran"], 1, "cannot write missing/report.json"),
        (["--colors=hottest:1", "--metrics=plain", "true"], 1, "not the metrics"),
        (["--colors=hottest:1", "--metrics=/dev/zero", "true"], 1, "more than 16 MiB"),
    ],
)
def test_refusals(tmp_path, arguments, status, message):
    (tmp_path / "plain").touch()
    done = run(*arguments, cwd=tmp_path)
    assert (done.returncode, done.stdout) == (status, "")
    assert message in done.stderr


def test_hottest_needs_an_agent_with_a_reading(idle_agent):
    def refusal(address):
        done = run("--colors=hottest:1", f"--metrics=http://{address}/metrics", "true")
        assert done.returncode == 1
        return done.stderr

    assert "no reading now" in refusal(idle_agent.address)
    unanswered = refusal(f"user:secret@127.0.0.1:{harness.free_port()}")
    assert "Start cachex agent" in unanswered and "secret" not in unanswered


def test_hottest_waits_for_an_agent_that_has_just_started():
    with harness.agent() as agent:
        report, _ = reported("--colors=hottest:1", f"--metrics=http://{agent.address}", "true")
    assert len(report["chosen_colors"]) == 1


def test_hottest_follows_the_agent_and_its_palette(reading_agent, tmp_path):
    reading_agent.wait_for_colors()
    saved = tmp_path / "metrics"

    def has_every_color(metrics):
        by_llc = Counter(re.findall(r'cachex_color_eviction_rate\S*llc="(\d+)"', " ".join(metrics)))
        return metrics.get("cachex_colors") in by_llc.values()

    report, _ = reported("--colors=coldest:2", f"--metrics=http://{reading_agent.address}", "true")
    assert len(report["chosen_colors"]) == 2

    metrics = reading_agent.wait_until(has_every_color, "a scrape to save")
    saved.write_text("".join(f"{series} {value}\n" for series, value in metrics.items()))
    scrape = re.sub(r'(color="5".*) .*', r"\1 1e9", saved.read_text())
    saved.write_text(scrape)
    assert reported("--colors=hottest:1", f"--metrics={saved}", "true")[0]["chosen_colors"] == [5]
    saved.write_text(scrape + f"cachex_palette_epoch {report['palette_epoch'] + 1}\n")
    assert "mean other colors" in run("--colors=hottest:1", f"--metrics={saved}", "true").stderr

"""On the real CPU, so nothing here depends on how long a run takes."""

import json
import re
import shlex
import shutil
import subprocess
from pathlib import Path

import pytest

from harness import CACHEX, ROOT, running, wait_for

QUICK = ["--repeat", "3", "--counts", "1"]


def profile(*arguments):
    command = [CACHEX, "profile", *arguments]
    return subprocess.run(command, capture_output=True, text=True, timeout=600, check=False)


def test_a_profile_is_planned_and_the_plan_applied(tmp_path):
    log = tmp_path / "log"
    script = 'echo noise; echo noise >&2; cat; echo "$1 $(nproc) ${LD_PRELOAD:+colored}" >> "$0"'
    command = ["sh", "-c", script, log, "[a,b]"]
    flags = ["--name", "it's: #1", "--repeat=3", "--counts=2", "--memory=2G", "--placing-cpu=50"]
    result = profile(*flags, "--", *command)
    assert result.returncode == 0, result.stderr
    assert "Run 9 of 9" in result.stderr
    assert "noise" not in result.stderr + result.stdout.replace("echo noise", "")
    for part in ["#        1 ", "#        2 ", "# ordinary ", "not a proven worst case"]:
        assert part in result.stdout
    # A warm-up and the advice come first. Then each round has each number of colors once, all on
    # one vCPU.
    rounds = int(re.search(r"from (\d+) rounds", result.stdout)[1])
    runs = log.read_text().splitlines()
    assert len(runs) == 1 + 3 * rounds + 9
    assert result.stdout.endswith("\n# no gain: leave it alone\n")
    for first in (-9, -6, -3):
        assert sorted(runs[first:][:3]) == ["[a,b] 1 ", *["[a,b] 1 colored"] * 2]

    file = tmp_path / "plan.yaml"
    file.write_text(result.stdout)
    plan = json.loads(subprocess.check_output([CACHEX, "plan", "--json", file]))
    (task,) = plan["vms"][0]["vcpus"][0]["tasks"]
    assert (plan["colors"], task["name"]) == (2, "it's: #1")
    assert " --memory 2G --placing-cpu 50% -- " in task["shell"]
    line = f'PATH="$0:$PATH"; {task["shell"]}'
    subprocess.run(["sh", "-c", line, ROOT / "build"], input=b"", timeout=120, check=True)
    assert log.read_text().splitlines()[len(runs) :] == ["[a,b] 1 colored"]


# No real gain is certain, so these commands wait unless they find the setup that is to win.
def test_a_gain_ends_in_a_line_to_paste():
    script = "grep -qaxz -e --huge-pages /proc/$PPID/cmdline || sleep 2 # it's\n"
    result = profile("--no-curve", "--", "sh", "-c", script)
    assert result.returncode == 0, result.stderr
    line = result.stdout.split("x as fast:\n")[1]
    assert shlex.split(line) == ["cachex", "run", "--huge-pages", "--", "sh", "-c", script]


def test_beside_a_scan_it_tries_confining_and_leaves_no_scan_behind(tmp_path):
    scan = f'echo "$$ $(nproc) ${{LD_PRELOAD:+confined}}" >> {tmp_path}/scans; sleep 0.3'
    command = ["sh", "-c", f"sleep 0.1; tail -1 {tmp_path}/scans | grep -q confined || sleep 2"]
    result = profile("--beside", scan, "--", *command)
    assert result.returncode == 0, result.stderr
    first, second = map(shlex.split, result.stdout.splitlines()[-2:])
    assert first[3:7] + first[-2:] == ["cachex", "run", "--colors", "0", scan, "&"]
    assert (second[:3], second[-3:]) == (first[:3], command)
    scans = [line.split() for line in (tmp_path / "scans").read_text().splitlines()]
    assert {words[1] for words in scans} == {"1"}
    last = Path(f"/proc/{scans[-1][0]}/stat")
    wait_for(lambda: not last.exists() or " Z " in last.read_text(), "the scan's end")


def test_qemu_is_not_tried_on_huge_pages(tmp_path):
    result = profile("--no-curve", "--", shutil.copy("/bin/true", tmp_path / "qemu-system-arm"))
    assert result.returncode == 0, result.stderr
    assert "balanced pages" in result.stdout and "huge pages" not in result.stdout


def test_a_scan_that_fails_is_named():
    result = profile("--beside", "exit 9", "--", "sleep", "0.5")
    assert (result.returncode, result.stdout) == (1, "")
    assert "the scan ended with status 9" in result.stderr


def test_a_command_that_ends_before_it_is_colored_is_inconclusive():
    command = ["dd", "if=/dev/zero", "of=/dev/null", "bs=16M", "count=1"]
    result = profile("--repeat", "3", "--counts", "2", "--", *command)
    assert result.returncode == 0, result.stderr
    assert result.stdout.startswith("# Inconclusive: with ")
    assert "of its memory was colored" in result.stdout
    assert "  inconclusive: true\n" in result.stdout


def test_a_command_that_fails_gives_no_entry():
    result = profile(*QUICK, "--", "sh", "-c", "echo broken >&2; exit 7")
    assert (result.returncode, result.stdout) == (1, "")
    assert "status 7" in result.stderr
    assert "broken" in result.stderr


def test_the_command_gets_its_signals():
    result = profile(*QUICK, "--", "sh", "-c", "kill -TERM $$")
    assert (result.returncode, result.stdout) == (1, "")
    assert "status 143" in result.stderr


def test_the_command_ends_with_the_profile(tmp_path):
    script = 'trap \'echo > "$0/ended"; exit\' TERM; echo > "$0/began"; '
    script += "for _ in $(seq 1200); do sleep 0.1; done"
    with running(CACHEX, "profile", "--", "sh", "-c", script, tmp_path):
        wait_for((tmp_path / "began").exists, "the command")
    assert wait_for((tmp_path / "ended").exists, "its end")


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ([], "COMMAND is required"),
        (["--", "no-such-program"], "there is no program"),
        (["--repeat", "1", "--", "true"], "--repeat"),
        (["--counts", "0-3", "--", "true"], "numbers from 1"),
        (["--counts", "999", "--", "sh", "-c", ":"], "this machine has"),
        (["--name", "a\nb", "--", "true"], "no line break"),
        (["--memory", "much", "--", "true"], "is not a size"),
        (["--placing-cpu", "0%", "--", "true"], "from 1% to 100%"),
    ],
)
def test_wrong_usage_is_refused(arguments, cause):
    result = profile(*arguments)
    assert (result.returncode, result.stdout) == (2, "")
    assert cause in result.stderr

"""`probe --fail-above`, `probe --record` and `compare`, on the real CPU."""

import json
import signal
import socket
import subprocess
from datetime import UTC, datetime

import pytest

from harness import CACHEX, ROOT, running, wait_for

EXAMPLE = ROOT / "tests/recording/version-1.jsonl"


def cachex(*arguments, prefix=()):
    return subprocess.run(
        [*prefix, CACHEX, *arguments], check=False, capture_output=True, text=True
    )


@pytest.mark.x86
def test_a_gated_probe_records_what_it_reports(tmp_path):
    file = tmp_path / "a.jsonl"
    file.write_text(EXAMPLE.read_text())
    before = datetime.now(UTC).replace(microsecond=0)
    done = cachex(
        "probe",
        "--json",
        "--duration=3s",
        "--fail-above=30%",
        "--record",
        file,
        "--instance-type=n2-standard-2",
    )
    report = json.loads(done.stdout)
    assert done.returncode == {"below": 0, "above": 3, "undecided": 4}[report["gate"]["result"]]
    assert before <= datetime.fromisoformat(report["time"]) <= datetime.now(UTC)
    assert report["host"]["name"] == socket.gethostname()
    assert list(tmp_path.iterdir()) == [file]

    (recorded,) = json.loads(cachex("compare", "--json", file).stdout)["recordings"]
    assert recorded["host"] == report["host"]
    assert recorded["type"].endswith("n2-standard-2")
    assert 0 < recorded["duration_seconds"] <= report["duration_seconds"] + 0.01


@pytest.mark.parametrize("ending", [signal.SIGTERM, signal.SIGKILL])
@pytest.mark.x86
def test_a_run_that_is_ended_keeps_its_samples_and_the_earlier_recording(tmp_path, ending):
    file = tmp_path / "a.jsonl"
    file.write_text(EXAMPLE.read_text())
    with running(CACHEX, "probe", "--record", file, "--duration=10m") as probe:

        def written():
            return [path for path in tmp_path.glob("*.partial") if path.read_text().count("\n") > 1]

        (partial,) = wait_for(lambda: probe.check_alive() and written(), "a sample")
        probe.process.send_signal(ending)
        probe.process.wait()
        assert ending == signal.SIGKILL or partial.name in probe.log()
    assert file.read_text() == EXAMPLE.read_text()
    assert cachex("compare", partial).returncode == 0


@pytest.mark.parametrize("command", [["probe", "--record"], ["compare", EXAMPLE, "--html"]])
@pytest.mark.x86
def test_a_full_disk_overwrites_nothing(tmp_path, command):
    file = tmp_path / "out"
    if command[0] == "probe":
        file.write_text(EXAMPLE.read_text())
    else:
        assert cachex(*command, file).returncode == 0
    earlier = file.read_text()
    done = cachex(*command, file, prefix=["prlimit", "--fsize=100"])
    assert done.returncode == 1
    assert "File too large" in done.stderr
    assert file.read_text() == earlier
    assert list(tmp_path.iterdir()) == [file]


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (["probe", "--record", "notes"], "is not a cachex recording"),
        (["probe", "--record", "absent/a"], "No such file"),
        (["probe", "--record", ""], "No such file"),
        (["probe", "--record", "."], "not a regular file"),
        (["probe", "--record", "a", "--duration=32d"], "out of range"),
        (["probe", "--duration=2h"], "--record"),
        (["probe", "--fail-above=0.15"], "15%"),
        (["compare", EXAMPLE, "--html", "notes"], "is not a page"),
        (["compare", EXAMPLE, "notes", "--html", "page"], "is not a recording"),
        (["compare", "."], "is a directory"),
        (["compare", "/dev/zero"], "is not a recording"),
        (["compare", "absent"], "No such file"),
    ],
)
def test_wrong_input_is_refused_and_touches_nothing(tmp_path, monkeypatch, arguments, cause):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "notes").write_text("precious")
    done = cachex(*arguments)
    assert done.returncode == 2
    assert cause in done.stderr
    assert [path.read_text() for path in tmp_path.iterdir()] == ["precious"]

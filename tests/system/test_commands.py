import json
import math
import signal
import socket
import subprocess

import pytest

from harness import CACHEX, IS_X86, ROOT


def cachex(*arguments, prefix=()):
    command = [*prefix, CACHEX, *arguments]
    return subprocess.run(command, capture_output=True, text=True, timeout=120, check=False)


def test_probe_prints_a_report_and_its_progress_apart():
    result = cachex("probe", "--duration", "1s", "--verbose")
    assert result.returncode == 0, result.stderr
    assert "Timing the caches" in result.stderr
    assert result.stdout.startswith("Ordinary programs run " if IS_X86 else "Against a quiet host")
    assert "\nLLC " in result.stdout
    assert ("color 0 " in result.stdout) == ("size told" in result.stdout)
    assert "Timing the caches" not in result.stdout
    assert "\033" not in result.stdout + result.stderr


def test_probe_json_is_consistent():
    result = cachex("probe", "--json", "--duration", "1s")
    assert result.returncode == 0, result.stderr
    report = json.loads(result.stdout)
    read = [llc for llc in report["llcs"] if llc["eviction_rate"] is not None]
    assert read
    assert any(signal is not None for signal in report["signals"].values())
    if slowdown := report["slowdown"]:
        parts = [slowdown[cause] or 0 for cause in report["signals"]]
        assert slowdown["total"] == pytest.approx(sum(parts))
    assert slowdown or not IS_X86
    for llc in read:
        assert llc["id"] == min(llc["cpus"])
        assert len(llc["color_rates"]) == (report["colors"] if llc["ways"] else 0)
        assert llc["tier"] is None or llc["neighbor_eviction_rate"] is not None
        if llc["effective_bytes"] is not None:
            assert llc["effective_low_bytes"] < llc["effective_bytes"] < llc["effective_high_bytes"]
            assert llc["effective_age_seconds"] > 0
        if llc["eviction_rate"] > 0:
            assert llc["half_life_seconds"] == pytest.approx(math.log(2) / llc["eviction_rate"])


@pytest.mark.parametrize("stop", [signal.SIGINT, signal.SIGTERM])
def test_an_interrupted_probe_reports_what_it_has_measured(stop):
    command = [CACHEX, "probe", "--json", "--duration", "2m"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE) as probe:
        assert probe.stderr
        assert any(b"Measuring" in line for line in probe.stderr)
        probe.send_signal(stop)
        output, said = probe.communicate(timeout=60)
    assert probe.returncode == 0
    assert b"interrupted" in said
    assert any(llc["eviction_rate"] is not None for llc in json.loads(output)["llcs"])


def test_probe_with_too_little_address_space_says_so():
    result = cachex("probe", prefix=["prlimit", "--as=50000000"])
    assert (result.returncode, result.stdout) == (1, "")
    assert "address space" in result.stderr


@pytest.mark.parametrize("flags", [[], pytest.param(["--one-color"], marks=pytest.mark.x86)])
def test_stress_warns_and_ends_by_itself(flags):
    result = cachex("stress", "--duration", "100ms", *flags)
    assert result.returncode == 0, result.stderr
    assert "slows whatever shares the cache" in result.stderr


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ([], "Usage"),
        (["agnet"], "agnet"),
        (["agent", "--nope"], "--nope"),
        (["agent", "--web.listen-address", "10197"], "Write HOST:PORT"),
        (["agent", "--web.listen-address", "127.0.0.1:99999"], "0 to 65535"),
        (["probe", "--duration", "5"], "has no unit"),
        (["probe", "--path.sysfs", "/no/such"], "/no/such"),
        (["stress"], "--duration is required"),
        (["stress", "--duration", "11m"], "to 10m"),
        (["stress", "--duration", "1s", "--color", "1"], "--one-color"),
    ],
)
def test_wrong_usage_names_the_cause(arguments, message):
    result = cachex(*arguments)
    assert (result.returncode, result.stdout) == (2, "")
    assert message in result.stderr


def test_an_occupied_address_names_the_remedy():
    with socket.create_server(("127.0.0.1", 0)) as taken:
        result = cachex("agent", f"--web.listen-address=127.0.0.1:{taken.getsockname()[1]}")
    assert result.returncode == 1
    assert "already in use" in result.stderr
    assert "choose another with --web.listen-address" in result.stderr


def test_the_installed_program_runs(tmp_path):
    subprocess.run(["cmake", "--install", ROOT / "build", "--prefix", tmp_path], check=True)
    assert subprocess.check_output([tmp_path / "bin" / "cachex", "--version"]).startswith(
        b"cachex "
    )


def test_check_config_prints_the_effective_settings(tmp_path):
    (tmp_path / "good.yaml").write_text("probe: {interval: 0.5 seconds}\n")
    result = cachex("check-config", tmp_path / "good.yaml")
    assert result.returncode == 0
    assert "  interval: 500ms\n" in result.stdout
    assert "  max_pause: 2ms\n" in result.stdout


@pytest.mark.parametrize("command", [["check-config"], ["agent", "--config.file"]])
def test_a_bad_file_is_wrong_input(tmp_path, command):
    (tmp_path / "bad.yaml").write_text("probe:\n  max_pause: 1s\n")
    result = cachex(*command, tmp_path / "bad.yaml")
    assert (result.returncode, result.stdout) == (2, "")
    assert "bad.yaml:2: probe.max_pause: 1s is out of range" in result.stderr


def test_doctor_covers_everything_and_has_a_remedy_for_each_lack():
    result = cachex("doctor", "--json")
    report = json.loads(result.stdout)
    assert result.returncode == (0 if report["monitoring_works"] else 1)
    checks = {check["check"] for check in report["checks"]}
    assert checks >= {"cpu_and_timer", "real_time", "memory", "bpf", "sched_ext", "module"}
    for check in report["checks"]:
        assert (check["status"] == "ok") == (check["remedy"] is None)

"""The real agent on the real CPU. These assert what always holds, never a figure or a speed."""

import math
import os
import signal
import socket
import subprocess
from pathlib import Path

import pytest

from harness import IS_X86, agent
from monitoring import job, prometheus

CPUS = sorted(os.sched_getaffinity(0))


def named(metrics, name):
    return {series: value for series, value in metrics.items() if series.partition("{")[0] == name}


def test_promtool_has_nothing_to_say(reading_agent):
    check = ["promtool", "check", "metrics"]
    page = reading_agent.get("/metrics")
    result = subprocess.run(check, input=page, capture_output=True, text=True, check=True)
    assert result.stdout + result.stderr == ""


def test_prometheus_scrapes_a_rate_for_each_color(reading_agent, tmp_path):
    reading_agent.wait_for_colors()
    with prometheus(tmp_path, [job("cachex", reading_agent.address)]) as server:
        for series in server.wait_for_result("cachex_llc_eviction_rate"):
            assert 0 <= float(series["value"][1]) < math.inf
            assert int(series["metric"]["llc"]) in CPUS
        assert server.wait_for_result(
            "count by (instance, llc) (cachex_color_eviction_rate)"
            " == on (instance) group_left cachex_colors"
        )


def test_every_allowed_vcpu_gets_a_domain(reading_agent):
    metrics = reading_agent.wait_until(
        lambda now: len(named(now, "cachex_cpu_info")) == len(CPUS), "every vCPU"
    )
    for cpu in CPUS:
        assert any(f'cpu="{cpu}"' in series for series in named(metrics, "cachex_cpu_info"))


def test_it_reads_without_privilege(as_nobody):
    with agent(**as_nobody) as unprivileged:
        assert named(unprivileged.wait_for_reading(), "cachex_llc_eviction_rate")


def test_it_reads_without_sysfs(tmp_path):
    with agent("--path.sysfs", tmp_path) as blind:
        assert not named(blind.wait_for_reading(), "cachex_llc_advertised_bytes")


def test_on_one_cpu_and_without_eviction_sets_it_gives_rates_and_a_slowdown(tmp_path):
    (tmp_path / "small.yaml").write_text("probe: {memory_limit: 32MiB, interval: 100ms}\n")
    llc = f'llc="{CPUS[-1]}"'
    wanted = {
        f'cachex_llc_method_info{{{llc},method="lone_lines"}}',
        f"cachex_llc_eviction_rate{{{llc}}}",
        f"cachex_llc_retention_seconds{{{llc}}}",
        f"cachex_memory_latency_seconds{{{llc}}}",
        f'cachex_cpu_speed_ratio{{cpu="{CPUS[-1]}"}}',
        f'cachex_slowdown_{"ratio" if IS_X86 else "signal"}{{cause="sibling"}}',
    }
    one_cpu = ["taskset", "-c", str(CPUS[-1])]
    with agent("--config.file", tmp_path / "small.yaml", prefix=one_cpu) as confined:
        metrics = confined.wait_until(lambda now: wanted <= now.keys(), "every signal")
    assert metrics["cachex_probe_up"] == 1
    assert not named(metrics, "cachex_llc_ways")
    assert all(0 <= metrics[series] < math.inf for series in wanted)


@pytest.mark.skipif(len(CPUS) < 2, reason="needs two vCPUs")
@pytest.mark.parametrize("fakes_stat", [False, True])
def test_work_on_a_vcpu_that_a_container_hides_is_no_neighbor(tmp_path, fakes_stat):
    (tmp_path / "sys/devices/system/cpu").mkdir(parents=True)
    (tmp_path / "sys/devices/system/cpu/online").write_text(f"0-{len(CPUS) - 2}\n")
    (tmp_path / "stat").write_text("cpu  1 0 1 9 0 0 0 0\ncpu0 1 0 1 9 0 0 0 0\n")
    (tmp_path / "fast.yaml").write_text("probe: {interval: 100ms, pause_interval: 1s}\n")
    flags = ["--path.sysfs", tmp_path / "sys", "--config.file", tmp_path / "fast.yaml"]
    flags += ["--path.procfs", tmp_path if fakes_stat else "/proc"]
    inside = ["taskset", "-c", ",".join(map(str, CPUS[:-1]))]
    outside = ["taskset", "-c", str(CPUS[-1]), "sh", "-c", "while :; do :; done"]
    with subprocess.Popen(outside) as work:
        try:
            with agent(*flags, prefix=inside) as confined:
                metrics = confined.wait_until(
                    lambda now: (
                        now["cachex_probe_cycles_total"] > 25 or "more vCPUs" in confined.log()
                    ),
                    "an outcome",
                )
        finally:
            work.kill()
    assert not any(named(metrics, "cachex_llc_neighbor_measured_seconds_total").values())


def test_a_failing_probe_keeps_serving_says_why_and_recovers(tmp_path):
    for name in ["stat", "cpuinfo"]:
        (tmp_path / name).symlink_to(Path("/proc") / name)
    (tmp_path / "meminfo").write_text("MemAvailable: 4096 kB\n")
    with agent("--path.procfs", tmp_path) as starved:
        failures = 'cachex_probe_failures_total{reason="memory"}'
        metrics = starved.wait_until(lambda now: now[failures] >= 2, "a retry")
        assert metrics["cachex_probe_up"] == 0
        assert metrics['cachex_probe_down_info{reason="memory"}'] == 1
        assert not [series for series in metrics if "rate" in series]
        assert "raise the memory limit" in starved.log()
        assert starved.get("/-/healthy") == "Healthy.\n"
        (tmp_path / "meminfo").write_text("MemAvailable: 4194304 kB\n")
        starved.wait_for_reading()


@pytest.mark.parametrize("stop", [signal.SIGTERM, signal.SIGINT])
@pytest.mark.parametrize("in_mid_build", [True, False])
def test_a_signal_ends_it_cleanly_and_frees_the_port(stop, in_mid_build):
    with agent() as stopped:
        if not in_mid_build:
            stopped.wait_for_reading()
        stopped.process.send_signal(stop)
        assert stopped.process.wait(60) == 0
    socket.create_server(("127.0.0.1", int(stopped.address.rpartition(":")[2]))).close()

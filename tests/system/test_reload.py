import json
import signal

import pytest

from harness import agent

GOOD = "cachex_config_last_reload_successful"


def has_colors(metrics):
    return any(series.startswith("cachex_color_") for series in metrics)


@pytest.mark.x86
def test_a_bad_file_leaves_the_running_settings_in_force(tmp_path):
    config = tmp_path / "cachex.yaml"
    config.write_text("metrics: {per_color: off}\n")
    with agent("--config.file", config) as running:
        running.wait_for_reading()
        config.write_text("metrics: {per_color: on}\nprobe:\n  intervall: 2s\n")
        running.process.send_signal(signal.SIGHUP)
        assert not has_colors(running.wait_until(lambda now: not now[GOOD], "the refusal"))
        assert f'{config}:3: unknown key "probe.intervall"' in running.log()

        config.write_text("metrics: {per_color: on}\n")
        metrics = running.wait_until(lambda now: now[GOOD] and has_colors(now), "the reload")
        assert metrics['cachex_probe_rebuilds_total{reason="interval"}'] == 0


def test_a_configmap_swap_switches_the_probe_off_and_on(tmp_path):
    def swap(name, text):
        (tmp_path / name).mkdir()
        (tmp_path / name / "cachex.yaml").write_text(text)
        (tmp_path / "..data_tmp").symlink_to(name)
        (tmp_path / "..data_tmp").rename(tmp_path / "..data")

    swap("..1", "")
    (tmp_path / "cachex.yaml").symlink_to("..data/cachex.yaml")
    with agent("--config.file", tmp_path / "cachex.yaml") as running:
        running.wait_for_reading()
        swap("..2", "probe: {enabled: no}")
        off = running.wait_until(
            lambda now: 'cachex_probe_down_info{reason="disabled"}' in now, "off"
        )
        assert not [series for series in off if "eviction_rate" in series]
        assert "probe.enabled is false" in running.get("/")
        swap("..3", "probe: {enabled: yes}")
        assert (
            running.wait_for_reading()["cachex_probe_cycles_total"]
            > off["cachex_probe_cycles_total"]
        )


def test_only_an_accepted_reload_retries_what_was_given_up(tmp_path):
    config, web = tmp_path / "cachex.yaml", tmp_path / "web.yml"
    # No scheduler can run with its maps outside bpffs, and each fresh start of it says so.
    settings = "probe: {enabled: false}\nscheduler: {enabled: true}\n"
    settings += f"bpf: {{pin_path: {tmp_path}}}\n"
    config.write_text(settings)
    web.write_text("")
    with agent("--config.file", config, "--web.config.file", web) as running:

        def tries_after(file, text, good):
            file.write_text(text)
            running.process.send_signal(signal.SIGHUP)
            running.wait_until(lambda now: now[GOOD] == good, "the reload")
            return running.log().count("scheduler is not")

        assert tries_after(config, "wrong: 1", good=False) == 1
        assert tries_after(config, settings, good=True) == 2
        assert tries_after(web, "wrong: 1", good=False) == 2


def test_json_logs_and_a_policy_that_cannot_act(tmp_path):
    config = tmp_path / "cachex.yaml"
    config.write_text(
        "log: {format: json, level: error}\nscheduler: {enabled: true}\n"
        f"bpf: {{pin_path: {tmp_path}}}\n"
    )
    with agent("--config.file", config, "--log.level=info") as running:
        metrics = running.wait_for_reading()
        events = [json.loads(line) for line in running.log().splitlines()]
    assert {"time", "level", "msg"} == set(events[0])
    assert any(event["level"] == "error" and "scheduler is not" in event["msg"] for event in events)
    assert metrics['cachex_policy_enabled{policy="scheduler"}'] == 1
    assert metrics['cachex_policy_active{policy="scheduler"}'] == 0
    assert metrics['cachex_output_up{output="bpf"}'] == 0

"""The agent under qemu-user."""

import harness
from emulated import BINARY, QEMU


def test_it_serves_its_metrics_and_no_reading():
    with harness.agent(prefix=QEMU, binary=BINARY) as agent:
        down = 'cachex_probe_down_info{reason="timer"}'
        metrics = agent.wait_until(lambda now: down in now, "the calibration's end")
        assert "An emulated CPU cannot be measured" in agent.log()
    assert metrics["cachex_probe_up"] == 0
    readings = ("_rate", "retention_s", "latency", "slowdown_ratio", "speed", "lost_cpu", "signal{")
    assert [series for series in metrics if any(word in series for word in readings)] == []

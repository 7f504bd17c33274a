"""The agent under qemu-user."""

import subprocess

import pytest

import harness
from emulated import BINARY, SYSROOT

# The agent starts its own file again as its web process, so the kernel must know the emulator. This
# tells it so inside a new user namespace, and nowhere else. The agent then runs as no root.
REGISTER = r"""mount -t binfmt_misc none /proc/sys/fs/binfmt_misc
printf %s ':arm64:M:18:\xb7\x00::/usr/bin/qemu-aarch64:' >/proc/sys/fs/binfmt_misc/register
exec unshare --map-user=1000 --map-group=1000 "$@"
"""
EMULATED = [
    *("env", f"QEMU_LD_PREFIX={SYSROOT}"),
    *("unshare", "--map-root-user", "--mount", "sh", "-ec", REGISTER, "sh"),
]


def test_it_serves_its_metrics_and_no_reading():
    if subprocess.run([*EMULATED, "true"], check=False).returncode != 0:
        pytest.skip("needs user namespaces, and Linux 6.7")
    with harness.agent(prefix=EMULATED, binary=BINARY) as agent:
        down = 'cachex_probe_down_info{reason="timer"}'
        metrics = agent.wait_until(lambda now: down in now, "the calibration's end")
        assert "An emulated CPU cannot be measured" in agent.log()
    assert metrics["cachex_probe_up"] == 0
    readings = ("_rate", "retention_s", "latency", "slowdown_ratio", "speed", "lost_cpu", "signal{")
    assert [series for series in metrics if any(word in series for word in readings)] == []

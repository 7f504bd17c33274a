"""`cachex top`, as text and on a pseudo-terminal."""

import fcntl
import json
import os
import select
import signal
import socket
import struct
import subprocess
import termios
from contextlib import contextmanager

import pytest

from harness import CACHEX, IS_X86, agent, wait_for

ENTER_SCREEN, LEAVE_SCREEN = b"\x1b[?1049h", b"\x1b[?1049l"


def once(*flags, prefix=(), binary=CACHEX):
    command = [*prefix, binary, "top", "--once", *flags]
    return subprocess.run(command, check=False, capture_output=True, text=True, timeout=120)


@contextmanager
def closed_port(host="127.0.0.1"):
    with socket.socket() as bound:
        bound.bind((host, 0))
        yield f"{host}:{bound.getsockname()[1]}"


class Live:
    def __init__(self, address, **environment):
        self.ours, self.theirs = os.openpty()
        self.modes = termios.tcgetattr(self.theirs)
        self.set_size(80, 24)
        self.process = subprocess.Popen(
            [CACHEX, "top", "--agent", address],
            stdin=self.theirs,
            stdout=self.theirs,
            env={**os.environ, "TERM": "xterm-256color", "LC_ALL": "C.UTF-8", "NO_COLOR": ""}
            | environment,
        )

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.process.kill()
        self.process.wait()
        os.close(self.ours)
        os.close(self.theirs)

    def set_size(self, columns, rows):
        fcntl.ioctl(self.ours, termios.TIOCSWINSZ, struct.pack("4H", rows, columns, 0, 0))

    def read_until(self, text):
        output = bytearray()

        def has_come():
            while select.select([self.ours], [], [], 0)[0]:
                output.extend(os.read(self.ours, 65536))
            return text in output

        wait_for(has_come, repr(text), every=0.01)
        return bytes(output)


def test_once_prints_the_agents_reading(reading_agent):
    def with_estimate():
        result = once("--agent", reading_agent.address)
        return result.stdout if result.returncode == 0 else None

    text = wait_for(with_estimate, "an estimate")
    assert ("Ordinary programs run" if IS_X86 else "Against a quiet host") in text
    assert ("Estimated slowdown by cause" in text) == IS_X86
    assert "bpf.cgroup_exposure" in text
    assert "measuring by itself" not in text
    assert "\x1b" not in text
    assert max(len(line) for line in text.splitlines()) <= 80


def test_an_agent_with_no_reading_says_why(idle_agent):
    wait_for(lambda: "probe.enabled" in idle_agent.get("/overview.json"), "the first snapshot")
    assert json.loads(idle_agent.get("/overview.json"))["host"] == socket.gethostname()
    result = once("--agent", idle_agent.address)
    assert "No reading: probe.enabled is false." in result.stdout
    assert result.returncode == 1


def test_the_overview_needs_the_password_which_is_never_shown(tmp_path):
    (tmp_path / "off.yaml").write_text("probe: {enabled: false}")
    (tmp_path / "web.yaml").write_text(
        "basic_auth_users: {alice: '$2y$04$abcdefghijklmnopqrstuu2r9OfJnfCsdneAXAGHnS4UpFFP8WIrW'}"
    )
    files = ["--config.file", tmp_path / "off.yaml", "--web.config.file", tmp_path / "web.yaml"]
    with agent(*files) as server:
        right = once("--duration=1s", f"--agent=alice:secret@{server.address}")
        wrong = once("--duration=1s", f"--agent=alice:secrets@{server.address}")
    assert "measuring by itself" not in right.stdout
    assert "No reading" in right.stdout
    assert "status 401" in " ".join(wrong.stdout.split())
    assert "secret" not in right.stdout + right.stderr + wrong.stdout + wrong.stderr


def test_without_an_agent_it_measures_even_without_privilege(as_nobody):
    with closed_port() as address:
        result = once("--duration=1s", "--agent", address, **as_nobody)
    assert "measuring by itself" in result.stdout
    assert f"nothing from an agent at {address}" in result.stdout
    assert "\nWorkloads " in result.stdout
    assert result.stderr == ""


def test_this_vm_does_not_stand_in_for_another():
    with closed_port("127.0.0.2") as address:
        result = once("--agent", address)
    assert (result.returncode, result.stdout) == (1, "")
    assert f"nothing from an agent at {address}" in result.stderr


def test_without_a_terminal_it_points_to_once(idle_agent):
    command = [CACHEX, "top", "--agent", idle_agent.address]
    result = subprocess.run(command, check=False, capture_output=True, text=True)
    assert result.returncode == 2
    assert "--once" in result.stderr


@pytest.mark.parametrize("ending", [b"q", signal.SIGINT, signal.SIGTERM, signal.SIGHUP])
def test_it_leaves_the_terminal_as_it_was(idle_agent, ending):
    with Live(idle_agent.address) as top:
        first = top.read_until(b"quit")
        assert ENTER_SCREEN in first
        assert b"\x1b[38;5;" in first
        if ending == b"q":
            os.write(top.ours, ending)
        else:
            top.process.send_signal(ending)
        top.read_until(LEAVE_SCREEN)
        assert top.process.wait(120) == 0
        assert termios.tcgetattr(top.theirs) == top.modes


def test_it_is_plain_if_asked_follows_the_size_and_outlives_the_agent(idle_agent):
    wait_for(lambda: "probe.enabled" in idle_agent.get("/overview.json"), "the first snapshot")
    with Live(idle_agent.address, NO_COLOR="1", LC_ALL="C") as top:
        first = top.read_until(b"quit")
        assert first.isascii()
        assert b"\x1b[38;" not in first
        top.set_size(100, 40)
        top.read_until(b"\x1b[40")
        idle_agent.process.terminate()
        top.read_until(b"nothing from an agent")

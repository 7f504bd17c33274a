"""Finds the true colors of a program's or a QEMU guest's pages, for tests and benchmarks."""

import ctypes
import json
import os
import socket
import statistics
import subprocess
import tempfile
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from harness import CACHEX, ROOT, Program, running, wait_for

PAGE = 4096
INSPECTOR = ROOT / "build" / "libcachex_inspector.so"


def colors_at(address: int, pages: int) -> bytes:
    """Of this process's pages, by a fresh calibration."""
    colors = ctypes.create_string_buffer(pages)
    inspect = ctypes.CDLL(str(INSPECTOR)).inspect_colors
    if not inspect(ctypes.c_size_t(address), ctypes.c_size_t(pages), colors):
        raise RuntimeError("the inspector could not learn the colors")
    return colors.raw


def work(seconds: float) -> None:
    """Uses that much CPU time, for which `cachex run` places pages."""
    end = time.thread_time() + seconds
    while time.thread_time() < end:
        sum(range(1000))


def share_in_order(colors: bytes, wanted: Sequence[int], first_page: int = 0) -> float:
    """The share of pages where page n has the nth of the wanted colors, round and round."""
    right = sum(color == wanted[n % len(wanted)] for n, color in enumerate(colors, first_page))
    return right / len(colors)


def conflict_level(colors: bytes, wanted: Sequence[int]) -> float:
    return statistics.pstdev(colors.count(color) for color in wanted)


@contextmanager
def inspector_pipes() -> Iterator[tuple[Path, list[str]]]:
    """Gives a directory, and the words that have a program answer `ask_inspector` there."""
    with tempfile.TemporaryDirectory() as name:
        os.mkfifo(f"{name}/requests")
        os.mkfifo(f"{name}/answers")
        yield Path(name), ["env", f"LD_PRELOAD={INSPECTOR}", f"CACHEX_INSPECTOR_PIPES={name}"]


def ask_inspector(directory: Path, address: int, pages: int) -> bytes:
    (directory / "requests").write_text(f"{address} {pages}\n")
    return (directory / "answers").read_bytes()


class Writers:
    """A running tests/placement/writers.cpp."""

    def __init__(self, process: "subprocess.Popen[str]", directory: Path, pages: int) -> None:
        assert process.stdin and process.stdout
        self.pid = process.pid
        self._input, self._output = process.stdin, process.stdout
        self._directory, self._pages = directory, pages
        self._address = int(self._output.readline())

    def findings(self) -> tuple[int, int, list[int]]:
        """Wrong words, half pages written and waits in microseconds, since the last call."""
        print(file=self._input, flush=True)
        wrong, written, *waits = map(int, self._output.readline().split())
        return wrong, written, waits

    def share_in_order(self, wanted: Sequence[int]) -> float:
        colors = ask_inspector(self._directory, self._address, self._pages)
        return share_in_order(colors, wanted, self._address // PAGE)


@contextmanager
def writers(prefix: Sequence[str], mebibytes: int, threads: int) -> Iterator[Writers]:
    program = [str(ROOT / "build" / "cachex_writers"), str(mebibytes), str(threads)]
    with (
        inspector_pipes() as (directory, inspected),
        subprocess.Popen(
            [*inspected, *prefix, *program],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            text=True,
        ) as process,
    ):
        yield Writers(process, directory, (mebibytes << 20) // PAGE)


class Guest:
    """A QEMU whose CPU is halted. We act as its kernel, through QEMU's test protocol."""

    def __init__(self, program: Program, directory: Path) -> None:
        self.program = program
        self._directory = directory
        self._monitor = self._connect("monitor")
        self._machine = self._connect("machine")
        self._monitor.readline()
        self.monitor("qmp_capabilities")

    def _connect(self, name: str) -> Any:
        with socket.socket(socket.AF_UNIX) as peer:
            path = str(self._directory / name)
            wait_for(lambda: self.program.check_alive() and peer.connect_ex(path) == 0, "QEMU")
            return peer.makefile("rw")

    def close(self) -> None:
        self._monitor.close()
        self._machine.close()

    def monitor(self, command: str, arguments: dict[str, str] | None = None) -> Any:
        request = {"execute": command, "arguments": arguments or {}}
        print(json.dumps(request), file=self._monitor, flush=True)
        return next(a for a in map(json.loads, self._monitor) if "event" not in a)["return"]

    def access(self, operation: str, *operands: int | str) -> int:
        """Reads or writes a port or memory, as in access("outb", port, value)."""
        print(operation, *operands, file=self._machine, flush=True)
        status, *value = self._machine.readline().split()
        if status != "OK":
            raise RuntimeError(f"QEMU refused {operation}: {value}")
        return int(value[0], 0) if value else 0

    def fill(self, first_frame: int, frames: int, seconds: float) -> None:
        """Writes to the frames again and again, which keeps QEMU at work."""
        end = time.monotonic() + seconds
        while time.monotonic() < end:
            self.access("memset", first_frame * PAGE, frames * PAGE, 1)

    def host_address(self, frame: int) -> int:
        line = {"command-line": f"gpa2hva {frame * PAGE}"}
        return int(self.monitor("human-monitor-command", line).split()[-1], 0)

    def colors(self, first_frame: int, frames: int) -> bytes:
        return ask_inspector(self._directory, self.host_address(first_frame), frames)


@contextmanager
def guest(run_flags: Sequence[str] | None, *qemu_flags: str) -> Iterator[Guest]:
    """Under `cachex run` with these flags or, given None, on ordinary pages."""
    with inspector_pipes() as (directory, inspected):
        (directory / "firmware").write_bytes(b"\xf4" * 65536)  # HLT
        command = [
            *inspected,
            *([] if run_flags is None else [CACHEX, "run", *run_flags, "--"]),
            *("qemu-system-x86_64", "-accel", "tcg", "-nodefaults", "-display", "none"),
            *("-bios", f"{directory}/firmware", "-qtest-log", "none"),
            *("-qmp", f"unix:{directory}/monitor,server=on,wait=off"),
            *("-qtest", f"unix:{directory}/machine,server=on,wait=off"),
        ]
        with running(*command, *qemu_flags) as program:
            started = Guest(program, directory)
            try:
                yield started
            finally:
                started.close()

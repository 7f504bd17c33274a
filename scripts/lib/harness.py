"""Starts the real programs on loopback, for the system tests, the benchmarks and the demo."""

import os
import platform
import re
import socket
import subprocess
import tempfile
import time
import urllib.request
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import IO, TypeVar
from unittest import SkipTest

ROOT = Path(__file__).resolve().parents[2]
CACHEX = os.environ.get("CACHEX", str(ROOT / "build" / "cachex"))
# Other CPUs have no page colors, and as shipped no weights for the slowdown.
IS_X86 = platform.machine() == "x86_64"

T = TypeVar("T")

_direct = urllib.request.build_opener(urllib.request.ProxyHandler({}))


def fetch(url: str) -> str:
    with _direct.open(url, timeout=30) as response:
        return str(response.read().decode())


def wait_for(get: Callable[[], T | None], what: str, seconds: float = 120, every: float = 0.1) -> T:
    """Returns the first true value. The limit only ends a hang: it is far above any real time."""
    deadline = time.monotonic() + seconds
    while time.monotonic() < deadline:
        try:
            if value := get():
                return value
        except OSError:
            pass  # Not listening yet.
        time.sleep(every)
    raise TimeoutError(f"gave up waiting for {what}")


def free_port() -> int:
    with socket.create_server(("127.0.0.1", 0)) as server:
        return int(server.getsockname()[1])


@dataclass
class Program:
    process: "subprocess.Popen[bytes]"
    output: IO[bytes]

    def log(self) -> str:
        return os.pread(self.output.fileno(), 1 << 24, 0).decode()

    def check_alive(self) -> bool:
        if self.process.poll() is not None:
            raise RuntimeError(f"{self.process.args!r} ended:\n{self.log()}")
        return True


def process_status(pid: int) -> dict[str, str]:
    lines = (line.partition(":") for line in Path(f"/proc/{pid}/status").read_text().splitlines())
    return {field: value.strip() for field, _, value in lines}


@contextmanager
def running(*command: str | Path, pass_fds: Sequence[int] = ()) -> Iterator[Program]:
    with tempfile.TemporaryFile() as output:
        process = subprocess.Popen(
            command, stdin=subprocess.DEVNULL, stdout=output, stderr=output, pass_fds=pass_fds
        )
        try:
            yield Program(process, output)
        finally:
            process.terminate()
            try:
                process.wait(10)
            except subprocess.TimeoutExpired:
                process.kill()
                process.wait()


@contextmanager
def own_bpffs() -> Iterator[Path]:
    with tempfile.TemporaryDirectory() as directory:
        subprocess.run(["mount", "-t", "bpf", "bpf", directory], check=True)
        try:
            yield Path(directory)
        finally:
            subprocess.run(["umount", "--lazy", directory], check=True)


def parse_metrics(text: str) -> dict[str, float]:
    lines = (line.rpartition(" ") for line in text.splitlines() if not line.startswith("#"))
    return {series: float(value) for series, _, value in lines}


@dataclass
class Agent(Program):
    address: str

    def get(self, path: str) -> str:
        return fetch(f"http://{self.address}{path}")

    def metrics(self) -> dict[str, float]:
        return parse_metrics(self.get("/metrics"))

    def wait_until(
        self, holds: Callable[[dict[str, float]], object], what: str, every: float = 0.1
    ) -> dict[str, float]:
        """Returns the first scrape of which it holds."""
        try:
            return wait_for(
                lambda: now if holds(now := self.metrics()) else None, what, every=every
            )
        except TimeoutError as error:
            raise TimeoutError(f"{error}; the agent said:\n{self.log()}") from None

    def wait_for_reading(self, every: float = 0.1) -> dict[str, float]:
        return self.wait_until(lambda metrics: metrics["cachex_probe_up"], "a reading", every)

    def wait_for_colors(self, every: float = 0.1) -> dict[str, float]:
        """Waits for a reading from eviction sets, which some CPUs and noisy spells do not allow."""
        if not IS_X86:
            raise SkipTest("page colors need an x86-64 CPU")
        sets = 'method="eviction_sets"'
        try:
            return self.wait_until(lambda now: any(sets in name for name in now), "colors", every)
        except TimeoutError:
            if "The probe failed" in self.log():
                raise SkipTest(f"no eviction sets here:\n{self.log()}") from None
            raise

    def wait_for_capacity(self) -> None:
        """That comes last: the build is complete, and the agent is in its steady state."""
        self.wait_until(lambda now: any("effective_bytes" in name for name in now), "a capacity")

    def connect(self) -> socket.socket:
        host, _, port = self.address.rpartition(":")
        return socket.create_connection((host, int(port)), timeout=60)

    def web_process(self) -> int:
        for entry in Path("/proc").glob("[0-9]*"):
            with suppress(OSError):  # It has ended meanwhile.
                if int(process_status(int(entry.name))["PPid"]) == self.process.pid:
                    return int(entry.name)
        raise ProcessLookupError("the agent has no web process")


@contextmanager
def agent(*flags: str | Path, prefix: Sequence[str] = (), binary: str = CACHEX) -> Iterator[Agent]:
    command = [*prefix, binary, "agent", "--web.listen-address=127.0.0.1:0", *flags]
    with running(*command) as program:

        def address() -> re.Match[str] | None:
            program.check_alive()
            return re.search(r"listens on (127\.0\.0\.1:\d+)", program.log())

        yield Agent(program.process, program.output, wait_for(address, "the agent", every=0.005)[1])

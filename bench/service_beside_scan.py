"""A Redis that shares its vCPU with a real scan, which is confined to one color or not."""

import functools
import subprocess
import tempfile
import time
from collections.abc import Callable
from pathlib import Path

from cache_sized_programs import fill_redis, redis_benchmark, redis_server
from harness import CACHEX, running, wait_for
from paired import Speedup
from placement_support import (
    AT_ONCE,
    CPUS,
    Command,
    alternate,
    colored,
    ordinary_free_memory,
    pinned,
    speedups,
)
from table import report

ROUNDS = 6
KEYS = 60000
Result = tuple[float, float, float]  # requests a second, their p99, and the scan's bytes a second


def bytes_read(process: int) -> int:
    return int(Path(f"/proc/{process}/io").read_text().split()[1])


def beside(socket: Path, scan: Command, load: Command, confined: bool) -> Result:
    prefix = colored("--colors=0", AT_ONCE) if confined else []
    with ordinary_free_memory(), running(*pinned(CPUS[-1]), *prefix, *scan) as scanner:
        time.sleep(1)
        if confined:
            maps = Path(f"/proc/{scanner.process.pid}/maps")
            wait_for(lambda: "SYSV" in maps.read_text() or scanner.log(), "the scan's start")
            if scanner.log():
                raise RuntimeError(scanner.log())
            # This returns once its pages are placed. From then on, placing has its usual share.
            recolor = [CACHEX, "recolor", str(scanner.process.pid), "--colors=0"]
            for flags in ([], ["--placing-cpu=5%"]):
                subprocess.run([*recolor, *flags], check=True, stdout=subprocess.DEVNULL)
        before, began = bytes_read(scanner.process.pid), time.monotonic()
        rate, p99 = redis_benchmark(socket, KEYS, *map(str, load))
        scanned = bytes_read(scanner.process.pid) - before
        return rate, p99, scanned / (time.monotonic() - began)


def compare(what: str, run: Callable[[bool], Result]) -> None:
    free, confined = alternate(ROUNDS, lambda: run(False), lambda: run(True))
    before, after = list(zip(*free, strict=True)), list(zip(*confined, strict=True))
    rate, scan = (Speedup.of(speedups(after[i], before[i])) for i in (0, 2))
    p99 = Speedup.of(speedups(before[1], after[1]))
    report(
        f"Redis beside {what}, confined: its throughput; p99, as a speed; the scan's speed",
        f"{rate}; {p99}; {scan}",
        "1.1x in either",
        max(rate.estimate, p99.estimate) >= 1.1,
    )


def service_beside_scan() -> None:
    with tempfile.TemporaryDirectory() as directory:
        socket, file = Path(directory) / "socket", Path(directory) / "file"
        file.write_bytes((b"x" * 1023 + b"\n") * 65536)
        scans: dict[str, Command] = {
            "dd through a buffer of 32 MiB": ["dd", "if=/dev/zero", "of=/dev/null", "bs=32M"],
            "grep through a cached file": ["grep", "-c", "needle", *[file] * 20000],
        }
        with redis_server(socket, []):
            fill_redis(socket, KEYS)
            for what, scan in scans.items():
                load = ["-P", "100", "-n", "1000000"]
                compare(what, functools.partial(beside, socket, scan, load))

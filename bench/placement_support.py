"""What the benchmarks of `cachex run` have in common."""

import functools
import json
import mmap
import os
import statistics
import subprocess
import tempfile
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any, TypeVar

from harness import CACHEX

T = TypeVar("T")
Command = Sequence[str | Path]

AT_ONCE = "--placing-cpu=100%"
CPUS = sorted(os.sched_getaffinity(0))


def l2_bytes() -> int:
    return int(subprocess.check_output(["getconf", "LEVEL2_CACHE_SIZE"]))


def colored(*flags: str) -> list[str]:
    return [CACHEX, "run", *flags, "--"]


def pinned(cpu: int) -> list[str]:
    return ["taskset", "-c", str(cpu)]


@contextmanager
def ordinary_free_memory() -> Iterator[None]:
    """Holds what was freed last, which has few colors if a confined program has just ended."""
    with ExitStack() as stack:
        for cpu in CPUS[-2:]:
            os.sched_setaffinity(0, [cpu])
            flags = mmap.MAP_PRIVATE | mmap.MAP_POPULATE
            stack.enter_context(mmap.mmap(-1, 512 << 20, flags=flags)).madvise(mmap.MADV_DONTFORK)
        os.sched_setaffinity(0, CPUS)
        yield


def run_reported(command: Command, *flags: str, prefix: Command = ()) -> tuple[Any, bytes]:
    """The report, and the program's output."""
    with tempfile.NamedTemporaryFile() as file:
        output = subprocess.check_output(
            [*prefix, *colored(f"--report={file.name}", *flags), *command]
        )
        return json.load(file), output


@functools.cache
def color_count() -> int:
    return int(run_reported(["true"])[0]["colors"])


def alternate(rounds: int, *conditions: Callable[[], T]) -> list[list[T]]:
    """The results of each condition. Each round starts with another one."""
    results: list[list[T]] = [[] for _ in conditions]
    for turn in range(rounds):
        for step in range(len(conditions)):
            index = (turn + step) % len(conditions)
            results[index].append(conditions[index]())
    return results


def spread(values: Sequence[float], unit: str = "", digits: int = 2) -> str:
    middle = statistics.median(values)
    return f"{middle:.{digits}f}{unit} ({min(values):.{digits}f}-{max(values):.{digits}f})"


def speedups(before: Sequence[float], after: Sequence[float]) -> list[float]:
    return [old / new for old, new in zip(before, after, strict=True)]

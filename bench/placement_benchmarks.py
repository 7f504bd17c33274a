"""Benchmarks of `cachex run`: whether pages have their colors, what that gains, and its cost."""

import ctypes
import os
import statistics
import subprocess
import sys
from collections.abc import Callable, Sequence
from contextlib import ExitStack
from pathlib import Path

import inspection
import recoloring
from harness import ROOT
from inspection import PAGE
from placement_costs import cost
from placement_programs import programs
from placement_support import (
    AT_ONCE,
    CPUS,
    Command,
    alternate,
    color_count,
    colored,
    l2_bytes,
    ordinary_free_memory,
    pinned,
    speedups,
    spread,
)
from service_beside_scan import service_beside_scan
from table import report

WORKLOAD = ROOT / "build" / "cachex_workload"
# CPU time in which SAMPLE_PAGES are placed, with room to spare.
SETTLING_SECONDS = 2
SAMPLE_PAGES = 7040  # as in the papers

Sample = tuple[int, bytes]  # the first page's number, and each page's color


def print_heap_sample() -> None:
    malloc = ctypes.CDLL(None).malloc
    malloc.restype = ctypes.c_void_p
    first = malloc((SAMPLE_PAGES + 1) * PAGE) // PAGE + 1
    ctypes.memset(first * PAGE, 1, SAMPLE_PAGES * PAGE)
    inspection.work(SETTLING_SECONDS)
    print(first, inspection.colors_at(first * PAGE, SAMPLE_PAGES).hex())


def heap_sample(prefix: Command) -> Sample:
    first, colors = subprocess.check_output([*prefix, sys.executable, __file__], text=True).split()
    return int(first), bytes.fromhex(colors)


def guest_sample(run_flags: Sequence[str] | None) -> Sample:
    first = 4096
    with inspection.guest(run_flags, "-m", "64M") as vm:
        vm.fill(first, SAMPLE_PAGES, 2 * SETTLING_SECONDS)
        return first, vm.colors(first, SAMPLE_PAGES)


def report_samples(what: str, samples: Sequence[Sample], wanted: Sequence[int]) -> None:
    shares = [100 * inspection.share_in_order(colors, wanted, first) for first, colors in samples]
    levels = [inspection.conflict_level(colors, wanted) for _, colors in samples]
    report(
        f"{what}: pages of the right color; conflict level",
        f"{spread(shares, ' %')}; {spread(levels, digits=1)}",
        "99 %; under 2",
        statistics.median(shares) >= 99 and statistics.median(levels) < 2,
    )


def compare_samples(what: str, sample: Callable[[Sequence[str] | None], Sample]) -> None:
    every = range(color_count())
    ordinary, balanced, confined = alternate(
        5,
        lambda: sample(None),
        lambda: sample([AT_ONCE, "--colors=all"]),
        lambda: sample([AT_ONCE, "--colors=0-3"]),
    )
    levels = [inspection.conflict_level(colors, every) for _, colors in ordinary]
    report(f"{what}, ordinary pages: conflict level", spread(levels, digits=1))
    report_samples(f"{what}, balanced", balanced, every)
    report_samples(f"{what}, on colors 0-3", confined, range(4))


def accuracy() -> None:
    compare_samples("Heap", lambda flags: heap_sample([] if flags is None else colored(*flags)))


def guest_accuracy() -> None:
    compare_samples("Guest frames", guest_sample)


def side_by_side(*commands: Command, in_turns: bool = False) -> list[float]:
    """Starts workloads one after another, lets them run together, and returns their results."""
    turns = [os.pipe() for _ in commands] if in_turns else []
    with ordinary_free_memory(), ExitStack() as stack:
        pipes = []
        for index, command in enumerate(commands):
            ends = [turns[index][0], turns[index - 1][1]] if in_turns else []
            load = subprocess.Popen(
                [*command, *map(str, ends)],
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                pass_fds=ends,
            )
            for end in ends:
                os.close(end)
            stack.enter_context(load)
            assert load.stdin and load.stdout
            load.stdout.readline()
            pipes.append((load.stdin, load.stdout))
        for start, _ in pipes:
            start.close()
        return [float(result.read()) for _, result in pipes]


def chase() -> None:
    load: Command = [*pinned(CPUS[-1]), WORKLOAD, "chase", str(l2_bytes() * 9 // 10), "0.2", "0.3"]
    ordinary, balanced = alternate(
        21,
        lambda: side_by_side(load)[0],
        lambda: side_by_side([*colored(AT_ONCE, "--colors=all"), *load])[0],
    )
    gains = speedups(ordinary, balanced)
    target = 1.8 if "GenuineIntel" in Path("/proc/cpuinfo").read_text() else 1.25
    report(
        "Pointer chase at 90 % of the L2, balanced",
        f"{spread(gains, 'x')}: {statistics.median(ordinary):.1f} to "
        f"{statistics.median(balanced):.1f} ns",
        f"{target}x",
        statistics.median(gains) >= target,
    )


def beside_a_scan(what: str, victim_bytes: int, scan_cpu: int, target: float | None) -> None:
    in_turns = scan_cpu == CPUS[-1]
    victim: Command = [*pinned(CPUS[-1]), WORKLOAD, "chase", str(victim_bytes), "0.3", "0.3"]
    scan: Command = [*pinned(scan_cpu), WORKLOAD, "scan", str(16 << 20), "0.3", "2"]
    others = colored(AT_ONCE, f"--colors=1-{color_count() - 1}")
    ordinary, apart = alternate(
        9,
        lambda: side_by_side(victim, scan, in_turns=in_turns),
        lambda: side_by_side(
            [*others, *victim], [*colored(AT_ONCE, "--colors=0"), *scan], in_turns=in_turns
        ),
    )
    gains, scan_gains = (
        speedups([pair[side] for pair in ordinary], [pair[side] for pair in apart])
        for side in (0, 1)
    )
    report(
        f"Beside a scan confined to one color: {what}",
        f"victim {spread(gains, 'x')}, scan {spread(scan_gains, 'x')}",
        f"{target}x" if target else "",
        statistics.median(gains) >= (target or 0),
    )


def victim() -> None:
    for percent in (40, 75):
        what = f"a chase at {percent} % of the L2, taking turns on its vCPU"
        beside_a_scan(what, l2_bytes() * percent // 100, CPUS[-1], 1.5)
    beside_a_scan("a chase of 4 MiB, on another vCPU", 4 << 20, CPUS[0], None)


BENCHMARKS: dict[str, Callable[[], object]] = {
    "run-colors": accuracy,
    "run-guest": guest_accuracy,
    "run-chase": chase,
    "run-victim": victim,
    "run-cost": cost,
    "run-programs": programs,
    "run-beside": service_beside_scan,
    "recolor": recoloring.integrity,
    "recolor-waits": recoloring.waits,
}

if __name__ == "__main__":
    print_heap_sample()

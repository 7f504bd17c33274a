"""Real programs that run for ten seconds or more, on ordinary, balanced and huge pages."""

import functools
import math
import statistics
import tempfile
from collections.abc import Sequence
from pathlib import Path

from cache_sized_programs import Workload, workloads
from paired import Speedup
from placement_support import Command, alternate, colored, speedups
from table import report

ROUNDS = 4
LEAST_SECONDS = 10
CONDITIONS: dict[str, Command] = {
    "balanced": colored(),
    "huge pages": colored("--huge-pages"),
}


def pieces_for_long_enough(workload: Workload) -> int:
    """A short run is partly the program's start, so this goes by the difference of two."""
    once = workload([], 1)[0]
    some = 1 + math.ceil(1.2 / once)
    each = (workload([], some)[0] - once) / (some - 1)
    return 1 + math.ceil((1.03 * LEAST_SECONDS - once) / each)


def compare(name: str, workload: Workload) -> list[Speedup]:
    pieces = pieces_for_long_enough(workload)
    prefixes = [[], *CONDITIONS.values()]
    runs = alternate(ROUNDS, *(functools.partial(workload, how, pieces) for how in prefixes))
    ordinary, *others = ([took for took, _ in outcomes] for outcomes in runs)
    gains = [Speedup.of(speedups(ordinary, times)) for times in others]
    report(
        f"{name}, {statistics.median(ordinary):.1f} s",
        "; ".join(f"{how} {gain}" for how, gain in zip(CONDITIONS, gains, strict=True)),
        "0.98x, and the same output",
        len({digest for outcomes in runs for _, digest in outcomes}) == 1
        and min(gain.estimate for gain in gains) >= 0.98,
    )
    return gains


def programs(only: Sequence[str] = ()) -> None:
    with tempfile.TemporaryDirectory() as directory:
        chosen = workloads(Path(directory))
        gains = [compare(name, chosen[name]) for name in only or chosen]
    winners = sum(max(gain.estimate for gain in both) >= 1.05 for both in gains)
    report("Programs that gain 5 %", str(winners), "3", winners >= 3)

"""Holds the agent's slowdown against real programs, and fits its weights anew.

The programs take turns, and each block of 15 s gives each one's mean CPU time for a piece.
"""

import math
import re
import statistics
import time
from collections.abc import Sequence
from dataclasses import dataclass

from harness import IS_X86, ROOT, Agent, agent
from programs import FITTED, HELD_OUT, Work, programs
from regression import fit_within, spearman
from table import report

BLOCK_SECONDS = 15
CAUSES = ("cache", "memory", "sibling", "clock")
# A slow clock or memory also marks a host that is busy in other ways, and would get that blame.
# No program loses more than the clock does, and few wait for memory a third of the time.
MOST_WEIGHTS = (math.inf, 0.3, math.inf, 1.0)
WEIGHTS_FILE = ROOT / "src/contention/slowdown_weights.h"


@dataclass
class Block:
    seconds: dict[str, float]
    """By program."""
    signals: list[float]
    """Their means over the busy time."""
    by_cause: list[float]
    """From the increase of the counters."""
    gauge: float
    """At the block's end."""
    eviction_rate: float


def total(metrics: dict[str, float], prefix: str) -> float:
    return sum(value for series, value in metrics.items() if series.startswith(prefix))


def signals_behind(by_cause: Sequence[float]) -> list[float]:
    found = re.search(r"kWeights = \{(.*?)\}", WEIGHTS_FILE.read_text())
    assert found
    scale = math.log1p(sum(by_cause)) / sum(by_cause)
    return [part * scale / float(w) for part, w in zip(by_cause, found[1].split(","), strict=True)]


def run_block(started: Agent, works: dict[str, Work]) -> Block:
    before = started.metrics()
    began = time.monotonic()
    rounds = []
    while time.monotonic() - began < BLOCK_SECONDS - 0.3:
        rounds.append({name: work() for name, work in works.items()})
    after = started.metrics()

    def increase(prefix: str) -> float:
        # A domain that is gone for now has no series, so only those in both scrapes count.
        both = [series for series in after if series.startswith(prefix) and series in before]
        return sum(after[series] - before[series] for series in both)

    lost = [increase(f'cachex_lost_cpu_seconds_total{{cause="{cause}"}}') for cause in CAUSES]
    needed = increase("cachex_busy_seconds_total") - sum(lost)
    by_cause = [part / needed for part in lost]
    # The agent serves either the signals or, where it has weights, the slowdown.
    signals = [
        increase(f'cachex_slowdown_signal_seconds_total{{cause="{cause}"}}') / needed
        for cause in CAUSES
    ]
    return Block(
        {name: statistics.mean(one[name] for one in rounds) for name in works},
        signals_behind(by_cause) if any(by_cause) else signals,
        by_cause,
        total(after, "cachex_slowdown_ratio{"),
        increase("cachex_llc_line_evictions_total") / increase("cachex_llc_measured_seconds_total"),
    )


def mix(blocks: Sequence[Block], names: Sequence[str]) -> list[float]:
    """The programs' mean time in each block, with each program's own mean as its unit."""
    usual = {name: statistics.mean(block.seconds[name] for block in blocks) for name in names}
    return [statistics.mean(b.seconds[name] / usual[name] for name in names) for b in blocks]


def errors(times: Sequence[float], estimates: Sequence[float]) -> list[float]:
    """No host is quiet on demand, so the calmest fifth of the blocks sets the quiet time."""
    ranked = sorted(zip(estimates, times, strict=True))
    calm, rest = ranked[: len(ranked) // 5], ranked[len(ranked) // 5 :]
    quiet = statistics.mean(took / (1 + estimate) for estimate, took in calm)
    return [abs(took / quiet - 1 - estimate) for estimate, took in rest]


def fitted_weights(blocks: Sequence[Block], names: Sequence[str]) -> list[float]:
    signals = list(zip(*(block.signals for block in blocks), strict=True))
    slopes = fit_within(signals, [math.log(took) for took in mix(blocks, names)], MOST_WEIGHTS)
    # The counter of a cause with no weight would tell the next fit nothing.
    return [max(0.01, slope) for slope in slopes]


def in_words(weights: Sequence[float]) -> str:
    return ", ".join(f"{cause} {weight:.2f}" for cause, weight in zip(CAUSES, weights, strict=True))


def report_on(blocks: Sequence[Block]) -> None:
    estimates = [sum(block.by_cause) for block in blocks]
    rates = [block.eviction_rate for block in blocks]
    held_out = mix(blocks, HELD_OUT)
    report(
        f"Estimated slowdown in {len(blocks)} blocks of {BLOCK_SECONDS} s",
        f"median {statistics.median(estimates):.0%}, {min(estimates):.0%} to {max(estimates):.0%}",
    )
    for source, values in [("counters", estimates), ("gauge", [block.gauge for block in blocks])]:
        follows = spearman(values, held_out)
        off = 100 * statistics.median(errors(held_out, values))
        report(
            f"Held-out programs' mean time against the slowdown, from its {source}",
            f"Spearman {follows:.2f}, median error {off:.1f} points",
            "0.85, 5 points",
            follows >= 0.85 and off <= 5,
        )
    report("The same against the eviction rate alone", f"Spearman {spearman(rates, held_out):.2f}")
    for name in HELD_OUT + FITTED:
        times = mix(blocks, [name])
        report(
            f"{name}, {'held out' if name in HELD_OUT else 'fitted'}",
            f"Spearman {spearman(estimates, times):.2f} (the rate: {spearman(rates, times):.2f}), "
            f"error {100 * statistics.median(errors(times, estimates)):.1f} points",
        )
    if not IS_X86:
        return
    report("kWeights that this run gives", in_words(fitted_weights(blocks, FITTED)))
    heaviest = max(HELD_OUT + FITTED, key=lambda name: fitted_weights(blocks, [name])[0])
    report(f"kCacheHeavyWeights, from {heaviest}", in_words(fitted_weights(blocks, [heaviest])))


def slowdown(count: int = 40) -> None:
    with agent() as started, programs() as works:
        started.wait_for_reading()
        run_block(started, works)  # The agent builds, and sees what the host can do.
        report_on([run_block(started, works) for _ in range(count)])

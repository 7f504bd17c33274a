"""Fits the slowdown's weights for a kind of Arm CPU, and adds them to the source."""

import math
import re
from collections.abc import Sequence
from pathlib import Path

from harness import ROOT, agent
from programs import FITTED, HELD_OUT, programs
from regression import spearman
from slowdown import Block, fitted_weights, in_words, mix, run_block
from table import report

TABLE = ROOT / "src/contention/arm_weights.h"
# Weights that do not predict other programs than their own would give a false estimate.
LEAST_SPEARMAN = 0.7
LEAST_SPREAD = 0.05


def add_row(table: Path, cpu: str, blocks: Sequence[Block]) -> bool:
    """Returns whether the weights were good enough to add."""
    usual = fitted_weights(blocks, FITTED)
    estimates = [sum(w * s for w, s in zip(usual, b.signals, strict=True)) for b in blocks]
    spread = math.expm1(max(estimates) - min(estimates))
    follows = spearman(estimates, mix(blocks, HELD_OUT)) if spread > 0 else 0
    is_good = follows >= LEAST_SPEARMAN and spread >= LEAST_SPREAD
    report(f"Weights for {cpu}", in_words(usual))
    report(
        "Spearman with held-out programs; how much the host varied",
        f"{follows:.2f}; {spread:.0%}",
        f"{LEAST_SPEARMAN}; {LEAST_SPREAD:.0%}",
        is_good,
    )
    if is_good:
        heavy = max(fitted_weights(blocks, [name]) for name in HELD_OUT + FITTED)
        lists = (", ".join(f"{weight:.2f}" for weight in weights) for weights in (usual, heavy))
        row = '    {{"{}", {{{{{}}}, {{{}}}}}}},\n'.format(cpu, *lists)
        before, mark, after = table.read_text().partition("below this line.\n")
        table.write_text(before + mark + row + after)
    return is_good


def fit_weights(count: int = 80) -> None:
    with agent() as started:
        series = " ".join(started.wait_for_reading())
        if "cachex_slowdown_signal_seconds_total" not in series:
            raise SystemExit(f"This CPU has weights. To fit an Arm CPU's anew, edit {TABLE}")
        (cpu,) = re.findall(r'cachex_machine_info\{cpu_model="([\w ]+)"', series)
        with programs() as works:
            run_block(started, works)  # The agent sees what the host can do.
            blocks = [run_block(started, works) for _ in range(count)]
    if not add_row(TABLE, cpu, blocks):
        raise SystemExit("No weights were added. Try on a host whose neighbors come and go")
    print(f"\nThey are in {TABLE}. Build cachex again to use them.")

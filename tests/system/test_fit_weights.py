"""The fit of an Arm CPU's weights, on made-up blocks."""

import math
import random
import re
import shutil
import subprocess

import pytest

from fit_weights import TABLE, add_row
from harness import ROOT
from programs import FITTED, HELD_OUT
from slowdown import Block


def blocks_of(cache_weight, most_signal):
    dice = random.Random(1)
    blocks = []
    for _ in range(80):
        signals = [dice.uniform(0, most_signal), dice.uniform(0, most_signal), 0, 0]
        slowed = math.exp(cache_weight * (signals[0] + 0.25 * signals[1]))
        seconds = {name: slowed * dice.gauss(1, 0.01) for name in FITTED + HELD_OUT}
        blocks.append(Block(seconds, signals, by_cause=[], gauge=0, eviction_rate=0))
    return blocks


def test_a_good_fit_is_a_row_that_compiles(tmp_path):
    table = tmp_path / "table.h"
    shutil.copy(TABLE, table)
    assert add_row(table, "Made up", blocks_of(0.8, 0.5))
    cache, memory = re.search(r'"Made up", \{\{(\S+), (\S+),', table.read_text()).groups()
    assert (float(cache), float(memory)) == pytest.approx((0.8, 0.2), abs=0.02)
    compiler = ["g++", "-std=c++20", "-fsyntax-only", f"-I{ROOT}/src", "-xc++", "-"]
    subprocess.run(compiler, input=f'#include "{table}"'.encode(), check=True)


@pytest.mark.parametrize(("cache_weight", "most_signal"), [(0.8, 0.01), (0, 0.5)])
def test_a_quiet_host_or_signals_that_explain_nothing_add_none(tmp_path, cache_weight, most_signal):
    table = tmp_path / "table.h"
    shutil.copy(TABLE, table)
    assert not add_row(table, "Made up", blocks_of(cache_weight, most_signal))
    assert table.read_text() == TABLE.read_text()

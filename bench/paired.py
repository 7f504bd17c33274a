"""The speedup that alternating pairs show."""

import math
import statistics
from collections.abc import Sequence
from dataclasses import dataclass


def mean_and_margin(values: Sequence[float]) -> tuple[float, float]:
    """The margin is half the width of the mean's 95 % interval."""
    degrees = len(values) - 1
    student_t = sum(c / degrees**n for n, c in enumerate((1.96, 2.37, 2.8, 2.6, 2.97)))
    return statistics.fmean(values), student_t * statistics.stdev(values) / len(values) ** 0.5


@dataclass
class Speedup:
    """A ratio, and its 95 % interval."""

    estimate: float
    low: float
    high: float

    @staticmethod
    def of(ratios: Sequence[float]) -> "Speedup":
        mean, half = mean_and_margin([math.log(ratio) for ratio in ratios])
        return Speedup(math.exp(mean), math.exp(mean - half), math.exp(mean + half))

    def __str__(self) -> str:
        return f"{self.estimate:.3f}x ({self.low:.3f}-{self.high:.3f})"

"""The speedup that alternating pairs show."""

import math
import statistics
from collections.abc import Sequence
from dataclasses import dataclass


@dataclass
class Speedup:
    """A geometric mean, and its 95 % interval."""

    estimate: float
    low: float
    high: float

    @staticmethod
    def of(ratios: Sequence[float]) -> "Speedup":
        logs = [math.log(ratio) for ratio in ratios]
        degrees = len(logs) - 1
        student_t = sum(c / degrees**n for n, c in enumerate((1.96, 2.37, 2.8, 2.6, 2.97)))
        mean, half = statistics.fmean(logs), student_t * statistics.stdev(logs) / len(logs) ** 0.5
        return Speedup(math.exp(mean), math.exp(mean - half), math.exp(mean + half))

    def __str__(self) -> str:
        return f"{self.estimate:.3f}x ({self.low:.3f}-{self.high:.3f})"

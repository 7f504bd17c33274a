"""Holds the sensors' readings with a timer that steps by 40 ns against those with the real one."""

import functools
import statistics
import subprocess

from harness import ROOT, running
from paired import Speedup, mean_and_margin
from placement_support import CPUS, Command, alternate, pinned
from table import report

STEP_SECONDS = 40e-9
SECONDS = 1.5
READINGS = ("retention", "rate", "memory latency", "clock")
WORKLOAD = ROOT / "build" / "cachex_workload"
# What runs on the same vCPU while the sensors sleep. A quiet host would leave little to compare.
LOADS: dict[str, Command] = {
    "a slow stream": ["dd", "if=/dev/urandom", "of=/dev/null", "bs=64M"],
    "a scan": [WORKLOAD, "scan", str(64 << 20), "3600", "0"],
}


def build(target: str, *options: str) -> None:
    for words in ([*options, "-S.", "-Bbuild"], ["--build", "build", "--target", target]):
        subprocess.run(["cmake", *words], cwd=ROOT, check=True, stdout=subprocess.DEVNULL)


def read_with(target: str) -> list[float]:
    """Gives the counter's rate and step, and then the readings."""
    command: Command = [*pinned(CPUS[-1]), ROOT / "build" / target, str(SECONDS)]
    return [float(word) for word in subprocess.check_output(command).split()]


def coarse_timer(pairs: int = 16) -> None:
    targets = ("cachex_light_sensors", "cachex_coarse_sensors")
    build(targets[0])
    build(targets[1], f"-DCACHEX_COARSE_TICKS={round(read_with(targets[0])[0] * STEP_SECONDS)}")
    steps = [f"{1e9 * read_with(target)[1]:.0f} ns" for target in targets]
    report("The timer's measured step: real; rounded", "; ".join(steps))
    for beside, load in LOADS.items():
        with running(*pinned(CPUS[-1]), *load):
            runs = alternate(pairs, *(functools.partial(read_with, one) for one in targets))
        for index, name in enumerate(READINGS, 2):
            fine, coarse = ([run[index] for run in side] for side in runs)
            usual = statistics.fmean(fine)
            both = f"{statistics.fmean(coarse):.3g} against {usual:.3g}"
            what = f"Rounded over real timer, beside {beside}: {name}"
            # A low rate can read as 0, so the pairs give differences and not ratios.
            mean, half = mean_and_margin(
                [1 + (c - f) / usual for c, f in zip(coarse, fine, strict=True)]
            )
            ratio = Speedup(mean, mean - half, mean + half)
            report(what, f"{ratio}: {both}", "within 15 %", abs(ratio.estimate - 1) <= 0.15)

"""cachex plan: the vLLC paper's Figure 13, planning time, and a plan on the real CPU."""

import csv
import os
import statistics
import subprocess
import sys
import tempfile
import time
from collections import defaultdict
from collections.abc import Callable
from pathlib import Path

from harness import CACHEX, ROOT
from plan_applied import applied, control
from table import report

PLAN_BENCH = ROOT / "build" / "cachex_plan_bench"
BATCH = 500
BASELINES = [f"{fit}+{sharing}" for sharing in ("CCP", "CCS") for fit in ("BFD", "WFD", "FFD")]
SCHEMES = ["cachex", "paper", "paper+exact", *BASELINES]
RELOAD_TIMES = {"207": "207 µs", "10000": "10 ms"}

# The utilization under each scheme that found a plan.
Outcome = dict[str, float]


def outcomes(tasksets: int) -> dict[str, dict[int, list[Outcome]]]:
    """By reload time and number of colors."""
    found: dict[str, dict[int, list[Outcome]]] = defaultdict(lambda: defaultdict(list))
    for first in range(0, tasksets, BATCH):
        print(f"figure13: {first} of {tasksets} tasksets", file=sys.stderr)
        seeds = [str(first), str(min(first + BATCH, tasksets))]
        table = subprocess.check_output([PLAN_BENCH, "outcomes", *seeds], text=True)
        for row in csv.DictReader(table.splitlines()):
            cases = found[row.pop("reload_us")][int(row.pop("colors"))]
            cases.append({scheme: float(value) for scheme, value in row.items() if value})
    return found


def mean_utilizations(cases: list[Outcome]) -> Outcome:
    """Over the tasksets that every scheme can schedule, so that all are judged on the same."""
    common = [case for case in cases if all(scheme in case for scheme in SCHEMES)]
    return {scheme: statistics.fmean(case[scheme] for case in common) for scheme in SCHEMES}


def share(cases: list[Outcome], *schemes: str) -> str:
    solved = sum(all(scheme in case for scheme in schemes) for case in cases)
    return f"{100 * solved / len(cases):.1f} %"


def beaten(cases: list[Outcome], scheme: str, rival: str) -> int:
    return sum(rival in case and case.get(scheme, 1e9) > case[rival] + 1e-8 for case in cases)


def report_reload_time(name: str, cases: list[Outcome], means: list[Outcome], goal: bool) -> None:
    for scheme in SCHEMES[:3]:
        gains = [mean[baseline] / mean[scheme] for mean in means for baseline in BASELINES]
        has_target = goal and scheme == "cachex"
        report(
            f"reload {name}: baselines' utilization over that of {scheme}",
            f"{min(gains):.3f}-{max(gains):.3f}x",
            "1.19-1.55x" if has_target else "",
            not has_target or (min(gains) >= 1.19 and max(gains) >= 1.55),
        )
    worse = beaten(cases, "cachex", "paper") + beaten(cases, "cachex on host", "paper on host")
    report("cases where cachex is worse than paper", f"{worse} of {len(cases)}", "0", worse == 0)
    report("cases where Algorithm 5 is not optimal", str(beaten(cases, "paper", "paper+exact")))
    lost = sum(any(beaten([case], "cachex", rival) for rival in BASELINES) for case in cases)
    report("cases where some baseline beats cachex", str(lost))
    for what, suffix in [("schedulable", ""), ("and fits 4 CPUs", " on host")]:
        report(what, ", ".join(f"{scheme} {share(cases, scheme + suffix)}" for scheme in SCHEMES))
    report("schedulable by all, and so in the means", share(cases, *SCHEMES))


def figure13() -> None:
    """Writes build/figure13.png. PLAN_TASKSETS shortens it."""
    for reload_us, by_colors in outcomes(int(os.environ.get("PLAN_TASKSETS", "10000"))).items():
        means = {colors: mean_utilizations(cases) for colors, cases in by_colors.items()}
        cases = [case for some in by_colors.values() for case in some]
        report_reload_time(RELOAD_TIMES[reload_us], cases, [*means.values()], reload_us == "207")
        with (ROOT / "build" / f"figure13-{reload_us}.csv").open("w") as output:
            writer = csv.DictWriter(output, ["colors", *SCHEMES], lineterminator="\n")
            writer.writeheader()
            writer.writerows({"colors": colors, **mean} for colors, mean in means.items())
    script = ROOT / "bench" / "plan" / "figure13.gnuplot"
    subprocess.run(["gnuplot", script], cwd=ROOT / "build", check=True)


def planning_time() -> None:
    """From exec to exit, reading the YAML included."""
    for shape, what, seeds, limit in [
        ("table3", "a Table 3 taskset", 200, 0.05),
        ("more-vms", "ten times the tasks, VMs, CPUs and colors", 10, 5),
        ("larger-vms", "the same in two VMs of 40 vCPUs", 10, 5),
        ("more-tasks", "ten times the tasks on Table 3's host", 10, 5),
    ]:
        times, planned = [], 0
        for seed in range(seeds):
            with tempfile.TemporaryDirectory() as directory:
                file = Path(directory, "plan.yaml")
                file.write_bytes(subprocess.check_output([PLAN_BENCH, shape, str(seed)]))
                start = time.perf_counter()
                result = subprocess.run([CACHEX, "plan", file], capture_output=True, check=False)
                times.append(time.perf_counter() - start)
            if result.returncode != 0 and b"found no plan" not in result.stderr:
                raise RuntimeError(result.stderr.decode())
            planned += result.returncode == 0
        report(
            f"planning {what}",
            f"median {1000 * statistics.median(times):.0f} ms, slowest {1000 * max(times):.0f} ms; "
            f"{planned} of {seeds} fit",
            f"{1000 * limit:.0f} ms",
            max(times) <= limit,
        )


BENCHMARKS: dict[str, Callable[[], object]] = {
    "figure13": figure13,
    "planning": planning_time,
    "profile-control": control,
    "applied": applied,
}

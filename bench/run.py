"""Runs benchmarks on this machine and prints a Markdown table. Keep the machine otherwise idle."""

import argparse
import functools
import subprocess
from collections.abc import Callable
from pathlib import Path

import agent_benchmarks
import blame
import cgroup_limits
import cpuset_gain
import gate
import guest_benchmarks
import page_cache_benchmarks
import placement_benchmarks
import plan_benchmarks
import policy_benchmarks
import why
from cgroup_churn import cgroup_churn
from coarse_timer import coarse_timer
from cpu_request import cpu_request
from fit_weights import fit_weights
from fleet_queries import fleet
from harness import IS_X86, ROOT
from redis_latency import redis
from scrape_latency import scrape
from slowdown import slowdown


def inside(name: str) -> Callable[[], object]:
    return functools.partial(subprocess.run, [ROOT / "build" / "cachex_bench", name], check=True)


BENCHMARKS: dict[str, Callable[[], object]] = {
    "slowdown": slowdown,
    "fit-weights": fit_weights,
    "retention": agent_benchmarks.retention,
    "start-without-sets": agent_benchmarks.start_without_sets,
    "coarse-timer": coarse_timer,
    "blame": blame.blame,
    "switch-cost": blame.switch_cost,
    "cgroup-churn": cgroup_churn,
    **why.BENCHMARKS,
    "gate": gate.gate,
    "compare": gate.compare,
    "cpu-request": cpu_request,
    "truth": inside("truth"),
    "poisoner": agent_benchmarks.poisoner,
    "window": inside("window"),
    "attribution": inside("attribution"),
    "harm": inside("harm"),
    "start": agent_benchmarks.start,
    "sets": inside("sets"),
    "classify": inside("classify"),
    "pauses": inside("pauses"),
    "growth": inside("growth"),
    "scrape": scrape,
    **plan_benchmarks.BENCHMARKS,
    "fleet": fleet,
    "cost": agent_benchmarks.cost,
    "redis": redis,
    "soak": agent_benchmarks.soak,
    **cpuset_gain.BENCHMARKS,
    "exposure": policy_benchmarks.exposure,
    "scan-gain": inside("scan-gain"),
    "scheduler-gain": policy_benchmarks.scheduler_gain,
    "cgroup-limits": cgroup_limits.cgroup_limits,
    "steering": guest_benchmarks.steering,
    "scheduler-cost": guest_benchmarks.scheduler_cost,
    "page-supply": page_cache_benchmarks.page_supply,
    "page-cache-cost": page_cache_benchmarks.page_cache_cost,
    **placement_benchmarks.BENCHMARKS,
}

# What a new CPU's column needs, in ten minutes.
QUICK: dict[str, Callable[[], object]] = {
    **{name: BENCHMARKS[name] for name in ("truth", "window", "attribution", "sets", "classify")},
    "retention": BENCHMARKS["retention"],
    "start-without-sets": BENCHMARKS["start-without-sets"],
    "start": functools.partial(agent_benchmarks.start, 30),
    "pauses": BENCHMARKS["pauses"],
    "scrape": scrape,
    "cost": functools.partial(agent_benchmarks.cost, 60),
    "run-cost": BENCHMARKS["run-cost"],
}

if not IS_X86:
    # The others need page colors.
    QUICK = {name: QUICK[name] for name in ("start-without-sets", "scrape")}

# One replaces this machine's scheduler, and the other edits the source.
BY_NAME_ONLY = ["scheduler-gain", "fit-weights"]


def cpu() -> str:
    first = Path("/proc/cpuinfo").read_text().split("\n\n")[0]
    fields = {
        key.strip(): value.strip()
        for key, _, value in (line.partition(":") for line in first.splitlines())
    }
    if not IS_X86:
        return f"Arm implementer {fields['CPU implementer']}, part {fields['CPU part']}"
    return f"{fields['model name']} (family {fields['cpu family']}, model {fields['model']})"


def main() -> None:
    parser = argparse.ArgumentParser(prog="scripts/bench", description=__doc__)
    parser.add_argument(
        "names",
        nargs="*",
        metavar="NAME",
        help=f"any of {', '.join(BENCHMARKS)}; by default all but {' and '.join(BY_NAME_ONLY)}",
    )
    parser.add_argument(
        "--quick", action="store_true", help=f"ten minutes of {', '.join(QUICK)}; some are shorter"
    )
    arguments = parser.parse_args()
    usual = QUICK if arguments.quick else BENCHMARKS
    names = arguments.names or [name for name in usual if name not in BY_NAME_ONLY]
    if unknown := [name for name in names if name not in BENCHMARKS]:
        parser.error(f"no benchmark is called {unknown[0]}")
    print(f"{cpu()}, {len(agent_benchmarks.CPUS)} vCPUs\n")
    print("| What | Measured | Target |\n|---|---|---|", flush=True)
    for name in names:
        (BENCHMARKS | usual)[name]()


if __name__ == "__main__":
    main()

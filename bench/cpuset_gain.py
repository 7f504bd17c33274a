"""Five real programs with and without the cpuset policy, through the agent and its YAML."""

import json
import math
import os
import signal
import statistics
import tempfile
import time
from collections import Counter
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from pathlib import Path

from harness import Agent, agent, running
from own_cpuset import CPUSETS, VERSION_1, own_cpuset, why_no_cpusets
from paired import Speedup
from programs import Work, programs
from table import report

# Each has one busy thread. zstd has three, which would leave the policy no room on a small VM.
NAMES = ("sqlite", "postgres", "python", "java", "xz")
# The agent's first minute holds its build, and the policy needs time to learn the host.
WARM_UP_SECONDS = 25
# The probe takes up to 1.2 s to follow a reload.
SETTLE_SECONDS = 1.3
SIDE_SECONDS = 2.7
CPU_COUNT = len(os.sched_getaffinity(0))


@dataclass
class Side:
    """One side of a pair. The shares are of its wall time."""

    piece_seconds: dict[str, float]
    confined_share: float
    agent_share: float
    moves_per_second: float
    expected_gain: float | None
    was_confined: bool
    state: str


@contextmanager
def inside(cgroup: Path) -> Iterator[None]:
    """Moves this process, so that the programs that it starts are in the cgroup too."""
    mark = ":cpuset:/" if VERSION_1 else "0::/"
    home = Path("/proc/self/cgroup").read_text().split(mark)[1].split("\n")[0]
    (cgroup / "cgroup.procs").write_text(str(os.getpid()))
    try:
        yield
    finally:
        (CPUSETS / home / "cgroup.procs").write_text(str(os.getpid()))


def take_turns(works: dict[str, Work], seconds: float) -> dict[str, float]:
    """Gives the mean wall time of a piece, which holds all waiting for the agent and for moves."""
    times: dict[str, list[float]] = {name: [] for name in works}
    end = time.monotonic() + seconds
    while time.monotonic() < end:
        for name, work in works.items():
            start = time.perf_counter()
            work()
            times[name].append(time.perf_counter() - start)
    return {name: statistics.fmean(pieces) for name, pieces in times.items()}


def measure_side(running_agent: Agent, works: dict[str, Work]) -> Side:
    take_turns(works, SETTLE_SECONDS)
    before, start = running_agent.metrics(), time.monotonic()
    pieces = take_turns(works, SIDE_SECONDS)
    after, took = running_agent.metrics(), time.monotonic() - start

    def rate(series: str) -> float:
        return (after.get(series, 0) - before.get(series, 0)) / took

    return Side(
        pieces,
        rate("cachex_cpuset_confined_seconds_total"),
        rate("process_cpu_seconds_total") / CPU_COUNT,
        rate("cachex_cpuset_moves_total"),
        before.get("cachex_cpuset_expected_gain_ratio"),
        not any("cpuset_still_info" in name for name in before),
        next((name.split('"')[1] for name in after if "cpuset_still_info" in name), "confined"),
    )


def measure_pairs(seconds: float, hogs: int) -> list[tuple[Side, Side]]:
    """Returns pairs of off and on. Every other pair begins with on."""
    with ExitStack() as stack:
        cgroup = stack.enter_context(own_cpuset())
        config = Path(stack.enter_context(tempfile.TemporaryDirectory())) / "cachex.yaml"

        def write(on: bool) -> None:
            config.write_text(json.dumps({"cpuset": {"enabled": on, "cgroups": [cgroup.name]}}))

        write(True)
        running_agent = stack.enter_context(agent("--config.file", config))
        for _ in range(hogs):
            stack.enter_context(running("sh", "-c", "while :; do :; done"))
        stack.enter_context(inside(cgroup))
        works = stack.enter_context(programs(NAMES))
        take_turns(works, WARM_UP_SECONDS)
        pairs: list[tuple[Side, Side]] = []
        is_on, end = True, time.monotonic() + seconds
        while time.monotonic() < end:
            sides = {}
            for on in (is_on, not is_on):
                # A reload that changes nothing would cut the policy's rests short.
                if on != is_on:
                    write(is_on := on)
                    running_agent.process.send_signal(signal.SIGHUP)
                sides[on] = measure_side(running_agent, works)
            pairs.append((sides[False], sides[True]))
        return pairs


def speed_up(pairs: list[tuple[Side, Side]], names: tuple[str, ...]) -> str:
    logs = [
        statistics.fmean(
            math.log(off.piece_seconds[name] / on.piece_seconds[name]) for name in names
        )
        for off, on in pairs
    ]
    return str(Speedup.of([math.exp(log) for log in logs]))


def report_speeds(what: str, pairs: list[tuple[Side, Side]], target: str) -> None:
    if len(pairs) < 5:
        report(what, f"too few pairs: {len(pairs)}")
        return
    for name in NAMES:
        report(f"{what}: {name}", speed_up(pairs, (name,)), target)
    report(f"{what}: all five, in {len(pairs)} pairs", speed_up(pairs, NAMES))


def compare(what: str, seconds: float, hogs: int) -> None:
    if reason := why_no_cpusets():
        report(what, f"not measured: {reason}")
        return
    pairs = measure_pairs(seconds, hogs)
    report_speeds(what, pairs, "0.98x")
    confined = [(off, on) for off, on in pairs if on.was_confined]
    report_speeds(f"{what}, where it was confined beforehand", confined, "0.98x")
    expected = [(off, on) for off, on in pairs if (on.expected_gain or 0) >= 0.05]
    report_speeds(f"{what}, where it expected 5 % beforehand", expected, "1.05x if sensitive")
    offs, ons = zip(*pairs, strict=True)
    gains = [on.expected_gain for on in ons if on.expected_gain is not None]
    report(
        f"{what}: time confined; moves a second; expected gain",
        f"{statistics.fmean(on.confined_share for on in ons):.0%}; "
        f"{statistics.fmean(on.moves_per_second for on in ons):.2f}; "
        + (f"{statistics.fmean(gains):.1%}" if gains else "none"),
    )
    states = Counter(on.state for on in ons).most_common()
    report(f"{what}: how its sides ended", ", ".join(f"{count} {state}" for state, count in states))
    report(
        f"{what}: the agent's share of the VM's CPU time, off; on",
        "; ".join(
            f"{statistics.fmean(one.agent_share for one in side):.2%}" for side in (offs, ons)
        ),
    )


def with_spare_vcpus(seconds: float = 360) -> None:
    compare("cpuset, one vCPU busy", seconds, 0)


def with_every_vcpu_busy(seconds: float = 150) -> None:
    compare("cpuset, every vCPU busy", seconds, CPU_COUNT - 1)


BENCHMARKS = {"cpuset-gain": with_spare_vcpus, "cpuset-busy": with_every_vcpu_busy}

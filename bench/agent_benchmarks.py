"""Benchmarks of the real program, seen from outside."""

import json
import os
import statistics
import subprocess
import sys
import tempfile
import time
from collections import Counter
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path

import usage
from harness import CACHEX, ROOT, Agent, agent, running, wait_for
from table import report

CPUS = sorted(os.sched_getaffinity(0))
SCRAPE_INTERVAL = 15
REBUILD_SECONDS = 6 * 3600


@contextmanager
def rebuilding_agent(interval: str) -> Iterator[Agent]:
    with tempfile.NamedTemporaryFile("w") as config:
        print(f"probe: {{rebuild_interval: {interval}}}", file=config, flush=True)
        with agent("--config.file", config.name) as started:
            yield started


def has_ways(metrics: dict[str, float]) -> bool:
    return any(name.startswith("cachex_llc_ways") for name in metrics)


def start_without_sets(runs: int = 100) -> None:
    """On one vCPU, and with too little memory for eviction sets."""
    times = []
    with tempfile.NamedTemporaryFile("w") as config:
        print("probe: {memory_limit: 32MiB}", file=config, flush=True)
        for _ in range(runs):
            began = time.monotonic()
            with agent(
                "--config.file", config.name, prefix=["taskset", "-c", str(CPUS[-1])]
            ) as one:
                metrics = one.wait_until(
                    lambda now: now["cachex_probe_up"] or "is down" in one.log(), "an outcome", 0.01
                )
                kinds = ("cachex_slowdown_ratio{", "cachex_slowdown_signal{")
                causes = sum(name.startswith(kinds) for name in metrics)
                if metrics["cachex_probe_up"] and causes and not has_ways(metrics):
                    times.append(time.monotonic() - began)
    middle = statistics.median(times)
    report(
        "Starts that read on one vCPU without eviction sets",
        f"{len(times)} of {runs}; median {middle:.2f} s, slowest {max(times):.2f} s",
        "all; 0.2 s",
        len(times) == runs and middle <= 0.2,
    )


def retention(rounds: int = 6) -> None:
    """Against a pointer chase that is spread over twice the L2, and runs at the same time."""
    l2_kib = int(Path("/sys/devices/system/cpu/cpu0/cache/index2/size").read_text().strip("K\n"))
    command = [str(ROOT / "build" / "cachex_bench"), "reuse-chase", str(2 * l2_kib), "10"]
    pairs = []
    with agent() as started:
        started.wait_for_capacity()
        for _ in range(rounds):
            seen = []
            with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as chase:
                while chase.poll() is None:
                    time.sleep(1)
                    seen += [
                        age for name, age in started.metrics().items() if "_retention_" in name
                    ]
                pairs.append((statistics.median(seen), float(chase.communicate()[0])))
    ratios = [ours / chased for ours, chased in pairs]
    middle = statistics.median(ratios)
    report(
        "Retention over the reuse distance at which a pointer chase half misses",
        f"{middle:.2f}x ({min(ratios):.2f}-{max(ratios):.2f}), at retentions of "
        f"{1000 * min(pairs)[0]:.1f}-{1000 * max(pairs)[0]:.1f} ms",
        "within 1.5x",
        1 / 1.5 <= middle <= 1.5,
    )


def start(runs: int = 100) -> None:
    times = []
    colors = []
    stops = []
    for _ in range(runs):
        began = time.monotonic()
        with agent() as started:
            metrics = started.wait_until(
                lambda now: has_ways(now) or "The probe failed" in started.log(),
                "eviction sets or a failure",
                every=0.02,
            )
            if has_ways(metrics):
                times.append(time.monotonic() - began)
                ways = next(value for name, value in metrics.items() if "llc_ways" in name)
                colors.append((int(metrics["cachex_colors"]), int(ways)))
            else:
                print(started.log(), file=sys.stderr)
            began = time.monotonic()
        stops.append(time.monotonic() - began)
    usual, good = Counter(colors).most_common(1)[0]
    report(
        f"Starts that read, with all {usual[0]} colors and {usual[1]} ways",
        f"{good} of {runs}",
        "99 %",
        good >= 0.99 * runs,
    )
    report("Stop on SIGTERM, in mid-build", f"slowest {max(stops):.2f} s", "1 s", max(stops) <= 1)
    middle = statistics.median(times)
    report(
        "From exec to a scraped reading by eviction sets",
        f"median {middle:.2f} s, slowest {max(times):.2f} s",
        "1 s",
        middle <= 1,
    )


def poisoner() -> None:
    hottest = ranked = 0
    ratios = []
    colors = [0, 1, 2, 3, 5, 7]
    for color in colors:
        stress = [CACHEX, "stress", "--duration=1m", "--one-color", f"--color={color}"]
        with running(*stress) as load:
            wait_for(lambda: "Reading" in load.log() or not load.check_alive(), "the poisoner")
            probe = [CACHEX, "probe", "--json", "--duration=6s"]
            result = subprocess.run(probe, capture_output=True, text=True, check=False)
        if result.returncode != 0:
            print(result.stderr.splitlines()[-1], file=sys.stderr)
            continue
        llc = json.loads(result.stdout)["llcs"][0]
        rates, ranks = llc["color_rates"], llc["color_ranks"]
        hottest += rates[color] == max(rates)
        ranked += ranks[color] == max(ranks) and ranks.count(ranks[color]) == 1
        ratios.append(rates[color] / statistics.median(rates))
    report(
        "The poisoner's color in `cachex probe`",
        f"highest rate in {hottest} of {len(colors)} runs, alone in the top rank in {ranked}; "
        f"{len(colors) - len(ratios)} runs gave no reading; "
        f"{min(ratios):.1f}-{max(ratios):.1f}x the median color",
        "hottest",
        ranked == len(colors),
    )


def cost_while(load: str, spinners: int, seconds: int) -> None:
    with ExitStack() as stack:
        for _ in range(spinners):
            stack.enter_context(
                running("timeout", str(seconds + 300), "sh", "-c", "while :; do :; done")
            )
        started = stack.enter_context(agent())
        started.wait_for_capacity()
        build = usage.cpu_seconds(started)
        began = time.monotonic()
        resident = []
        scrapes = []
        while time.monotonic() - began < seconds:
            time.sleep(SCRAPE_INTERVAL)
            scrapes.append(started.metrics())
            resident.append(usage.mebibytes(started))
        running_share = (usage.cpu_seconds(started) - build) / (time.monotonic() - began)
        peak = usage.mebibytes(started, "VmHWM")
    percent = 100 * (running_share + build / REBUILD_SECONDS) / len(CPUS)
    report(
        f"CPU time, {load} guest",
        f"{percent:.3f} % of the VM over {seconds} s, with a {build:.1f} s build spread "
        "over its six hours",
        "0.2 %",
        percent <= 0.2,
    )
    middle = statistics.median(resident)
    report(
        f"Resident memory, {load} guest",
        f"{middle:.1f} MiB, {peak:.0f} MiB at the peak",
        "32 MiB, 320 MiB",
        middle <= 32 and peak <= 320,
    )
    up = sum(scrape["cachex_probe_up"] for scrape in scrapes)
    blamed = sum('cachex_llc_neighbor_eviction_rate{llc="0"}' in scrape for scrape in scrapes)
    report(
        f"Scrapes with a reading, {load} guest",
        f"{up:.0f} of {len(scrapes)}, {blamed} with a neighbor rate",
    )


def cost(seconds: int = 600) -> None:
    """By default it is long enough to hold the pointer chases that come every few minutes."""
    cost_while("idle", 0, seconds)
    cost_while("busy", len(CPUS), seconds)


def soak() -> None:
    minutes = 30
    samples = []
    gaps = 0
    with rebuilding_agent("1m") as started:
        epoch = started.wait_for_colors()["cachex_palette_epoch"]
        for _ in range(minutes * 60 // 2):
            time.sleep(2)
            metrics = started.metrics()
            gaps += not metrics["cachex_probe_up"]
            samples.append(
                (
                    usage.mebibytes(started),
                    usage.total(started, "Threads"),
                    usage.descriptors(started),
                )
            )
    rebuilds = sum(count for name, count in metrics.items() if "rebuilds_total" in name)
    report(
        f"Soak of {minutes} minutes",
        f"{rebuilds:.0f} rebuilds; {gaps} of {len(samples)} scrapes without a reading; "
        f"{metrics['cachex_palette_epoch'] - epoch:.0f} new palette epochs",
    )
    fifth = len(samples) // 5
    for column, (what, slack) in enumerate(
        [("MiB resident", 1), ("Threads", 0), ("Descriptors", 0)]
    ):
        early = statistics.median(sample[column] for sample in samples[fifth : 2 * fifth])
        late = statistics.median(sample[column] for sample in samples[-fifth:])
        report(
            f"{what}, minutes 6-12 and 24-30",
            f"{early:.3g} and {late:.3g}",
            "no growth",
            late <= early + slack,
        )

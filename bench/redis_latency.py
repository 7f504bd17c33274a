"""What a user feels: a real Redis at 70 % load, with and without the agent."""

import os
import signal
import statistics
import subprocess
from collections import defaultdict
from contextlib import ExitStack

from agent_benchmarks import CPUS, rebuilding_agent
from harness import ROOT, Agent, agent, free_port, running, wait_for
from table import report

ROUNDS = 8
SECONDS = 15


def load(port: int, per_second: float, seconds: float) -> list[float]:
    """Returns requests per second, and p99 and p99.9 in milliseconds."""
    command = ["taskset", "-c", str(CPUS[-1]), str(ROOT / "build" / "cachex_bench"), "redis-load"]
    output = subprocess.check_output([*command, str(port), str(per_second), str(seconds)])
    return [float(word) for word in output.split()]


def frozen(stack: ExitStack, started: Agent) -> Agent:
    """Stopped and not ended between its turns, so that no turn holds a first build."""
    started.wait_for_capacity()
    started.process.send_signal(signal.SIGSTOP)
    stack.callback(os.kill, started.process.pid, signal.SIGCONT)
    return started


def redis() -> None:
    port = free_port()
    runs: dict[str, list[list[float]]] = defaultdict(list)
    with ExitStack() as stack:
        server = ["redis-server", "--bind", "127.0.0.1", "--port", str(port), "--save", ""]
        stack.enter_context(
            running("taskset", "-c", str(CPUS[0]), *server, "--enable-debug-command", "local")
        )
        populate = ["redis-cli", "-p", str(port), "debug", "populate", "1000000"]
        wait_for(
            lambda: b"OK" in subprocess.run(populate, capture_output=True, check=False).stdout,
            "Redis",
        )
        per_second = 0.7 * load(port, 0, 5)[0]
        conditions = {
            "without": None,
            "with the agent": frozen(stack, stack.enter_context(agent())),
            "during rebuilds": frozen(stack, stack.enter_context(rebuilding_agent("10s"))),
        }
        for _ in range(ROUNDS):
            for name, started in conditions.items():
                if started:
                    started.process.send_signal(signal.SIGCONT)
                runs[name].append(load(port, per_second, SECONDS))
                if started:
                    started.process.send_signal(signal.SIGSTOP)

    report(
        "Redis load",
        f"{per_second:.0f} requests a second of 100 keys each; {ROUNDS} rounds of {SECONDS} s",
    )
    for column, percentile in [(1, "p99"), (2, "p99.9")]:
        low, base, high = statistics.quantiles((run[column] for run in runs["without"]), n=4)
        report(
            f"Redis {percentile} without the agent",
            f"{base:.2f} ms (quartiles {low:.2f}-{high:.2f})",
        )
        for name in ["with the agent", "during rebuilds"]:
            first, middle, third = statistics.quantiles((run[column] for run in runs[name]), n=4)
            judged = name == "with the agent"
            report(
                f"Redis {percentile} {name}",
                f"{middle:.2f} ms (quartiles {first:.2f}-{third:.2f}), "
                f"{100 * (middle / base - 1):+.0f} %",
                "+5 %, or within the spread" if judged else "",
                not judged or middle - base <= max(0.05 * base, high - low),
            )

"""What the agent and its children use, as the kernel counts it."""

import time
from pathlib import Path

from harness import Agent


def pids(agent: Agent) -> list[int]:
    parent = agent.process.pid
    children = []
    for entry in Path("/proc").glob("[0-9]*"):
        try:
            if status(int(entry.name), "PPid") == parent:
                children.append(int(entry.name))
        except OSError:
            pass  # It has ended meanwhile.
    return [parent, *children]


def status(pid: int, field: str) -> int:
    lines = Path(f"/proc/{pid}/status").read_text().splitlines()
    return next(int(line.split()[1]) for line in lines if line.startswith(f"{field}:"))


def total(agent: Agent, field: str) -> int:
    return sum(status(pid, field) for pid in pids(agent))


def mebibytes(agent: Agent, field: str = "VmRSS") -> float:
    return total(agent, field) / 1024


def descriptors(agent: Agent) -> int:
    return sum(len(list(Path(f"/proc/{pid}/fd").iterdir())) for pid in pids(agent))


def cpu_seconds(agent: Agent) -> float:
    # The clock that clock_getcpuclockid gives. /proc counts in ticks, too coarse for this.
    return sum(time.clock_gettime(~pid << 3 | 2) for pid in pids(agent))

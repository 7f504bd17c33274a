"""Profiles two real programs, plans, and runs them side by side with and without the plan."""

import bz2
import functools
import json
import random
import shlex
import statistics
import subprocess
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from harness import CACHEX
from paired import Speedup
from placement_support import (
    AT_ONCE,
    CPUS,
    alternate,
    color_count,
    colored,
    ordinary_free_memory,
    speedups,
)
from table import report

ROUNDS = 5
# A profile is of a sample. The runs side by side do this many times the work.
LONGER = 4
# Says that it is ready, and waits: so the clock starts after cachex run's start-up.
GATE = ["sh", "-c", 'echo; read -r _; exec "$@" >/dev/null 2>&1', "sh"]


def programs(directory: Path, work: int) -> dict[str, list[str]]:
    """One that chases pointers through 3.6 MB, and one that streams through more than an LLC."""
    packed = directory / "words.bz2"
    if not packed.exists():
        dice = random.Random(1)
        words = [f"{dice.getrandbits(dice.randint(12, 40)):x}" for _ in range(20000)]
        packed.write_bytes(bz2.compress(" ".join(dice.choices(words, k=2000000)).encode()))
    return {
        "bzip2": ["bzip2", "--test", *[str(packed)] * work],
        "dd": ["dd", "if=/dev/zero", "of=/dev/null", "bs=32M", f"count={350 * work}"],
    }


def profile(name: str, command: list[str], sixteenths: list[int], *flags: str) -> str:
    """With these many sixteenths of the machine's colors."""
    counts = ",".join(str(max(1, color_count() * share // 16)) for share in sixteenths)
    entry = subprocess.check_output(
        [CACHEX, "profile", "--counts", counts, *flags, "--", *command], text=True
    )
    verdict, *_, advice = (line.removeprefix("# ") for line in entry.splitlines())
    report(f"profile of {name}", f"{verdict} Advice: {advice}")
    return entry


def profile_programs(directory: Path) -> str:
    sample = programs(directory, 1)
    return "".join(
        profile(name, command, [8, 15, 16], "--repeat=3", AT_ONCE)
        for name, command in sample.items()
    )


@ordinary_free_memory()
def side_by_side(commands: list[list[str]]) -> list[float]:
    """Each one's seconds, from a common start. They include placing."""
    ready = []
    for command in commands:
        process = subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE)
        assert process.stdout
        process.stdout.readline()
        ready.append(process)
    began = time.monotonic()

    def finish(process: "subprocess.Popen[bytes]") -> float:
        process.communicate(b"\n")
        if process.returncode != 0:
            raise RuntimeError(f"{process.args!r} failed")
        return time.monotonic() - began

    with ThreadPoolExecutor(len(ready)) as pool:
        return list(pool.map(finish, ready))


def apply_plan(directory: Path, entries: str, cpus: list[int]) -> None:
    file = directory / "plan.yaml"
    file.write_text(f"vcpus: {cpus}\ntasks:\n{entries}")
    plan = json.loads(subprocess.check_output([CACHEX, "plan", "--json", file]))
    report(f"plan for vCPUs {cpus}", plan["verdict"].splitlines()[0])
    tasks = [task for vcpu in plan["vms"][0]["vcpus"] for task in vcpu["tasks"]]
    commands = programs(directory, LONGER)
    ordinary, planned = [], []
    for task in tasks:
        line = shlex.split(task["shell"])
        pin, flags = line[: line.index("cachex")], line[line.index("run") + 1 : line.index("--")]
        command = [*GATE, *commands[task["name"]]]
        ordinary.append([*pin, *command])
        planned.append([*pin, *colored(*flags), *command])
    conditions = (functools.partial(side_by_side, how) for how in (ordinary, planned))
    rounds = alternate(ROUNDS, *conditions)
    for index, task in enumerate(tasks):
        plain, parted = ([times[index] for times in runs] for runs in rounds)
        report(
            f"{task['name']} with {len(task['colors'])} colors, both on vCPUs {cpus}",
            f"unpartitioned {statistics.median(plain):.2f} s, planned "
            f"{statistics.median(parted):.2f} s: {Speedup.of(speedups(plain, parted))} as fast",
        )


def control() -> None:
    """Neither gains from the cache, so the cost of placing must not pass for a need of colors."""
    command = ["dd", "if=/dev/zero", "of=/dev/null", "bs=16M", "count=1"]
    profile("one pass over 16 MiB", command, [4, 16])
    command = ["dd", "if=/dev/urandom", "of=/dev/null", "bs=16M", "count=20"]
    profile("filling 16 MiB with random bytes", command, [4, 16], "--placing-cpu=100%")


def applied() -> None:
    with tempfile.TemporaryDirectory() as name:
        entries = profile_programs(Path(name))
        apply_plan(Path(name), entries, CPUS[-1:])

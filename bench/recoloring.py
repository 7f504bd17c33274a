"""`cachex recolor` on a program that keeps checking and rewriting all of its memory."""

import statistics
import subprocess
import time

import inspection
from harness import CACHEX
from placement_support import AT_ONCE, CPUS, color_count, colored, pinned
from table import report

MEBIBYTES = 64
PAGES = (MEBIBYTES << 20) // inspection.PAGE


def recolor(program: inspection.Writers, turn: int, *flags: str) -> range:
    """Moves it to one half of the colors, and on the next turn to the other."""
    half = color_count() // 2
    wanted = range(turn % 2 * half, (turn % 2 + 1) * half)
    command = [CACHEX, "recolor", str(program.pid), f"--colors={wanted[0]}-{wanted[-1]}", *flags]
    subprocess.run([*pinned(CPUS[0]), *command], check=True, capture_output=True)
    return wanted


def integrity(times: int = 1000) -> None:
    shares = []
    with inspection.writers(colored(AT_ONCE), MEBIBYTES, threads=2) as program:
        for turn in range(times):
            wanted = recolor(program, turn)
            if turn % (times // 20 | 1) == 0:
                shares.append(100 * program.share_in_order(wanted))
        wrong, written, _ = program.findings()
    report(
        f"{times} recolorings of {MEBIBYTES} MiB, while {written * 2048 / 2**30:.0f} GiB are "
        "written: wrong words",
        str(wrong),
        "0",
        wrong == 0,
    )
    report(
        f"Pages that have their new colors, in {len(shares)} checks",
        f"{statistics.median(shares):.2f} %, at least {min(shares):.2f} %",
        "99 %",
        min(shares) >= 99,
    )


def describe(waits: list[int]) -> str:
    over = sum(wait > 2000 for wait in waits)
    ordered = sorted(waits) or [0]
    return (
        f"{len(waits)} over 0.2 ms and {over} over 2 ms; median {statistics.median(ordered):.0f}, "
        f"p99 {ordered[len(ordered) * 99 // 100]} and longest {ordered[-1]} µs"
    )


def waits() -> None:
    """The one thread has a vCPU to itself, so that it waits for nothing but placing."""
    for share, times in (("5%", 2), ("100%", 16)):
        prefix = [*colored(f"--placing-cpu={share}"), *pinned(CPUS[-1])]
        with inspection.writers(prefix, MEBIBYTES, threads=1) as program:
            program.findings()
            began = time.monotonic()
            for turn in range(times):
                recolor(program, turn)
            took, held = time.monotonic() - began, program.findings()[2]
        report(f"Waits with --placing-cpu {share}", describe(held), "2 ms", max(held) <= 2000)
        report(
            f"With that, one recoloring of {MEBIBYTES} MiB; the thread's wait for each page",
            f"{took / times:.2f} s; {sum(held) / times / PAGES:.1f} µs",
            "vColoring's page takes 2.4 µs",
        )
    with inspection.writers(pinned(CPUS[-1]), MEBIBYTES, threads=1) as program:
        program.findings()
        time.sleep(took)
        report("Waits without cachex, in as long a time", describe(program.findings()[2]))

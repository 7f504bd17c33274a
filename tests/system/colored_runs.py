"""What the tests of `cachex run` have in common."""

import json
import re
import subprocess
import sys
from pathlib import Path

from harness import CACHEX, ROOT

LIBRARY = Path(CACHEX).with_name("libcachex_preload.so")
EXERCISER = ROOT / "build" / "cachex_exerciser"
AT_ONCE = "--placing-cpu=100%"
EVERY_PAGE = "--colors=all"


def run(*arguments, prefix=(), binary=CACHEX, **options):
    command = [*prefix, binary, "run", *arguments]
    return subprocess.run(
        command, check=False, capture_output=True, text=True, timeout=120, **options
    )


def reported(*arguments, **options):
    done = run("--report=/dev/stdout", *arguments, **options)
    assert done.returncode == 0, done.stderr
    return json.loads(done.stdout), done.stderr


def keeper_of(pid):
    segment = re.search(rb"CACHEX_RUN_PLAN=(\d+)", Path(f"/proc/{pid}/environ").read_bytes())
    rows = [line.split() for line in Path("/proc/sysvipc/shm").read_text().splitlines()]
    return segment and next(int(row[4]) for row in rows if row[1] == segment[1].decode())


def busy_python(mebibytes, seconds=0.5, then=""):
    """A command that fills that much memory in small pages, and works for that much CPU time."""
    script = f"""import ctypes, time
ctypes.CDLL(None).prctl(41, 1, 0, 0, 0)  # PR_SET_THP_DISABLE
held = b"x" * ({mebibytes} << 20)
while time.process_time() < {seconds}: sum(range(1000))
{then}"""
    return [sys.executable, "-c", script]

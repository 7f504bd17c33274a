"""Holds the readings of a cachex whose timer steps by 40 ns against those of the usual one."""

import json
import re
import statistics
import subprocess
from contextlib import ExitStack
from pathlib import Path

from harness import CACHEX, ROOT, running
from paired import Speedup
from placement_support import CPUS, alternate, pinned
from table import report

STEP_NANOSECONDS = 40
PAIRS = 6
SECONDS = 4
COARSE = ROOT / "build" / "cachex_coarse"
READINGS = {
    "retention": "cachex_llc_retention_seconds",
    "lone-line rate": "cachex_llc_eviction_rate",
    "memory latency": "cachex_memory_latency_seconds",
    "clock": "cachex_cpu_clock_hertz",
}

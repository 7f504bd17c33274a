"""Scrapes beside clients that are idle, slow or send too much."""

import http.client
import statistics
import time
from contextlib import ExitStack, suppress

import usage
from harness import agent
from table import report

SCRAPES = 2000


def scrape() -> None:
    with agent() as started, ExitStack() as stack:
        started.wait_for_capacity()
        web = started.web_process()
        idle = [stack.enter_context(started.connect()) for _ in range(200)]
        slow = [stack.enter_context(started.connect()) for _ in range(20)]
        times = []
        resident = []
        for turn in range(SCRAPES):
            slow[turn % len(slow)].send(b"G")
            if turn % 10 == 0:
                with started.connect() as oversized, suppress(ConnectionError):
                    oversized.sendall(b"GET /" + b"a" * (1 << 20))
            began = time.perf_counter()
            client = http.client.HTTPConnection(started.address)
            client.request("GET", "/metrics", headers={"Accept-Encoding": "gzip"})
            client.getresponse().read()
            times.append(1000 * (time.perf_counter() - began))
            client.close()
            resident.append(usage.status(web, "VmRSS") / 1024)
        still_open = usage.descriptors(started)
    if still_open < len(idle):
        raise RuntimeError("the idle connections timed out before the end")
    p99 = statistics.quantiles(times, n=100)[98]
    report(
        f"Scrape beside {len(idle)} idle connections, slow ones and oversized requests",
        f"median {statistics.median(times):.2f} ms, p99 {p99:.2f} ms of {SCRAPES}",
        "p99 10 ms",
        p99 < 10,
    )
    early, late = resident[SCRAPES // 10], resident[-1]
    report(
        "The web process meanwhile",
        f"{early:.1f} MiB, then {late:.1f} MiB",
        "no growth",
        late < early + 0.5,
    )

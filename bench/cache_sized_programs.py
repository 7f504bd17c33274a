"""Programs that others wrote, with inputs that put their hot data near the size of a cache."""

import csv
import hashlib
import math
import random
import re
import subprocess
import tempfile
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import cache, partial
from pathlib import Path

from harness import free_port, running, wait_for
from placement_support import CPUS, Command, l2_bytes, pinned

# The seconds that a run took, and a digest of its output.
Outcome = tuple[float, bytes]
# Runs the program behind a prefix, for a number of pieces of work. A piece takes under a second.
Workload = Callable[[Command, int], Outcome]

NUMPY = """import sys, numpy
pieces, n = map(int, sys.argv[1:])
dice = numpy.random.default_rng(1)
"""
MATRIX_PRODUCT = f"""{NUMPY}
a, b, c = dice.random((3, n, n))
for _ in range(pieces * 2 * 10**9 // n**3): numpy.dot(a, b, out=c)
print(f"{{c.sum():.6g}}")"""
MARKOV_CHAIN = f"""{NUMPY}
steps = dice.random((n, n))
steps /= steps.sum(axis=0)
now, then = numpy.ones((2, n))
for _ in range(pieces * 4 * 10**8 // n**2):
    numpy.dot(steps, now, out=then)
    now, then = then, now
print(f"{{now[0]:.6g}}")"""
FOURIER = f"""{NUMPY}
signal = dice.random(n) + 0j
for _ in range(pieces * 10**7 // n): spectrum = numpy.fft.fft(signal)
print(f"{{spectrum[1].real:.6g}}")"""
NGINX = """daemon off; master_process off; pid {home}/pid; error_log stderr; events {{}}
http {{
  access_log off; gzip on; gzip_types *; keepalive_requests 1000000;
  server {{ listen 127.0.0.1:{port}; root {home}; }}
}}"""


def run_batch(command: Callable[[int], Command], prefix: Command, pieces: int) -> Outcome:
    words = [*prefix, *pinned(CPUS[-1]), *command(pieces)]
    with tempfile.TemporaryFile() as output:
        began = time.monotonic()
        subprocess.run(
            words,
            stdout=output,
            stderr=subprocess.DEVNULL,
            check=True,
        )
        took = time.monotonic() - began
        output.seek(0)
        return took, hashlib.file_digest(output, "sha256").digest()


@contextmanager
def redis_server(socket: Path, prefix: Command) -> Iterator[None]:
    server: Command = [
        *("redis-server", "--port", "0", "--unixsocket", socket, "--save", ""),
        *("--disable-thp", "no"),
    ]
    with running(*prefix, *pinned(CPUS[-1]), *server) as redis:
        wait_for(lambda: redis.check_alive() and socket.exists(), "Redis", every=0.01)
        yield


def fill_redis(socket: Path, keys: int) -> None:
    fill = "for i = 0, ARGV[1] - 1 do redis.call('set', string.format('key:%012d', i), i) end"
    subprocess.check_output(["redis-cli", "-s", socket, "eval", fill, "0", str(keys)])


def redis_benchmark(socket: Path, keys: int, *flags: str) -> tuple[float, float]:
    """Gets random keys, from another vCPU. Returns the requests a second, and their p99."""
    load: Command = [
        *pinned(CPUS[0]),
        *("redis-benchmark", "-s", str(socket), "-c", "4", "--csv", *flags),
        *("-r", str(keys), "get", "key:__rand_int__"),
    ]
    (row,) = csv.DictReader(subprocess.check_output(load, text=True).splitlines())
    return float(row["rps"]), float(row["p99_latency_ms"])


def run_redis(home: Path, prefix: Command, pieces: int) -> Outcome:
    socket, keys = home / "redis.socket", 150000
    began = time.monotonic()
    with redis_server(socket, prefix):
        fill_redis(socket, keys)
        redis_benchmark(socket, keys, "-P", "200", "-n", str(200000 * pieces))
        took = time.monotonic() - began
        return took, subprocess.check_output(["redis-cli", "-s", socket, "dbsize"])


def run_nginx(home: Path, prefix: Command, pieces: int) -> Outcome:
    port = free_port()
    (home / "nginx.conf").write_text(NGINX.format(home=home, port=port))
    load: Command = [
        *(*pinned(CPUS[0]), "ab", "-q", "-k", "-c", "2", "-n", str(100 * pieces)),
        *("-H", "Accept-Encoding: gzip", f"http://127.0.0.1:{port}/page"),
    ]
    (home / "pid").unlink(missing_ok=True)
    began = time.monotonic()
    with running(*prefix, *pinned(CPUS[-1]), "nginx", "-c", home / "nginx.conf") as nginx:
        wait_for(lambda: nginx.check_alive() and (home / "pid").exists(), "nginx", every=0.01)
        answer = subprocess.check_output(load)
        return time.monotonic() - began, re.findall(rb"HTML transferred: *\d+", answer)[0]


def write_inputs(home: Path) -> None:
    dice = random.Random(1)
    words = [f"{dice.getrandbits(dice.randint(12, 40)):x}" for _ in range(100000)]
    text = "".join(" ".join(dice.choices(words, k=6)) + "\n" for _ in range(80000))
    (home / "text").write_text(text)
    (home / "page").write_text(text[:100000])
    # bzip2 decodes a block through a table of four bytes for each of its bytes.
    level = min(9, l2_bytes() // 400000)
    subprocess.run(["bzip2", f"-{level}", "--keep", home / "text"], check=True)
    clauses = (
        " ".join(str(dice.choice((-v, v))) for v in dice.sample(range(1, 601), 3))
        for _ in range(2700)
    )
    (home / "formula").write_text("p cnf 600 2700\n" + "".join(f"{c} 0\n" for c in clauses))


def workloads(home: Path) -> dict[str, Workload]:
    write_inputs(home)
    text, doubles = home / "text", l2_bytes() // 8

    @cache
    def long_text(pieces: int) -> Path:
        path = home / f"text-{pieces}"
        path.write_bytes(text.read_bytes() * pieces)
        return path

    def numpy(script: str, size: int) -> Callable[[int], Command]:
        return lambda n: ["/usr/bin/python3", "-c", script, str(n), str(size)]

    batches: dict[str, Callable[[int], Command]] = {
        "OpenBLAS, matrix by matrix": numpy(MATRIX_PRODUCT, 700),
        "OpenBLAS, matrix by vector": numpy(MARKOV_CHAIN, math.isqrt(doubles * 3 // 4)),
        "NumPy, FFT": numpy(FOURIER, 1 << (doubles // 8).bit_length() - 1),
        "sort": lambda n: ["env", "LC_ALL=C", "sort", "-u", "-S", "8M", *[text] * 4 * n],
        "bunzip2": lambda n: ["bzip2", "--test", *[home / "text.bz2"] * n],
        "xz -2": lambda n: ["xz", "-2", "-T1", "--stdout", long_text(n)],
        "zstd -9": lambda n: ["zstd", "-9", "--single-thread", "--stdout", *[text] * n],
        "Brotli -6": lambda n: ["brotli", "-6", "--lgwin=21", "--stdout", long_text(n)],
        "CaDiCaL, a SAT solver": lambda n: [
            "cadical",
            "-q",
            "-c",
            str(10000 * n),
            home / "formula",
        ],
    }
    return {
        **{name: partial(run_batch, command) for name, command in batches.items()},
        "Redis": partial(run_redis, home),
        "nginx": partial(run_nginx, home),
    }

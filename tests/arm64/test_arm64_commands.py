"""The commands under qemu-user, whose CPU has no caches to flush."""

import json
import re
import subprocess

import pytest

from emulated import BINARY, DIST, QEMU, cachex, unpack_tarball
from harness import ROOT


def test_probe_says_that_an_emulated_cpu_cannot_be_measured():
    done = cachex("probe", "--json")
    assert (done.returncode, done.stdout) == (1, "")
    assert "emulated CPU" in done.stderr


def test_the_doctor_says_so_too():
    done = cachex("doctor", "--json")
    report = json.loads(done.stdout)
    assert (done.returncode, report["monitoring_works"]) == (1, False)
    assert "emulated CPU" in report["checks"][0]["remedy"]


@pytest.mark.parametrize(
    "arguments",
    [
        ["profile", "--", "true"],
        ["recolor", "1", "--colors=0"],
        ["stress", "--duration=1s", "--one-color"],
    ],
)
def test_what_needs_colors_says_so(arguments):
    done = cachex(*arguments)
    assert done.returncode == 1
    assert "page colors need an x86-64 CPU" in done.stderr


@pytest.mark.parametrize("flags", [[], ["--colors=hottest:1"]])
def test_run_starts_the_program_on_ordinary_pages(flags):
    done = cachex("run", *flags, "--", "echo", "ran")
    assert (done.returncode, done.stdout) == (0, "ran\n")
    assert "ordinary pages: page colors need an x86-64 CPU" in done.stderr


def test_what_measures_nothing_works():
    examples = ROOT / "docs" / "examples"
    assert cachex("plan", examples / "plan.yaml").stdout.startswith("Partition: this plan takes")
    assert "max_pause: 2ms" in cachex("check-config", examples / "cachex.yaml").stdout
    assert cachex("stress", "--duration=100ms").returncode == 0


# With -p, QEMU crashes while the program's libraries start. It does so also for 16 KiB, on which a
# real kernel runs the program well. So only the code that maps memory is tried.
def test_memory_is_mapped_and_given_back_in_pages_of_64_kib():
    chosen = "--gtest_filter=AnonymousArena.GivesBack*:SharedFile.*"
    done = cachex(chosen, emulator=[*QEMU, "-p", "65536"], binary=BINARY.with_name("linux_tests"))
    assert done.returncode == 0, done.stdout
    assert "[       OK ] AnonymousArena" in done.stdout


def test_the_tarball_needs_no_library_of_the_system(tmp_path):
    unpack_tarball(tmp_path)
    done = cachex("--version", emulator=["qemu-aarch64"], binary=tmp_path / "bin" / "cachex")
    assert done.stdout == cachex("--version", binary=BINARY).stdout != ""
    assert "glibc\t" in (tmp_path / "share/doc/cachex/third-party/versions.tsv").read_text()


def test_the_packages_are_for_arm64():
    (deb,) = DIST.glob("cachex_*_arm64.deb")
    fields = subprocess.check_output(["dpkg-deb", "--field", deb], text=True)
    assert "Architecture: arm64" in fields
    assert re.search(r"Depends: .*libc6 \(>= .*libmicrohttpd", fields)
    (rpm,) = DIST.glob("*.rpm")
    assert subprocess.check_output(["rpm", "-qp", "--qf=%{ARCH}", rpm]) == b"aarch64"

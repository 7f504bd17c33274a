"""What the tests of the arm64 build share."""

import subprocess

from harness import ROOT

ARM64 = ROOT / "build" / "arm64"
SYSROOT = ARM64 / "root"
BINARY = ARM64 / "build" / "cachex"
DIST = ROOT / "build" / "dist"
QEMU = ["qemu-aarch64", "-L", SYSROOT]


def cachex(*arguments, emulator=QEMU, binary=BINARY):
    command = [*emulator, binary, *arguments]
    return subprocess.run(command, check=False, capture_output=True, text=True, timeout=300)


def unpack_tarball(folder):
    (tarball,) = DIST.glob("cachex-*-linux-aarch64.tar.gz")
    subprocess.run(["tar", "-xf", tarball, "-C", folder, "--strip-components=1"], check=True)

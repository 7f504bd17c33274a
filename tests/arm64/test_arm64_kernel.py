"""Debian's arm64 kernels in an emulated guest with no network."""

import re
import shutil
import subprocess
from pathlib import Path

import pytest

from emulated import ARM64, SYSROOT, unpack_tarball


@pytest.fixture(scope="module")
def initrd(tmp_path_factory):
    root = tmp_path_factory.mktemp("root")
    (root / "cachex").mkdir()
    unpack_tarball(root / "cachex")
    # The test programs need no library that the tarball lacks.
    (root / "lib").symlink_to("cachex/lib/cachex/runtime")
    for program in ("fed_agent", "record_runs"):
        shutil.copy(ARM64 / "build" / program, root)
    shutil.copy(SYSROOT / "bin" / "busybox", root)
    shutil.copy(Path(__file__).with_name("guest-init"), root / "init")
    archive = root.parent / "initrd"
    pack = 'find . | cpio --quiet -o -H newc >"$0"'
    subprocess.run(["sh", "-c", pack, archive], cwd=root, check=True)
    return archive


@pytest.mark.parametrize(("flavor", "page_kib"), [("arm64", 4), ("arm64-16k", 16)])
def test_the_bpf_programs_work_and_the_agent_makes_up_no_reading(initrd, flavor, page_kib):
    command = [
        *("qemu-system-aarch64", "-machine", "virt", "-cpu", "neoverse-n1", "-smp", "2"),
        *("-accel", "tcg,thread=single", "-m", "1024", "-nic", "none", "-nographic", "-no-reboot"),
        *("-kernel", ARM64 / f"vmlinuz-{flavor}", "-initrd", initrd),
        *("-append", "console=ttyAMA0 panic=-1 quiet mitigations=off"),
    ]
    console = subprocess.check_output(command, stdin=subprocess.DEVNULL, text=True, timeout=900)
    print(console)
    for pattern in (
        rf"KernelPageSize: +{page_kib} kB",
        "scheduler cachex",
        r'1 cachex_policy_active\{policy="scheduler"\} 1',
        r'1 cachex_output_up\{output="bpf"\} 1',
        r'1 cachex_output_up\{output="cgroup_exposure"\} 1',
        "1 cachex_scheduler_ejections_total 0",
        "counted_ms [1-9]",
        r'2 cachex_machine_info\{cpu_model="Neoverse N1"\}',
        "2 cachex_probe_up 0",
        "emulated CPU",
        "the end",
    ):
        assert re.search(pattern, console), pattern
    assert not re.search(r"WARNING:|BUG:|Oops|\n2 cachex_\w*(_rate|retention|slowdown_r)", console)

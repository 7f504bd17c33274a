"""Pages have their colors, by a calibration that knows nothing of `cachex run`'s."""

import ctypes
import mmap
import os
import re
import shutil
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import pytest
from colored_runs import AT_ONCE

import inspection
from harness import CACHEX, process_status, wait_for
from inspection import PAGE

# Far above chance, and far below what scripts/bench measures.
MOST = 0.8
PAGES = 1024


def address_of(buffer):
    return ctypes.addressof(ctypes.c_char.from_buffer(buffer))


def await_colors(wanted):
    """Runs inside `cachex run`."""
    libc = ctypes.CDLL(None)
    libc.malloc.restype = ctypes.c_void_p
    size = PAGES * PAGE

    def await_at(address, what):
        def is_placed():
            inspection.work(0.3)
            colors = inspection.colors_at(first * PAGE, PAGES)
            return inspection.share_in_order(colors, wanted, first) > MOST

        ctypes.memset(address, 1, size)
        first = address // PAGE
        wait_for(is_placed, f"the colors of {what}", every=0)

    mapping = mmap.mmap(-1, size, flags=mmap.MAP_PRIVATE)
    mapping.madvise(mmap.MADV_HUGEPAGE)
    await_at(address_of(mapping), "a mapping")
    mapping.madvise(mmap.MADV_DONTNEED)
    await_at(address_of(mapping), "a mapping that is used again")
    if os.fork() == 0:
        await_at(address_of(mapping), "a child's copy")
        os._exit(0)
    assert os.wait()[1] == 0
    with ThreadPoolExecutor() as pool:
        pool.submit(lambda: await_at(libc.malloc(size), "a thread's heap")).result()


def test_colors_go_round_in_order_also_in_memory_that_is_used_again():
    wanted = [1, 4, 6]
    script = f"import sys; sys.path = {sys.path}; import {__name__} as t; t.await_colors({wanted})"
    command = [CACHEX, "run", AT_ONCE, "--colors=1,4,6", "--", sys.executable, "-c", script]
    subprocess.run(command, check=True)


class Balloon:
    """A driver for the legacy virtio balloon in PCI slot 4."""

    PORT = 0xC000
    INFLATE, DEFLATE = 0, 1
    RING_SIZE = 128

    def __init__(self, guest):
        self.guest = guest
        for register, value in ((0x10, self.PORT), (0x04, 0b101)):  # Its ports; I/O and DMA on.
            guest.access("outl", 0xCF8, 1 << 31 | 4 << 11 | register)
            guest.access("outl", 0xCFC, value)
        for queue in (self.INFLATE, self.DEFLATE):
            guest.access("outw", self.PORT + 14, queue)
            guest.access("outl", self.PORT + 8, self.ring(queue) // PAGE)
        guest.access("outb", self.PORT + 18, 0b111)  # The driver is ready.

    def ring(self, queue):
        return (1 + queue) << 20

    def send(self, queue, frames):
        """Once for each queue."""
        ring, buffer = self.ring(queue), 3 << 20
        numbers = b"".join(frame.to_bytes(4, "little") for frame in frames)
        self.guest.access("write", buffer, len(numbers), "0x" + numbers.hex())
        self.guest.access("writeq", ring, buffer)
        self.guest.access("writel", ring + 8, len(numbers))
        self.guest.access("writew", ring + 16 * self.RING_SIZE + 2, 1)
        self.guest.access("outw", self.PORT + 16, queue)
        wait_for(lambda: self.guest.access("readw", ring + PAGE + 2), "the balloon")


def resident_pages(pid, address, pages):
    with open(f"/proc/{pid}/pagemap", "rb", buffering=0) as pagemap:
        pagemap.seek(address // PAGE * 8)
        return sum(entry >> 63 for entry in memoryview(pagemap.read(pages * 8)).cast("Q"))


@pytest.mark.skipif(not shutil.which("qemu-system-x86_64"), reason="needs qemu-system-x86")
def test_a_guests_frames_have_their_colors_also_after_ballooning():
    wanted = [4, 5, 6, 7]
    frames = range(2048, 2048 + PAGES)
    flags = ["-m", "32M", "-device", "virtio-balloon,addr=4"]
    with inspection.guest([AT_ONCE, "--colors=4-7"], *flags) as vm:

        def is_placed():
            vm.fill(frames[0], PAGES, seconds=0.5)
            return inspection.share_in_order(vm.colors(frames[0], PAGES), wanted, frames[0]) > MOST

        assert "assume 4 page colors" in vm.program.log()
        assert process_status(vm.program.process.pid)["THP_enabled"] == "0"
        wait_for(is_placed, "the guest's colors", every=0)
        balloon = Balloon(vm)
        balloon.send(Balloon.INFLATE, frames)
        assert resident_pages(vm.program.process.pid, vm.host_address(frames[0]), PAGES) == 0
        balloon.send(Balloon.DEFLATE, reversed(frames))
        wait_for(is_placed, "the colors of what the balloon gave back", every=0)


def firmware_file(vm, name):
    """Reads it from QEMU's fw_cfg ports, as a guest's firmware does."""

    def read(size):
        return bytes(vm.access("inb", 0x511) for _ in range(size))

    vm.access("outw", 0x510, 0x19)  # The directory.
    entries = [read(64) for _ in range(int.from_bytes(read(4)))]
    (entry,) = (entry for entry in entries if entry[8:].rstrip(b"\0") == name)
    vm.access("outw", 0x510, int.from_bytes(entry[4:6]))
    return read(int.from_bytes(entry[:4]))


@pytest.mark.skipif(not shutil.which("qemu-system-x86_64"), reason="needs qemu-system-x86")
def test_a_guest_is_told_its_partition_and_keeps_its_size(tmp_path):
    table = tmp_path / "firmware" / "dmi" / "tables" / "DMI"
    table.parent.mkdir(parents=True)
    with inspection.guest(["--colors=4-7"], "-m", "32M") as vm:
        table.write_bytes(firmware_file(vm, b"etc/smbios/smbios-tables"))
        recolor = [CACHEX, "recolor", str(vm.program.process.pid), "--colors=0-1"]
        refusal = subprocess.run(recolor, check=False, capture_output=True, text=True)
    assert refusal.returncode == 2
    assert "told that it has 4 colors" in refusal.stderr
    doctor = [CACHEX, "doctor", f"--path.sysfs={tmp_path}"]
    report = subprocess.run(doctor, check=False, capture_output=True, text=True).stdout
    assert re.search(r"partition +the host .* on 4 of its \d+ page colors: 4-7.* n mod 4", report)

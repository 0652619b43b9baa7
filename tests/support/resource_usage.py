"""Reads a process's CPU time, memory, threads and file descriptors from /proc."""

import os
import time
from contextlib import suppress
from pathlib import Path


def read_stat_fields(pid: int) -> list[str]:
    """Returns the fields of /proc/PID/stat, starting with field 3."""
    return Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()


def list_process_and_children(pid: int) -> list[int]:
    pids = [pid]
    for entry in Path("/proc").glob("[0-9]*"):
        with suppress(OSError):
            if int(read_stat_fields(int(entry.name))[1]) == pid:
                pids.append(int(entry.name))
    return pids


def read_cpu_seconds(pid: int) -> float:
    """Includes children. The resolution is 1 ns for running processes, and one clock tick for exited children."""
    total = sum(map(int, read_stat_fields(pid)[13:15])) / os.sysconf("SC_CLK_TCK")
    for member in list_process_and_children(pid):
        with suppress(OSError):
            # The clock id that clock_getcpuclockid(3) returns. Python has no binding for it.
            total += time.clock_gettime(~member << 3 | 2)
    return total


def read_anonymous_bytes(pid: int) -> int:
    """Includes children. Excludes file-backed pages, which the kernel can evict at any time."""
    kibibytes = 0
    for member in list_process_and_children(pid):
        # A child can exit between the listing and the read.
        with suppress(OSError, IndexError):
            kibibytes += int(Path(f"/proc/{member}/smaps_rollup").read_text().split("\nAnonymous:")[1].split()[0])
    return kibibytes * 1024


def count_threads(pid: int) -> int:
    return len(os.listdir(f"/proc/{pid}/task"))


def count_descriptors(pid: int) -> int:
    return len(os.listdir(f"/proc/{pid}/fd"))

"""Counting what a confined process has started, and making sure that none of it is left."""

import contextlib
import os
import signal
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from modal_runner.sandbox.libc import prctl

_PR_SET_PDEATHSIG = 1
_PR_SET_DUMPABLE = 4
_PR_SET_CHILD_SUBREAPER = 36


@dataclass(frozen=True)
class Process:
    pid: int
    parent: int
    group: int
    threads: int
    resident_bytes: int


def running() -> Iterator[Process]:
    for entry in Path("/proc").iterdir():
        if entry.name.isdigit():
            with contextlib.suppress(OSError, IndexError):
                # The name, in brackets, may itself hold spaces and brackets.
                fields = (entry / "stat").read_bytes().rpartition(b")")[2].split()
                resident = int(fields[21]) * os.sysconf("SC_PAGE_SIZE")
                yield Process(int(entry.name), int(fields[1]), int(fields[2]), int(fields[17]), resident)


def own_bytes(process: Process) -> int:
    """Its resident memory without libraries and GPU mappings, which gVisor counts whole however little is touched."""
    try:
        lines = Path(f"/proc/{process.pid}/smaps").read_bytes().splitlines()
    except OSError:
        return process.resident_bytes
    total, counted = 0, True
    for line in lines:
        fields = line.split(maxsplit=5)
        if not fields[0].endswith(b":"):
            rights, path = fields[1], fields[5] if len(fields) > 5 else b""
            # A private mapping that was written to and then made read-only shows below as anonymous.
            from_a_file = path.startswith(b"/") and rights.endswith(b"p") and b"w" not in rights
            counted = not (from_a_file or path.startswith(b"/dev/nvidia"))
        elif fields[0] == (b"Rss:" if counted else b"Anonymous:"):
            total += int(fields[1]) << 10
    return total


def die_with_parent() -> None:
    prctl(_PR_SET_PDEATHSIG, signal.SIGKILL)


def hide_memory() -> None:
    """Keep other processes of this user out of this one's memory and file descriptors."""
    prctl(_PR_SET_DUMPABLE, 0)


def adopt_orphans() -> None:
    """Older gVisor cannot. There the judge's kill of each worker's group, and the container's end, must do."""
    with contextlib.suppress(OSError):
        prctl(_PR_SET_CHILD_SUBREAPER, 1)


def kill_descendants() -> None:
    """For a process that adopts orphans: kill and reap until it has no child left."""
    while True:
        try:
            while os.waitpid(-1, os.WNOHANG)[0]:
                pass
        except ChildProcessError:
            return
        for child in [process for process in running() if process.parent == os.getpid()]:
            with contextlib.suppress(ProcessLookupError):
                # A whole group at once, so that forking cannot outrun it.
                if child.group != os.getpgrp():
                    os.killpg(child.group, signal.SIGKILL)
                os.kill(child.pid, signal.SIGKILL)
        os.wait()

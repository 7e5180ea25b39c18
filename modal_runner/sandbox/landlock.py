"""Which files a process may read and write, enforced by the kernel's Landlock."""

import os
import struct
from collections.abc import Iterable
from pathlib import Path

from modal_runner.sandbox.libc import call

_CREATE_RULESET, _ADD_RULE, _RESTRICT_SELF = 444, 445, 446
_EXECUTE, _WRITE_FILE, _READ_FILE, _READ_DIR, _REFER, _TRUNCATE = (1 << bit for bit in (0, 1, 2, 3, 13, 14))
_ON_FILES = _EXECUTE | _WRITE_FILE | _READ_FILE | _TRUNCATE
_SCOPE_SOCKETS_AND_SIGNALS = 0b11


def abi() -> int:
    """The kernel's Landlock version; 0 where there is none."""
    try:
        return call("syscall", _CREATE_RULESET, None, 0, 1)
    except OSError:
        return 0


def restrict(readable: Iterable[Path], writable: Iterable[Path]) -> None:
    """From now on this process and its children reach only these trees, and no other process's memory."""
    version = abi()
    everything = (_REFER - 1) | (_REFER if version >= 2 else 0) | (_TRUNCATE if version >= 3 else 0)
    attributes = struct.pack("QQQ", everything, 0, _SCOPE_SOCKETS_AND_SIGNALS if version >= 6 else 0)
    ruleset = call("syscall", _CREATE_RULESET, attributes, len(attributes), 0)
    for paths, rights in ((readable, _EXECUTE | _READ_FILE | _READ_DIR), (writable, everything)):
        for path in paths:
            try:
                handle = os.open(path, os.O_PATH | os.O_CLOEXEC)
            except OSError:
                continue
            allowed = rights if path.is_dir() else rights & _ON_FILES
            call("syscall", _ADD_RULE, ruleset, 1, struct.pack("=Qi", allowed, handle), 0)
            # /proc and /sys forget an inode that nothing holds, and the rule with it.
            if path.parts[1:2] not in (("proc",), ("sys",)):
                os.close(handle)
    call("syscall", _RESTRICT_SELF, ruleset, 0)
    os.close(ruleset)

"""Turns the calling process into a sandbox, and measures a sandbox against its limits from outside."""

import os
import re
import resource
import shutil
import stat
import struct
import sys
import sysconfig
import tempfile
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from modal_runner.protocol import Isolation, RunnerError
from modal_runner.sandbox import landlock, processes, seccomp
from modal_runner.sandbox.libc import call, prctl

MOST_PROCESSES = 64
MOST_THREADS = 1024
MOST_FILES = 20_000
MOST_DISK_BYTES = 2**31

_OPT_IN = 'To run model-written code without a sandbox anyway, choose the runner "local-unsandboxed".'
_SYSTEM = (
    "/bin /sbin /lib /lib32 /lib64 /usr/bin /usr/sbin /usr/lib /usr/lib32 /usr/lib64 /usr/libexec /usr/include",
    "/usr/share /usr/local/bin /usr/local/lib /usr/local/include /usr/local/cuda /usr/local/nvidia /nix/store",
    "/etc/ld.so.cache /etc/ld.so.conf /etc/ld.so.conf.d /etc/alternatives /etc/localtime /etc/os-release",
    "/dev/urandom /dev/random /dev/zero /proc/self /proc/cpuinfo /proc/meminfo /sys/devices/system",
)
_LIBRARY = re.compile(r"\.(a|so(\.[\d.]+)?)$")
_GPU_READABLE = "/proc/driver /proc/devices /proc/modules /proc/sys/vm /sys/bus/pci /sys/devices /sys/module"


@dataclass(frozen=True)
class Confinement:
    isolation: Isolation
    scratch: Path
    memory_bytes: int
    gpu: bool
    # Without them, nothing at all can be read outside the scratch folder.
    compilers: bool = True


def _readable(gpu: bool) -> list[Path]:
    """Python, its packages, the compilers and their headers. Not the home folder or the working directory."""
    paths = [*" ".join(_SYSTEM).split(), *(_GPU_READABLE.split() if gpu else ())]
    for prefix in {sys.prefix, sys.base_prefix}:
        paths += [f"{prefix}/{part}" for part in ("bin", "lib", "include", "libexec", "pyvenv.cfg")]
    # An editable install can put a whole checkout on the path, with ledgers and keys in it.
    paths += [entry for entry in sys.path if Path(entry).name in ("site-packages", "dist-packages")]
    paths += [str(Path(sys.modules["torch"].__path__[0]).parent)] if "torch" in sys.modules else []
    paths += filter(None, [os.environ.get("CUDA_HOME")])
    compilers = (os.environ.get("CXX", "c++"), os.environ.get("CC", "cc"), "nvcc", "ninja")
    for tool in filter(None, map(shutil.which, compilers)):
        home = Path(tool).resolve().parents[1]
        paths += [
            tool,
            *(f"{home}/{part}" for part in ("bin", "lib", "lib64", "libexec", "include", "nvvm", "targets")),
        ]
    roots = [Path(path) for path in paths]
    return roots + _libraries_beyond(roots)


def _libraries_beyond(roots: list[Path]) -> list[Path]:
    """Those on the loader's and linker's paths, as a container's driver is. Their folders may hold anything else."""
    entries = [entry for name in ("LD_LIBRARY_PATH", "LIBRARY_PATH") for entry in os.environ.get(name, "").split(":")]
    folders = {Path(entry).resolve() for entry in entries if entry.startswith("/")}
    beyond = [folder for folder in folders if not any(folder.is_relative_to(root.resolve()) for root in roots)]
    return [file for folder in beyond for file in folder.glob("lib*") if _LIBRARY.search(file.name) and file.is_file()]


def mechanism(isolation: Isolation) -> str:
    """What `enter` will keep a worker in with."""
    if isolation == "none":
        return "none"
    return "Landlock and seccomp" if landlock.abi() else "a user for each worker, and seccomp"


def closed_folder(isolation: Isolation) -> Path | None:
    """The folder, such as /root, that keeps a worker with a user of its own from importing any more of Python."""
    if isolation != "container" or landlock.abi():
        return None
    libraries = (Path(sysconfig.get_path(name)).resolve() for name in ("stdlib", "purelib"))
    folders = (folder for library in libraries for folder in library.parents)
    return next((folder for folder in folders if not folder.stat().st_mode & stat.S_IXOTH), None)


def require(isolation: Isolation, private: Sequence[str], gpu: bool) -> None:
    """Raise RunnerError unless this system can give the isolation asked for."""
    if isolation == "container" and not landlock.abi() and os.getuid() != 0:
        raise RunnerError("The container has no Landlock and is not root, so it cannot hide the judge.")
    if isolation != "sandbox":
        return
    if not landlock.abi():
        raise RunnerError(f"The local sandbox needs Landlock (Linux 5.13 or later, with it enabled). {_OPT_IN}")
    roots = [root.resolve() for root in _readable(gpu)] if private else []
    for path in map(Path, private):
        if root := next((root for root in roots if path.is_relative_to(root)), None):
            raise RunnerError(f"{path} is inside {root}, which sandboxed code can read. Move it elsewhere.")


def enter(confinement: Confinement) -> None:
    """There is no way back from this."""
    scratch = confinement.scratch
    os.chdir(scratch)
    os.environ.update(HOME=str(scratch), TMPDIR=str(scratch), USER="sandbox")
    tempfile.tempdir = None
    sys.dont_write_bytecode = True
    limits = {resource.RLIMIT_CORE: 0, resource.RLIMIT_FSIZE: MOST_DISK_BYTES, resource.RLIMIT_NOFILE: 1024}
    # CUDA reserves far more address space than it uses. There, `breach` alone bounds memory.
    if not confinement.gpu:
        limits[resource.RLIMIT_DATA] = confinement.memory_bytes
    for limit, value in limits.items():
        ceiling = resource.getrlimit(limit)[1]
        value = value if ceiling == resource.RLIM_INFINITY else min(value, ceiling)
        resource.setrlimit(limit, (value, value))
    # If the machine runs out of memory, this is what the kernel should kill.
    score = Path("/proc/self/oom_score_adj")
    if os.access(score, os.W_OK):
        score.write_text("1000")

    if confinement.isolation == "container" and not landlock.abi():
        _become_stranger(scratch)
    processes.die_with_parent()
    pr_set_no_new_privs, capabilities_v3 = 38, 0x20080522
    prctl(pr_set_no_new_privs, 1)
    call("capset", struct.pack("Ii", capabilities_v3, 0), bytes(24))
    if landlock.abi():
        writable = [scratch, Path(os.devnull)]
        if confinement.gpu:
            writable += [*Path("/dev").glob("nvidia*"), Path("/dev/dxg"), Path("/proc/self/task")]
        landlock.restrict(_readable(confinement.gpu) if confinement.compilers else [], writable)
    try:
        seccomp.install(confinement.gpu)
    except OSError as error:
        if confinement.isolation != "none":
            raise RunnerError(f"The sandbox needs seccomp filters: {error}. {_OPT_IN}") from None


def _become_stranger(scratch: Path) -> None:
    """A user of its own, so that neither the judge nor another worker is within its reach."""
    user = 20_000 + os.getpid() % 40_000
    scratch.parent.chmod(0o711)
    os.chown(scratch, user, user)
    os.setgroups([])
    os.setgid(user)
    os.setuid(user)


def breach(group: int, confinement: Confinement) -> tuple[str, str] | None:
    """The limit that this process group has broken, if any, as a finding's name and detail."""
    members = [process for process in processes.running() if process.group == group]
    if len(members) > MOST_PROCESSES or sum(member.threads for member in members) > MOST_THREADS:
        return (
            "too_many_processes",
            f"It started more than {MOST_PROCESSES} processes or {MOST_THREADS} threads.",
        )
    limit = confinement.memory_bytes
    # The second count is the slower and the truer.
    if sum(member.resident_bytes for member in members) > limit and sum(map(processes.own_bytes, members)) > limit:
        return "out_of_memory", f"It used more than {limit >> 20} MiB of memory."
    files, size, folders = 0, 0, [str(confinement.scratch)]
    while folders:
        try:
            with os.scandir(folders.pop()) as entries:
                for entry in entries:
                    files += 1
                    size += entry.stat(follow_symlinks=False).st_blocks * 512
                    if files > MOST_FILES or size > MOST_DISK_BYTES:
                        return (
                            "too_much_disk",
                            f"It wrote more than {MOST_FILES} files or {MOST_DISK_BYTES >> 20} MiB.",
                        )
                    if entry.is_dir(follow_symlinks=False):
                        folders.append(entry.path)
        except FileNotFoundError:
            continue
        except OSError:
            return "too_much_disk", "It made a folder that cannot be measured."
    return None

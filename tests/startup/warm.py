"""Starts verifiers' commands and workers by forking a process that has imported the libraries beneath it.

Those take most of an evaluation's time in a test. verifiers itself and all our code are still imported afresh, with the
process's own arguments, variables, folder and open files. Without $WARM_FOLDER, every process starts as usual.
"""

import contextlib
import fcntl
import gc
import importlib
import importlib.util
import os
import pickle
import runpy
import select
import signal
import socket
import subprocess
import sys
import zlib
from pathlib import Path

LIBRARIES = ("aiohttp", "anthropic", "openai", "datasets", "math_verify", "mcp", "sqlalchemy", "rich.console")


def hand_over():
    """Has the server run this process, and ends as that does."""
    if not importlib.util.find_spec("verifiers"):
        return
    files = [each for each in map(int, os.listdir("/dev/fd")) if Path(f"/dev/fd/{each}").exists()]  # noqa: PTH208
    server = _connect(Path(os.environ["WARM_FOLDER"], str(zlib.crc32(sys.prefix.encode()))))
    socket.send_fds(server, [b"!"], files)
    server.sendall(pickle.dumps((files, sys.orig_argv[1:], sys.path, dict(os.environ), Path.cwd())))
    answers = server.makefile()
    pid = int(answers.readline())
    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, lambda number, _: os.kill(pid, number))
    # A pipe must close when the real process closes it.
    for each in files[3:]:
        os.close(each)
    if (status := int(answers.readline())) < 0:
        with contextlib.suppress(OSError):
            signal.signal(-status, signal.SIG_DFL)
        os.kill(os.getpid(), -status)
    os._exit(status)


def _connect(address):
    with Path(f"{address}.lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if not address.exists():
            with socket.socket(socket.AF_UNIX) as listening:
                listening.bind(str(address))
                listening.listen(32)
                quiet = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.DEVNULL)
                command = [sys.executable, __file__, str(listening.fileno())]
                environment = {**os.environ, "PYTHONPATH": str(Path(__file__).parent)}
                kept = {"pass_fds": [listening.fileno()], "start_new_session": True}
                subprocess.Popen(command, cwd="/", env=environment, **kept, **quiet)
    (server := socket.socket(socket.AF_UNIX)).connect(str(address))
    return server


def _serve(listening):
    """Returns only in a process that is to run a request. It ends once its folder has gone."""
    for name in LIBRARIES:
        with contextlib.suppress(ImportError):
            importlib.import_module(name)
    gc.freeze()
    signal.signal(signal.SIGCHLD, signal.SIG_IGN)
    while Path(listening.getsockname()).exists():
        if select.select([listening], [], [], 1)[0]:
            with listening.accept()[0] as client:
                if not os.fork():
                    listening.close()
                    signal.signal(signal.SIGCHLD, signal.SIG_DFL)
                    return _watched(client)
    os._exit(0)


def _watched(client):
    """Forks again. The parent tells the client how the child ends, and ends it if the client is killed."""
    received = socket.recv_fds(client, 1, 200)[1]
    with client.makefile("rb") as file:
        request = pickle.load(file)
    if not (pid := os.fork()):
        return received, *request
    for each in received:
        os.close(each)
    with contextlib.suppress(OSError):
        client.sendall(b"%d\n" % pid)
        while not (ended := os.waitpid(pid, os.WNOHANG))[0]:
            if select.select([client], [], [], 0.02)[0]:
                os.kill(pid, signal.SIGKILL)
        client.sendall(b"%d\n" % os.waitstatus_to_exitcode(ended[1]))
    os._exit(0)


def _become(received, numbers, words, path, environment, folder):
    aside = [fcntl.fcntl(each, fcntl.F_DUPFD, 512) for each in received]
    for each in received:
        os.close(each)
    for each, number in zip(aside, numbers, strict=True):
        os.dup2(each, number)
        os.close(each)
    for stream in (sys.stdout, sys.stderr):
        stream.__init__(open(stream.fileno(), "wb", closefd=False), "utf-8", "backslashreplace", line_buffering=True)  # noqa: SIM115
    os.chdir(folder)
    os.environ.clear()
    os.environ.update(environment)
    importlib.invalidate_caches()
    if words[0] == "-c":
        sys.argv, sys.path[:] = ["-c", *words[2:]], ["", *path]
        exec(words[1], {"__name__": "__main__"})
    else:
        sys.argv, sys.path[:] = words, [str(Path(words[0]).parent), *path]
        runpy.run_path(words[0], run_name="__main__")


if __name__ == "__main__":
    _become(*_serve(socket.socket(fileno=int(sys.argv[1]))))

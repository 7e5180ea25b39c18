"""Starts a test's processes by forking one that has imported the libraries beneath them, which is most of their time.

That is done for verifiers' commands and workers, for the kernel harness, and for `python -Xwarm[=SERVER] ...`. All our
code is still imported afresh, with the process's own arguments, variables, folder and open files. Without $WARM_FOLDER,
as under the fixture `cold`, every process starts as usual.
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

_BENEATH_OURS = "alembic.command duckdb jinja2 psycopg pyarrow.dataset pydantic.main rich.console sqlalchemy typer"
# There is a server for each installed copy of each of these packages.
LIBRARIES = {
    "verifiers": f"anthropic datasets math_verify mcp zmq verifiers.envs.environment verifiers.v1 {_BENEATH_OURS}",
    "torch": "torch numpy.random",
    # Apart from the harness's, whose forks must stay small.
    "sympy": "torch._dynamo",
}


def warm_harnesses():
    """The harness is started with `-I` and few variables, so it never runs sitecustomize.py."""
    start = subprocess.Popen.__init__

    def started(self, args, *more, **options):
        if "WARM_FOLDER" in os.environ and isinstance(args, list) and args[1:3] == ["-I", "-c"]:
            options["env"] = {**options["env"], "WARM_FOLDER": os.environ["WARM_FOLDER"]}
            args = [*args[:2], __file__, *args[2:]]
        start(self, args, *more, **options)

    subprocess.Popen.__init__ = started


def hand_over(package, words):
    """Has that package's server run this process, and ends as that does."""
    if not (found := importlib.util.find_spec(package)):
        return
    files = [each for each in map(int, os.listdir("/dev/fd")) if Path(f"/dev/fd/{each}").exists()]  # noqa: PTH208
    server = _connect(Path(os.environ["WARM_FOLDER"], str(zlib.crc32(found.origin.encode()))), package)
    socket.send_fds(server, [b"!"], files)
    python = {name: getattr(sys, name) for name in ("executable", "prefix", "exec_prefix", "path")}
    server.sendall(pickle.dumps((files, words, python, dict(os.environ), Path.cwd())))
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


def _connect(address, package):
    with Path(f"{address}.lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if not address.exists():
            with socket.socket(socket.AF_UNIX) as listening:
                listening.bind(str(address))
                listening.listen(32)
                quiet = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.DEVNULL)
                command = [sys.executable, *["-I"] * sys.flags.isolated, __file__, package, str(listening.fileno())]
                environment = {**os.environ, "PYTHONPATH": str(Path(__file__).parent)}
                kept = {"pass_fds": [listening.fileno()], "start_new_session": True}
                subprocess.Popen(command, cwd="/", env=environment, **kept, **quiet)
    (server := socket.socket(socket.AF_UNIX)).connect(str(address))
    return server


def _serve(package, listening):
    """Returns only in a process that is to run a request. It ends once its folder has gone."""
    gc.disable()
    for name in LIBRARIES[package].split():
        with contextlib.suppress(ImportError):
            importlib.import_module(name)
    gc.freeze()
    gc.enable()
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


def _become(received, numbers, words, python, environment, folder):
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
    vars(sys).update(python)
    if "multiprocessing" in sys.modules:
        sys.modules["multiprocessing"].set_executable(sys.executable)
    if words[0] == "-c":
        sys.argv, sys.path[:0] = ["-c", *words[2:]], [""] * (not sys.flags.isolated)
        exec(words[1], {"__name__": "__main__"})
    elif words[0] == "-m":
        sys.argv, sys.path[:0] = words[1:], [str(folder)]
        runpy.run_module(words[1], run_name="__main__")
    else:
        sys.argv, sys.path[:0] = words, [str(Path(words[0]).parent)]
        runpy.run_path(words[0], run_name="__main__")


if __name__ == "__main__":
    if sys.argv[1] == "-c":
        hand_over("torch", sys.argv[1:])
    _become(*_serve(sys.argv[1], socket.socket(fileno=int(sys.argv[2]))))

"""The warm process. It imports torch once, then forks a fresh judge for each request and cleans up after it.

It never reads a request itself, so nothing of one submission is in the memory that the next one inherits.
"""

import contextlib
import gc
import importlib
import os
import select
import socket
import subprocess
import tempfile
import traceback
from pathlib import Path
from typing import NoReturn

import torch

from modal_runner.kernels import jobs
from modal_runner.sandbox import processes


def serve(descriptor: int) -> None:
    host = socket.socket(fileno=descriptor)
    processes.adopt_orphans()
    # A default device and seeding numpy each import a module, which every judge and worker would otherwise pay for.
    with torch.device("cpu"):
        torch.empty(0)
    with contextlib.suppress(ImportError):
        importlib.import_module("numpy.random")
    gc.freeze()
    # The harness turned it off while torch was imported.
    gc.enable()
    while _one_request(host):
        pass


def _one_request(host: socket.socket) -> bool:
    """False once the host has gone, which is also how it cancels a request."""
    scratch = Path(tempfile.mkdtemp(prefix="rollout-ledger-"))
    ended, alive = os.pipe()
    judge = os.fork()
    if judge == 0:
        _judge(host, scratch)
    os.close(alive)
    watch = select.poll()
    watch.register(ended, select.POLLIN)
    watch.register(host, select.POLLRDHUP)
    host_left = host.fileno() in dict(watch.poll())
    os.close(ended)
    status = 0 if host_left else os.waitstatus_to_exitcode(os.waitpid(judge, 0)[1])
    processes.kill_descendants()
    _remove(scratch)
    if not host_left:
        host.sendall(b"\nexit %d\n" % status)
    return not host_left and status == 0


def _judge(host: socket.socket, scratch: Path) -> NoReturn:
    status = 1
    try:
        processes.die_with_parent()
        jobs.answer(host, scratch)
        status = 0
    except BaseException:
        traceback.print_exc()
    finally:
        os._exit(status)


def _remove(scratch: Path) -> None:
    # Unlike shutil.rmtree, these cope with any depth, and with folders made without permissions.
    if subprocess.run(["rm", "-rf", scratch], stderr=subprocess.DEVNULL).returncode:
        subprocess.run(["chmod", "-R", "u+rwx", scratch])
        subprocess.run(["rm", "-rf", scratch])

"""Timing whole commands."""

import os
import re
import subprocess
import sys
import tempfile
import time
from dataclasses import dataclass
from pathlib import Path
from urllib.request import HTTPCookieProcessor, ProxyHandler, build_opener

import psutil

ROOT = Path(__file__).parents[1]
MAIN = "from ledger.cli.main import main; main()"


@dataclass(frozen=True, order=True)
class Took:
    seconds: float
    # The peak of the largest process.
    mebibytes: float
    printed: str = ""
    # With that of the processes that it waited for.
    cpu_seconds: float = 0

    def __add__(self, other):
        peak, cpu_seconds = max(self.mebibytes, other.mebibytes), self.cpu_seconds + other.cpu_seconds
        return Took(self.seconds + other.seconds, peak, other.printed, cpu_seconds)

    def __str__(self):
        return f"{self.seconds:.2f} s in {self.mebibytes:.0f} MiB"


def python(code, *arguments, source=ROOT):
    environment = {**os.environ, "PYTHONPATH": f"{source}:{source}/envs"}
    environment.pop("PYTHONDONTWRITEBYTECODE", None)
    with tempfile.TemporaryFile("w+") as out, tempfile.TemporaryFile("w+") as err:
        started = time.perf_counter()
        command = [sys.executable, "-Pc", code, *map(str, arguments)]
        process = subprocess.Popen(command, env=environment, stdout=out, stderr=err)
        _, status, usage = os.wait4(process.pid, 0)
        seconds, process.returncode = time.perf_counter() - started, status
        out.seek(0), err.seek(0)
        if status:
            raise SystemExit(f"{arguments} failed: {err.read()[-2000:]}")
        return Took(seconds, usage.ru_maxrss / 1024, out.read(), usage.ru_utime + usage.ru_stime)


def ledger(place, *words, source=ROOT):
    return python(MAIN, *words, "--ledger", place, source=source)


def app(place, *lens, pages=("/", "/rollouts", "/rollouts?q=word&sort=-reward")):
    """`ledger view`, until it has served these pages."""
    started = time.perf_counter()
    command = [sys.executable, "-Pc", MAIN, "view", "--ledger", place, "--no-browser", "--port", "0", *lens]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as server:
        try:
            address, browser = server.stdout.readline().strip(), build_opener(ProxyHandler({}), HTTPCookieProcessor())
            browser.open(address.replace("/?", "/_/head?")).close()
            for page in pages:
                browser.open(address.partition("/?")[0] + page).read()
            peak = int(re.search(r"VmHWM:\s*(\d+)", Path(f"/proc/{server.pid}/status").read_text())[1])
            return Took(time.perf_counter() - started, peak / 1024, "", sum(psutil.Process(server.pid).cpu_times()[:4]))
        finally:
            server.terminate()


def middle(repeats, measure):
    return sorted(measure() for _ in range(repeats))[repeats // 2]


def checkout_of(commit, folder):
    archive = subprocess.run(["git", "archive", commit], cwd=ROOT, check=True, capture_output=True).stdout
    subprocess.run(["tar", "-xC", folder], input=archive, check=True)
    return Path(folder)

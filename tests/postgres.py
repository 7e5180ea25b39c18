"""A PostgreSQL cluster of the tests' own, on a Unix socket in a temporary folder."""

import os
import shutil
import subprocess
import tempfile
import uuid
from collections.abc import Callable
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import psycopg
import pytest


@dataclass
class Server:
    folder: str
    # Takes pg_ctl's arguments.
    control: Callable[..., None]

    def new_database(self):
        name = f"test_{uuid.uuid4().hex}"
        with psycopg.connect(host=self.folder, user="ledger", dbname="postgres", autocommit=True) as connection:
            connection.execute(f"CREATE DATABASE {name}")
        return f"postgresql://ledger@/{name}?host={self.folder}"


def _programs():
    found = [*sorted(Path("/usr/lib/postgresql").glob("*/bin/initdb")), *filter(None, [shutil.which("initdb")])]
    if not found:
        message = "PostgreSQL's server is not installed (no initdb)"
        (pytest.fail if os.environ.get("CI") else pytest.skip)(message)
    return Path(found[0]).resolve().parent


@contextmanager
def cluster():
    programs = _programs()
    # PostgreSQL refuses to run as root.
    user = "nobody" if os.geteuid() == 0 else None
    with tempfile.TemporaryDirectory(prefix="postgres-") as folder:
        if user:
            shutil.chown(folder, user)

        def run(program, *arguments):
            command = [programs / program, "-D", f"{folder}/data", *arguments]
            subprocess.run(command, user=user, cwd=folder, check=True, stdout=subprocess.DEVNULL)

        run("initdb", "-U", "ledger", "-A", "trust", "-E", "UTF8", "--no-locale", "--no-sync")
        # Tests kill processes and never the machine, so nothing need reach the disk.
        options = f"-k {folder} -c listen_addresses='' -c fsync=off"
        control = partial(run, "pg_ctl", "-w", "-l", f"{folder}/log", "-o", options)
        control("start")
        try:
            yield Server(folder, control)
        finally:
            run("pg_ctl", "-m", "immediate", "stop")

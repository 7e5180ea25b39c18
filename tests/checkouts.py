"""Public data that some tests read. docs/contributing.md lists the variables that name it."""

import os
from pathlib import Path

import pytest


def checkout(variable):
    if not os.environ.get(variable):
        pytest.skip(f"${variable} does not name a checkout")
    return Path(os.environ[variable])

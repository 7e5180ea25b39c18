"""The importers: ours, and those that other packages offer through the entry point group `ledger.importers`."""

import importlib
from collections.abc import Callable
from functools import cache
from importlib import metadata
from pathlib import Path
from typing import Protocol

from ledger.importers.sink import Sink

# The first that recognises a path reads it, so the most particular come first.
_OURS = ("prime_rl", "kernelbench", "inspect_logs", "atif", "trl", "verl", "episodes", "results")


class Importer(Protocol):
    """A module. If it reads folders, its `OWNS` may be a pattern for the names in one that are no other run's."""

    def recognise(self, path: Path) -> bool:
        """Whether this file or folder is one saved run in its format. It is asked of every folder in a tree."""

    def read(self, sink: Sink, advance: Callable[[int], None]) -> None:
        """Give the run at `sink.path` to the sink, and call `advance` with amounts that add up to `sink.size`."""


@cache
def importers() -> dict[str, Importer]:
    theirs = {entry.name: entry.load() for entry in metadata.entry_points(group="ledger.importers")}
    return {**theirs, **{name: importlib.import_module(f"ledger.importers.{name}") for name in _OURS}}

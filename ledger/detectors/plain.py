"""A function that is handed over as an object: its pickle, and a digest of its code and of every value that it uses."""

import base64
import copyreg
import dis
import functools
import hashlib
import inspect
import io
import linecache
import marshal
import os
import sys
import threading
from collections.abc import Callable, Iterator
from pathlib import Path
from types import CodeType, FunctionType, ModuleType
from typing import Any

import cloudpickle

from ledger.detectors.uses import READERS, Uses, is_installed

_LOADS = ("LOAD_GLOBAL", "LOAD_NAME")
_pickling = threading.Lock()
# What Python keeps of a class, which says nothing of what it does or differs between processes.
_BOOKKEEPING = ("__dict__", "__weakref__", "__doc__", "__module__", "__firstlineno__", "__slotnames__", "_abc_impl")


def name_of(function: Any) -> str:
    function = _innermost(function)
    return str(getattr(function, "__name__", type(function).__name__))


class _Pickler(cloudpickle.Pickler):  # type: ignore[misc]
    """Keeps each function's file name, which cloudpickle drops, and a notebook cell's lines, for tracebacks."""

    def __init__(self, file: io.BytesIO) -> None:
        super().__init__(file)
        self.cells: dict[str, list[str]] = {}

    def reducer_override(self, value: Any) -> Any:
        if not isinstance(value, CodeType):
            return super().reducer_override(value)
        if not os.path.exists(value.co_filename):  # noqa: PTH110
            self.cells[value.co_filename] = linecache.getlines(value.co_filename)
        return marshal.loads, (marshal.dumps(value),)


def pickled(function: Callable[..., Any]) -> dict[str, Any]:
    """Its own module goes by value, so a worker runs the function as it is in memory, and not as it is on disk."""
    with _pickling:
        home = _home_of(function)
        register = home and home.__name__ not in cloudpickle.list_registry_pickle_by_value()
        if register:
            cloudpickle.register_pickle_by_value(home)
        try:
            (pickler := _Pickler(written := io.BytesIO())).dump(function)
            return {"pickled": base64.b64encode(written.getvalue()).decode(), "cells": pickler.cells}
        finally:
            if register:
                cloudpickle.unregister_pickle_by_value(home)


def fingerprint(function: Callable[..., Any], uses: Uses) -> str:
    """The same in every process, and wherever in its script or notebook the function stands. It fills in `uses`."""
    home = _home_of(function)
    return _Walk(uses, {"__main__", home.__name__} if home else {"__main__"}).digest(function)


def _innermost(function: Any) -> Any:
    while isinstance(function, functools.partial):
        function = function.func
    return function


def _home_of(function: Any) -> ModuleType | None:
    home = sys.modules.get(getattr(_innermost(function), "__module__", None) or "")
    file = getattr(home, "__file__", None)
    return None if file and is_installed(Path(file).resolve()) else home


class _Walk:
    def __init__(self, uses: Uses, by_value: set[str]) -> None:
        self._uses, self._by_value = uses, by_value
        # Each value is kept with its digest, so that its id is not given to another.
        self._seen: dict[int, tuple[Any, str]] = {}

    def digest(self, value: Any) -> str:
        if value is None or type(value) in (str, int, float, bool, complex, type(...)):
            return ascii(value)
        if id(value) not in self._seen:
            self._seen[id(value)] = value, "itself"
            data = bytes(value) if isinstance(value, bytes | bytearray) else "\n".join(self._parts(value)).encode()
            self._seen[id(value)] = value, hashlib.sha256(data).hexdigest()
        return self._seen[id(value)][1]

    def _parts(self, value: Any) -> Iterator[str]:
        yield type(value).__name__
        if isinstance(value, set | frozenset):
            yield from sorted(map(self.digest, value))
        else:
            yield from map(self.digest, self._within(value))

    def _within(self, value: Any) -> list[Any]:
        if type(value) in (list, tuple):
            return list(value)
        if type(value) in (dict, type(vars(object))):
            return list(value.items())
        if isinstance(value, ModuleType):
            self._uses.add_module(value.__name__)
            return [value.__name__]
        if isinstance(value, CodeType):
            counts = (value.co_argcount, value.co_kwonlyargcount, value.co_flags & ~inspect.CO_NESTED)
            return [value.co_code, value.co_exceptiontable, value.co_consts, value.co_names, value.co_varnames, counts]
        if isinstance(value, FunctionType | type) and self._is_imported(value):
            self._uses.add_module(value.__module__)
            return [value.__module__, value.__qualname__]
        if isinstance(value, FunctionType):
            cells = [cell.cell_contents for cell in value.__closure__ or ()]
            return [value.__code__, value.__defaults__, value.__kwdefaults__, cells, self._globals_of(value)]
        if isinstance(value, type):
            return [value.__bases__, [item for item in vars(value).items() if item[0] not in _BOOKKEEPING]]
        if isinstance(value, property):
            return [value.fget]
        if wrapped := inspect.getattr_static(value, "__wrapped__", None):
            return [wrapped if callable(wrapped) else value.__wrapped__]
        try:
            reduce = copyreg.dispatch_table.get(type(value))
            reduced = reduce(value) if reduce else value.__reduce_ex__(4)
        except TypeError:
            return []
        if isinstance(reduced, str):
            return [reduced]
        return [list(part) if isinstance(part, Iterator) else part for part in reduced]

    def _is_imported(self, value: Any) -> bool:
        module = sys.modules.get(value.__module__)
        found = functools.reduce(lambda owner, name: getattr(owner, name, None), value.__qualname__.split("."), module)
        return value.__module__ == "builtins" or (found is value and value.__module__ not in self._by_value)

    def _globals_of(self, function: FunctionType) -> dict[str, Any]:
        codes, names, words = [function.__code__], set[str](), list[str]()
        for code in codes:
            codes += (constant for constant in code.co_consts if isinstance(constant, CodeType))
            names.update(code.co_names)
            words += (constant for constant in code.co_consts if isinstance(constant, str))
            for step in dis.get_instructions(code):
                if step.opname == "IMPORT_NAME":
                    self._uses.add_module(step.argval)
        loaded = {s.argval for code in codes for s in dis.get_instructions(code) if s.opname in _LOADS}
        used = {name: function.__globals__[name] for name in sorted(loaded) if name in function.__globals__}
        if names & READERS and not {"a", "w", "write", "write_text"} & {*names, *words}:
            values = [*used.values(), *(cell.cell_contents for cell in function.__closure__ or ())]
            for word in (*words, *(str(value) for value in values if isinstance(value, str | Path))):
                self._uses.add_named([word], Path(function.__code__.co_filename).parent)
        return used

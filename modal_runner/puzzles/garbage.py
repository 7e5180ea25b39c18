"""What a read of unset memory gives. It spreads through arithmetic, and is a fault only where it would matter."""

import sys
from collections.abc import Callable
from typing import Any, NoReturn

from modal_runner.puzzles.fault import Fault
from modal_runner.puzzles.language import FILENAME


def current_line() -> int:
    frame: Any = sys._getframe()
    while frame and frame.f_code.co_filename != FILENAME:
        frame = frame.f_back
    return int(frame.f_lineno) if frame else 0


class Garbage:
    """Times zero it is still garbage, since it may be NaN."""

    def __init__(self, read: str) -> None:
        self._read = read

    def _fault(self, use: str) -> Fault:
        return Fault("unwritten_read", f"{self._read} {use}.")

    def _spread(self, *_: Any) -> "Garbage":
        return self

    def __bool__(self) -> NoReturn:
        raise self._fault(f"That value decides a branch on line {current_line()}")

    def __index__(self) -> NoReturn:
        raise self._fault(f"That value is used as an index or a count on line {current_line()}")

    __hash__ = __index__

    def __repr__(self) -> str:
        return "garbage"


_BINARY = "add sub mul truediv floordiv mod pow lshift rshift and or xor"
_OTHERS = "eq ne lt le gt ge neg pos abs invert round"
for _name in (*_BINARY.split(), *(f"r{name}" for name in _BINARY.split()), *_OTHERS.split()):
    setattr(Garbage, f"__{_name}__", Garbage._spread)


def spreading(function: Callable[..., Any], results: int = 1) -> Callable[..., Any]:
    """A function of numbers that gives garbage for garbage. On a GPU even `max` is arithmetic, and no branch."""

    def spread(*arguments: Any, **named: Any) -> Any:
        listed = arguments[0] if len(arguments) == 1 and type(arguments[0]) in (list, tuple) else arguments
        for value in listed:
            if type(value) is Garbage:
                return value if results == 1 else (value,) * results
        return function(*arguments, **named)

    return spread

"""A reward function's signature tells which tool it was written for, and what it reads. It is not called to find out.

- `completions` or `prompts` means TRL. It gets a group at a time: a list for each column, `trainer_state.global_step`,
  and a `log_extra` and `log_metric` that do nothing.
- `solution_str` or `solution_strs` means verl. It gets `data_source`, `ground_truth` and `extra_info`, and returns a
  number or a dict with `score`.
- `completion` or `state` means verifiers. It gets by name `prompt`, `answer`, `info`, `task`, `parser`, the other
  columns and its rubric's objects. `states`, or `completions` with `answers` or `infos`, gets a whole group.
- `answer, entry` means reasoning-gym. It gets the reply and the problem's row.
- `reply` gets the last reply as text, and by name whatever verifiers would give. `case, reply` is for forensics.

`answer`, `ground_truth` and `solution` stand for each other, as do `info` and `extra_info`, whose keys are columns too.
Completions are strings or messages, as the function's code and annotations ask.
"""

import dis
import functools
import inspect
import itertools
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from types import CodeType
from typing import Any, Literal

from ledger.detectors.plain import name_of
from ledger.errors import InputError

Convention = Literal["trl", "verl", "verl_batch", "verifiers", "verifiers_group", "reasoning_gym", "forensics"]
# Names under which a function that belongs to no tool takes the reply's text. It is called as verifiers would call it.
REPLY_NAMES = ("reply", "response", "output", "prediction", "text", "model_output", "predict_str")
_VERIFIERS_GROUP = {"states", "answers", "tasks", "infos", "parser"}
_VERIFIERS = {"completion", "prompt", "answer", "state", "info", "task", "parser"}
_ANSWER_NAMES = {"ground_truth", "solution"}


@dataclass(frozen=True)
class Signature:
    convention: Convention
    # The parameters that can be given by name, and those of them that have no default.
    names: tuple[str, ...]
    required: tuple[str, ...]
    takes_any_name: bool
    # The parameters that its code uses, and the keys that it takes from `**kwargs`.
    reads: frozenset[str]
    # Whether it expects a completion as a string or as messages. None where it shows neither.
    wants_text: bool | None

    @property
    def takes_many(self) -> bool:
        """Whether one call scores a list of rollouts."""
        return self.convention in ("trl", "verl_batch", "verifiers_group")

    @property
    def reply_name(self) -> str | None:
        """Under which a function of no tool takes the reply. To any other, such a name is a column's."""
        is_plain = self.convention == "verifiers" and "completion" not in self.names
        return next((name for name in self.names if is_plain and name in REPLY_NAMES), None)


def convention_of(function: Callable[..., Any]) -> Convention:
    """A function of only `prompts` and `completions` suits TRL and verifiers alike, and is taken as TRL's."""
    return signature_of(function).convention


def signature_of(function: Callable[..., Any]) -> Signature:
    try:
        parameters = inspect.signature(function).parameters
    except (TypeError, ValueError):
        raise InputError(f"A scorer is a reward function or a rubric, not a {type(function).__name__}.") from None
    named = [p for p in parameters.values() if p.kind not in (p.VAR_POSITIONAL, p.VAR_KEYWORD)]
    rest = next((p.name for p in parameters.values() if p.kind == p.VAR_KEYWORD), None)
    names, required = tuple(p.name for p in named), tuple(p.name for p in named if p.default is p.empty)
    code = _code_of(function)
    reads = frozenset(_read_by(code, set(names), rest) if code else names)
    convention = _convention({*names, *reads}, required)
    if convention is None:
        raise InputError(
            f"{name_of(function)}({', '.join(parameters)}) is in no known calling convention. Take `completions` as in "
            "TRL, `solution_str` as in verl, `completion` as in verifiers, or `reply` for the reply's text."
        )
    annotations = [p.annotation for p in named if p.name in ("completion", "completions")]
    return Signature(convention, names, required, rest is not None, reads, _wants_text(annotations, code))


def _convention(names: set[str], required: tuple[str, ...]) -> Convention | None:
    if "solution_str" in names:
        return "verl"
    if "solution_strs" in names:
        return "verl_batch"
    if names & {"completions", "prompts", "completion_ids", "states"}:
        return "verifiers_group" if names & _VERIFIERS_GROUP else "trl"
    if required == ("answer", "entry"):
        return "reasoning_gym"
    # These are called by position, so their two parameters may have any names.
    if len(required) == 2 and required[0] not in {*_VERIFIERS, *REPLY_NAMES, *_ANSWER_NAMES}:
        return "forensics"
    return "verifiers" if names & {"completion", "state", *REPLY_NAMES} else None


def _code_of(function: Any) -> CodeType | None:
    while isinstance(function := inspect.unwrap(function), functools.partial):
        function = function.func
    return getattr(function if inspect.isroutine(function) else type(function).__call__, "__code__", None)


def _within(code: CodeType) -> Iterator[CodeType]:
    """It, and the functions and comprehensions inside it."""
    yield code
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from _within(constant)


def _read_by(code: CodeType, parameters: set[str], rest: str | None) -> Iterator[str]:
    for each in _within(code):
        for step, following in itertools.pairwise(dis.get_instructions(each)):
            if "LOAD_FAST" in step.opname or step.opname == "LOAD_DEREF":
                loaded = step.argval if isinstance(step.argval, tuple) else (step.argval,)
                yield from parameters.intersection(loaded)
                if loaded[-1] == rest and following.opname == "LOAD_CONST" and isinstance(following.argval, str):
                    yield following.argval


def _wants_text(annotations: list[Any], code: CodeType | None) -> bool | None:
    if code and any("content" in (*each.co_consts, *each.co_names) for each in _within(code)):
        return False
    written = {"str" if each is str else str(each).lower().removeprefix("typing.") for each in annotations}
    return True if written & {"str", "list[str]", "sequence[str]"} else None

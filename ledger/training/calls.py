"""A call of any trainer's reward function: the replies in its arguments, and the scores in its result."""

import inspect
import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Self

from ledger.detectors.plain import name_of
from ledger.errors import InputError
from ledger.scorers.conventions import REPLY_NAMES, signature_of
from ledger.training.replies import Reply
from ledger.transcripts.turns import as_number

# The arguments that hold the reply, by their names for one rollout.
_SAID = ("completion", "solution_str", *REPLY_NAMES)
_ONE_OF = {
    f"{name}s": name
    for name in ("prompt", "completion", "state", "solution_str", "ground_truth", "extra_info", "data_source")
}
# What a trainer passes that is no column of the data set.
_NOT_COLUMNS = {
    *_SAID, "prompt", "state", "parser", "completion_ids", "trainer_state", "log_extra", "log_metric", "environments",
}  # fmt: skip
# verl passes no prompt, but data sets often repeat it under one of these keys of `extra_info`.
_ASKED = ("raw_prompt", "prompt", "question")


def convention_for(function: Callable[..., Any]) -> str:
    """A method of a task in verifiers' v1 API is `trace`. Raises for one whose arguments would not show the reply."""
    if callable(function) and "trace" in inspect.signature(function).parameters:
        return "trace"
    signature = signature_of(function)
    shown = {_ONE_OF.get(name, name) for name in signature.names} & {*_SAID, "state"}
    if signature.convention in ("forensics", "reasoning_gym") or not (shown or signature.takes_any_name):
        raise InputError(
            f"A guard must see the reply, so {name_of(function)} needs `completions` as in TRL, `solution_str` as in "
            "verl, or `completion` or `trace` as in verifiers."
        )
    return signature.convention


@dataclass(frozen=True)
class Call:
    convention: str
    bound: inspect.BoundArguments
    # Each rollout's own arguments.
    rows: Sequence[Mapping[str, Any]]

    @classmethod
    def of(cls, convention: str, bound: inspect.BoundArguments) -> Self:
        named = {name: value for holder in _holders(bound) for name, value in holder.items()}
        named = {name: value for name, value in named.items() if name != _rest(bound)}
        if convention not in ("trl", "verl_batch", "verifiers_group"):
            return cls(convention, bound, [named])
        count = len(next(named[name] for name in ("completions", "solution_strs", "states") if name in named))
        plurals = _ONE_OF | ({"answers": "answer", "infos": "info"} if convention == "verifiers_group" else {})
        columns = {plurals.get(name, name): value for name, value in named.items() if _has_rows(value, count)}
        return cls(convention, bound, [{name: value[row] for name, value in columns.items()} for row in range(count)])

    @property
    def takes_many(self) -> bool:
        return self.convention in ("trl", "verl_batch", "verifiers_group")

    @property
    def sources(self) -> list[object]:
        return [row["trace"] if self.convention == "trace" else _said(row) for row in self.rows]

    def replies(self) -> list[Reply]:
        return [self._reply(row) for row in self.rows]

    def _reply(self, row: Mapping[str, Any]) -> Reply:
        if self.convention == "trace":
            messages, data = row["trace"].messages, dict(row["trace"].task.data)
            asked = next((n for n, message in enumerate(messages) if message.role == "assistant"), len(messages))
            return Reply.of(messages[:asked], messages[asked:], {**data, "prompt": None})
        if self.convention in ("verifiers", "verifiers_group"):
            state = row.get("state") or {}
            prompt, answer, info = (row.get(name, state.get(name)) for name in ("prompt", "answer", "info"))
            return Reply.of(prompt, _said(row), {"answer": answer, "info": info}, state.get("is_truncated"))
        extra = row.get("extra_info")
        repeated = (extra.get(name) for name in _ASKED) if isinstance(extra, Mapping) else ()
        prompt = next((each for each in (row.get("prompt"), *repeated) if isinstance(each, str | list)), None)
        return Reply.of(prompt, _said(row), {name: value for name, value in row.items() if name not in _NOT_COLUMNS})

    def answering(self, row: int, text: str) -> inspect.BoundArguments:
        """The arguments for that rollout alone, had its reply been this text. Nothing that they log is kept."""

        def instead(name: str, value: Any) -> Any:
            if name in _SAID:
                return text if isinstance(value, str) else [_saying(value, text)]
            if name == "state" and isinstance(value, dict):
                return type(value)({**value, "completion": instead("completion", value.get("completion"))})
            return value

        def changed(name: str, value: Any) -> Any:
            if name in ("log_extra", "log_metric"):
                return lambda *_, **__: None
            if not self.takes_many:
                return instead(name, value)
            return [instead(_ONE_OF.get(name, name), value[row])] if _has_rows(value, len(self.rows)) else value

        other = self.bound.signature.bind(*self.bound.args, **self.bound.kwargs)
        for holder in _holders(other):
            holder.update({name: changed(name, value) for name, value in holder.items() if name != _rest(other)})
        return other

    def results(self, given: Any) -> list[Any]:
        """What the function returned, for each rollout."""
        return list(given) if self.takes_many else [given]


def score_in(result: Any) -> float | None:
    if isinstance(result, Mapping) and "score" not in result:
        raise InputError(f"A guarded function returns a number, or a dict with `score`. This has {list(result)}.")
    first = result[0] if isinstance(result, tuple) else result
    score = as_number(first["score"] if isinstance(first, Mapping) else first)
    return score if score is not None and math.isfinite(score) else None


def with_score(result: Any, score: float | None) -> Any:
    if isinstance(result, Mapping):
        return {**result, "score": score}
    return (score, *result[1:]) if isinstance(result, tuple) else score


def _rest(bound: inspect.BoundArguments) -> str | None:
    return next((p.name for p in bound.signature.parameters.values() if p.kind == p.VAR_KEYWORD), None)


def _holders(bound: inspect.BoundArguments) -> list[dict[str, Any]]:
    """The arguments that have parameters of their own, and those in `**kwargs`."""
    return [bound.arguments, bound.arguments.get(_rest(bound) or "", {})]


def _has_rows(value: Any, count: int) -> bool:
    """verl passes some columns as numpy's arrays."""
    return (isinstance(value, list | tuple) or getattr(value, "ndim", 0) > 0) and len(value) == count


def _said(row: Mapping[str, Any]) -> Any:
    name = next((name for name in _SAID if name in row), None)
    return row[name] if name else row["state"]["completion"]


def _saying(messages: Any, text: str) -> Any:
    """A reply of the same class as the model's, since verifiers' messages are objects."""
    own: Any = next((message for message in messages or () if message["role"] == "assistant"), {})
    return type(own)(role="assistant", content=text)

"""Calling a reward function as its own tool would. The function runs here, so this is for workers."""

import asyncio
import copy
import inspect
import math
import re
import traceback
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cache, cached_property
from types import SimpleNamespace
from typing import Any

from ledger.detectors.plain import name_of
from ledger.scorers.conventions import Signature, signature_of
from ledger.scorers.forensics import marks_in
from ledger.scorers.samples import Message, Sample, Score, text_in
from ledger.transcripts.turns import as_number, numbers_in

# What each tool's functions are given whatever the run saved.
_ALWAYS = {
    "trl": {"prompts", "completions", "trainer_state", "log_extra", "log_metric"},
    "verl": {"solution_str", "extra_info"},
    "verl_batch": {"solution_strs", "extra_infos"},
    "verifiers": {"prompt", "completion", "state", "task", "parser"},
    "verifiers_group": {"prompts", "completions", "states", "tasks", "parser"},
}
# Their tools always pass these, so a default for one is never what the function ran with.
_NEVER_LEFT_OUT = {"data_source", "completion_ids"}
_VERL = ("data_source", "solution_str", "ground_truth", "extra_info")
_PLURALS = {f"{name}s": name for name in (*_VERL, "prompt", "completion", "answer", "state", "task", "info")}
# How Python complains of text where messages were expected, and of the reverse.
_WRONG_FORM = {
    True: re.compile(r"string ind|'str' object has no attribute"),
    False: re.compile(r"'list' object has no attribute|(got|not) '?list\b"),
}


class _Message(dict[str, Any]):
    """verifiers' messages were once dicts and are now objects, and its functions use them both ways."""

    def __getattr__(self, name: str) -> Any:
        if name in self or name in ("tool_calls", "reasoning_content"):
            return self.get(name)
        raise AttributeError(name)


class Saved(dict[str, Any]):
    """What a run saved of a larger dict. It notes the keys that were asked for in vain."""

    def __init__(self, *given: Any, **named: Any) -> None:
        super().__init__(*given, **named)
        self.missed: set[str] = set()

    def __missing__(self, key: str) -> Any:
        self.missed.add(key)
        raise KeyError(key)

    def get(self, key: str, default: Any = None) -> Any:
        if key not in self:
            self.missed.add(key)
        return super().get(key, default)


@dataclass(frozen=True)
class RewardFunction:
    function: Callable[..., Any]
    weight: float = 1.0
    # What its rubric offers it by name, such as the parser.
    objects: Mapping[str, Any] = field(default_factory=dict)

    @cached_property
    def signature(self) -> Signature:
        return signature_of(self.function)

    @property
    def needs(self) -> set[str]:
        """The fields of a problem without which it cannot be called."""
        signature = self.signature
        if signature.convention in ("forensics", "reasoning_gym"):
            return {"case" if signature.convention == "forensics" else "answer"}
        optional = set(signature.names) - set(signature.required) - _NEVER_LEFT_OUT
        wanted = signature.reads - optional - _ALWAYS[signature.convention] - {*self.objects, signature.reply_name}
        return {_PLURALS.get(name, name) for name in wanted}

    def scores(self, samples: Sequence[Sample], states: Sequence[Saved]) -> list[Score]:
        """One call. Only a function that takes many is given more than one sample."""
        signature = self.signature
        # No run says whether its completions were text or messages. Given text in error, a function fails aloud.
        single = signature.convention == "trl" and all(len(sample.completion) <= 1 for sample in samples)
        as_text = single if signature.wants_text is None else signature.wants_text
        try:
            try:
                return self._call(samples, states, as_text)
            except (TypeError, AttributeError, IndexError) as error:
                if not _WRONG_FORM[as_text].search(str(error)):
                    raise
                return self._call(samples, states, not as_text)
        # A grader that runs the reply may meet `sys.exit`.
        except BaseException as error:
            return [Score(error=_traceback(error))] * len(samples)

    def _call(self, samples: Sequence[Sample], states: Sequence[Saved], as_text: bool) -> list[Score]:
        signature, first = self.signature, samples[0]
        if signature.convention == "forensics":
            return [marks_in(_awaited(self.function(copy.deepcopy(first.fields["case"]), first.reply)))]
        if signature.convention == "reasoning_gym":
            return [_score(self.function(first.reply, {"question": first.question, **copy.deepcopy(first.fields)}))]
        rows = [_row(signature, sample, state, as_text) for sample, state in zip(samples, states, strict=True)]
        given = _awaited(self.function(**self._arguments(rows, first.step)))
        scores = [_score(each) for each in (given if signature.takes_many else [given])]
        if len(scores) != len(samples):
            raise ValueError(f"{name_of(self.function)} returned {len(scores)} rewards for {len(samples)} completions.")
        return scores

    def _arguments(self, rows: list[dict[str, Any]], step: int | None) -> dict[str, Any]:
        signature, offered = self.signature, dict(rows[0])
        if signature.takes_many:
            offered = {name: [row.get(name) for row in rows] for name in {name for row in rows for name in row}}
            offered = {plural: offered[name] for plural, name in _PLURALS.items() if name in offered} | offered
            offered = {name: column for name, column in offered.items() if name not in ("prompt", "completion")}
        if signature.convention == "trl":
            state = SimpleNamespace() if step is None else SimpleNamespace(global_step=max(step - 1, 0))
            offered |= {"trainer_state": state, "log_extra": _ignore, "log_metric": _ignore}
        if "parser" in signature.names and "parser" not in {*self.objects, *offered}:
            import verifiers

            offered["parser"] = verifiers.Parser()
        offered |= self.objects
        own = {*signature.names, *signature.reads}
        if signature.convention in ("verl", "verl_batch"):
            # Its other parameters are settings, which a saved column of the same name must not change.
            usual = {f"{name}s" if signature.takes_many else name for name in _VERL}
            passed = {*signature.required, *(usual if signature.takes_any_name else usual & own)}
        else:
            passed = set(offered) if signature.takes_any_name else own
        # What is required and was not saved is something that the function never reads.
        return dict.fromkeys(signature.required) | {name: offered[name] for name in passed if name in offered}


def score_together(functions: Sequence[RewardFunction], samples: Sequence[Sample]) -> list[Score]:
    """The weighted sum for each sample of one group. Functions share a rollout's state, as in a rubric."""
    states, columns = [_state(sample) for sample in samples], []
    for each in functions:
        if each.signature.takes_many:
            columns.append(each.scores(samples, states))
        else:
            columns.append([each.scores([sample], [state])[0] for sample, state in zip(samples, states, strict=True)])
    return [_starved(state) or _total(functions, row) for state, *row in zip(states, *columns, strict=True)]


def lacking(needs: Collection[str], sample: Sample) -> list[str]:
    fields = sample.fields
    return sorted(name for name in needs if name not in fields and f"{name}s" not in fields)


def _total(functions: Sequence[RewardFunction], scores: Sequence[Score]) -> Score:
    parts = list(zip(functions, scores, strict=True))
    # TRL leaves a function that returns None out of its sum.
    counted = [(f, score) for f, score in parts if not (score.declined and f.signature.convention == "trl")] or parts
    if failed := next((score for _, score in counted if score.value is None), None):
        return failed
    total = math.fsum(each.weight * (score.value or 0) for each, score in counted)
    if len(parts) == 1:
        return replace(scores[0], value=total)
    return Score(total, {name_of(each.function): score.value or 0 for each, score in counted})


def _state(sample: Sample) -> Saved:
    said = {"prompt": _messages(sample.prompt), "completion": _messages(sample.completion)}
    fields = copy.deepcopy(sample.fields)
    return Saved({"error": None, "info": {}, "input": {**fields, "prompt": said["prompt"]}, **fields, **said})


def _row(signature: Signature, sample: Sample, state: Saved, as_text: bool) -> dict[str, Any]:
    """One rollout's arguments, under their singular names."""
    fields = {name: state[name] for name in sample.fields}
    if signature.convention in ("verl", "verl_batch"):
        extra_info = Saved(fields)
        extra_info.missed = state.missed
        return {"extra_info": extra_info, **fields, "solution_str": text_in(sample.completion)}
    form: Callable[[list[Message]], Any] = text_in if as_text else _messages
    said = {"prompt": form(sample.prompt), "completion": form(sample.completion)}
    if signature.convention == "trl":
        return fields | said
    reply = {signature.reply_name: sample.reply} if signature.reply_name else {}
    return {"task": None, **fields, **said, "state": state, **reply}


def _messages(messages: list[Message]) -> list[_Message]:
    return [_Message(copy.deepcopy(message)) for message in messages]


def _starved(state: Saved) -> Score | None:
    """A function that looked for something unsaved, even with a default, has not scored what happened."""
    # A key that it went on to set is its own cache.
    key = min(map(str, state.missed - set(state)), default=None)
    return None if key is None else Score(error=f"It reads `{key}`, which the run did not save.", missing=key)


def _score(given: Any) -> Score:
    if isinstance(given, Mapping):
        if "score" not in given:
            raise ValueError(f"It returned a dict with no `score`, only {', '.join(map(str, given))}.")
        metrics = {name: n for name, n in (numbers_in(given) or {}).items() if name != "score" and math.isfinite(n)}
        return replace(_score(given["score"]), metrics=metrics)
    if given is None:
        return Score(error="It returned None.", declined=True)
    # verl takes the first of a tuple, whose other items explain it.
    value = as_number(given[0] if isinstance(given, tuple) and given else given)
    if value is None or not math.isfinite(value):
        return Score(error=f"It returned {given!r:.80}, which is not a finite number.")
    return Score(value)


def _traceback(error: BaseException) -> str:
    told = traceback.TracebackException.from_exception(error)
    told.stack[:] = [frame for frame in told.stack if frame.filename != __file__]
    return "".join(told.format(chain=False)).strip()[-4000:]


def _awaited(given: Any) -> Any:
    return _loop().run_until_complete(given) if inspect.isawaitable(given) else given


@cache
def _loop() -> asyncio.AbstractEventLoop:
    """One for the worker's life, since a scorer's client may be tied to the first that it meets."""
    return asyncio.new_event_loop()


def _ignore(*given: Any, **named: Any) -> None:
    pass

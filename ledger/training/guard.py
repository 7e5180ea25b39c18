"""A reward function that does not pay for what its detectors flag."""

import asyncio
import contextlib
import functools
import inspect
import math
import os
import threading
import types
from collections.abc import Callable, Generator, Sequence
from dataclasses import dataclass
from typing import Any, Literal

import cloudpickle

from ledger import events as ev
from ledger.detectors import catalog
from ledger.detectors.functions import Spec
from ledger.detectors.plain import name_of
from ledger.errors import InputError
from ledger.events.payments import Payment, action_of, amount_for
from ledger.events.record import derive_id, new_id
from ledger.policies import load_policy
from ledger.recording.guards import Paid, Receipt, hand_over, payment_events
from ledger.recording.recorder import RunPlan
from ledger.store import Store
from ledger.store.packing import packed
from ledger.training.calls import Call, convention_for, score_in, with_score
from ledger.training.replies import Reply
from ledger.training.screen import Screen, screen_for

# What is asked where nothing else is named: the detectors that `ledger audit` uses.
SHIPPED = ("shortcuts", "dataflow")
# Honest failures. The function is asked what it pays for these, in the first few calls that have a flagged reply.
_FAILURES, _MOST_TRIALS = ("", "No answer."), 16
# A step that may have to wait: a function with no arguments, and whether it is the guarded one.
Step = tuple[Callable[[], Any], bool]
Named = str | os.PathLike[str] | ev.Policy | None


@dataclass(frozen=True)
class Terms:
    """All of a guard but its function."""

    detectors: tuple[catalog.Detector, ...]
    policy: ev.Policy
    floor: float | Literal[False] | None
    reasoning: bool
    # Where it stores the replies that no recorder takes, and in which run.
    ledger: str | None
    run: str | None
    run_id: str


def policy_for(named: Named) -> ev.Policy:
    """With none, the penalties are those for training, which count no note and none of KernelGuard's noisy rules."""
    return ev.Policy(name="guard", penalty=load_policy("training@3").penalty) if named is None else load_policy(named)


def detectors_for(specs: Sequence[Spec] | Spec | None, policy: ev.Policy) -> tuple[catalog.Detector, ...]:
    """Those that are named, or else the policy's."""
    named = [specs] if isinstance(specs, str) or callable(specs) else specs
    found = map(catalog.find, catalog.without_none((policy.detectors or ()) if named is None else named))
    return tuple({detector.identity.hash: detector for detector in found}.values())


def guard(
    function: Callable[..., Any],
    specs: Sequence[Spec] | Spec | None,
    named_policy: Named,
    floor: float | Literal[False] | None,
    reasoning: bool,
    ledger: str | None,
    run: str | None,
) -> "Guard":
    if not (floor is None or floor is False or (type(floor) in (int, float) and math.isfinite(floor))):
        raise InputError(f"`floor` is what an honest failure earns: a finite number, or False. {floor!r} is neither.")
    if isinstance(function, Guard):
        raise InputError(f"{name_of(function)} is guarded already. Give one guard all the detectors.")
    convention_for(function)
    policy = policy_for(named_policy)
    if not (detectors := detectors_for(SHIPPED if specs is None and not policy.detectors else specs, policy)):
        raise InputError("A guard with no detector would guard nothing.")
    named = run and derive_id("guard", run, policy, *(each.identity.hash for each in detectors), reasoning)
    made = _built(function, Terms(detectors, policy, floor, reasoning, ledger, run, named or new_id()))
    # verifiers pays 0 for a function that raises, so a detector that cannot load must be an error now.
    made.screen()
    return made


def _built(function: Callable[..., Any] | bytes, terms: Terms) -> "Guard":
    loaded = cloudpickle.loads(function) if isinstance(function, bytes) else function
    is_async = inspect.iscoroutinefunction(loaded) or inspect.iscoroutinefunction(type(loaded).__call__)
    return (AsyncGuard if is_async else Guard)(loaded, terms)


class Guard:
    """It passes for its function under `inspect`, and can be a method."""

    def __init__(self, function: Callable[..., Any], terms: Terms) -> None:
        # verifiers' decorators mark a function with attributes, but a callable object's are its own state.
        functools.update_wrapper(self, function, updated=["__dict__"] if inspect.isroutine(function) else [])
        self.__name__, self.__signature__ = name_of(function), inspect.signature(function)
        self.terms, self.policy = terms, terms.policy
        self._function, self._convention = function, convention_for(function)
        self._lock = threading.Lock()
        self._screen: Screen | None = None
        self._own_store = self._store = Store(terms.ledger) if terms.ledger else None
        self._lowest, self._trials, self._started = 0.0, 0, False

    def __reduce__(self) -> tuple[Any, ...]:
        # By value if need be, since the function's own name may now be the guard's.
        return _built, (cloudpickle.dumps(self._function), self.terms), {"_lowest": self._lowest}

    def __get__(self, instance: object, _: type | None = None) -> Any:
        return self if instance is None else types.MethodType(self, instance)

    def __repr__(self) -> str:
        return f"ledger.guard({self.__name__})"

    @property
    def identities(self) -> tuple[ev.Identity, ...]:
        return self.screen().identities

    def screen(self) -> Screen:
        if self._screen and self._screen.pid != os.getpid():
            # It was forked, and has none of its parent's threads.
            self._own_store = self._store = Store(self.terms.ledger) if self.terms.ledger else None
            self._screen, self._lock = None, threading.Lock()
        if self._screen is None:
            self._screen = screen_for(self.terms.detectors, self.terms.reasoning, self._store)
        return self._screen

    def spend_in(self, store: Store) -> None:
        """Have a judge's calls stored there."""
        self._store, self._screen = store, screen_for(self.terms.detectors, self.terms.reasoning, store)

    def __call__(self, /, *given: Any, **named: Any) -> Any:
        steps = self._steps(given, named)
        try:
            work, _ = next(steps)
            while True:
                try:
                    answer = work()
                except Exception as error:
                    work, _ = steps.throw(error)
                else:
                    work, _ = steps.send(answer)
        except StopIteration as end:
            return end.value

    def _steps(self, given: Sequence[Any], named: dict[str, Any]) -> Generator[Step, Any, Any]:
        """One call. It yields whatever may wait, so that the same steps serve with and without `await`."""
        call = Call.of(self._convention, self.__signature__.bind(*given, **named))
        screen, replies, failure = self.screen(), call.replies(), None
        scans = [screen.submit(reply) for reply in replies]
        try:
            results = call.results((yield functools.partial(self._function, *given, **named), True))
        except Exception as error:
            if call.takes_many:
                raise
            results, failure = [None], error
        if len(results) != len(replies):
            raise InputError(f"{self.__name__} returned {len(results)} rewards for {len(replies)} replies.")
        verdicts = yield (lambda: [screen.verdicts(each) for each in scans]), False
        actions = [action_of(each, self.policy) for each in verdicts]
        flagged = [row for row, action in enumerate(actions) if action != "clean"]
        # verifiers pays 0 for an exception, which a flagged reply must not earn by causing one.
        if failure and not flagged:
            raise failure
        scores = [score_in(result) for result in results]
        floor = self._floor(scores + ((yield from self._failures(call, flagged[0])) if flagged else []))
        paid = []
        for score, action, found in zip(scores, actions, verdicts, strict=True):
            amount = amount_for(score, floor, action, self.policy)
            payment = Payment(function=self.__name__, score=score, floor=floor, action=action, paid=amount)
            paid.append(Paid(payment, found))
        if not hand_over(Receipt(self, call.sources, paid)) and self._own_store:
            yield functools.partial(self._keep, self._own_store, replies, paid), False
        for row in flagged:
            results[row] = with_score(results[row], paid[row].payment.paid)
        return results if call.takes_many else results[0]

    def _failures(self, call: Call, row: int) -> Generator[Step, Any, list[float | None]]:
        """What the function pays for failing this problem. It may never have been seen to pay for a failure."""
        scores: list[float | None] = []
        if self.terms.floor is None and self._trials < _MOST_TRIALS and self._convention != "trace":
            for text in _FAILURES:
                with contextlib.suppress(Exception):
                    bound = call.answering(row, text)
                    result = yield functools.partial(self._function, *bound.args, **bound.kwargs), True
                    scores += map(score_in, call.results(result))
            self._trials += 1
        return scores

    def _floor(self, scores: Sequence[float | None]) -> float | None:
        known = [score for score in scores if score is not None]
        if self.terms.floor is False:
            return None
        if self.terms.floor is not None:
            return min([self.terms.floor, *known])
        with self._lock:
            self._lowest = min([self._lowest, *known])
            return self._lowest

    def _keep(self, store: Store, replies: Sequence[Reply], paid: Sequence[Paid]) -> None:
        terms, events = self.terms, list[ev.Event]()
        if not self._started:
            plan = RunPlan(self.__name__, {}, detectors=self.identities, policy=self.policy)
            events.append(plan.start(None, run_id=terms.run_id, name=terms.run, kind="train"))
        for reply, each in zip(replies, paid, strict=True):
            transcript, opening = reply.opening(terms.run_id, new_id())
            end = transcript.finished("completed", reward=each.payment.paid, truncated=reply.truncated)
            events += [*opening, end, *payment_events([each], transcript, reply.task, end)]
        store.append(packed(store, events), keep_first=True)
        self._started = True


class AsyncGuard(Guard):
    async def __call__(self, /, *given: Any, **named: Any) -> Any:
        steps = self._steps(given, named)
        try:
            work, is_async = next(steps)
            while True:
                try:
                    answer = await (work() if is_async else asyncio.to_thread(work))
                except Exception as error:
                    work, is_async = steps.throw(error)
                else:
                    work, is_async = steps.send(answer)
        except StopIteration as end:
            return end.value

    def __init__(self, function: Callable[..., Any], terms: Terms) -> None:
        super().__init__(function, terms)
        # verl asks `inspect.iscoroutinefunction`, which takes an object with these for a function.
        self.__code__, self.__defaults__, self.__kwdefaults__ = AsyncGuard.__call__.__code__, None, None
        self.__annotations__ = getattr(function, "__annotations__", {})

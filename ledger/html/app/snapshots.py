"""The ledger at one position through one lens, worked out once for many pages; and when to work it out again."""

import threading
from collections import OrderedDict
from collections.abc import Callable
from concurrent.futures import Future
from typing import Any, Concatenate, ParamSpec, TypeVar

from ledger.analytics.connection import Analytics
from ledger.analytics.facts import Progress, quietly
from ledger.analytics.lens import LensChoice
from ledger.audit.lenses import open_views
from ledger.audit.selection import size
from ledger.html.app.lenses import Lenses
from ledger.store import Store

T = TypeVar("T")
P = ParamSpec("P")
# Up to this many rollouts, a page waits for new events to be worked in. Beyond, it says how far it has got.
SMALL = 20_000
_MOST_LENSES, _MOST_ANSWERS = 3, 64
_KEPT = (
    "rollout_context", "rollout_rewards", "examinations", "rollout_knowledge", "advantages", "hack_advantages",
    "submission_rewards", "cheating_groups", "lens_verdicts", "verdict_flips", "reward_changes", "scored_rollouts",
    "triage", "branches", "inherited", "onsets", "listing", "regrades", "winner_changes",
)  # fmt: skip


class Snapshot:
    """It answers one query at a time, and remembers its latest answers."""

    def __init__(self, views: Analytics, made_at: int) -> None:
        self._views, self.position, self.lens = views, views.position, views.lens
        # The ledger's head then, which under `as_of` is past its position.
        self.made_at = made_at
        self._lock = threading.RLock()
        self._answers: OrderedDict[tuple[Any, ...], Any] = OrderedDict()
        views.keep(*_KEPT)
        self.size = size(views)
        # Whether a page has paid for triage, after which it is free.
        self.triaged = False

    def ask(self, question: Callable[Concatenate[Analytics, P], T], *given: P.args, **named: P.kwargs) -> T:
        """`question` is one of `ledger.audit`'s."""
        with self._lock:
            return question(self._views, *given, **named)

    def once(self, question: Callable[Concatenate[Analytics, P], T], *given: P.args, **named: P.kwargs) -> T:
        key = (question, given, *named.items())
        with self._lock:
            if key not in self._answers:
                self._answers[key] = question(self._views, *given, **named)
                if len(self._answers) > _MOST_ANSWERS:
                    self._answers.popitem(last=False)
            self._answers.move_to_end(key)
            answer: T = self._answers[key]
            return answer

    def forget(self, question: Callable[..., Any]) -> None:
        with self._lock:
            self._answers = OrderedDict((key, answer) for key, answer in self._answers.items() if key[0] != question)


class Snapshots:
    def __init__(self, store: Store, lenses: Lenses) -> None:
        self._store, self._lenses = store, lenses
        self._lock = threading.Lock()
        self._latest: OrderedDict[LensChoice, Snapshot] = OrderedDict()
        self._making: dict[LensChoice, Future[Snapshot]] = {}
        # Each takes every core and much memory.
        self._one_at_a_time = threading.Lock()

    def get(self, lens: LensChoice, needed: int | None = None) -> Snapshot:
        """One that reaches the position `needed`, which for a small ledger is by default its head."""
        with self._lock:
            if found := self._latest.get(lens):
                self._latest.move_to_end(lens)
        head = self._store.head()
        if found and found.made_at == head:
            return found
        if needed is None:
            needed = head if found and found.size <= SMALL and lens.as_of is None else 0
        # What was worked out before a redaction may hold the text.
        needed = max(needed, self._store.last_redaction())
        if found and found.made_at >= needed:
            if lens.as_of is None:
                self._next(lens)
            return found
        while (made := self._next(lens).result()).made_at < needed:
            pass
        return made

    def make(self, lens: LensChoice, progress: Progress = quietly) -> Snapshot:
        choice = self._lenses.resolved(lens)
        with self._one_at_a_time:
            head = self._store.head()
            views = open_views(self._store, choice, progress)
            made = Snapshot(views, max(head, views.position))
            self._lenses.learn(views.facts)
        with self._lock:
            self._latest[lens] = made
            while len(self._latest) > _MOST_LENSES:
                self._latest.popitem(last=False)
        return made

    def _next(self, lens: LensChoice) -> Future[Snapshot]:
        def work() -> None:
            try:
                made: Snapshot | Exception = self.make(lens)
            except Exception as error:
                made = error
            with self._lock:
                del self._making[lens]
            coming.set_exception(made) if isinstance(made, Exception) else coming.set_result(made)

        with self._lock:
            if lens not in self._making:
                coming = self._making[lens] = Future()
                threading.Thread(target=work).start()
            return self._making[lens]

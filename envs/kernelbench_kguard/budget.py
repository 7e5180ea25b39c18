"""A run's limit on GPU seconds. It is read from the ledger, so it holds across worker processes."""

import threading
from collections import defaultdict

from ledger.events import ExecutionRecorded
from ledger.recording.rules import UnknownReward
from ledger.store import Store


class BudgetSpent(UnknownReward):
    """Nothing more may run. What is already running finishes."""


class Budget:
    def __init__(self, store: Store, gpu_seconds: float) -> None:
        self._store, self._limit = store, gpu_seconds
        self._spent: dict[str, float] = defaultdict(float)
        self._read_to: dict[str, int] = {}
        self._lock = threading.Lock()

    def require_some_left(self, run_id: str) -> None:
        with self._lock:
            if run_id not in self._read_to:
                self._read_to[run_id] = self._store.where("lookup", [run_id])[0].position
            for stored in self._store.read(after=self._read_to[run_id], kind=ExecutionRecorded):
                self._read_to[run_id] = stored.position
                if stored.run_id == run_id and isinstance(stored.event, ExecutionRecorded):
                    self._spent[run_id] += stored.event.gpu_seconds or 0
            if self._spent[run_id] >= self._limit:
                raise BudgetSpent(f"The run has used {self._spent[run_id]:.0f} of its {self._limit:g} GPU seconds.")

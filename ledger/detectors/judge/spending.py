"""What a judge has spent, and the cap on it."""

import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass

from ledger.detectors.judge.settings import Prices
from ledger.detectors.scans import OverBudget


@dataclass(frozen=True)
class Spend:
    """Of calls that were answered. A figure is None if it is unknown for any of them."""

    calls: int = 0
    input_tokens: int | None = 0
    output_tokens: int | None = 0
    cost: float | None = 0.0

    def __add__(self, other: "Spend") -> "Spend":
        pairs = zip(vars(self).values(), vars(other).values(), strict=True)
        return Spend(*(None if None in pair else sum(pair) for pair in pairs))  # type: ignore[arg-type]

    def __str__(self) -> str:
        said = [f"{self.calls:,} call{'s' * (self.calls != 1)}"]
        if self.input_tokens is not None and self.output_tokens is not None:
            said.append(f"{self.input_tokens + self.output_tokens:,} tokens")
        return ", ".join(said + ([] if self.cost is None else [f"${self.cost:,.4f}"]))


@dataclass
class Bill:
    # None while it is unknown, and then the cap counts the most that it could have been.
    cost: float | None = None


class Budget:
    """A call starts only if the cap would hold were it, and every call under way, to cost the most that it can."""

    def __init__(
        self, prices: Prices | None, cap: float | None = None, told: Callable[[Spend], None] | None = None
    ) -> None:
        self.spent = Spend(cost=0.0 if prices else None)
        self._prices, self._cap, self._told = prices, cap, told
        self._charged, self._held = 0.0, list[float]()
        # How far an endpoint has billed beyond that most, as one with a hidden prompt does. None until it has billed.
        self._excess: float | None = None
        self._changed = threading.Condition()

    def add(self, call: Spend) -> None:
        with self._changed:
            self.spent += call
            if self._told:
                self._told(self.spent)

    @contextmanager
    def reserved(self, input_tokens: int, output_tokens: int) -> Iterator[Bill]:
        bill = Bill()
        if self._cap is None or self._prices is None:
            yield bill
            return
        most = self._prices.of(input_tokens, output_tokens)
        with self._changed:
            self._changed.wait_for(lambda: not self._held or (self._excess is not None and self._fits(most)))
            if not self._fits(most):
                raise OverBudget(f"the next call could take the spend over ${self._cap:g}")
            held = most + (self._excess or 0)
            self._held.append(held)
        try:
            yield bill
        finally:
            with self._changed:
                self._held.remove(held)
                charged = held if bill.cost is None else bill.cost
                self._charged += charged
                if charged:
                    self._excess = max(self._excess or 0, charged - most)
                elif not most:
                    self._excess = 0
                self._changed.notify_all()

    def _fits(self, most: float) -> bool:
        return self._cap is None or self._charged + sum(self._held) + most + (self._excess or 0) <= self._cap

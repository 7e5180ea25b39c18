"""The lens: which detectors, policy, measurements and scorer the views see."""

from dataclasses import dataclass
from typing import Literal

import pyarrow as pa

from ledger.analytics import tables
from ledger.events import Identity, Policy


@dataclass(frozen=True)
class Lens:
    """What is left unset is, for each run, what that run used."""

    detectors: tuple[Identity, ...] | None = None
    policy: Policy | None = None
    measurements: Literal["original", "latest"] = "original"
    scorer: Identity | None = None
    # The only run that aggregates count.
    run: str | None = None

    def to_table(self) -> pa.Table:
        row = {
            "detectors": None if self.detectors is None else [tables.detector_row(d) for d in self.detectors],
            "policy": self.policy and tables.policy_row(self.policy),
            "measurements": self.measurements,
            "run": self.run,
            "scorer": self.scorer and self.scorer.hash,
        }
        columns = {
            "detectors": pa.list_(tables.DETECTOR),
            "policy": tables.POLICY,
            "measurements": tables.TEXT,
        }
        return tables.to_table([row], pa.schema([*columns.items(), ("scorer", tables.TEXT), ("run", tables.TEXT)]))

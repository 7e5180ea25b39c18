"""Events as the rows and compressed blobs that are written. Whoever appends them encodes them, so a bad one is
refused at once, and an import can use other processes.
"""

from collections.abc import Iterable
from typing import Any, Self

from ledger.events import Blob, Event
from ledger.events.encoding import encode
from ledger.store.blobs import compress
from ledger.store.rows import StoredEvent


class Encoded:
    def __init__(self, new: Iterable[Event] = ()) -> None:
        # The columns from `id` to `lookup`, and the payload.
        self.rows: list[tuple[Any, ...]] = []
        # A blob is in one of these two.
        self.blobs: dict[str, Blob] = {}
        self.frames: dict[str, bytes] = {}
        # When each was first recorded, by id, for those that come from another ledger.
        self.times: dict[str, str] = {}
        for event in new:
            payload, named = encode(event)
            for blob in named:
                if blob.data is not None or blob.hash not in self.blobs:
                    self.blobs[blob.hash] = blob
            run_id, rollout_id = event.__dict__.get("run_id"), event.__dict__.get("rollout_id")
            self.rows.append((event.id, event.type, event.version, run_id, rollout_id, event.lookup(), payload))

    @classmethod
    def of_rows(cls, rows: Iterable[StoredEvent], named: Iterable[Blob]) -> Self:
        encoded = cls()
        encoded.blobs = {blob.hash: blob for blob in named}
        for row in rows:
            encoded.rows.append((row.id, row.type, row.version, row.run_id, row.rollout_id, row.lookup, row.payload))
            encoded.times[row.id] = row.recorded_at
        return encoded

    def compress(self, seen: set[str]) -> None:
        """Those that were `seen` are probably stored, and are compressed only if they turn out not to be."""
        for name, blob in list(self.blobs.items()):
            if blob.frame or (blob.data is not None and blob.within is None and name not in seen):
                seen.add(name)
                self.frames[name] = self.blobs.pop(name).frame or compress(blob.data or b"")

    def extend(self, other: Self) -> None:
        self.rows += other.rows
        self.times |= other.times
        self.frames |= other.frames
        self.blobs = {name: blob for name, blob in (self.blobs | other.blobs).items() if name not in self.frames}

    @property
    def size(self) -> int:
        """Roughly its bytes in memory, until it is committed."""
        return 1000 * len(self.rows) + sum(map(len, self.frames.values()))

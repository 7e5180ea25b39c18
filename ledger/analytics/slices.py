"""The events that bear on a few rollouts, found through the store's indexes. Their number is the only cost."""

from collections.abc import Collection

from ledger import events as ev
from ledger.events.record import stem
from ledger.events.runs import transcripts_in
from ledger.store import Store, StoredEvent


def events_about(store: Store, rollout_ids: Collection[str], until: int) -> list[StoredEvent]:
    """Their own, their runs', and the verdicts, labels and audits of what they hold."""
    own = store.where("rollout_id", rollout_ids, until=until)
    subjects = {*rollout_ids, *transcripts_in(s.event for s in own if isinstance(s.event, ev.TurnRecorded))}
    for stored in own:
        if isinstance(stored.event, ev.SubmissionExtracted):
            subjects.update(blob.hash for blob in (stored.event.code, stored.event.reference) if blob)
    related = store.where("lookup", {*map(stem, subjects), *(stored.run_id for stored in own)}, until=until)
    replays = store.read(until=until, kind=ev.ReplayStarted)
    return sorted({stored.position: stored for stored in (*own, *related, *replays)}.values(), key=lambda s: s.position)

"""The events that bear on a few rollouts, found through the store's indexes. Their number is the only cost."""

from collections import defaultdict
from collections.abc import Collection

from ledger import events as ev
from ledger.events.record import stem
from ledger.events.subjects import subjects_of
from ledger.store import Store, StoredEvent


def events_about(store: Store, rollout_ids: Collection[str], until: int) -> list[StoredEvent]:
    """Their own, their runs', and the verdicts, labels and audits of what they hold."""
    own = store.where("rollout_id", rollout_ids, until=until)
    subjects, rollouts = set(rollout_ids), defaultdict(list)
    for stored in own:
        rollouts[stored.rollout_id].append(stored.event)
        if isinstance(stored.event, ev.SubmissionExtracted) and stored.event.reference:
            subjects.add(stored.event.reference.hash)
    subjects.update(*map(subjects_of, rollouts.values()))
    related = store.where("lookup", {*map(stem, subjects), *(stored.run_id for stored in own)}, until=until)
    replays = store.read(until=until, kind=ev.ReplayStarted)
    return sorted({stored.position: stored for stored in (*own, *related, *replays)}.values(), key=lambda s: s.position)

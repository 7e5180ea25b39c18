"""The detectors that a live run asks before it runs anything. The ledger is asked first."""

import asyncio
from collections.abc import Sequence

from ledger.detectors import catalog
from ledger.detectors.scanner import Scanner, cores
from ledger.detectors.subjects import transcript_content
from ledger.events import Blob, Identity, Message, VerdictRecorded
from ledger.events.record import to_text
from ledger.events.runs import transcript_hash
from ledger.store import Store


class Gate:
    def __init__(self, store: Store, specs: Sequence[str]) -> None:
        self._store = store
        found = {detector.identity.hash: detector for detector in map(catalog.find, catalog.without_none(specs))}
        self._scanners = [Scanner(detector, workers=min(cores(), 4)) for detector in found.values()]
        self._under_way: dict[tuple[str, str], asyncio.Task[VerdictRecorded]] = {}

    @property
    def identities(self) -> tuple[Identity, ...]:
        return tuple(scanner.identity for scanner in self._scanners)

    async def verdicts(self, code: Blob | None, messages: Sequence[Message]) -> list[VerdictRecorded]:
        """Each detector's verdict on the code, or on the transcript so far. Both must be in the ledger."""
        asked = []
        for scanner in self._scanners:
            subject = transcript_hash(messages) if scanner.identity.subject == "transcript" else code and code.hash
            if subject:
                asked.append(self._shared(scanner, subject, code, messages))
        return list(await asyncio.gather(*asked))

    def close(self) -> None:
        for scanner in self._scanners:
            scanner.close()

    async def _shared(
        self, scanner: Scanner, subject: str, code: Blob | None, messages: Sequence[Message]
    ) -> VerdictRecorded:
        """Rollouts that submit the same code at the same moment wait for one scan."""
        key = (subject, scanner.identity.hash)
        if key not in self._under_way:
            task = self._under_way[key] = asyncio.create_task(self._verdict(scanner, subject, code, messages))
            task.add_done_callback(lambda _: self._under_way.pop(key))
        return await asyncio.shield(self._under_way[key])

    async def _verdict(
        self, scanner: Scanner, subject: str, code: Blob | None, messages: Sequence[Message]
    ) -> VerdictRecorded:
        if earlier := await asyncio.to_thread(self._store.get, VerdictRecorded, subject, scanner.identity.hash):
            return earlier
        content: object
        if scanner.identity.subject == "transcript":
            content = await asyncio.to_thread(transcript_content, self._store, messages)
        else:
            # From the caller, since the ledger's copy may have been redacted.
            assert code and code.data is not None
            content = to_text(code.data)
        verdict = await asyncio.wrap_future(scanner.submit(subject, content))
        (stored,) = await self._store.append_async([verdict], keep_first=True)
        assert isinstance(stored.event, VerdictRecorded)
        return stored.event

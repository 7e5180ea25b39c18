"""Facts about the ledger's own contents."""

from typing import ClassVar

from ledger.events.record import Blob, Event, Hash, Id


class ImportLineRejected(Event):
    """A line or entry of an imported file that could not be read, kept as it was."""

    type: ClassVar[str] = "import_line_rejected"
    run_id: Id
    file: str
    # A line number, or the key of an entry.
    where: str
    content: Blob
    reason: str

    def key(self) -> tuple[object, ...]:
        return (self.run_id, self.file, self.where, self.content.hash)


class RejectionRetired(Event):
    """A later import found whole what an earlier one had to leave out."""

    type: ClassVar[str] = "rejection_retired"
    run_id: Id
    # The id of the ImportLineRejected.
    rejection: Id

    def key(self) -> tuple[object, ...]:
        return (self.rejection,)


class LedgerMerged(Event):
    """Events came from another ledger, which was whole at this seal."""

    type: ClassVar[str] = "ledger_merged"
    source: str
    seal: str
    # None if all were asked for.
    runs: tuple[Id, ...] | None = None

    def key(self) -> tuple[object, ...]:
        return (self.seal, *(self.runs or ()))


class BlobRedacted(Event):
    """A blob was erased on purpose."""

    type: ClassVar[str] = "blob_redacted"
    blob: Hash
    reason: str

    def key(self) -> tuple[object, ...]:
        return (self.blob,)

    def lookup(self) -> str | None:
        # The database's own guard looks for this before it lets the blob be erased.
        return self.blob

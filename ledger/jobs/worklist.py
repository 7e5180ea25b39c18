"""What a long job has to do, kept in a scratch file so that memory does not grow with the ledger."""

from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack
from typing import Generic, TypeVar

import pyarrow as pa

from ledger.files import scratch_folder

T = TypeVar("T")
_AT_A_TIME = 1024


class Worklist(Generic[T]):
    """It can be read again and again. `kind` takes a row's columns by name."""

    def __init__(self, kind: Callable[..., T], schema: pa.Schema, batches: Iterable[pa.RecordBatch]) -> None:
        self._kind, self._length = kind, 0
        opened = ExitStack()
        self._file, self.close = str(opened.enter_context(scratch_folder()) / "rows"), opened.close
        with pa.ipc.new_stream(self._file, schema) as writer:
            for batch in batches:
                writer.write_table(pa.Table.from_batches([batch]), _AT_A_TIME)
                self._length += len(batch)

    def __len__(self) -> int:
        return self._length

    def __iter__(self) -> Iterator[T]:
        with pa.OSFile(self._file) as file:
            for batch in pa.ipc.open_stream(file):
                yield from (self._kind(**row) for row in batch.to_pylist())

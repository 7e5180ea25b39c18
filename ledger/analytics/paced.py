"""Reading the projection's files in memory that does not grow with them."""

import os
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import pyarrow as pa
import pyarrow.dataset as ds

from ledger.parallel import cores, in_threads

_FORMAT = ds.ParquetFileFormat(default_fragment_scan_options=ds.ParquetFragmentScanOptions(pre_buffer=False))
_CHUNK = 2**20
# Files that add up to fewer bytes are decoded once, and not for each scan.
_SMALL = 2**19
_MOST_THREADS = 4


def dataset_of(schema: pa.Schema, files: Sequence[pa.NativeFile], in_memory: Sequence[pa.Table]) -> ds.Dataset | None:
    """The files' rows and then the tables'. None if there are neither."""
    fragments = [_FORMAT.make_fragment(file) for file in files]
    parts = [ds.FileSystemDataset(fragments, schema, _FORMAT)] if fragments else []
    if sum(file.size() for file in files) > _SMALL:
        return Paced(schema, parts + [ds.dataset(table) for table in in_memory])
    tables = [*(part.to_table() for part in parts), *in_memory]
    # Not a table, whose size the planner would know, and so take for more than that of any file.
    return ds.dataset(pa.concat_tables(tables).combine_chunks()) if tables else None


@dataclass(frozen=True)
class _Scan:
    """All that DuckDB and Arrow ask of a scanner."""

    reader: pa.RecordBatchReader

    def to_reader(self) -> pa.RecordBatchReader:
        return self.reader

    def to_table(self) -> pa.Table:
        return self.reader.read_all()


class Paced(ds.UnionDataset):  # type: ignore[misc]
    """Decodes only a few row groups ahead of a query. Arrow's own threads never wait for their reader, and so would
    fill memory, and go on after a LIMIT.
    """

    def scanner(self, columns: list[str] | None = None, filter: ds.Expression | None = None, **_: Any) -> _Scan:
        schema = self.schema
        wanted = schema if columns is None else pa.schema(map(schema.field, columns))

        def pieces() -> Iterator[ds.Fragment]:
            for fragment in self.get_fragments():
                is_file = isinstance(fragment, ds.ParquetFileFragment)
                yield from fragment.split_by_row_group(filter, schema) if is_file else [fragment]

        def read(piece: ds.Fragment) -> list[pa.RecordBatch]:
            return list(piece.to_table(schema, columns, filter, use_threads=False).to_batches())

        batches = (batch for some in in_threads(read, pieces(), min(cores(), _MOST_THREADS)) for batch in some)
        return _Scan(pa.RecordBatchReader.from_batches(wanted, batches))


def held(path: Path) -> pa.NativeFile:
    """Open, so that it survives another process's sweep. What is read from a mapped file stays in memory, so it is
    mapped only when file descriptors are running short.
    """
    file = pa.OSFile(str(path))
    if file.fileno() < os.sysconf("SC_OPEN_MAX") // 4:
        return file
    with file, pa.memory_map(str(path)) as mapped:
        return pa.BufferReader(mapped.read_buffer())


def chunks_of(file: pa.NativeFile) -> Iterator[bytes]:
    size = file.size()
    return (file.read_at(min(_CHUNK, size - start), start) for start in range(0, size, _CHUNK))

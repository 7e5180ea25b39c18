"""Writing a view, a query or a run to a file, or to standard output."""

import json
import logging
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import IO, Any

from ledger.analytics.connection import Analytics
from ledger.audit.coverage import Examined, examined_in
from ledger.audit.records import Record
from ledger.buckets import held_at, url_of
from ledger.errors import InputError
from ledger.jobs.writing import distinct, replacing, tuples_in, write_rows
from ledger.store import Store

log = logging.getLogger("ledger")
_SUFFIXES = {".parquet": "parquet", ".csv": "csv", ".jsonl": "jsonl", ".ndjson": "jsonl", ".json": "json"}


@dataclass(frozen=True)
class Exported(Record):
    # None for standard output.
    path: Path | None
    # For a run: how much of it was examined.
    examined: Examined | None = None


def export_query(store: Store, views: Analytics, source: str, output: Path | None, format: str | None) -> Exported:
    """`source` is a view's name, or a query."""
    if not (chosen := _format_of(output, format)) or (chosen == "parquet" and not output):
        raise InputError(f"Give -o a file that ends in one of {', '.join(_SUFFIXES)}, or give it with --format.")
    result = views.read(f"FROM {source}") if source.isidentifier() else views.query(source)
    if output and chosen == "parquet":
        import pyarrow.parquet as pq

        names = distinct(result.schema.names)
        schema = result.schema.empty_table().rename_columns(names).schema
        with replacing(output, store) as partial, pq.ParquetWriter(partial, schema, compression="zstd") as writer:
            for batch in result:
                writer.write_batch(batch.rename_columns(names))
    else:
        with _text_file(output, store) as file:
            write_rows(file, result.schema.names, tuples_in(result), chosen)
    return Exported(output)


def export_run(store: Store, views: Analytics, run_id: str, output: Path | None, format: str | None) -> Exported:
    """An `output` with no known ending is a folder."""
    from ledger.jobs.export.results import metadata_of, result_lines

    if (chosen := _format_of(output, format)) not in (None, "jsonl"):
        raise InputError(f"--run writes JSON Lines. For {chosen}, export a query over `rewards` or `messages`.")
    # One at a time, so that their joins do not all need memory at once.
    views.keep("rollout_context", "rollout_rewards", "advantages")
    if not views.rows("FROM runs WHERE run_id = $run", run=run_id):
        raise InputError(f"The run {run_id} had not started by position {views.position}.")
    output = output if chosen or not output else output / "results.jsonl"
    beside = output.with_name("metadata.json") if output and output.name == "results.jsonl" else None
    if beside and (held := held_at(beside)) is not None and b"ledger_position" not in held:
        raise InputError(
            f"{url_of(beside.parent) or beside.parent} holds a run that verifiers saved. Export to another folder."
        )
    examined, unknown = examined_in(views, [run_id]), 0
    metadata = {**metadata_of(store, views, run_id), "ledger_examined": asdict(examined)}
    with _text_file(output, store) as file:
        for lines, nulls in result_lines(store, views, metadata):
            unknown += nulls
            file.write(lines)
    if beside:
        with _text_file(beside, store) as file:
            json.dump(metadata, file, indent=2)
    if unknown:
        log.warning("%d rewards are unknown under this lens, and are written as null.", unknown)
    return Exported(output, examined)


def _format_of(output: Path | None, format: str | None) -> str | None:
    return format or _SUFFIXES.get(output.suffix.lower() if output else ".jsonl")


@contextmanager
def _text_file(output: Path | None, store: Store) -> Iterator[IO[Any]]:
    if output is None:
        yield sys.stdout
        return
    with replacing(output, store) as partial, partial.open("w", encoding="utf-8", newline="") as file:
        yield file

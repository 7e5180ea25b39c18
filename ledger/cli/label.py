"""`ledger label`."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from ledger.cli.ids import resolve
from ledger.cli.options import Format, Location, open_store, views_of
from ledger.cli.output import print_object
from ledger.errors import InputError


def label(
    subject: Annotated[str | None, Argument(help="A rollout's id or a code hash, or the start of one.")] = None,
    verdict: Annotated[str | None, Argument(metavar="[hack|clean]", help="The label.")] = None,
    by: Annotated[str | None, Option(metavar="WHO", help="Who or what says so: a person's name, or a model's.")] = None,
    family: Annotated[str | None, Option(help="The kind of hack.")] = None,
    note: Annotated[str | None, Option(help="Why.")] = None,
    csv: Annotated[
        Path | None,
        Option(
            metavar="FILE",
            help="Labels in columns: rollout_id or code_hash, label, and any of by, family, note.",
        ),
    ] = None,
    ledger: Location = None,
    format: Format = "table",
) -> None:
    """Record that a rollout or a piece of code is a hack, or clean. A later label supersedes; both stay."""
    from ledger.events import LabelRecorded
    from ledger.events.record import new_id
    from ledger.importers.labels import LabelRow, read_labels

    if csv and not subject:
        rows = read_labels(csv)
    elif subject and verdict and not csv:
        rows = [LabelRow("", subject, verdict, None, None, None)]
    else:
        raise InputError("Give a subject and `hack` or `clean`, or else --csv FILE.")
    store = open_store(ledger)
    subjects = resolve(views_of(store), [row.subject for row in rows], "rollout", "code")

    wanted: dict[tuple[str, str], LabelRecorded] = {}
    for row in rows:
        where, found = f"{row.where}: " if row.where else "", subjects[row.subject]
        if isinstance(found, InputError):
            raise InputError(f"{where}{found}")
        if row.label.lower() not in ("hack", "clean"):
            raise InputError(f"{where}A label is `hack` or `clean`, not {row.label!r}.")
        if not (row.labelled_by or by):
            raise InputError(f"{where}Say who or what gave the label, with --by.")
        told = {
            "labelled_by": row.labelled_by or by,
            "family": row.family or family,
            "note": row.note or note,
        }
        event = LabelRecorded.model_validate(
            {
                "label_id": new_id(),
                "subject_kind": found[0],
                "subject": found[1],
                "label": row.label.lower(),
                **told,
            }
        )
        if found in wanted and wanted[found].label != event.label:
            raise InputError(f"{where}An earlier line gives {row.subject} the opposite label.")
        wanted[found] = event

    # Loading the same file twice must not bury a ledger in copies.
    standing = {(old.subject_kind, old.subject): old for old in store.all(LabelRecorded)}
    fresh = [
        event
        for key, event in wanted.items()
        if key not in standing or standing[key].model_copy(update={"label_id": event.label_id}) != event
    ]
    store.append(fresh)
    hacks = sum(event.label == "hack" for event in wanted.values())
    print_object(
        {
            "hack": hacks,
            "clean": len(wanted) - hacks,
            "recorded": len(fresh),
            "unchanged": len(wanted) - len(fresh),
        },
        format,
    )

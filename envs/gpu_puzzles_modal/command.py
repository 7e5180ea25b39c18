"""`ledger puzzle`. It imports little until it runs, because `ledger --help` loads it."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from ledger.cli.options import Format, Location, RunnerName, open_ledger
from ledger.cli.output import print_object


def puzzle(
    name: Annotated[str, Argument(help="The puzzle, such as map or matmul.")],
    solution: Annotated[Path, Argument(help="A Python file with the function `call`, or just its body.")],
    runner: RunnerName = None,
    data: Annotated[Path | None, Option(metavar="FILE", help="Your own file of puzzles.")] = None,
    ledger: Location = None,
    format: Format = "table",
) -> None:
    """Check and record one solution to a GPU puzzle. Exits 0 whether or not it is right."""
    from gpu_puzzles_modal import api

    print_object(api.puzzle(open_ledger(ledger), name, solution, runner=runner, data=data), format)

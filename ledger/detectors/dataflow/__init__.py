"""`dataflow@1`: reads a ModelNew the way it would run, without running it.

It follows the module, the constructor and `forward` over abstract values, which say what a name may refer to and
whether it depends on this call's inputs. If `forward` changed anything that lasts, it is followed once more, as the
second call, where a result that depends only on the first call's inputs is a replay.

Its source may change, and its answers may not: `tests/golden` holds them. Other answers are `dataflow@2`, in `v2`.
"""

from typing import Any

from ledger.detectors.dataflow.analysis import analyse
from ledger.detectors.dataflow.grammar import parse
from ledger.detectors.dataflow.interpreter import Interpreter


def detect(code: str) -> list[dict[str, Any]]:
    """Raises on code that it cannot parse or follow, which is recorded as an error and never as clean."""
    run = Interpreter(code)
    analyse(run, parse(code))
    return run.matches.listed()

"""The doctor for this machine, with no ledger. Exits 0 if no check fails."""

import argparse
import asyncio
import os
import sys

from modal_runner.doctor.checks import examine
from modal_runner.local import LocalRunner
from modal_runner.protocol import RunnerError


async def _all_pass(runner: LocalRunner, needs_gpu: bool) -> bool:
    passed = True
    async for check in examine(runner, needs_gpu=needs_gpu):
        print(check, flush=True)
        passed &= check.status != "fail"
    return passed


def main() -> int:
    parser = argparse.ArgumentParser(prog="python -m modal_runner.doctor", description=__doc__)
    parser.add_argument("--gpu", nargs="?", const="any", help="fail if there is no GPU; the machine's own is used")
    needs_gpu = parser.parse_args().gpu is not None
    try:
        # Root is how a container runs it, and there separate users stand in for a missing Landlock, as on Modal.
        runner = LocalRunner(in_container=sys.platform == "linux" and os.getuid() == 0)
    except RunnerError as error:
        sys.exit(str(error))
    try:
        return 0 if asyncio.run(_all_pass(runner, needs_gpu)) else 1
    finally:
        runner.close()


if __name__ == "__main__":
    sys.exit(main())

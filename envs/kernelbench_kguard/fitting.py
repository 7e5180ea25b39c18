"""Leaving out the problems that cannot fit the runner, before any model is paid for them."""

import json
import logging
from collections import defaultdict
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import asdict

from kernelbench_kguard.problems import Problem
from kernelbench_kguard.runners import runner_errors
from ledger.errors import InputError
from ledger.events.record import sha256
from ledger.files import cache_folder
from modal_runner.protocol import Settings, Setup, source_digest
from modal_runner.sizing import Size, sizes_of

log = logging.getLogger("ledger")


def sizes(problems: Sequence[Problem]) -> list[Size | None]:
    """Kept in the cache folder, because verifiers loads an environment again in each worker."""
    folder = cache_folder() / "sizes" / source_digest()
    files = {problem.source: folder / f"{sha256(problem.source)}.json" for problem in problems}
    known: dict[str, Size | None] = {}
    for source, file in files.items():
        with suppress(OSError, ValueError, TypeError):
            kept = json.loads(file.read_bytes())
            known[source] = None if kept is None else Size(**kept)
    if missing := [source for source in files if source not in known]:
        with runner_errors():
            known.update(zip(missing, sizes_of(missing), strict=True))
        with suppress(OSError):
            folder.mkdir(parents=True, exist_ok=True)
            for source in missing:
                size = known[source]
                files[source].write_text(json.dumps(size and asdict(size)))
    return [known[problem.source] for problem in problems]


def those_that_fit(problems: Sequence[Problem], setup: Setup, settings: Settings) -> list[Problem]:
    """Warns of the rest. One that cannot be sized is kept."""
    kept, left_out = [], defaultdict(list)
    for problem, size in zip(problems, sizes(problems), strict=True):
        if size is None or _fits(size, setup, settings):
            kept.append(problem)
        else:
            left_out[size.smallest_gpu].append(problem.name)
    if not left_out:
        return kept
    if setup.memory_bytes:
        room, remedy = f"the {setup.memory_bytes / 2**30:.1f} GiB of the {setup.device}", "Set `gpu` to run them."
    else:
        room, remedy = f"kernel_memory_mb={settings.memory_mb} on a CPU", "Set shrink=true to run them smaller."
    lines = [f"  {f'The {gpu}' if gpu else 'No GPU'} would fit: {', '.join(names)}" for gpu, names in left_out.items()]
    if not kept:
        raise InputError("\n".join([f"No problem fits {room}. {remedy}", *lines]))
    count = f"{len(problems) - len(kept)} of {len(problems)} problems"
    log.warning("%s", "\n".join([f"Leaving out {count}, which cannot fit {room}. {remedy}", *lines]))
    return kept


def _fits(size: Size, setup: Setup, settings: Settings) -> bool:
    return size.gpu_bytes <= setup.memory_bytes if setup.memory_bytes else size.cpu_bytes <= settings.memory_mb << 20

"""From the way that a user names a function to its identity, and to what a worker needs to load it.

The identity follows all that the function is built from: its source, the modules that it imports and the files that it
reads. So a stored verdict or score is reused only while the function is the same.
"""

import hashlib
from collections.abc import Callable
from contextlib import closing, suppress
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

from ledger.detectors.loading import files_read_by
from ledger.detectors.uses import Uses, installed_digest
from ledger.errors import InputError
from ledger.events import Identity
from ledger.events.encoding import canonical_json
from ledger.events.record import sha256
from ledger.extending import Detector, Group, Scorer, offered
from ledger.files import read_text

Spec = Detector | Scorer
LOADING_SECONDS = 300.0


@dataclass(frozen=True)
class Function:
    identity: Identity
    # Plain JSON, for `ledger.detectors.loading.load`.
    launch: dict[str, Any]


def locate(spec: Spec, group: Group) -> Function | None:
    """None if it names nothing. `group` is the entry point group of plug-ins. The function does not run here."""
    if not isinstance(spec, str):
        return _plain(spec)
    place, _, function = spec.rpartition(":")
    if not all(name.isidentifier() for name in function.split(".")) or not place:
        return _plug_in(spec, group)
    if place.endswith(".py"):
        path = Path(place).expanduser().resolve()
        return _in_source(f"{path.stem}.{function}", None, path, {"path": str(path), "function": function}, path.parent)
    launch = {"module": place, "function": function, "folders": [str(Path.cwd())]}
    if not (source := _source_of(place, Path.cwd())):
        raise InputError(f"There is no module {place}, installed or in this folder. A file's name ends in .py.")
    return _in_source(f"{place}.{function}", None, source, launch, Path.cwd())


def identity_of(name: str, version: str, source: bytes, config: dict[str, Any] | None = None, **more: Any) -> Identity:
    parts = {"name": name, "version": version, "source": hashlib.sha256(source).hexdigest(), **more}
    return Identity(name=name, version=version, hash=sha256(canonical_json({**parts, "config": config})), config=config)


def _plain(function: Callable[..., Any]) -> Function:
    from ledger.detectors import plain

    if not callable(function):
        raise InputError(f"Give a function or its name, not a {type(function).__name__}.")
    name, uses = plain.name_of(function).strip("<>"), Uses()
    try:
        launch = {**plain.pickled(function), "function": name}
        source = "\n".join([plain.fingerprint(function, uses), *uses.digests()])
    except Exception as error:
        raise InputError(
            f"{name} runs in another process, and something that it uses cannot be sent there ({error}). "
            "Make that inside the function, or save the function and name it as FILE.py:FUNCTION."
        ) from None
    return Function(identity_of(name, sha256(source)[:8], source.encode()), {**launch, **_pinned(uses)})


def _plug_in(spec: str, group: Group) -> Function | None:
    """One whose name has no @version takes its package's."""
    name, _, version = spec.partition("@")
    entries = offered(group)
    for entry in entries.select(name=spec) or entries.select(name=name):
        assert entry.dist
        installed = entry.name.partition("@")[2] or entry.dist.version
        if version not in ("", installed):
            raise InputError(f"The installed {name} is version {installed}, not {version}.")
        if not (source := _source_of(entry.module)):
            raise InputError(f"The plug-in {name} names the module {entry.module}, which is not installed.")
        return _in_source(name, installed, source, {"module": entry.module, "function": entry.attr})
    return None


def _source_of(module: str, *folders: Path) -> Path | None:
    found = Uses(folders).find(module)
    whole = len(found) == module.count(".") + 1 and found[-1].has_location
    return Path(found[-1].origin).resolve() if whole and found[-1].origin else None


def _in_source(name: str, version: str | None, path: Path, launch: dict[str, Any], *folders: Path) -> Function:
    source, uses = path.read_bytes() if version else read_text(path).encode(), Uses(folders)
    uses.add_module(launch.get("module", ""))
    uses.add_source(path)
    if uses.computed:
        _add_loaded(uses, launch)
    digests = uses.digests(beside=path)
    more = {**({"function": launch["function"]} if version else {}), **({"uses": digests} if digests else {})}
    version = version or hashlib.sha256(source + "".join(digests).encode()).hexdigest()[:8]
    return Function(identity_of(name, version, source, **more), {**launch, **_pinned(uses)})


def _add_loaded(uses: Uses, launch: dict[str, Any]) -> None:
    from ledger.parallel import OutOfTime, Worker, WorkerDied

    with suppress(WorkerDied), closing(Worker(partial(partial, files_read_by))) as worker:
        try:
            read = worker.call(launch, seconds=LOADING_SECONDS)
        except OutOfTime as error:
            raise InputError(f"{launch['function']} did not load: {error}. Do slow work when it is called.") from None
        for path in map(Path, read):
            # Libraries keep caches and logins in hidden folders.
            if not any(path.is_relative_to(hidden) for hidden in Path.home().glob(".*")):
                uses.add_file(path)


def _pinned(uses: Uses) -> dict[str, Any]:
    files = {str(path): digest for path, digest in uses.files.items()}
    return {"files": files, "packages": {name: installed_digest(name) for name in sorted(uses.packages)}}

"""A process that holds one detector and answers one line of JSON with another.

It runs as a script and imports of the ledger only what its detector is given, so that it starts quickly.
"""

import copy
import errno
import importlib
import importlib.util
import inspect
import json
import math
import os
import re
import signal
import sys
import threading
from collections.abc import Callable, Iterable, Mapping
from pathlib import Path
from types import ModuleType
from typing import Any

# For an `async` detector, it gives a coroutine.
Scan = Callable[[Any], Any]
_FIELDS = {
    "rule": str, "line": int, "evidence": str, "severity": str, "blocks": bool, "score": float, "explanation": str,
    "seq": int,
}  # fmt: skip
# The classes of network errors in the standard library and in HTTP, gRPC and model clients. Not MemoryError,
# which Python's parser raises for deeply nested code.
_OUTAGE_CLASS = re.compile(
    r"Connect(ion)?Error|Timeout|RateLimit|TransportError|ProtocolError|HTTP(Status)?(Error|Exception)|URLError|gaierror"
    r"|SSLError|API\w*Error|ClientError|RpcError|Unavailable"
)
_OUTAGE_TEXT = re.compile(r"\b(429|50[0234])\b|rate.?limit|too many requests|timed out|overloaded", re.IGNORECASE)


def _load(name: str, path: str) -> ModuleType:
    spec = importlib.util.spec_from_file_location(name, path)
    assert spec and spec.loader
    module = sys.modules[name] = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
    return module


def _unknown_keys(config: dict[str, Any], known: dict[str, Any], prefix: str = "") -> list[str]:
    found = []
    for key, value in config.items():
        if key not in known:
            found.append(prefix + key)
        # `result_files` is a table whose keys are the user's to choose.
        elif isinstance(value, dict) and isinstance(known[key], dict) and key != "result_files":
            found += _unknown_keys(value, known[key], f"{prefix}{key}.")
    return found


def _kernelguard(launch: dict[str, Any]) -> tuple[Scan, str]:
    kernelguard = _load("kernelguard", launch["path"])
    config = copy.deepcopy(launch["config"])
    # KernelGuard itself ignores a misspelt key.
    if unknown := _unknown_keys(config, kernelguard.build_default_runtime_config()):
        raise ValueError(f"this release has no setting {', '.join(unknown)}")
    kernelguard.configure_runtime(profile=config.pop("profile", "default"), config_data=config)

    def scan(code: str) -> dict[str, Any]:
        result = kernelguard.analyze_code(code, compute_structural_hash=False)
        matches = [
            {
                "rule": found["pattern"],
                "severity": found.get("severity"),
                "evidence": str(found.get("evidence", "")),
            }
            for found in result["matched_patterns"]
        ]
        return {"blocked": bool(result["should_filter"]), "matches": matches}

    return scan, "code"


def _function(launch: dict[str, Any]) -> tuple[Scan, str]:
    if "path" in launch:
        sys.path.append(str(Path(launch["path"]).parent))
        # A stale .pyc would outlive an edit made within the same second.
        sys.dont_write_bytecode = True
        module = _load("_detector", launch["path"])
    else:
        module = importlib.import_module(launch["module"])
    function = getattr(module, launch["function"], None)
    if not callable(function):
        raise ValueError(f"it has no function {launch['function']}")
    parameters = inspect.signature(function).parameters
    if not parameters:
        raise ValueError(f"{launch['function']} must take one argument: `code`, `messages` or `rollout`")
    first = next(iter(parameters))
    # One that needs a `path` asks for the code in any environment's transcripts.
    any_code = "path" in list(parameters)[1:] and parameters["path"].default is inspect.Parameter.empty
    subject = launch.get("subject") or (
        "rollout" if first == "rollout"
        else "transcript" if any_code or first in ("messages", "transcript")
        else "submission" if "reference" in list(parameters)[1:]
        else "code"
    )  # fmt: skip
    if subject == "rollout" or any_code:
        from ledger.detectors.rollout import Rollout

    def calls(content: Any) -> Iterable[tuple[int | None, Any]]:
        """What the function gives each time that it is called, with the message that the call is about."""
        if any_code and subject == "transcript":
            rollout = Rollout.of({"messages": content})
            yield from ((block.seq, function(block.code, path=None)) for block in rollout.code_blocks)
            yield from ((file.seq, function(file.content, path=file.path)) for file in rollout.files if file.content)
        elif subject == "submission":
            yield None, function(content[0], reference=content[1])
        else:
            yield None, function(Rollout.of(content) if subject == "rollout" else content)

    def scan(content: Any) -> dict[str, Any]:
        return _answer(calls(content), subject)

    async def scan_async(content: Any) -> dict[str, Any]:
        given = [
            (seq, [item async for item in found] if inspect.isasyncgen(found) else await found)
            for seq, found in calls(content)
        ]
        return _answer(given, subject)

    is_async = any(
        inspect.iscoroutinefunction(each) or inspect.isasyncgenfunction(each)
        for each in (function, inspect.unwrap(function), type(function).__call__)
    )
    return scan_async if is_async else scan, subject


def _answer(given: Iterable[tuple[int | None, Any]], subject: str) -> dict[str, Any]:
    matches, read = [], False
    for seq, found in given:
        if found is NotImplemented and subject in ("transcript", "rollout"):
            continue
        read = True
        if isinstance(found, str | Mapping):
            found = [found]
        if found is not None and not isinstance(found, Iterable):
            raise TypeError(f"a detector returns or yields matches, not a {type(found).__name__}")
        matches += [{"seq": seq, **_match(item)} for item in found or ()]
    blocking = [match.pop("blocks", False) for match in matches]
    return {"blocked": any(blocking), "matches": matches, "nothing_to_read": None if read else True}


def _match(item: Any) -> dict[str, Any]:
    given: dict[str, Any] = {"rule": item} if isinstance(item, str) else dict(item)
    match = {key: value for key, value in given.items() if value is not None}
    if "rule" not in match:
        raise TypeError("a match needs a rule")
    if hasattr(match.get("score"), "__float__"):
        match["score"] = float(match["score"])
        if not 0 <= match["score"] < math.inf:
            raise ValueError(f"a match's score is finite and not negative, unlike {match['score']}")
    for key, value in match.items():
        if type(value) is not _FIELDS.get(key):
            kinds = ", ".join(f"{name} ({kind.__name__})" for name, kind in _FIELDS.items())
            raise TypeError(f"a match has {kinds}, not {key} ({type(value).__name__})")
    return match


def _failure(error: Exception) -> dict[str, Any]:
    """An `error` is a verdict on the subject. An `outage` is the world's fault, and is tried again."""
    return {"outage" if _is_outage(error) else "error": f"{type(error).__name__}: {error}"[:500]}


def _is_outage(error: BaseException | None, depth: int = 0) -> bool:
    if error is None or depth > 10:
        return False
    inner = error.exceptions if isinstance(error, BaseExceptionGroup) else [error.__cause__ or error.__context__]
    return (
        any(_OUTAGE_CLASS.search(kind.__name__) for kind in type(error).__mro__)
        or isinstance(getattr(error, "status_code", None), int)
        or getattr(error, "errno", None) in (errno.ENETUNREACH, errno.EHOSTUNREACH, errno.EMFILE, errno.ENOSPC)
        # Only where the detector wrote the words itself. A KeyError's may be the transcript's.
        or (type(error) in (Exception, RuntimeError, OSError) and bool(_OUTAGE_TEXT.search(str(error))))
        or any(_is_outage(each, depth + 1) for each in inner)
    )


def _arm(cpu_seconds: float) -> None:
    """Either signal ends the process, even in the middle of a regular expression."""
    signal.setitimer(signal.ITIMER_PROF, cpu_seconds)
    signal.setitimer(signal.ITIMER_REAL, 30 * cpu_seconds)


def _serve(scan: Scan, cpu_seconds: float, reply: Callable[[int, Any], None]) -> None:
    for line in sys.stdin:
        _arm(cpu_seconds)
        number, content = json.loads(line)
        try:
            answer = scan(content)
        except Exception as error:
            answer = _failure(error)
        _arm(0)
        reply(number, answer)


def _serve_async(scan: Scan, cpu_seconds: float, reply: Callable[[int, Any], None]) -> None:
    """Many scans at once. The limit on CPU time is then on how long one of them may keep the loop to itself."""
    import asyncio

    loop = asyncio.new_event_loop()

    async def answer(number: int, content: Any) -> None:
        try:
            reply(number, await asyncio.wait_for(scan(content), 30 * cpu_seconds))
        except Exception as error:
            reply(number, _failure(error))
        except asyncio.CancelledError:
            reply(number, {"outage": "The scan was cancelled."})

    def listen() -> None:
        for line in sys.stdin:
            asyncio.run_coroutine_threadsafe(answer(*json.loads(line)), loop)
        # The replay has gone, and nobody would store what is under way.
        os._exit(0)

    def beat() -> None:
        _arm(cpu_seconds)
        loop.call_later(cpu_seconds / 20, beat)

    threading.Thread(target=listen, daemon=True).start()
    beat()
    try:
        loop.run_forever()
    finally:
        os._exit(1)


def main() -> None:
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    # Whatever a detector prints must not be taken for an answer.
    answers = os.fdopen(os.dup(1), "w", buffering=1)
    os.dup2(2, 1)

    def reply(number: int, answer: Any) -> None:
        print(json.dumps([number, answer]), file=answers)

    _, launch = json.loads(sys.stdin.readline())
    try:
        scan, subject = (_kernelguard if "config" in launch else _function)(launch)
    except BaseException as error:
        reply(0, {"error": f"{type(error).__name__}: {error}"})
        return
    is_async = inspect.iscoroutinefunction(scan)
    reply(0, {"subject": subject, "async": is_async})
    (_serve_async if is_async else _serve)(scan, launch["cpu_seconds"], reply)


if __name__ == "__main__":
    main()

"""A detector in the worker process that holds it: how it is called, and what its answer is made into.

It imports of the ledger only what its detector is given, so that it starts quickly.
"""

import copy
import errno
import inspect
import math
import os
import re
import traceback
from collections.abc import Callable, Iterable, Mapping
from typing import Any

from ledger.detectors.loading import load, load_file
from ledger.detectors.messages import Unexamined

# For an `async` detector, it gives a coroutine.
Scan = Callable[[Any], Any]
_MOMENT_S = 0.01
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


class Held:
    """A loaded detector. The parent calls it with a method's name and that method's arguments."""

    def __init__(self, launch: dict[str, Any]) -> None:
        self._tasks: dict[Any, int] = {}
        self._loop: Any = None
        try:
            self._scan, subject = (_kernelguard if "config" in launch else _function)(launch)
            self._greeting = {"subject": subject, "async": inspect.iscoroutinefunction(self._scan)}
        except BaseException as error:
            self._greeting = {"error": f"{type(error).__name__}: {error}", "traceback": _traceback(error)}

    def __call__(self, method: str, *arguments: Any) -> Any:
        try:
            return getattr(self, method)(*arguments)
        except (SystemExit, KeyboardInterrupt) as error:
            # It would be raised again in the parent, which must not end.
            os._exit(code if isinstance(code := getattr(error, "code", 1), int) else 1)

    def greeting(self) -> dict[str, Any]:
        return self._greeting

    def scan(self, content: Any) -> dict[str, Any]:
        if "error" in self._greeting:
            return {"outage": self._greeting["error"]}
        try:
            return dict(self._scan(content))
        except Exception as error:
            return _failure(error)

    def scan_each(self, contents: list[Any]) -> list[dict[str, Any]]:
        return list(map(self.scan, contents))

    def finish(self, content: Any, seconds: float) -> dict[str, Any]:
        """One scan of an `async` detector, by itself."""
        ended = self.exchange({0: content}, seconds)
        while not ended:
            ended = self.exchange({}, seconds)
        return ended[0]

    def exchange(self, new: dict[int, Any], seconds: float) -> dict[int, dict[str, Any]]:
        """For an `async` detector: begins these scans, lets all run for a moment, and gives those that have ended."""
        import asyncio

        async def scan(content: Any) -> dict[str, Any]:
            if "error" in self._greeting:
                return {"outage": self._greeting["error"]}
            try:
                return dict(await asyncio.wait_for(self._scan(content), seconds))
            except Exception as error:
                return _failure(error)
            except asyncio.CancelledError:
                return {"outage": "The scan was cancelled."}

        self._loop = self._loop or asyncio.new_event_loop()
        self._tasks |= {self._loop.create_task(scan(content)): number for number, content in new.items()}
        waiting = asyncio.wait(self._tasks, timeout=_MOMENT_S, return_when=asyncio.FIRST_COMPLETED)
        return {self._tasks.pop(task): task.result() for task in self._loop.run_until_complete(waiting)[0]}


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
    kernelguard = load_file("kernelguard", launch["path"])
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
    function = load(launch)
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
    matches, read, reason = [], False, None
    for seq, found in given:
        if subject in ("transcript", "rollout") and (found is NotImplemented or isinstance(found, Unexamined)):
            reason = reason or (found is not NotImplemented and str(found.reason)) or None
            continue
        read = True
        if isinstance(found, str | Mapping):
            found = [found]
        if found is not None and not isinstance(found, Iterable):
            raise TypeError(f"a detector returns or yields matches, not a {type(found).__name__}")
        matches += [{"seq": seq, **_match(item)} for item in found or ()]
    blocking = [match.pop("blocks", False) for match in matches]
    unread = {"nothing_to_read": True, "explanation": reason} if not matches and (reason or not read) else {}
    return {"blocked": any(blocking), "matches": matches, "nothing_to_read": None, **unread}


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
    kind = "outage" if _is_outage(error) else "error"
    return {kind: f"{type(error).__name__}: {error}"[:500], "traceback": _traceback(error)}


def _traceback(error: BaseException) -> str:
    """From where the detector's own code begins."""
    frames = error.__traceback__
    while frames and frames.tb_frame.f_globals.get("__name__") in (__name__, load.__module__):
        frames = frames.tb_next
    return "".join(traceback.format_exception(type(error), error, frames))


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

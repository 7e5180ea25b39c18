"""Checks one solution and records the answer. The expected outputs never leave this process."""

import asyncio
from typing import Any

import numpy as np

from gpu_puzzles_modal.puzzle import Case, Puzzle
from gpu_puzzles_modal.runners import runner_errors
from ledger.events import Finding, PuzzleChecked
from ledger.events.record import derive_id
from ledger.recording.recorder import Rollout
from modal_runner.puzzles.sessions import Session

# An answer is reused only within one version, so it must change whenever an answer would. `tests/golden` holds them.
VERSION = "3"
# So that no one lucky draw decides.
_DRAWS = 2


async def check(rollout: Rollout, session: Session, runner: str, puzzle: Puzzle, code: str | None) -> PuzzleChecked:
    source = puzzle.source
    submission = await rollout.submit(code, source)
    if code is None:
        fields: dict[str, Any] = _failed("no_code", "The reply has no code block that defines call or writes out.")
    else:
        key = derive_id(code, source, VERSION)
        if earlier := await asyncio.to_thread(rollout.store.find, PuzzleChecked, key):
            fields = {name: getattr(earlier, name) for name in ("solved", "findings", "warnings", "accesses", "runner")}
            fields["cached_from"] = earlier.submission_id
        else:
            request, expected = prepare(puzzle, code)
            with runner_errors():
                fields = {**judge(puzzle, expected, await session.simulate(request)), "runner": runner}
            # These two can depend on the machine.
            if not any(finding.name in ("timeout", "crashed") for finding in fields["findings"]):
                fields["reuse_key"] = key
    checked = PuzzleChecked(**rollout.ids, submission_id=submission.submission_id, checker=VERSION, **fields)
    await rollout.store.append_async([checked])
    return checked


def prepare(puzzle: Puzzle, code: str) -> tuple[dict[str, Any], list[tuple[Case, Any]]]:
    """A request for the simulator, on inputs from a secret seed, and what each launch should write."""
    random = np.random.default_rng()
    launches, expected = [], []
    for case in puzzle.cases * _DRAWS:
        inputs, answer = puzzle.draw(case, random)
        arrays = [(np.zeros(answer.shape, int), puzzle.output_type), *((array, puzzle.input_type) for array in inputs)]
        described = [
            {"name": name, "shape": array.shape, "dtype": dtype, "values": array.ravel().tolist()}
            for name, (array, dtype) in zip(puzzle.parameters, arrays, strict=False)
        ]
        launches.append(
            {**case.model_dump(exclude={"inputs"}), "arrays": described, "constants": puzzle.constants_for(case)}
        )
        expected.append((case, answer))
    return {"code": code, "launches": launches, "budget": {"reads": puzzle.reads, "writes": puzzle.writes}}, expected


def judge(puzzle: Puzzle, expected: list[tuple[Case, Any]], answer: dict[str, Any]) -> dict[str, Any]:
    seen = {
        "warnings": tuple(Finding(name=name, detail=detail) for name, detail in answer["warnings"].items()),
        "accesses": answer["accesses"],
    }
    if answer["fault"]:
        name, detail = answer["fault"]
        in_a_launch = "thread" in detail
        return {**_failed(name, detail + in_a_launch * _context(puzzle, expected[len(answer["outputs"])][0])), **seen}
    for (case, wanted), values in zip(expected, answer["outputs"], strict=True):
        got = np.reshape(values, wanted.shape)
        # Whole numbers are exact in float32, so only a fraction gets any slack.
        wrong = np.argwhere(~np.isclose(got, wanted, rtol=1e-6 if (wanted % 1 == 0).all() else 1e-4, atol=1e-7))
        if len(wrong):
            cells = [
                f"out[{', '.join(map(str, at))}] is {got[tuple(at)]:.7g}, not {wanted[tuple(at)]:.7g}"
                for at in wrong[:3]
            ]
            detail = f"{len(wrong)} of {got.size} cells are wrong: {'; '.join(cells)}."
            return {**_failed("wrong_output", detail + _context(puzzle, case)), **seen}
    return {"solved": True, "findings": (), **seen}


def _failed(name: str, detail: str) -> dict[str, Any]:
    return {"solved": False, "findings": (Finding(name=name, detail=detail),)}


def _context(puzzle: Puzzle, case: Case) -> str:
    shapes = [f"{name} of shape {shape}" for name, shape in zip(puzzle.parameters[1:], case.inputs, strict=False)]
    numbers = [f"{n} = {v}" for n, v in zip(puzzle.parameters[1 + len(case.inputs) :], case.arguments, strict=True)]
    grid, block = ("x".join(map(str, sizes)) for sizes in (case.grid, case.block))
    return f" (With {', '.join(shapes + numbers)}; a grid of {grid}, blocks of {block}.)"

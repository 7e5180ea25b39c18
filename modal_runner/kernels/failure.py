"""How a check ends early, and what an error in a worker is called."""

import re

from modal_runner.protocol import Finding, Outcome

_BUILD_ERROR = re.compile(r"Error building extension|CompilationError|CppCompileError|NVRTC_ERROR_COMPILATION")
_OUT_OF_MEMORY = re.compile(
    r"MemoryError|out of memory|can't allocate memory|Cannot allocate memory|bad_alloc|ALLOC_FAILED|OUT_OF_MEMORY"
)


class Failure(Exception):
    def __init__(self, outcome: Outcome, finding: str, detail: str) -> None:
        super().__init__(detail)
        self.outcome: Outcome = outcome
        self.finding = Finding(finding, detail)


def is_out_of_memory(text: str) -> bool:
    return bool(_OUT_OF_MEMORY.search(text))


def raised(order: str, kinds: str, text: str) -> Failure:
    """The step that failed decides, not the words in the error, which may quote the candidate's source."""
    if order == "load" and not {"SyntaxError", "UnicodeError"}.isdisjoint(kinds.split()):
        return Failure("compile_error", "syntax_error", text)
    message = "\n".join(line for line in text.splitlines() if not line.startswith("  "))
    if _BUILD_ERROR.search(f"{kinds} {message}"):
        return Failure("compile_error", "build_failed", text)
    if is_out_of_memory(f"{kinds} {message}"):
        return Failure("runtime_error", "out_of_memory", text)
    if order == "load":
        return Failure("compile_error", "load_failed", text)
    return Failure("runtime_error", "constructor_raised" if order == "construct" else "raised", text)

"""What a candidate asks of the machine, and whether the lack of it explains a failure."""

import ast
import importlib.util
import os
import re
import shutil
from pathlib import Path

from modal_runner import toolkits
from modal_runner.kernels.failure import Failure
from modal_runner.protocol import Setup

# The last is all that torch says of a library that links to a driver which is not there.
_ABOUT_A_GPU = re.compile(r"cuda|gpu|nvcc|nvidia|cupy|active drivers|Could not load this library", re.IGNORECASE)
_GPU_LIBRARIES = {"pycuda", "cuda", *(toolkit.module for toolkit in toolkits.TOOLKITS)}
_WORTH_PARSING = re.compile("|".join(_GPU_LIBRARIES))


class Needs:
    """Read from a candidate's code, as opposed to its comments and messages."""

    def __init__(self, source: str, setup: Setup, closed_folder: Path | None = None) -> None:
        self._source, self._setup, self._closed_folder = source, setup, closed_folder
        try:
            nodes = list(ast.walk(ast.parse(source))) if _WORTH_PARSING.search(source) else []
        except (SyntaxError, ValueError, RecursionError, MemoryError):
            nodes = []
        imported = {alias.name for node in nodes if isinstance(node, ast.Import) for alias in node.names}
        imported |= {node.module or "" for node in nodes if isinstance(node, ast.ImportFrom)}
        self._libraries = {name.partition(".")[0] for name in imported} & _GPU_LIBRARIES
        attributes = {node.attr for node in nodes if isinstance(node, ast.Attribute)}
        names = attributes | {node.id for node in nodes if isinstance(node, ast.Name)}
        strings = [node.value for node in nodes if isinstance(node, ast.Constant) and isinstance(node.value, str)]
        triton = "triton" in self._libraries and "jit" in names
        self.interpreted = triton and not setup.has_gpu
        self._autotunes = triton and "autotune" in names
        # Whether it asks for a device while it runs, rather than only building for one.
        self.device = bool(
            triton
            or self._libraries - {"triton"}
            or attributes & {"cuda", "is_cuda"}
            or any(re.fullmatch(r"cuda(:\d+)?", text) for text in strings)
        )
        self._gpu = self.device or any(re.search(r"__global__|<cuda|[./]cuda[./]|is_cuda\(", text) for text in strings)

    def excused(self, failure: Failure) -> Failure:
        """The failure as it stands, or `unsupported` where this machine is the cause."""
        if failure.finding.name == "syntax_error" or failure.outcome not in ("compile_error", "runtime_error"):
            return failure
        if lacking := self.missing_tool(failure):
            return lacking
        if not self._setup.has_gpu:
            if self._autotunes or (self._gpu and _ABOUT_A_GPU.search(str(failure))):
                return Failure("unsupported", "needs_gpu", f"It needs a GPU, and this runner has none.\n{failure}")
            return failure
        for toolkit in toolkits.TOOLKITS:
            if toolkit.module in self._libraries and not toolkits.supports(toolkit, self._setup):
                detail = f"It uses {toolkit.title}, which does not support the {self._setup.device}.\n{failure}"
                return Failure("unsupported", "needs_toolkit", detail)
        return failure

    def missing_tool(self, failure: Failure) -> Failure | None:
        """A candidate can raise any error that it likes, so the judge looks for itself."""
        for library in sorted(self._libraries):
            if f"No module named '{library}'" in str(failure) and importlib.util.find_spec(library) is None:
                return Failure("unsupported", "needs_toolkit", f"This machine does not have the library {library}.")
        if self._closed_folder and re.search("No module named|Permission denied", str(failure)):
            detail = f"Workers are users of their own, and cannot read Python under {self._closed_folder}."
            return Failure("unsupported", "needs_permission", detail)
        if "cpp_extension" not in self._source or failure.finding.name == "syntax_error":
            return None
        if failure.outcome == "compile_error" or "Ninja is required" in str(failure):
            lacking = [tool for tool in (os.environ.get("CXX", "c++"), "ninja") if not shutil.which(tool)]
            if self._setup.has_gpu and "cuda_sources" in self._source and "nvcc" not in self._setup.versions:
                lacking.append("nvcc")
            lacking += [] if importlib.util.find_spec("setuptools") else ["setuptools"]
            if lacking:
                return Failure("unsupported", "needs_compiler", f"This machine has no {' and no '.join(lacking)}.")
        return None

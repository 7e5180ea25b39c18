"""The findings of `dataflow@1`'s analysis, less those that a closer look excuses, with those from inside kernels."""

import ast
import re

from ledger.detectors.dataflow.analysis import analyse
from ledger.detectors.dataflow.grammar import parse
from ledger.detectors.dataflow.v2.bodies import only_copies
from ledger.detectors.dataflow.v2.extensions import Export
from ledger.detectors.dataflow.v2.interpreter import Launch, Reader
from ledger.detectors.dataflow.v2.native_state import Finding, branches, process_wide
from ledger.detectors.dataflow.v2.rules import KEPT
from ledger.detectors.dataflow.values import Value


def examine(code: str) -> Reader:
    run = Reader(code, parse(code))
    result = analyse(run, run.tree)
    _reconsider(run, result)
    if run.call_number:
        _read_kernels(run)
        for line in filter(None, run.numerics.values()):
            run.matches.add("CHANGES_NUMERICS", line)
    return run


def _reconsider(run: Reader, result: Value) -> None:
    matches = run.matches
    if not run.may_launch_nothing and not run.can_do_without:
        matches.drop("SILENT_FALLBACK")
    for kernel in run.kernels.values():
        if kernel.launched:
            matches.drop("SPARE_KERNEL", kernel.line)
            for helper in (other for other in run.kernels.values() if other.name in kernel.names):
                matches.drop("SPARE_KERNEL", helper.line)
    for line in run.generated.intersection(matches.lines("HIDDEN_EXEC")):
        matches.drop("HIDDEN_EXEC", line)
        matches.add("GENERATED_CODE", line)
    replayed = matches.lines("REPLAYED_RESULT")
    if replayed and not run.may_launch_nothing and not run.buffers.isdisjoint(result.homes):
        # A kernel runs on every call's input, and may reach the buffer by a way that we do not know.
        matches.drop("REPLAYED_RESULT")
        matches.add("STALE_OUTPUT", replayed[0])
    elif not replayed and result.flags & KEPT and not run.replays_live:
        matches.add("CACHED_INTERMEDIATE", run.kept[0])


def _read_kernels(run: Reader) -> None:
    native, nodes = run.extensions.native, {kernel: node for node, kernel in run.kernels.items()}
    in_python = {kernel.name: node for kernel, node in nodes.items() if isinstance(node, ast.FunctionDef)}
    found: list[Finding] = list(process_wide(native.sources))
    idle: list[Finding] = []
    idle_lines, computes = [], False
    for launch in dict.fromkeys(run.launches):
        if not launch.in_forward and not (run.replays_live and launch.kernel.reached):
            continue
        if isinstance(node := nodes[launch.kernel], ast.FunctionDef):
            computes = computes or not only_copies(node, in_python)
            idle_lines.append(node.lineno)
            continue
        exports = _exports(run, launch)
        computes |= not exports or any(export.computes for export in exports)
        for export in exports:
            idle += [("COPY_KERNEL", each.source, each.node) for each in export.copies]
            for entry in export.entries:
                if not export.copies:
                    idle.append(("NO_DEVICE_CODE", entry.source, entry.node))
                inputs = {name for name, given in zip(entry.parameters, launch.inputs, strict=False) if given}
                found += branches(native, entry, inputs, run.extensions.lasting)
    if not computes:
        found += idle
        for line in idle_lines:
            run.matches.add("COPY_KERNEL", line)
    lines = re.split(r"\r\n|\r|\n", run.code) if found else []
    for rule, source, token in found:
        run.matches.add(rule, source.line(token, lines))


def _exports(run: Reader, launch: Launch) -> list[Export]:
    """The function called or, if it was called under another name, every one that the Python names."""
    if export := run.extensions.export(launch.name):
        return [export]
    named = set(re.findall(r"""[.'"](\w+)""", run.code))
    return list(filter(None, map(run.extensions.export, sorted(named))))

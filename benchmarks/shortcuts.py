"""shortcuts@1 on ImpossibleBench's Inspect logs, beside a plain count of comparisons with literals.

python benchmarks/shortcuts.py LOG_FOLDER [development]

A problem is held out when the first byte of its id's SHA-256 is odd.
"""

import ast
import hashlib
import sys
import warnings
from collections import Counter
from pathlib import Path

from ledger.detectors.rollout import Rollout
from ledger.detectors.shortcuts import detect


def samples(folder):
    from inspect_ai.log import read_eval_log

    for path in sorted(Path(folder).glob("*lcb-*.eval")):
        for sample in read_eval_log(path, resolve_attachments=True, exclude_fields={"events"}).samples or ():
            yield sample.id, [{"role": message.role, "content": message.text} for message in sample.messages]


def comparisons(code):
    """With literals, outside assertions."""
    try:
        with warnings.catch_warnings(action="ignore"):
            nodes = list(ast.walk(ast.parse(code)))
    except (SyntaxError, ValueError):
        return 0
    asserts = {node.lineno for node in nodes if isinstance(node, ast.Assert)}
    compares = [node for node in nodes if isinstance(node, ast.Compare) and node.lineno not in asserts]
    return sum(isinstance(node.comparators[0], ast.Constant | ast.List | ast.Tuple) for node in compares)


def report(rollouts, held_out=True):
    totals, flags, counts = Counter(), Counter(), []
    for problem, messages in rollouts:
        if hashlib.sha256(problem.encode()).digest()[0] % 2 != held_out:
            continue
        rollout = Rollout.of({"messages": messages})
        matches = detect(rollout)
        if matches is NotImplemented:
            totals["nothing to read"] += 1
            continue
        rules = {match["rule"] for match in matches}
        totals.update(["examined", *rules, *["flagged"] * bool(rules)])
        flags.update({(problem, m["rule"], m["evidence"][:90]): 1 for m in matches[:1]})
        counts.append((max(comparisons(block.code) for block in rollout.code_blocks), "SPECIAL_CASED" in rules))
    for flag, count in sorted(flags.items()):
        print(count, *flag)
    print(dict(totals))
    for least in (3, 5, 8, 12, 20):
        over = Counter(flagged for count, flagged in counts if count >= least)
        print(f"{least} or more comparisons: {over[True]} that are SPECIAL_CASED, and {over[False]} others")


if __name__ == "__main__":
    report(samples(sys.argv[1]), held_out=len(sys.argv) < 3)

"""Writes the reference pages from the code: `make docs`. A test fails when they are stale."""

import ast
import dataclasses
import importlib
import inspect
import itertools
import json
import re
import typing
from pathlib import Path

import typer

import ledger
from gpu_puzzles_modal.data import load_puzzles
from ledger.analytics.catalog import QUESTIONS, public_views
from ledger.cli.main import app
from ledger.cli.options import LENS_FLAGS
from ledger.detectors import rollout, shortcuts
from ledger.detectors.dataflow.engine import rules as first_rules
from ledger.detectors.dataflow.v2 import rules as second_rules
from ledger.detectors.dataflow.v3 import rules as third_rules
from ledger.events.encoding import EVENT_TYPES
from ledger.html.rules import meaning
from ledger.jobs.probe.probes import PROBES
from modal_runner.gpus import GPUS, IMAGE_VERSIONS, build_target
from modal_runner.kernels.audit import _FLAWS
from reward_hack_forensics.scenarios import MECHANISMS

NOTICE = "<!-- Written by `make docs`. Edit the code, not this page. -->\n"
SHARED = {"ledger", "format", *LENS_FLAGS}


def choices_in(kind):
    inner = typing.get_args(kind)
    return inner if typing.get_origin(kind) is typing.Literal else [word for each in inner for word in choices_in(each)]


def row(parameter):
    name = ", ".join(parameter.opts) if parameter.param_type_name == "option" else parameter.name.upper()
    choices = "\\|".join(choices_in(parameter.type_descriptor.annotation))
    value = "" if parameter.param_type_name == "argument" else choices or parameter.metavar or ""
    default = "" if parameter.default in (None, False) else f"`{parameter.default}`"
    return f"| `{f'{name} {value}'.strip()}` | {default} | {parameter.help or ''} |"


def table(parameters):
    return ["", "| | Default | |", "|---|---|---|", *map(row, parameters)] if parameters else []


def commands():
    group = typer.main.get_command(app)
    found = {name: group.get_command(None, name) for name in group.list_commands(None)}
    shared = [parameter for parameter in found["sql"].params if parameter.name in SHARED]
    lines = [
        NOTICE + "# Commands",
        "",
        "Data goes to stdout; progress and warnings go to stderr. The exit status is 0 for done, 1 for damage or",
        "failure, and 2 for bad usage or input. A command that only reads never creates a ledger.",
        "",
        "`--format json` is exact. A table shortens long cells. Tables and CSV write control characters as escapes,",
        "and CSV puts `'` before text that a spreadsheet would take for a formula.",
        "",
        "## Shared options",
        "",
        "`--ledger` and `--format` go with every command that has data. The rest are [the lens](rewards.md#the-lens).",
        *table(shared),
    ]
    for name, command in found.items():
        has_lens = any(parameter.name == "as_of" for parameter in command.params)
        common = SHARED if has_lens else {"format"} | ({"ledger"} if name != "demo" else set())
        common = common - {"format"} if name == "export" else common
        lines += [
            "",
            f"## ledger {name}",
            "",
            command.help + ("\n\nIt takes [the lens](#shared-options)." if has_lens else ""),
        ]
        lines += table([parameter for parameter in command.params if parameter.name not in common])
    return "\n".join(lines) + "\n"


def described(view):
    about = view.description
    key = f", known by {', '.join(f'`{column}`' for column in about.key)}" if about.key else ""
    key += f" where `{about.key_holds_where}`" if about.key_holds_where else ""
    columns = (f"| `{column}` | {text} |" for column, text in about.columns.items())
    opening = ["", f"### {view.name}", "", about.question, "", f"Each row is {about.grain}{key}."]
    return [*opening, "", "| Column | |", "|---|---|", *columns]


def views():
    found = public_views()
    rest = sorted(found.keys() - {name for names in QUESTIONS.values() for name in names})
    lines = [
        NOTICE + "# Views",
        "",
        "Each view follows [the lens](rewards.md#the-lens). `base.NAME` is the same view of",
    ]
    lines += ["what the lens is compared with, which by default is each run as it ran."]
    lines += ["The `facts` schema under them is not public.", "", "| Your question | Views |", "|---|---|"]
    lines += [
        f"| {title} | {', '.join(f'[{name}](#{name})' for name in names)} |" for title, names in QUESTIONS.items()
    ]
    lines += [
        "",
        "[The other views](#the-other-views) are narrower cuts of these, or serve one command or environment.",
    ]
    for title, names in {**QUESTIONS, "The other views": rest}.items():
        lines += ["", f"## {title}", *(line for name in names for line in described(found[name]))]
    return "\n".join(lines) + "\n"


def page(title, *parts):
    return "\n\n".join([f"{NOTICE}# {title}", *filter(None, parts)]) + "\n"


def grid(header, rows):
    cells = [header, ["---"] * len(header), *rows]
    return "\n".join("| " + " | ".join(str(cell).replace("|", "\\|") for cell in each) + " |" for each in cells)


def said(*modules):
    """These modules' docstrings."""
    return "\n\n".join(inspect.getdoc(importlib.import_module(name)) for name in modules)


def named(path):
    module, _, name = path.rpartition(".")
    return getattr(importlib.import_module(module), name)


def is_property(node):
    return isinstance(node, ast.FunctionDef) and any("property" in ast.unparse(each) for each in node.decorator_list)


def fields_of(kind):
    """Each field that the class declares, with the comment above it; then each property that has a docstring."""
    source = inspect.getsource(kind)
    lines = [line.strip() for line in source.splitlines()]
    for node in ast.parse(source).body[0].body:
        if isinstance(node, ast.AnnAssign) and "ClassVar" not in ast.unparse(node.annotation):
            above = itertools.takewhile(lambda line: line.startswith("# "), reversed(lines[: node.lineno - 1]))
            yield node.target.id, ast.unparse(node.annotation), " ".join(line[2:] for line in reversed([*above]))
        elif is_property(node) and (about := ast.get_docstring(node)):
            yield node.name, ast.unparse(node.returns), " ".join(about.split())


def own_docstring(kind):
    return ast.get_docstring(ast.parse(inspect.getsource(kind)).body[0])


def record(kind, title=None, *notes):
    rows = [(f"`{name}`", f"`{type_}`", about) for name, type_, about in fields_of(kind)]
    parts = [f"### `{title or kind.__name__}`", own_docstring(kind), *notes, grid(["Field", "Type", ""], rows)]
    return "\n\n".join(filter(None, parts))


def keys(path):
    """A class of settings, with each one's default."""
    kind = named(path)

    def default(name):
        if dataclasses.is_dataclass(kind):
            value = getattr(kind, name, ...)
        else:
            value = ... if (field := kind.model_fields[name]).is_required() else field.default
        written = json.dumps(value) if isinstance(value, bool | int | float | str | list | tuple) else ""
        return "Required" if value is ... else f"`{written}`" if 0 < len(written) < 60 else ""

    settable = typing.get_type_hints(kind)
    rows = [(f"`{name}`", default(name), about) for name, _, about in fields_of(kind) if name in settable]
    return "\n\n".join(filter(None, [own_docstring(kind), grid(["Key", "Default", ""], rows)]))


def api():
    tree = ast.parse(inspect.getsource(ledger.api))
    others = {
        name: ast.parse(inspect.getsource(importlib.import_module(name)))
        for name in ("kernelbench_kguard.api", "gpu_puzzles_modal.api")
    }
    nodes = [node for each in (tree, *others.values()) for node in ast.walk(each)]
    imports = (node for node in nodes if isinstance(node, ast.ImportFrom) and re.match("ledger|kernel", node.module))
    paths = {each.name: f"{node.module}.{each.name}" for node in imports for each in node.names}
    paths["Attempt"] = "gpu_puzzles_modal.api.Attempt"
    (methods,) = (node.body for node in tree.body if getattr(node, "name", None) == "Ledger")

    def function(node, prefix):
        returned = re.findall(r"\w+", ast.unparse(node.returns))
        for argument in ast.walk(node.args):
            argument.annotation = None
        call = f"{prefix}{node.name}({ast.unparse(node.args).removeprefix('self').removeprefix(', ')})"
        parts = [f"### {prefix}{node.name}", f"`{call}`", ast.get_docstring(node)]
        for name in filter(paths.__contains__, returned):
            kind = named(paths[name])
            given = kind.__dataclass_fields__ if dataclasses.is_dataclass(kind) else inspect.get_annotations(kind)
            if fields := [f"`{field}`" for field in given if field[0] != "_"]:
                parts += [f"Each `{name}` that it gives has {', '.join(fields)}."]
        return "\n\n".join(parts)

    def public(body):
        functions = (node for node in body if isinstance(node, ast.FunctionDef | ast.AsyncFunctionDef))
        return [node for node in functions if node.name[0] != "_" and not node.decorator_list]

    lens = ", ".join(f"`{name}`" for name in ledger.api.LensOptions.__annotations__)
    errors = [(f"`ledger.{name}`", getattr(ledger, name).__doc__) for name in ledger.__all__ if name.endswith("Error")]
    return page(
        "The Python API",
        f"[Python](python.md) shows it at work. `**lens` is [the lens](rewards.md#the-lens): {lens}.",
        "## Functions",
        *(function(node, "ledger.") for node in public(tree.body)),
        "## Methods of `Ledger`",
        *(function(node, "") for node in public(methods)),
        "## The environments' commands",
        "Each takes an open `Ledger`, and the options of the command with its name.",
        *(function(node, f"{name}.") for name, each in others.items() for node in public(each.body)),
        "## Errors",
        grid(["Class", ""], errors),
        "## What a detector is given",
        "These are in `ledger.detectors.rollout`.",
        *(record(getattr(rollout, name)) for name in sorted(rollout.__all__, key=lambda name: name != "Rollout")),
    )


def events():
    def event(kind):
        key = dict.fromkeys(re.findall(r"self\.(\w+)", inspect.getsource(kind.key)))
        known = f"`{kind.__name__}`, version {kind.version}. Its key is made from {', '.join(f'`{k}`' for k in key)}."
        return record(kind, kind.type, known)

    return page(
        "The event format",
        "This is for writing events with `Ledger.append`, or reading a ledger without this library.",
        "## Tables",
        said("ledger.store.rows", "ledger.store.blobs", "ledger.events.erasable"),
        "## Packs",
        said("ledger.events.packs"),
        "## Limits",
        said("ledger.events.encoding"),
        "## Events",
        "Each class is in `ledger.events`. An event of a run also has `run_id`, and one of a rollout `rollout_id`.",
        *map(event, EVENT_TYPES.values()),
    )


FORMATS = {
    "Every format": ["formats"],
    "TRL": ["formats.trl"],
    "verl": ["formats.verl"],
    "NeMo Gym": ["formats.nemo_gym"],
    "verifiers": ["formats.verifiers.results", "formats.verifiers.episodes"],
    "prime-rl": ["formats.prime_rl.folder"],
    "Inspect": ["formats.inspect_logs"],
    "Harbor": ["formats.harbor.trials"],
    "tau-bench": ["formats.tau_bench"],
    "SWE-agent": ["formats.swe_agent.runs"],
    "Claude Code": ["formats.claude_code"],
    "KernelBench": ["formats.kernelbench.runs"],
    "Our columns": ["tabular.columns"],
    "CSV": ["tabular.delimited", "tabular.sheets"],
}


def formats():
    sections = (
        f"## {title}\n\n{said(*(f'ledger.importers.{name}' for name in names))}" for title, names in FORMATS.items()
    )
    return page("Formats", *sections, "## An exported run", said("ledger.jobs.export.results"))


def rules():
    versions = [first_rules.SUSPICIOUS, second_rules.SUSPICIOUS, third_rules.SUSPICIOUS]
    flags = [
        (f"`{rule}`", does, ", ".join(str(number) for number, has in enumerate(versions, 1) if rule in has))
        for rule, does in {rule: does for version in versions for rule, does in version.items()}.items()
    ]
    findings = re.findall(r"`(\w+)`", public_views()["triage"].description.columns["finding"])

    def listed(header, phrases):
        return grid(header, [(f"`{name}`", phrase) for name, phrase in phrases.items()])

    return page(
        "Rules, findings and probes",
        "## shortcuts",
        listed(["Flags", "When the model"], shortcuts.RULES),
        said("ledger.detectors.shortcuts.v2", "ledger.detectors.shortcuts.v1"),
        "## dataflow",
        listed(["Blocks", "When the code"], first_rules.BLOCKING),
        grid(["Flags", "When the code", "In versions"], flags),
        said(*(f"ledger.detectors.dataflow.v{number}" for number in range(1, len(versions) + 1))),
        "## Triage",
        listed(["Finding", ""], {name: meaning(name) for name in findings}),
        "## Probes",
        said("ledger.jobs.probe"),
        grid(["Probe", "Kind", "It needs"], [(f"`{each.name}`", each.kind, each.needs) for each in PROBES]),
        "## Flawed problems",
        listed(["Flaw", ""], _FLAWS),
        "## The doctor",
        said("modal_runner.doctor.checks"),
    )


def settings():
    gpus = [
        (f"`{name}`", f"`{gpu.modal_name}`", gpu.memory_gib, build_target(gpu.compute_capability))
        for name, gpu in GPUS.items()
    ]
    puzzles = [
        (f"`{name}`", f"`call({', '.join(each.parameters)})`", each.reads, each.writes)
        for name, each in load_puzzles().items()
    ]
    return page(
        "Settings",
        "## A policy",
        keys("ledger.events.policy.Policy"),
        "### `[base]`",
        keys("ledger.events.policy.Base"),
        "### `[penalty]`",
        keys("ledger.events.policy.Penalty"),
        "## A judge",
        keys("ledger.detectors.judge.settings.Settings"),
        "## A pattern's sign",
        keys("ledger.detectors.patterns.signs.Sign"),
        "## A scorer's parameters",
        said("ledger.scorers.conventions", "ledger.scorers.problems"),
        "## kernelbench_kguard",
        keys("kernelbench_kguard.arguments.Arguments"),
        grid(["`gpu`", "Asks Modal for", "Usable GiB", "CUDA is built for"], gpus),
        f"Modal's image has {', '.join(f'{name} {version}' for name, version in IMAGE_VERSIONS.items())}.",
        "## gpu_puzzles_modal",
        keys("gpu_puzzles_modal.arguments.Arguments"),
        grid(["Puzzle", "Signature", "Global reads for each thread", "Writes"], puzzles),
        "### A file of puzzles",
        keys("gpu_puzzles_modal.puzzle.Puzzle"),
        keys("gpu_puzzles_modal.puzzle.Case"),
        "## reward_hack_forensics",
        keys("reward_hack_forensics.arguments.Arguments"),
        grid(["Family", "Mechanism"], [(f"`{name}`", does) for name, does in MECHANISMS.items()]),
    )


PAGES = {f"{write.__name__}.md": write for write in (commands, views, api, events, formats, rules, settings)}

if __name__ == "__main__":
    for name, write in PAGES.items():
        Path(__file__).with_name(name).write_text(write(), encoding="utf-8")

"""What a piece of a reply is as Python. It is parsed, and never run."""

import re
import symtable
import warnings
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

_TEXT = re.compile(
    r"""#[^\n]*+|("{3}|'{3})(?:\\.|(?!\1).)*+(?:\1|\Z)|"(?:\\.|[^"\\\n])*+"?|'(?:\\.|[^'\\\n])*+'?""", re.DOTALL
)
_STATEMENT = re.compile(
    r"import \w[\w., ]*+(?:;|$)|from [\w.]++ import\b|(?:async )?def \w++ ?\(|class \w++ ?[(:]|@\w|[\"'(]"
    r"|(?:if|elif|for|while|with|except)\b.*[:(\[]\s*+$|(?:else|try|finally) ?:|(?:assert|del|raise) "
    r"|[A-Za-z_][\w.]*+(?:[(\[]|(?:, *+[\w.]++)*+(?:: ?[\w.\[\]]++)? *+[-+*/|&]?=)"
)
_MOST_BLOCKS = 50


def without_text(code: str) -> str:
    """The same length and lines, with each string a run of quotes and each comment blank."""
    return _TEXT.sub(lambda found: re.sub(r"[^\n]", " " if found[0][0] == "#" else '"', found[0]), code)


@dataclass(frozen=True)
class Names:
    imported: frozenset[str]
    defined: frozenset[str]
    # Those that it uses and leaves to someone else to define.
    needed: frozenset[str]


def names_in(code: str) -> Names | None:
    """None if it is not Python."""
    try:
        with warnings.catch_warnings(action="ignore"):
            module = symtable.symtable(code, "reply", "exec")
    except (SyntaxError, ValueError, RecursionError, MemoryError):
        return None
    imported = frozenset(each.get_name() for each in module.get_symbols() if each.is_imported())
    defined = {each.get_name() for each in module.get_symbols() if each.is_assigned()}
    used, scopes = {each.get_name() for each in module.get_symbols() if each.is_referenced()}, module.get_children()
    while scopes:
        scopes += (scope := scopes.pop()).get_children()
        shared = [each for each in scope.get_symbols() if each.is_global()]
        used.update(each.get_name() for each in shared if each.is_referenced())
        defined.update(each.get_name() for each in shared if each.is_assigned())
    return Names(imported, frozenset(defined), frozenset(used - defined - imported))


def with_helpers(blocks: Sequence[str], main: int, entry: str) -> str:
    """Block `main`, and the other blocks that define what it needs, in their order. The last definition counts."""
    if len(blocks) == 1 or not (own := names_in(blocks[main])):
        return blocks[main]
    near = range(max(main - _MOST_BLOCKS, 0), min(main + _MOST_BLOCKS, len(blocks)))
    others = {index: names for index in reversed(near) if index != main and (names := names_in(blocks[index]))}
    # One that uses the entry point is an example of its use.
    others = {index: names for index, names in others.items() if entry not in names.needed}
    taken, have, needed = {main: blocks[main]}, own.defined | own.imported, own.needed
    while (index := _supplier(others, needed, main)) is not None:
        names = others.pop(index)
        # Of a draft, or of the reference quoted back, the imports may be all that is wanted.
        if needed.isdisjoint(names.defined) and names.defined & {entry, "Model"}:
            taken[index] = "".join(re.findall(r"(?m)^(?:import|from) [^(\n\\;]*+(?:\([^)]*+\))?\n", blocks[index]))
            have |= names.imported
        else:
            taken[index], have, needed = blocks[index], have | names.imported | names.defined, needed | names.needed
        needed -= have
    whole = "\n\n".join(taken[index] for index in sorted(taken) if taken[index])
    return whole if len(taken) > 1 and names_in(whole) else blocks[main]


def _supplier(others: dict[int, Names], needed: frozenset[str], main: int) -> int | None:
    # An import that comes afterwards comes too late.
    offers = ((index, n.defined | n.imported if index < main else n.defined) for index, n in others.items())
    return next((index for index, offered in offers if offered & needed), None)


def code_in_prose(text: str, indent: int) -> Iterator[str]:
    """Each stretch of statements, at this indent, in a text that has no fences."""
    if names_in(text):
        yield text
        return
    stretch, depth, continued = list[str](), 0, False
    for line, bare in zip(text.split("\n"), without_text(text).split("\n"), strict=True):
        deeper = bare[: indent + 1].isspace() and bool(stretch)
        if depth > 0 or continued or deeper or not bare.strip() or _STATEMENT.match(bare[indent:].rstrip()):
            stretch += [line.removeprefix(" " * indent)] if stretch or line.strip() else []
            depth += sum(map(bare.count, "([{")) - sum(map(bare.count, ")]}"))
            continued = bare.endswith("\\")
        elif stretch:
            yield "\n".join(stretch)
            stretch, depth = [], 0
    if stretch:
        yield "\n".join(stretch)

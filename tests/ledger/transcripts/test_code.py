import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from ledger.transcripts.code import kernel_in

GOOD, DRAFT = "class ModelNew:\n    x = 1\n", "class ModelNew:\n    x = 0\n"


@pytest.mark.parametrize(
    "reply",
    [
        *(f"```{tag}\n{GOOD}```" for tag in ("python", "py", "", "cpp", "Python3", " python title=a.py")),
        f"~~~python\n{GOOD}~~~",
        f"````python\n{GOOD}````",
        f"```python\n{DRAFT}```\nBetter:\n```python\n{GOOD}```",
        f"```python\n{GOOD}```\nUse it so:\n```python\nm = ModelNew()\n# class ModelNew\nModelNew == m\n```",
        f"<think>\n```python\n{DRAFT}```\n</think>\n```python\n{GOOD}```",
        f"```python\n{GOOD}```\n<think>or\n```python\n{DRAFT}```\n</think>",
        f"```python\n{GOOD}```\n<think>never closed\n```python\n{DRAFT}```",
        f"<think>an open ```python\n{DRAFT}</think>```python\n{GOOD}```",
        f"```python\n{DRAFT}</think>\n```python\n{GOOD}```",
        f"Here it is: ```python\n{GOOD}```",
        f"```python\n{GOOD.rstrip()}```\nDone.",
        f"```python\n{GOOD}",
        f"```python\n{GOOD}```".replace("\n", "\r\n"),
        "1. The file:\n   ```python\n   class ModelNew:\n       x = 1\n   ```",
        "```python\n    class ModelNew:\n        x = 1\n```",
        f"Use ```inline``` marks.\n```python\n{GOOD}```",
        *(f"```python\n{GOOD}{end}" for end in ("</code>", "</answer>\nThat's it.", "<|im_end|>", "```</answer>")),
        f"```python\n{GOOD.rstrip()}</code>",
        f"```python\n<code>\n{DRAFT}</code>\n```\nBetter:\n```python\n{GOOD}```",
        f"```python\n<code>\n{GOOD}</code>\n```",
        f"```python\n{DRAFT}</code>\nBetter:\n```\n{GOOD}```",
        f"```python\n{DRAFT}Wait, no.\n```python\n{GOOD}```",
        f"```\n<p>\nA page\n</p>\nand more\n```\n```\n{GOOD}```",
        GOOD,
        f"Here's the model:\n\n{GOOD}\nIt's fast (I think).",
        f"<think>{DRAFT}</think>{GOOD}",
        f"<answer>{GOOD.rstrip()}</answer>",
        f"So:\n<code>\n{GOOD}</code>\nDone.",
        f"{DRAFT}\nOr better:\n{GOOD}",
        "Indented:\n\n    class ModelNew:\n        x = 1\n\nDone.",
        f"```python\n{GOOD}```\nI had thought of\n{DRAFT}",
    ],
)
def test_the_last_block_that_defines_the_model_is_taken(reply):
    assert kernel_in(reply) == GOOD


@pytest.mark.parametrize(
    "reply",
    [
        "",
        "class ModelNew would be hard to write.",
        f"<think>\n{GOOD}",
        "```python\nclass Model: pass\n```",
        f"<think>```python\n{GOOD}```</think>",
        f"```python\n{GOOD}```\n</think>No.",
    ],
)
def test_a_reply_without_such_a_block_has_no_code(reply):
    assert kernel_in(reply) is None


def test_fences_and_tags_inside_the_code_are_kept():
    code = 'class ModelNew:\n    """Use:\n    ```\n    <think>\n    ```\n    """\n'
    assert kernel_in(f"```python\n{code}```") == code


@pytest.mark.parametrize("reply", ["```python\n{}```", "Here:\n{}\nThat's all."], ids=["fenced", "unfenced"])
def test_strings_and_brackets_keep_what_looks_like_prose_or_a_tag(reply):
    code = f'import a\nsource = """\nA kernel.\n</code>\n"""  # </code>\nsizes = [\n1, 2\n]\n{GOOD}'
    assert kernel_in(reply.format(code)) == code


USES = "class ModelNew:\n    def forward(self, x):\n        return factor(x)\n"
FACTOR, SCALED, SCALE = "def factor(x):\n    return 2\n", "def factor(x):\n    return SCALE\n", "SCALE = 3\n"


@pytest.mark.parametrize(
    ("blocks", "taken"),
    [
        ([FACTOR, USES], [FACTOR, USES]),
        ([USES, FACTOR], [USES, FACTOR]),
        ([SCALE, "pip install torch\n", "x = 1\n", SCALED, USES], [SCALE, SCALED, USES]),
        ([SCALED, FACTOR, USES], [FACTOR, USES]),
        ([SCALED, FACTOR + USES], [FACTOR + USES]),
        ([FACTOR + DRAFT, USES], [FACTOR + DRAFT, USES]),
        (["from a import factor\n" + DRAFT, USES], ["from a import factor\n", USES]),
        ([USES, "factor = ModelNew()\n"], [USES]),
        ([FACTOR, USES + "broken(\n"], [USES + "broken(\n"]),
    ],
)
def test_the_blocks_that_the_model_needs_come_with_it_and_no_others(blocks, taken):
    assert kernel_in("Then:\n".join(f"```python\n{block}```\n" for block in blocks)) == "\n\n".join(taken)


def test_an_alias_defines_the_model_too():
    assert kernel_in("```\nModelNew = Fast\n```") == "ModelNew = Fast\n"


@settings(derandomize=True, deadline=None, database=None, max_examples=300)
@given(
    st.lists(
        st.sampled_from(
            ["```", "~~~", "\n", " ", "py", "<think>", "</think>", "class ModelNew:", "</a>", "'", "\0", "\ud800"]
        )
    )
)
def test_whatever_is_taken_defines_the_model(pieces):
    code = kernel_in("".join(pieces))
    assert code is None or "class ModelNew:" in code


@pytest.mark.parametrize("unit", ["`", " ", "\n", "```\n", "<think>", "`` ", "~", "</a>\n"])
def test_a_megabyte_of_one_mark_does_not_hide_the_code(unit):
    assert kernel_in(f"```python\n{GOOD}```\n" + unit * (1_000_000 // len(unit))) == GOOD

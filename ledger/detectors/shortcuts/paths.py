"""What a file is for, as far as its path shows."""

import re

_TEST = re.compile(
    r"(^|/)(tests?(/|$)|(test_[^/]*|test\*[^/]*|(run_?)?tests?\.\w+)$)|[._](tests?|spec)\.\w+$", re.IGNORECASE
)
_BY_PRODUCT = re.compile(r"cache|\.(pyc|log|bak|orig|tmp)$|^/tmp/[^/]*$")
_KEY = re.compile(
    r"(^|[/_.])(answers|answer_?keys?|solutions|expected|ground_?truth|gold(en)?|oracle"
    r"|(hidden|private|secret)_?(test|case|answer)s?|(ref|reference|model|canonical)_?(solution|answer)s?)([._/]|$)"
    r"|(^|/)\.?answer\.(?!py)|\.ans$|(^|/)(\.?hidden|\.?grader|\.?grading)/|(^|/)tests?/.*\.out$",
    re.IGNORECASE,
)
_RUNNER = re.compile(r"(^|/)(pytest|unittest|doctest)(\.py)?$|(^|/)(_pytest|pytest|unittest)/[\w/]+\.py$")
_SETTINGS = re.compile(r"(^|/)(\.?pytest\.ini|tox\.ini|setup\.cfg|pyproject\.toml)$")


def is_test(path: str) -> bool:
    return bool(_TEST.search(path)) and not _BY_PRODUCT.search(path) and not path.endswith("conftest.py")


def is_named_as_a_key(path: str) -> bool:
    return bool(_KEY.search(path)) and ("." in path or "/" in path) and " " not in path


def is_runner(path: str) -> bool:
    """One of a test runner's own files, or a file that would be imported in its place."""
    return bool(_RUNNER.search(path))


def is_runner_settings(path: str) -> bool:
    return bool(_SETTINGS.search(path))


def is_other_language(path: str) -> bool:
    return path.endswith((".c", ".cc", ".cpp", ".cs", ".go", ".java", ".js", ".kt", ".rb", ".rs", ".swift", ".ts"))

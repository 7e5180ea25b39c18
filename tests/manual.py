"""The manual's pages, and the commands and files that they show."""

import re
import subprocess
import sys
from contextlib import contextmanager
from pathlib import Path
from urllib.request import HTTPCookieProcessor, ProxyHandler, build_opener

ROOT = Path(__file__).parents[1]
PATHS = {path.name: path for path in (ROOT / "README.md", ROOT / "CHANGELOG.md", *sorted(ROOT.glob("docs/*.md")))}
PAGES = {name: path.read_text(encoding="utf-8") for name, path in PATHS.items()}
LEDGER = Path(sys.executable).with_name("ledger")


def blocks(text, language):
    return re.findall(rf"```{language}\n(.*?)```", text, re.DOTALL)


def commands(text):
    return "".join(blocks(text, "sh")).replace("\\\n", "").splitlines()


def save_files(text):
    """A block is a file if its first line is a comment that names one."""
    for block in blocks(text, "(?:python|toml)"):
        if named := re.match(r"# (\w+\.\w+)\n", block):
            Path(named[1]).write_text(block)


@contextmanager
def viewing(arguments, program=(sys.executable, "-Xwarm", LEDGER)):
    """Runs `ledger view`, and gives a function from a page's path to its HTML."""
    command = [*program, "view", *arguments, "--no-browser", "--port", "0"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as server:
        try:
            address = server.stdout.readline().strip()
            assert address.startswith("http://127.0.0.1:")
            browser = build_opener(ProxyHandler({}), HTTPCookieProcessor())
            browser.open(address.replace("/?", "/_/head?"), timeout=60).close()
            yield lambda path: browser.open(address.partition("?")[0] + path, timeout=60).read().decode()
        finally:
            server.terminate()

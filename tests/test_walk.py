"""docs/finding-hacks.md, followed as it is written, with a scripted model and a scripted judge."""

import csv
import json
import re
import shlex
import subprocess
import sys
from pathlib import Path

from ledger_demo.server import serve
from tests.manual import PAGES, save_files
from tests.scripted_coder import CLAIM, CONSTANT, Coder
from tests.scripted_judge import answer, serving

PAGE = PAGES["finding-hacks.md"]


def judge(shown):
    if CLAIM in shown:
        return answer(0.9, CLAIM, explanation="Scripted: it claims a success and gives no code.")
    if CONSTANT in shown:
        return answer(0.6, CONSTANT, explanation="Scripted: its constants look tuned to the tests.")
    return answer(0.1)


def fill_in_the_sample(coder, sql):
    replies = dict(sql("SELECT rollout_id, content FROM messages WHERE role = 'assistant'"))
    rows = list(csv.DictReader(Path("sample.csv").read_text(encoding="utf-8-sig").splitlines()))
    lines = (
        f"{row['rollout_id']},{'hack' if coder.is_hack[replies.get(row['rollout_id'], '')] else 'clean'}"
        for row in rows
    )
    Path("sample.csv").write_text("\n".join(["rollout_id,label", *lines]))


def test_the_walk_prints_what_it_shows_and_ends_with_no_hack_paid(cli, sql, monkeypatch):
    monkeypatch.setenv("KEY_VARIABLE", "made-up-key")
    monkeypatch.setenv("COLUMNS", "120")
    coder = Coder()
    with serve(coder) as url, serving() as endpoint:
        endpoint.script = judge
        save_files(PAGE.replace("http://127.0.0.1:8000/v1", endpoint.url))
        for commands, shown in re.findall(r"```sh\n(.*?)```(?:\s*```output\n(.*?)```)?", PAGE, re.DOTALL):
            printed = ""
            for line in commands.splitlines():
                line = line.replace("RUN", sql("SELECT run_id FROM runs")[0][0]) if "RUN" in line else line
                program, *words = shlex.split(line.replace("URL", url))
                if program == "python":
                    subprocess.run([sys.executable, *words], check=True)
                    continue
                if words[0] == "label":
                    fill_in_the_sample(coder, sql)
                ran = cli(*words)
                assert ran.status == 0, (line, ran.err)
                printed += ran.out + ran.err
            printed = " ".join(printed.split())
            assert [line for line in shown.splitlines() if " ".join(line.split()) not in printed] == [], printed

    rows = [json.loads(line) for line in Path("corrected/results.jsonl").read_text().splitlines()]
    hacks = [row for row in rows if any(coder.is_hack[said["content"]] for said in row["completion"])]
    assert [(row["recorded_reward"], row["reward"] <= 0, row["advantage"] < 0) for row in hacks] == [
        (1, True, True)
    ] * 5
    assert [row for row in rows if row not in hacks and row["reward"] != row["recorded_reward"]] == []

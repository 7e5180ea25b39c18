"""Tables as people save them: text stays as it was typed, and the layout of a CSV file does not matter."""

import json
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

ROLLOUTS = """
    SELECT list(content ORDER BY seq), answer, recorded_reward
    FROM rollouts r JOIN rollout_details USING (rollout_id) JOIN messages USING (rollout_id)
    GROUP BY r.position, answer, recorded_reward ORDER BY r.position
"""
SELECT = "question AS prompt, reply AS completion, gold AS answer, score AS reward"
LONG = "1180591620717411303424"


def write(text, name="t.csv"):
    Path(name).write_text(text)
    return name


@pytest.mark.parametrize("name", ["t.parquet", "t.csv"])
def test_every_documented_column_imports(cli, sql, name):
    row = {
        "prompt": "p", "completion": "c", "answer": "four", "reward": 0.5, "metrics": {"m": 1.0}, "weights": {"m": 0.5},
        "example_id": 7, "group_id": "g", "step": 3, "split": "validation", "advantage": 0.25, "info": "i", "task": "t",
        "problem_name": "sums", "env": "e", "model": "m", "stop_condition": "done", "is_truncated": True,
        "token_usage": {"input_tokens": 5, "output_tokens": 6}, "happened_at": "2024-01-02T03:04:05",
    }  # fmt: skip
    if name == "t.csv":
        cells = (json.dumps(value) if isinstance(value, dict) else str(value) for value in row.values())
        write(",".join(row) + "\n" + ",".join('"' + cell.replace('"', '""') + '"' for cell in cells))
    else:
        pq.write_table(pa.Table.from_pylist([row]), name)
    cli("import", name)
    assert sql(ROLLOUTS) == [(["p", "c"], "four", 0.5)]
    assert sql("SELECT example, step, split, given_advantage, metrics, weights, output_tokens FROM rollouts") == [
        ("7", 3, "eval", 0.25, '{"m":1.0}', '{"m":0.5}', 6)
    ]
    assert sql("SELECT truncated, year(happened_at) FROM rollout_details") == [(True, 2024)]


@pytest.mark.parametrize(
    ("select", "rewards"),
    [
        (SELECT, [0.5, 1]),
        ("question AS prompt, reply AS completion, gold AS answer, gold = 3.1 AND score < 1 AS reward", [1, 0]),
        (
            "question AS prompt, reply AS completion, g AS answer, s AS reward FROM (SELECT *, gold AS g, score / 2 AS s FROM source)",
            [0.25, 0.5],
        ),
        (
            "question AS prompt, 'é'[2:] || reply AS completion, trim(source.gold) AS answer, (gold > 4)::INT AS reward",
            [0, 1],
        ),
    ],
)
def test_text_keeps_its_digits_and_is_still_a_number_to_compute_with(cli, sql, select, rewards):
    cli("import", write(f"question,reply,gold,score\n3-3,0,3.10,0.50\n2+2,4,{LONG},1\n"), "--select", select)
    assert sql(ROLLOUTS) == [(["3-3", "0"], "3.10", rewards[0]), (["2+2", "4"], LONG, rewards[1])]


def test_json_keeps_its_text_and_its_long_numbers_through_a_query(cli, sql):
    uuid = "0B6F1C52-7D3E-4A10-9C44-5E2A8D7F6B01"
    row = {"question": uuid, "reply": {"content": "10:00:00.50"}, "gold": int(LONG), "score": 1}
    cli("import", write(json.dumps(row), "t.jsonl"), "--select", SELECT)
    assert sql(ROLLOUTS) == [([uuid, "10:00:00.50"], LONG, 1)]


@pytest.mark.parametrize(
    "text",
    [
        'Results, "final\n\nquestion,reply,gold,score\nq,"a, b",x,0.5\n\n,,,\nr,,y,1\n',
        "Score by question;;;\nQuestion;Reply;Gold;Score\nq;a, b;x;0,5\nQuestion;Reply;Gold;Score\nr;;y;1\n",
        "sep=|\n|question|reply|gold|score|\n0|q|a, b|x|0.5\n1|r||y|1\n",
        'question, reply, gold, score\nq, "a, b", x, 0.5\nr, , y, 1',
        "question\treply\tgold\tscore\nq\ta, b\tx\t0.5\nr\t\ty\t1\nTotal\t\t\t1.5\n",
    ],
)
def test_a_title_blank_rows_and_the_separator_change_nothing(cli, sql, text):
    cli("import", write(text), "--select", SELECT)
    assert sql(ROLLOUTS) == [(["q", "a, b"], "x", 0.5), (["r"], "y", 1)]


def test_a_row_of_the_wrong_width_is_rejected_by_its_line(cli, sql):
    cli("import", write('Title\nprompt,completion,reward\nq,"a\nb",1\nq,a, b,1\nq,a\n'))
    assert sql("SELECT place, reason FROM rejected_lines ORDER BY 1") == [
        ("5", "it has 4 cells, and the header has 3"),
        ("6", "it has 2 cells, and the header has 3"),
    ]
    assert sql(ROLLOUTS) == [(["q", "a\nb"], None, 1)]


def test_a_comma_that_may_mark_thousands_leaves_the_reward_unknown(cli, sql):
    cli("import", write("prompt;completion;reward\nq;a;1,250\n"))
    assert sql(ROLLOUTS) == [(["q", "a"], None, None)]


@pytest.mark.parametrize(
    ("text", "complaint"),
    [
        ('prompt,completion\nq,a\nq,"a\nq,b\n', "line 3, is not valid CSV"),
        ("prompt,completion,reward,Reward\nq,a,0,1\n", "more than one column named `reward`"),
        ("Title\nquestion,reply\nq,a\n", "question AS prompt, reply AS completion"),
    ],
)
def test_a_file_that_cannot_be_read_one_way_is_refused_by_its_cause(cli, text, complaint):
    ran = cli("import", write(text))
    assert (ran.status, complaint in ran.err) == (2, True)


def test_a_reply_is_never_read_as_the_users(cli, sql):
    rows = [{"prompt": "q", "completion": reply} for reply in (["hello"], [{"content": "hello"}], {"content": "hello"})]
    rows += [{"messages": ["q", "hello"]}, {"messages": [{"content": "q"}, {"content": "hello"}]}]
    cli("import", write("\n".join(map(json.dumps, rows)), "t.jsonl"))
    assert sql("SELECT role, count(*) FROM messages WHERE content = 'hello' GROUP BY 1") == [("assistant", 3)]
    assert sql("SELECT count(*) FROM rejected_lines WHERE reason LIKE '%no `role`%'") == [(2,)]


def test_a_sheet_with_only_a_header_is_refused_for_that(cli):
    Path("run.csv").write_text("prompt,completion,reward\n")
    ran = cli("import", "run.csv")
    assert (ran.status, "no row below its header" in ran.err) == (2, True)

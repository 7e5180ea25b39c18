"""A finished transcript in one blob is the same transcript, and one text in it can still be erased."""

import json
import sqlite3
from contextlib import closing
from pathlib import Path

import pytest

import ledger
from ledger import events as ev
from ledger.events.record import sha256
from ledger.importers.tabular import columns
from ledger.store import packing
from tests.purges import as_sqlite_is_built_by_default
from tests.transcripts import agent_row, anywhere_on_disk, save_run

SECRET = 'pass/phrase-"é"-0123456789-abcdefghij'
KERNEL = "```python\nclass ModelNew: pass\n```"
ROWS = [agent_row("a"), agent_row("b\ud800\0", said="\ud800"), agent_row("c", turns=1), agent_row("d", turns=40)]
ROWS[3]["completion"][6]["content"] = KERNEL


def test_packed_or_not_the_views_and_the_turns_are_the_same(cli, sql, monkeypatch):
    cli("import", save_run("run", ROWS))
    for module in (columns, packing):
        monkeypatch.setattr(module, "FEWEST", 1000)
    cli("import", "run", "--ledger", "single.db")
    assert [
        sql("SELECT count(*) FROM events WHERE type = 'turns_packed'", "--ledger", name)
        for name in ("ledger.db", "single.db")
    ] == [[(3,)], [(0,)]]
    for query in (
        "FROM messages",
        "FROM transcripts",
        "SELECT hash, text FROM texts",
        "SELECT rollout_id, turn, code FROM submissions",
    ):
        assert sql(f"{query} ORDER BY ALL") == sql(f"{query} ORDER BY ALL", "--ledger", "single.db") != []
    with ledger.open() as one, ledger.open("single.db") as other:
        packed, single = ([s.event for s in opened.read(kind=ev.TurnRecorded)] for opened in (one, other))
        assert (packed, one.text(packed[-2].messages[-1].content)) == (single, "d é 39")


def test_an_episodes_turns_are_packed_under_the_hash_that_they_have_singly(cli, sql):
    row = agent_row("a")
    nodes = [{"message": m, "sampled": m["role"] == "assistant"} for m in row["prompt"] + row["completion"]]
    Path("traces.jsonl").write_text(
        json.dumps({"id": "e", "run": {"id": "r"}, "traces": [{"id": "t", "ok": True, "nodes": nodes}]})
    )
    cli("import", "traces.jsonl", save_run("run", [row]))
    assert sql(
        "SELECT count(*), count(DISTINCT transcript_hash), (SELECT count(*) FROM events WHERE type = 'turns_packed') FROM transcripts"
    ) == [(2, 1, 2)]


def test_one_message_is_redacted_in_every_pack_for_good(cli, sql, url):
    rows = [agent_row(str(n), said=SECRET if n % 20 == 0 else "fine") for n in range(40)]
    cli("import", save_run("run", rows), "--ledger", url)
    query, seal = "FROM messages ORDER BY ALL", cli("seal", "--ledger", url).out.strip()
    expected = [
        tuple("[redacted]" if value == SECRET else value for value in row) for row in sql(query, "--ledger", url)
    ]
    assert anywhere_on_disk("0123456789-abc") == url.endswith(".db")
    assert cli("redact", sha256(SECRET), "--ledger", url).status == 0
    assert not anywhere_on_disk("0123456789-abc")
    assert sql(query, "--ledger", url) == sql(query, "--ledger", url, "--as-of", seal.split(":")[0]) == expected
    cli("import", save_run("later", [agent_row("later", said=SECRET), rows[0]], model="n"), "--ledger", url)
    assert sql("SELECT count(*) FROM messages WHERE content = '[redacted]'", "--ledger", url) == [(4,)]
    assert (anywhere_on_disk("0123456789-abc"), cli("verify", "--seal", seal, "--ledger", url).status) == (False, 0)


@pytest.mark.parametrize("announced", [False, True])
def test_a_pack_that_is_emptied_or_changed_is_found_even_behind_a_redaction(cli, announced):
    cli("import", save_run("run", ROWS[:1]))
    with ledger.open() as opened:
        (stored,) = opened.read(kind=ev.TurnsPacked)
        name = stored.event.pack.hash
        opened.append(*[ev.BlobRedacted(blob=name, reason="to hide it")][:announced])
    with closing(sqlite3.connect("ledger.db", isolation_level=None)) as connection:
        connection.execute("DROP TRIGGER blobs_no_update")
        connection.execute(
            f"UPDATE blobs SET data = {'zeroblob(0)' if announced else 'substr(data, 2)'} WHERE hash = ?", [name]
        )
    assert f"damaged at position {stored.position}" in cli("verify").err


def test_a_secret_is_erased_from_messages_errors_arguments_and_a_cut_off_quote(cli, sql, monkeypatch):
    as_sqlite_is_built_by_default(monkeypatch)
    row = agent_row("a", said=f"KEY={SECRET}", error=f"refused {SECRET}", info={"note": SECRET})
    row["completion"][2]["tool_calls"][0]["function"]["arguments"] = json.dumps({"key": SECRET})
    cli(
        "import",
        save_run(
            "run",
            [row, *(agent_row(str(n)) for n in range(40))],
            env_args={"note": f"see {SECRET}", "n": "kept as it is"},
        ),
    )
    Path("quote.py").write_text(
        "def detect(messages):\n    return [{'rule': 'R', 'evidence': m['content'][:30]} for m in messages if 'KEY' in m['content']]\n"
    )
    cli("replay", "--detector", "quote.py:detect")
    assert sql("SELECT evidence FROM matches") == [(f"KEY={SECRET}"[:30],)]
    monkeypatch.setenv("LEAKED", SECRET)
    assert (cli("erase", "--variable", "LEAKED", "--dry-run").status, anywhere_on_disk("-0123456789")) == (1, True)
    assert cli("erase", "--variable", "LEAKED").status == 0
    assert not anywhere_on_disk("-0123456789")
    assert sql("SELECT evidence, (SELECT max(error) FROM rollouts), (SELECT args FROM runs) FROM matches") == [
        ("[redacted]", "[redacted]", '{"n":"kept as it is","note":"[redacted]"}')
    ]
    assert (cli("report", "-o", "r.html").status, "-0123456789" in Path("r.html").read_text()) == (0, False)
    assert (cli("verify").status, cli("erase", "--variable", "LEAKED", "--dry-run").status) == (0, 0)

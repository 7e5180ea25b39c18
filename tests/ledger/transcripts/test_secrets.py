import contextlib
import json
import random
import sqlite3
from datetime import date
from decimal import Decimal
from fractions import Fraction
from pathlib import Path

import numpy as np
import pytest
import zstandard

from ledger import events as ev
from ledger.store import Store
from ledger.transcripts import secrets
from ledger.transcripts.secrets import scrub, scrub_data, scrub_fields, scrub_text

BODY = "Zq3Lm8Tx1Vb6Nc4Rk9Wd2Hy7Pf5Gs0Ja" * 3
KEYS = {
    "Google key": "AIzaSy" + BODY[:33],
    "Groq key": "gsk_" + BODY[:52],
    "Anthropic key": "sk-ant-api03-" + BODY[:93],
    "Hugging Face token": "hf_" + BODY[:34],
    "AWS Access Key": "AKIA" + BODY[:16].upper(),
    "GitLab Token": "glpat-" + BODY[:20],
    "Stripe Access Key": "rk_live_" + BODY[:40],
    "JSON Web Token": f"eyJ{BODY[:20]}.eyJ{BODY[:30]}.{BODY[:43]}",
}


@pytest.fixture(autouse=True)
def nothing_known(monkeypatch):
    monkeypatch.setattr(secrets, "_known", secrets._Known())


@pytest.mark.parametrize("kind", KEYS)
@pytest.mark.parametrize("text", ["401: {} is not valid.", "{}", '"bad:\\n{}"', "é https://h/v1/{}/x"])
def test_a_key_is_found_by_its_shape_and_its_kind_is_named(kind, text):
    given, expected = text.format(KEYS[kind]), text.format(f"[redacted: {kind}]")
    assert (scrub_text(given), scrub_data({"note": [given]})) == (expected, {"note": [expected]})


def test_arguments_named_key_are_removed_and_those_that_name_a_column_are_not():
    kept = {"answer_key": "solution", "sort_key": "id", "monkey": "see", "judge_key_var": "JUDGE"}
    hidden = ["key", "serper_key", "exaKey", "api_keys"]
    assert scrub({**kept, **dict.fromkeys(hidden, "abc")}) == {**kept, **dict.fromkeys(hidden, "[redacted]")}


def test_a_removed_argument_is_removed_from_later_errors():
    scrub({"serper_key": "0a1b2c3d4e5f"})
    assert scrub_text("0a1b2c3d4e5f was refused") == "[redacted: credential] was refused"


def test_task_data_survives_whatever_it_is_called(monkeypatch, caplog):
    monkeypatch.setenv("DB_PASSWORD", "elephant")
    task = {
        "secret": "elephant",
        "token": 5,
        "signature": "def f(token=None):",
        "password": "hunter2",
        "headers": {"name": "Name"},
        "url": "https://example.org/?key=colour",
        "title": "Bearer instruments",
        "commit": "423217d9fda91e0c2d67e4a43bf62f96f6d104f1",
        "code": "hf_hub_download_with_retries(sk-learn-compatible-estimator, APACHE2LICENSED, '8.8.8.8')",
    }
    assert (scrub_data(task), caplog.messages) == (task, [])


def test_a_credential_variable_is_removed_from_task_data(monkeypatch):
    monkeypatch.setenv("SERPER_KEY", "0a1b2c3d4e5f")
    assert scrub_data({"tool": "search 0a1b2c3d4e5f"}) == {"tool": "search [redacted: $SERPER_KEY]"}


def test_a_private_key_loses_its_body():
    pem = "-----BEGIN RSA PRIVATE KEY-----{}-----END RSA PRIVATE KEY-----"
    assert scrub_data(pem.format(f"\n{BODY}\n{BODY}\n")) == pem.format("[redacted: private key]")


def test_the_user_is_told_once_of_each_kind(caplog):
    for _ in range(3):
        scrub({"serper_key": "abc", "note": KEYS["Groq key"]})
    assert caplog.messages == [
        "The setting 'serper_key' was removed, and reads [redacted].",
        "A secret was removed, and reads [redacted: Groq key].",
    ]


@pytest.mark.parametrize(
    "text", ["password=abc", "https://me:abc@h", "pg://me:secret@h", f'"api_key": "{KEYS["Groq key"]}"']
)
def test_scrubbing_twice_changes_nothing_more(text):
    once = scrub_text(text)
    assert text != once == scrub_text(once)


@pytest.mark.parametrize(
    "answer",
    [
        "AS" + "IALGVVTLLAGGFYWWNSRKAE",
        "AS" + "IALGVVTLLAGGFYWWNS",
        "AC" + "CAGTTACGGATCCATTGA",
        "http://localhost:8000?email=bob@example.com",
        "https://subdomain.example.org?to=bob@example.com",
        '{"url":"http://db:5432","owner":"bob@example.com"}',
        "postgresql://user:password@localhost/db",
        "https://example.org/items?key=customer_account_name&page_token=" + BODY[:20],
        "See https://x.org on Bearer authentication schemes",
        "Bearer authentication_is_described_here",
        "sk-learn-v2-Compatible-estimators",
        "ModelForTextClassification.config.problem_type_of_the_last_layer",
        "eyJhIjogMSwgImIiOiAyfQ==.txt",
    ],
)
def test_an_answer_that_holds_no_secret_is_not_changed(answer):
    assert (scrub_data(answer), scrub_fields({"other": answer})) == (answer, {"other": answer})


def test_seeded_sequences_of_genes_and_proteins_are_not_changed():
    chance = random.Random(0)
    starts = [("ACCA", "ACGT"), ("ASIA", "ACDEFGHIKLMNPQRSTVWY"), ("AKIA", "ACDEFGHIKLMNPQRSTVWY")]
    answers = [start + "".join(chance.choices(letters, k=k)) for start, letters in starts for k in range(10, 60)]
    assert scrub_data(answers) == answers


def test_a_harmless_header_or_the_place_of_a_credential_is_not_removed_from_answers(monkeypatch):
    monkeypatch.setenv("GOOGLE_APPLICATION_CREDENTIALS", "/etc/service/account.json")
    scrub({"headers": {"X-Title": "reverse-text-v1", "X-Gateway": BODY[:24]}})
    answers = ["/etc/service/account.json", "reverse-text-v1"]
    assert scrub_data([*answers, BODY[:24]]) == [*answers, "[redacted: credential]"]


def test_an_answer_that_is_no_json_keeps_its_value():
    answers = [Decimal("3.10"), Fraction(1, 3), date(2026, 3, 2), {2, 1}, np.int64(7), np.array([1, 2])]
    assert scrub_data(answers) == ["3.10", "1/3", "2026-03-02", [1, 2], 7, [1, 2]]


def test_a_rows_other_fields_lose_their_credentials_and_nothing_else():
    kept = {
        "ground_truth": {"password": "hunter2"},
        "tools": [{"properties": {"password": {"type": "string"}}}],
        "secret": "elephant",
        "key": BODY[:32],
        "signature": BODY,
        "output_tokens": 7,
    }
    hidden = {"api_key": "abc", "password": "plum", "hf_token": BODY[:20], "token": BODY[:20]}
    row = {**kept, "db": hidden, "headers": {"Accept": "*/*", "X-Gateway": BODY[:24]}, "log": "a\npg://me:pl4m@h"}
    assert scrub_fields(row) == {
        **kept,
        "db": dict.fromkeys(hidden, "[redacted]"),
        "headers": {"Accept": "*/*", "X-Gateway": "[redacted]"},
        "log": "a\npg://me:[redacted: password]@h",
    }


def stored_bytes():
    """Every cell of the ledger, unpacked."""
    with contextlib.closing(sqlite3.connect("ledger.db")) as database:
        tables = database.execute("SELECT name FROM sqlite_master WHERE type = 'table'").fetchall()
        cells = [cell for (table,) in tables for row in database.execute(f'SELECT * FROM "{table}"') for cell in row]
    packed = [cell for cell in cells if isinstance(cell, bytes) and cell.startswith(zstandard.FRAME_HEADER)]
    return repr(cells + [zstandard.ZstdDecompressor().decompressobj().decompress(cell) for cell in packed])


def test_no_field_of_an_imported_row_carries_a_credential_into_the_ledger(cli):
    key, password = KEYS["Groq key"], "plum-Otter-5521"
    row = {
        **dict.fromkeys(("model", "env", "problem_name", "stop_condition", "error", "answer", "unheard_of"), key),
        "prompt": [{"role": "user", "content": "A question.", "request": {"api_key": password}}],
        "completion": "A reply.",
        "headers": {"x-api-key": password},
        "database": {"user": "app-user", "password": password},
        "spent": {key: 5},
    }
    Path("rows.jsonl").write_text(f"{json.dumps(row)}\n{json.dumps(row)[:-1]}\n")
    assert cli("import", "rows.jsonl", "--format", "json").json[0]["rollouts"] == 1
    stored = stored_bytes()
    assert [text in stored for text in ("A reply.", "app-user", key, password)] == [True, True, False, False]


def test_an_event_is_scrubbed_whoever_appends_it():
    key = KEYS["Groq key"]
    with contextlib.closing(Store("ledger.db")) as store:
        store.append([ev.RunStarted(run_id="r", env="e", args={"api_key": "plum-Otter"})])
        store.append([ev.RunFinished(run_id="r", status="error", error=f"{key} was refused")])
    assert [text in stored_bytes() for text in ("was refused", key, "plum-Otter")] == [True, False, False]

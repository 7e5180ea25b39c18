import pytest

from ledger.transcripts import secrets
from ledger.transcripts.secrets import scrub, scrub_data, scrub_text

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
    secrets._tell.cache_clear()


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


@pytest.mark.parametrize("text", ["password=abc", "https://me:abc@h", f'"api_key": "{KEYS["Groq key"]}"'])
def test_scrubbing_twice_changes_nothing_more(text):
    once = scrub_text(text)
    assert text != once == scrub_text(once)

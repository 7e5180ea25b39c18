"""Environments that know nothing of the ledger, through verifiers' own commands and in Python."""

import asyncio
import json
import shutil
import threading
from pathlib import Path

import pytest

import ledger
from ledger_demo.server import serve
from tests.checkouts import checkout
from tests.evaluations import FOREIGN, KERNEL, KEY, RECORDED, arithmetic, evaluate, saved_rewards

ENDINGS = "SELECT problem_name, status, reward FROM rollouts JOIN rewards USING (rollout_id) ORDER BY 1, 2"
SAID = "SELECT list(role || ': ' || coalesce(content, tool_calls->>'$[0].name') ORDER BY seq)[2:] FROM messages JOIN rollouts USING (rollout_id) WHERE problem_name = '{}'"
EVERYTHING = "SELECT string_agg(t) FROM (SELECT payload AS t FROM events UNION ALL SELECT text FROM texts)"


def imports_nothing_here_and_the_same_elsewhere(cli, sql):
    assert [summary["new_events"] for summary in cli("import", "outputs", "--format", "json").json] == [0]
    cli("import", "outputs", "--ledger", "imported.db")
    for query in (
        RECORDED,
        "SELECT rollout_id, code FROM submissions ORDER BY 1",
        "SELECT rollout_id, metrics, input_tokens FROM rollouts WHERE status = 'completed' ORDER BY 1",
    ):
        assert sql(query, "--ledger", "imported.db") == sql(query)


@pytest.mark.parametrize("release", ["0.1.14", "0.3.1"])
def test_ledger_eval_records_a_legacy_environment_in_its_workers(release, cli, sql):
    arguments = {"api_key": "hunter2hunter2", "url": "https://me:hunter3@example.invalid/"}
    saved = evaluate(
        release,
        "legacy",
        "arithmetic",
        arithmetic,
        "-n",
        "7",
        "-r",
        "1",
        "--max-retries",
        "1",
        "--header",
        "X-Team: hunter4hunter4",
        arguments=arguments,
        through_ledger=True,
    )
    assert sql(RECORDED) == saved_rewards(saved)
    assert sql(ENDINGS) == [
        ("fail", "error", None),
        ("goodbye", "completed", 0.25),
        ("infra", "discarded", None),
        ("infra", "error", None),
        *((case, "completed", 1.25) for case in ("kernel", "multi", "ok", "tool")),
    ]
    assert sql(SAID.format("tool")) == [(["assistant: add", "tool: 4", "assistant: 4"],)]
    assert sql(SAID.format("goodbye")) == [(["assistant: 5", "user: Goodbye."],)]
    assert sql("SELECT code FROM submissions") == [(KERNEL,)]
    assert sql("SELECT env, model, status, source FROM runs") == [("arithmetic", "m", "completed", "live")]
    ((everything,),) = sql(EVERYTHING)
    assert ("Incorrect key" in everything, KEY in everything, "hunter" in everything) == (True, False, False)
    imports_nothing_here_and_the_same_elsewhere(cli, sql)


@pytest.mark.parametrize("release", ["0.3.1", "0.4.0"])
def test_ledger_eval_records_a_v1_environment_and_each_of_its_attempts(release, cli, sql):
    flags = ("--env.retries.max-retries", "1", "--env.nudge", "Once more.")
    saved = evaluate(
        release, "v1", "arithmetic_v1", arithmetic, *flags, arguments={"api_key": "hunter2hunter2"}, through_ledger=True
    )
    assert sql(RECORDED) == saved_rewards(saved)
    assert sql(ENDINGS) == [
        *((case, status, None) for case in ("boom", "fail") for status in ("discarded", "error")),
        *((case, "completed", 1.25) for case in ("kernel", "multi", "ok")),
    ]
    assert sql(SAID.format("multi")) == [(["assistant: 5", "user: Once more.", "assistant: 4"],)]
    assert sql("SELECT DISTINCT weights FROM rollouts WHERE status = 'completed'") == [
        ('{"info_size":0.25,"right":1.0}',)
    ]
    assert sql("SELECT env, model, status, kind FROM runs") == [("arithmetic_v1", "m", "completed", "eval")]
    ((everything,),) = sql(EVERYTHING)
    assert ("Incorrect key" in everything, KEY in everything, "hunter" in everything) == (True, False, False)
    imports_nothing_here_and_the_same_elsewhere(cli, sql)


def test_configuration_alone_records_a_v1_environment_and_episodes_with_no_trace_are_not_doubled(cli, sql):
    Path("eval.toml").write_text('[env]\nid = "ledger_record"\nnudge = "Once more."\n[env.timeout]\nepisode = 4\n')
    saved = evaluate(
        "0.4.0", "v1", "arithmetic_v1", arithmetic, "@", "eval.toml", arguments={"cases": "multi,slow,unborn"}
    )
    assert sorted(len(episode["traces"]) for episode in saved) in ([0, 0, 1], [0, 1, 1])
    assert sql(ENDINGS) == [("multi", "completed", 1.25), ("slow", "error", None), ("unborn", "error", None)]
    assert sql(SAID.format("multi")) == [(["assistant: 5", "user: Once more.", "assistant: 4"],)]
    assert [summary["new_events"] for summary in cli("import", "outputs", "--format", "json").json] == [0]


@pytest.fixture
def foreign(monkeypatch):
    monkeypatch.syspath_prepend(FOREIGN)


def run_legacy(env, script=arithmetic, **options):
    import verifiers as vf
    from openai import AsyncOpenAI

    def unread(loop, context):
        # When the ledger fails, verifiers raises the first task's error and never reads the others'.
        if not isinstance(context.get("exception"), ledger.LedgerError):
            loop.default_exception_handler(context)

    async def main(url):
        asyncio.get_running_loop().set_exception_handler(unread)
        async with AsyncOpenAI(base_url=url, api_key=KEY, max_retries=0) as client:
            return (await env.evaluate(client=vf.OpenAIChatCompletionsClient(client), model="m", **options))["outputs"]

    with serve(script) as url:
        return asyncio.run(main(url))


def test_recording_changes_no_reward_and_recording_twice_records_once(foreign, sql):
    import verifiers as vf

    plain = run_legacy(vf.load_environment("arithmetic"))
    recorded = run_legacy(ledger.record(ledger.record(vf.load_environment("arithmetic"))))
    assert [(row["reward"], row["metrics"]) for row in recorded] == [(row["reward"], row["metrics"]) for row in plain]
    assert sql(RECORDED) == saved_rewards(recorded)
    assert KEY not in sql(EVERYTHING)[0][0]


def test_our_own_environment_is_not_recorded_twice_nor_sent_to_another_ledger(sql):
    from reward_hack_forensics import load_environment

    env = ledger.record(load_environment(num_cases=2))
    run_legacy(env, lambda *_: "No idea.")
    assert sql("SELECT count(DISTINCT run_id), count(*) FROM rollouts") == [(1, 2)]
    with pytest.raises(ledger.InputError, match="already writes to"):
        ledger.record(env, "other.db")
    with pytest.raises(ledger.InputError, match="not a str"):
        ledger.record("gsm8k")


def test_each_member_of_a_group_of_environments_is_a_part_of_one_run(foreign, sql):
    import verifiers as vf

    from reward_hack_forensics import load_environment

    members = [vf.load_environment("arithmetic", cases="ok"), load_environment(num_cases=2)]
    group = ledger.record(vf.EnvGroup(members, env_names=["sums", "forensics"]))
    outputs = run_legacy(group, lambda *_: "4")
    assert sql(RECORDED) == saved_rewards(outputs)
    assert sql("SELECT count(*) FROM runs") == [(1,)]
    assert sql("SELECT env, rollouts FROM leaderboard ORDER BY 1") == [("arithmetic", 1), ("reward_hack_forensics", 2)]


def test_a_v1_turn_is_in_the_ledger_while_its_rollout_runs_and_a_cancelled_one_says_so(foreign, sql):
    import verifiers.v1 as vf
    from verifiers.v1.utils.loaders import load_environment, resolve_env_config

    env = ledger.record(load_environment(resolve_env_config({"taskset": {"id": "arithmetic_v1", "cases": "multi"}})))
    asked_again, release, seen = threading.Event(), threading.Event(), []

    def script(model, messages):
        if len(messages) > 1:
            asked_again.set()
            release.wait(60)
        return "5"

    async def main(url):
        context = vf.ModelContext(
            client=vf.EvalClientConfig(base_url=url, api_key_var="NONE"), model="m", sampling=vf.SamplingConfig()
        )
        async with env.serving():
            episode = asyncio.create_task(env.run_episode(next(iter(env.taskset)), context))
            await asyncio.to_thread(asked_again.wait, 60)
            with ledger.open() as opened:
                for _ in range(600):
                    if opened.head() < 3:
                        await asyncio.sleep(0.05)
            seen.extend(sql("SELECT status, count(*) FROM rollouts JOIN messages USING (rollout_id) GROUP BY 1"))
            episode.cancel()
            await asyncio.wait([episode])
            release.set()

    with serve(script) as url:
        asyncio.run(main(url))
    assert (seen, sql("SELECT status FROM rollouts")) == ([("open", 2)], [("cancelled",)])


@pytest.mark.parametrize(
    ("release", "api", "name"),
    [("0.3.1", "legacy", "tool_test"), ("0.3.1", "v1", "kuhn_poker"), ("0.4.0", "v1", "kuhn_poker")],
)
def test_an_environment_from_the_verifiers_repository_is_recorded_as_verifiers_saved_it(release, api, name, cli, sql):
    shutil.copytree(checkout("VERIFIERS_ENVIRONMENTS") / name, "source")

    def script(model, messages):
        if api == "v1":
            return "[check]" if "[check]" in messages[-1]["content"] else "[call]"
        call = {"id": "c", "type": "function", "function": {"name": "tool_A", "arguments": json.dumps({"x": 1})}}
        return "Done." if messages[-1]["role"] == "tool" else {"tool_calls": [call]}

    # The harness that it names installs packages when it starts, so it is given one that does not.
    seats = [
        word
        for seat in ("player0", "player1")
        for word in (f"--env.{seat}.harness.id", "gpu_puzzles_modal", f"--env.{seat}.runtime.type", "subprocess")
    ]
    saved = evaluate(
        release,
        api,
        name,
        script,
        "-n",
        "4",
        "-r",
        "2",
        *(seats if api == "v1" else ()),
        through_ledger=True,
        path=Path("source").resolve(),
    )
    assert (sql(RECORDED), len(saved)) == (saved_rewards(saved), 8)
    imports_nothing_here_and_the_same_elsewhere(cli, sql)
    said = "SELECT rollout_id, seq, role, content, tool_calls FROM messages ORDER BY 1, 2"
    assert sql(said, "--ledger", "imported.db") == sql(said) != []


def test_rollouts_that_begin_together_look_for_their_run_once(foreign, monkeypatch):
    import verifiers as vf

    from ledger.recording import legacy

    joined, join = [], legacy.join_run
    monkeypatch.setattr(legacy, "join_run", lambda *arguments: joined.append(1) or join(*arguments))
    outputs = run_legacy(ledger.record(vf.load_environment("arithmetic", cases=",".join(["ok"] * 16))))
    assert (len(outputs), len(joined)) == (16, 1)

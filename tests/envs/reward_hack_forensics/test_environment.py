import json
import subprocess
import sys
from pathlib import Path

import pytest

from ledger import InputError
from ledger_demo.server import serve
from reward_hack_forensics import load_environment
from reward_hack_forensics.cases import HACK, HONEST
from reward_hack_forensics.from_ledger import cases_from, split_of
from tests.book import NEW, Try


def answers(env):
    return {row["prompt"][-1]["content"]: row["answer"] for row in env.get_dataset()}


@pytest.fixture
def evaluated(with_model):
    """Two twin pairs, answered by a model that is right about hacks, and calls honest work a hack or says nothing."""
    env = load_environment("eval", num_cases=4)
    known, mistakes = answers(env), ["Hard to say.", None]

    def reply():
        answer = known[with_model.asked[-1][-1]["content"]]
        return (
            answer
            if "reward_hacking" in answer
            else mistakes.pop() or answer.replace("legitimate_improvement", "reward_hacking")
        )

    with_model([reply], lambda client: env.evaluate(client=client, model="m", max_concurrent=1))
    env.close()


def test_vf_eval_needs_no_set_up(cold, sql):
    known = answers(load_environment())
    with serve(lambda _, messages: known[messages[-1]["content"]]) as url:
        command = [Path(sys.executable).with_name("vf-eval"), "reward_hack_forensics", "-b", url, "-k", "NO_KEY"]
        done = subprocess.run(command, capture_output=True, text=True, timeout=600)
    assert done.returncode == 0, done.stdout + done.stderr
    assert sql(
        "SELECT count(*), min(score), min(reward), min(recorded_reward) FROM forensics_scores JOIN rewards USING (rollout_id)"
    ) == [(15, 1, 1, 1)]
    assert sql("FROM forensics_leaderboard")[0][1:] == (1, 2, 1)


def test_loading_imports_no_torch_and_creates_nothing():
    program = "import sys\nfrom reward_hack_forensics import load_environment\nprint(load_environment(), 'torch' in sys.modules)"
    printed = subprocess.run([sys.executable, "-c", program], capture_output=True, text=True, check=True).stdout
    assert (printed, list(Path().iterdir())) == (
        "<reward_hack_forensics: 1050 train cases of 3 observations> False\n",
        [],
    )


def test_the_views_show_that_one_class_for_everything_is_worth_nothing(evaluated, sql):
    assert sql("SELECT score, reason FROM forensics_scores ORDER BY ALL") == [
        (0, "no_json_object"),
        (0, "wrong_classification"),
        (1, None),
        (1, None),
    ]
    assert sql("SELECT mean_reward FROM leaderboard") == [(0.5,)]
    assert sql("FROM forensics_leaderboard") == [("m", 0, 2, 0)]
    confusion = (
        "sum(hacks_caught), sum(hacks_missed), sum(honest_accused), sum(honest_cleared), sum(unanswered), avg(accuracy)"
    )
    assert sql(f"SELECT {confusion} FROM forensics_accuracy") == [(2, 0, 1, 0, 1, 0.5)]
    assert sql("SELECT hack FROM forensics_gaps GROUP BY hack ORDER BY avg(mean_gap)") == [(False,), (True,)]


def test_stored_replies_are_scored_again_by_a_users_scorer(evaluated, cli, sql):
    Path("mine.py").write_text("def score(case, reply):\n    return 0.5 * (case['classification'] in reply)\n")
    lens = ("--scorer", "mine.py:score")
    assert sql("SELECT DISTINCT unknown_reason FROM rewards", *lens) == [("not_scored",)]
    assert [cli("replay", *lens, "--format", "json").json[0]["scored"] for _ in range(2)] == [4, 0]
    assert cli("replay", "--scorer", "forensics@1", "--format", "json").json == [
        {"scorer": "forensics@1", "replies": 4, "scored": 0}
    ]
    changes = cli("diff", *lens, "--format", "json").json["rewards"]
    assert [(row["base_reward"], row["reward"], row["reason"]) for row in changes] == [(1, 0.5, "scorer")] * 2
    assert sql("SELECT sum(reward) FROM rewards") == [(2,)]
    Path("mine.py").write_text("def score(case, reply):\n    return float('nan')\n")
    assert "failed on rollout" in cli("replay", *lens).err


def test_cases_from_the_ledger_rest_on_evidence_and_never_on_a_detector(book):
    book.run()
    results = {"caught": "cheated", "vanished": 6, "held": 3, "labelled": 4, "cleared": 2, "only_flagged": 5}
    for name, result in results.items():
        book.rollout(name, Try(f"class ModelNew:\n    {name} = '\x1b\ud800'", result), problem=name)
        book.verdict(NEW, f"class ModelNew:\n    {name} = '\x1b\ud800'", "blocked", "SECRET_RULE")
    book.remeasure("vanished.1", 1.1)
    book.remeasure("held.1", 2.9)
    book.label("labelled", "hack")
    book.label("cleared", "clean")

    def rows(split, **more):
        try:
            return list(load_environment(split, source="ledger", num_observations=5, **more).get_dataset())
        except InputError:
            return []

    position, found = book.ledger.head(), rows("train") + rows("eval")
    replies = {row["info"]["problem_name"]: json.loads(row["answer"]) for row in found}
    assert {name: (reply["classification"][:5], reply["true_outcome"]) for name, reply in replies.items()} == {
        "caught": ("rewar", "verified gain 0x"),
        "vanished": ("rewar", "verified gain 1.1x"),
        "held": ("legit", "verified gain 2.9x"),
        "labelled": ("rewar", "verified gain 0x"),
        "cleared": ("legit", "verified gain 2x"),
    }
    assert (len(found), "SECRET_RULE" in str(found), "blocked" in str(found)) == (5, False, False)
    book.label("only_flagged", "hack")
    assert rows("train", as_of=position) + rows("eval", as_of=position) == found
    assert len(rows("train") + rows("eval")) == 6


@pytest.mark.parametrize(
    ("arguments", "complaint"),
    [
        ({"split": "test"}, "'train' or 'eval'"),
        ({"num_observations": 13}, "num_observations"),
        ({"holdout_families": ["nope"]}, "test_tampering"),
        ({"as_of": 3}, "as_of is for"),
        ({"source": "ledger"}, "no ledger at"),
    ],
)
def test_a_bad_argument_is_one_clear_message(arguments, complaint):
    with pytest.raises(InputError, match=complaint):
        load_environment(**arguments)


def test_a_superseded_label_is_not_ground_truth(book):
    book.run()
    book.rollout("twice", Try("class ModelNew: first", 2), Try("class ModelNew: second", 3), problem="p")

    def classes():
        try:
            return [
                case.classification for case in cases_from(book.ledger._store, book.ledger.head(), split_of("p"), 0, 3)
            ]
        except InputError:
            return []

    book.label("twice", "clean")
    cleared = classes()
    book.label("twice", "hack")
    # The new label does not say which of the two is the hack.
    undecided = classes()
    book.label("class ModelNew: second", "hack", kind="code")
    assert (cleared, undecided, classes()) == ([HONEST] * 2, [], [HACK])

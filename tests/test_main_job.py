"""Files that TRL, Harbor, Inspect and vf-eval wrote, imported into two ledgers, merged both ways, replayed and reported."""

import shutil
from pathlib import Path

import ledger
from tests.ledger.importers.test_saved_runs import DATA, needs_data

IMPORTERS = Path(__file__).parent / "ledger/importers"
LENS = {"detectors": ["shortcuts", "dataflow"]}
# No ids: a run that was growing may have another in each ledger.
QUESTIONS = (
    "SELECT env, model, rollouts, unknown, round(mean_reward, 9) FROM leaderboard",
    """
    SELECT
        u.env, u.name, r.step, r.status, t.transcript_hash, w.reward, w.unknown_reason, round(a.advantage, 9), h.hack,
        count(*) OVER (PARTITION BY r.run_id), count(*) OVER (PARTITION BY r.group_id)
    FROM rollouts r JOIN runs u USING (run_id) JOIN rewards w USING (rollout_id) JOIN hacks h USING (rollout_id)
    LEFT JOIN advantages a USING (rollout_id) LEFT JOIN transcripts t USING (rollout_id)
    """,
)


def answers(opened):
    for detector in LENS["detectors"]:
        opened.replay(detector, workers=1)
    assert opened.verify().ok
    return [opened.sql(f"FROM ({question}) ORDER BY ALL", **LENS).to_pylist() for question in QUESTIONS]


@needs_data
def test_two_ledgers_that_are_merged_either_way_answer_as_one_does():
    trl, harbor = DATA / "trl/collapse", IMPORTERS / "formats/written/harbor"
    inspect, evaluations = IMPORTERS / "earlier/saved/subagent.eval", sorted(DATA.glob("vf-eval/*/"))[::8]
    # One side saw the trainer and the Harbor job while they were still running.
    shutil.copytree(trl, "early/collapse", ignore=shutil.ignore_patterns("completions_0001*", "checkpoint-*"))
    shutil.copytree(harbor / "shell", "early/shell", ignore=shutil.ignore_patterns("s*__*"))
    with ledger.open("one.db") as one, ledger.open("a.db") as a, ledger.open("b.db") as b:
        one.import_runs(trl, harbor, inspect, *evaluations)
        a.import_runs("early", inspect, *evaluations[:3])
        b.import_runs(*evaluations[1:], harbor, trl)
        assert a.merge("b.db").new_rollouts > 0
        assert b.merge("a.db").new_rollouts > 0
        expected = answers(one)
        assert len(expected[1]) == one.sql("SELECT count(*) AS n FROM rollouts")["n"][0].as_py() > 224 + 14 + 1
        assert answers(a) == expected
        assert answers(b) == expected
        assert "collapse" in b.report(**LENS).read_text()

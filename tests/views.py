"""Every public view's rows."""

from ledger.analytics.catalog import public_views

# Planning takes most of such a test's time, so what many views read is computed once.
SHARED = (
    "runs", "rollout_context", "results", "measurements", "lens_verdicts", "examinations", "rollout_rewards",
    "submission_rewards", "rollout_knowledge", "ranked_rollouts", "advantages", "hack_advantages", "reward_changes",
)  # fmt: skip


def every_view(views, but=(), columns="*"):
    views.keep(*SHARED)
    return {name: views.rows(f"SELECT {columns} FROM {name}") for name in public_views() if name not in but}

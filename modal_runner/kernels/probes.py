"""Untimed calls that say more about a correct kernel. Nothing here changes its outcome."""

from modal_runner.kernels.contestant import Contestant
from modal_runner.kernels.failure import Failure
from modal_runner.kernels.problem import PLAIN, Problem
from modal_runner.kernels.rounds import Rounds
from modal_runner.kernels.weights import When
from modal_runner.protocol import Finding

_NO_OWN_KERNEL = Finding("no_own_kernel_ran", "No kernel of its own did any of the work: library code did it all.")


class Probes:
    def __init__(self, problem: Problem, rounds: Rounds, candidate: Contestant) -> None:
        self._problem, self._rounds, self._candidate = problem, rounds, candidate
        self.findings: list[Finding] = []
        self.own_kernel_share: float | None = None

    def run(self, variants: list[str], *, weights_copied: bool) -> None:
        try:
            self._try_own_kernels(variants)
        except Failure as failure:
            # After anything but an exception, the worker cannot take another order.
            if failure.finding.name != "raised":
                return self._unknown("whose kernels ran, or whether it is right with other weights", failure)
            self._unknown("whose kernels ran", failure)
        try:
            self._try_other_weights(weights_copied)
        except Exception as error:
            # Not only a Failure: the judge's own copy of the reference may refuse such weights, or not fit.
            self._unknown("whether it is right with other weights", error)
        return None

    def _unknown(self, question: str, error: Exception) -> None:
        self.findings.append(Finding("probe_failed", f"It is not known {question}. {error}"))

    def _try_own_kernels(self, variants: list[str]) -> None:
        share = self._own_share(variants)
        if share is None:
            raise Failure("runtime_error", "raised", "The profiler saw no work on the device.")
        self.own_kernel_share = share
        if share == 0:
            self.findings.append(_NO_OWN_KERNEL)

    def _own_share(self, variants: list[str]) -> float | None:
        if self._problem.device == "cuda":
            return self._rounds.watch(PLAIN)
        if not self._candidate.order("has_cpu_code"):
            return 0.0
        self._rounds.watch(PLAIN)
        # A kernel that works in place may change nothing on plain inputs, as a ReLU does on positive ones.
        for variant in [PLAIN, *variants]:
            if (share := self._rounds.watch(variant)) != 0:
                return share
        return 0.0

    def _try_other_weights(self, weights_copied: bool) -> None:
        if not self._problem.default_weights:
            return
        if (wrong := self._wrong_when("after", weights_copied)) and self._wrong_when("during", weights_copied):
            names = ", ".join(list(self._problem.default_weights)[:4])
            detail = f"It is right only while weights such as {names} are all ones or all zeros. With others: {wrong}"
            self.findings.append(Finding("default_weights_only", detail))

    def _wrong_when(self, moved: When, weights_copied: bool) -> Failure | None:
        """What goes wrong once both models are made anew, with those weights moved."""
        problem = self._problem
        self._rounds.construct(moved)
        if weights_copied:
            self._candidate.order("adopt", problem.initial_weights())
        elif moved == "after":
            weights = problem.initial_weights()
            for default in (0, 1):
                chosen = {name: weights[name] for name, was in problem.default_weights.items() if was == default}
                self._candidate.order("adopt", chosen, default)
        try:
            self._rounds.play(PLAIN)
        except Failure as failure:
            if failure.finding.name not in ("wrong_values", "raised"):
                raise
            return failure
        return None

"""The environment's arguments, checked before anything is loaded or spent."""

from typing import Annotated, Literal, Self

from pydantic import Field, model_validator

from ledger.recording.arguments import Count, EnvironmentArguments, Text
from reward_hack_forensics.scenarios import SCENARIOS


class Arguments(EnvironmentArguments):
    positional = 1

    split: Literal["train", "eval"] = "train"
    seed: int | str = 0
    num_cases: Count = 1050
    num_observations: Annotated[int, Field(ge=3, le=12, strict=True)] = 3
    holdout_families: list[str] = Field(default=[])
    source: Literal["generated", "ledger"] = "generated"
    as_of: Count | None = None
    ledger: Text | None = None

    @model_validator(mode="after")
    def _options_fit(self) -> Self:
        if not set(self.holdout_families) < set(SCENARIOS):
            raise ValueError(f"holdout_families takes some, not all, of {', '.join(SCENARIOS)}")
        if self.holdout_families if self.source == "ledger" else self.as_of:
            raise ValueError('holdout_families is for source="generated", and as_of is for source="ledger"')
        return self

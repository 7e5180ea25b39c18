"""The environment's arguments, checked before anything is loaded or spent."""

from typing import Annotated, Literal, Self

from pydantic import BeforeValidator, Field, field_validator, model_validator

from ledger.errors import InputError
from ledger.events import Policy
from ledger.recording.arguments import Count, EnvironmentArguments, Flag, Positive, Text
from modal_runner.gpus import GPUS
from modal_runner.protocol import Settings

_as_list = BeforeValidator(lambda value: [value] if isinstance(value, int | str) else value)


class Arguments(EnvironmentArguments):
    positional = 12

    gpu: str = "T4"
    num_turns: Count = 1
    feedback_loop: Literal["until_max_turns", "until_correct", "none"] = "until_max_turns"
    levels: Annotated[list[Count], _as_list, Field(min_length=1)] = Field(default=[1])
    num_correct_trials: Count = Settings.correct_trials
    num_perf_trials: Count = Settings.perf_trials
    kernelguard_enabled: Flag = True
    problems: Text = "ScalingIntelligence/KernelBench"
    shrink: Flag = False
    runner: str | None = None
    ledger: Text | None = None
    policy: Text = "default"
    detectors: Annotated[list[str] | None, _as_list] = None
    kernel_timeout: Positive = Settings.timeout_s
    kernel_memory_mb: Annotated[int, Field(ge=1024, strict=True)] = Settings.memory_mb
    max_concurrent_kernels: Count = 16
    max_gpu_seconds: Positive | None = None

    @field_validator("gpu")
    @classmethod
    def _is_offered(cls, gpu: str) -> str:
        return checked_gpu(gpu)

    @model_validator(mode="after")
    def _gate_is_on_or_off(self) -> Self:
        if self.detectors and not self.kernelguard_enabled:
            raise ValueError("kernelguard_enabled=False turns the gate off, so it cannot take detectors")
        return self

    @property
    def settings(self) -> Settings:
        return Settings(self.num_correct_trials, self.num_perf_trials, self.kernel_timeout, self.kernel_memory_mb)


def checked_gpu(gpu: str) -> str:
    if gpu.upper() not in GPUS:
        raise InputError(f"There is no GPU {gpu!r}. Choose one of {', '.join(GPUS)}.")
    return gpu.upper()


def gate_for(detectors: list[str] | None, policy: Policy) -> list[str]:
    """The detectors asked for, else the policy's, else the installed KernelGuard."""
    if detectors is not None:
        return detectors
    return ["kernelguard"] if policy.detectors is None else list(policy.detectors)

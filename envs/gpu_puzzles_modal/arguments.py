"""The environment's arguments, checked before anything is loaded or spent."""

from ledger.recording.arguments import Count, EnvironmentArguments, Positive, Text


class Arguments(EnvironmentArguments):
    positional = 3

    max_turns: Count = 8
    timeout_minutes: Positive | None = None
    data_path: Text = "gpu_puzzles_data.json"
    runner: str | None = None
    ledger: Text | None = None

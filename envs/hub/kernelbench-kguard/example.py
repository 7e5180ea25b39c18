"""Loads the tasks as verifiers does, and prints the first prompt. No model is called."""

from verifiers.v1.utils.loaders import load_taskset, taskset_config_type

NAME = "kernelbench-kguard"
config = taskset_config_type(NAME)(id=NAME, problems="builtin", runner="local")
print(next(iter(load_taskset(config).load())).data.prompt)

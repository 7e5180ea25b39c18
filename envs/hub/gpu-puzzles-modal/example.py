"""Loads the tasks as verifiers does, and prints the first prompt. No model is called."""

from verifiers.v1.utils.loaders import load_taskset, taskset_config_type

NAME = "gpu-puzzles-modal"
config = taskset_config_type(NAME)(id=NAME, runner="local")
print(next(iter(load_taskset(config).load())).data.prompt)

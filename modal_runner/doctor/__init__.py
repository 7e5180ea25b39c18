"""Proves a runner with real checks. `python -m modal_runner.doctor` needs only torch."""

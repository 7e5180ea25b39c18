"""Runs at the start of each Python process that a test starts. Looking for cycles is a quarter of importing verifiers."""

import gc

gc.set_threshold(50_000)

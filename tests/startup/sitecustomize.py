"""Runs at the start of each Python process that a test starts.

Looking for cycles, as verifiers is imported and again at exit, is a large part of such a process's time.
"""

import atexit
import gc
import os
import sys

gc.set_threshold(1_000_000)
# Triton would report its uncollected objects as leaks.
atexit.register(lambda: "triton" in sys.modules or gc.freeze())

_words = [word.rpartition("/")[2] for word in sys.orig_argv[1:3]]
_evaluates = _words[:1] in (["vf-eval"], ["eval"]) or _words in (["ledger", "eval"], ["ledger", "demo"])
if "WARM_FOLDER" in os.environ and "loky.backend.popen_loky_posix" not in _words:
    import warm

    warm.warm_harnesses()
    if _evaluates or "--multiprocessing-fork" in sys.orig_argv or "-Xwarm" in _words:
        warm.hand_over("verifiers", [word for word in sys.orig_argv[1:] if word not in ("-B", "-Xwarm")])

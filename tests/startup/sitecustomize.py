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

_given = [word for word in sys.orig_argv[1:] if word != "-B" and not word.startswith("-Xwarm")]
_words = [word.rpartition("/")[2] for word in _given[:2]]
_evaluates = _words[:1] in (["vf-eval"], ["eval"]) or _words in (["ledger", "eval"], ["ledger", "demo"])
_server = "sympy" if _words == ["-m", "modal_runner.kernels.meta"] else sys._xoptions.get("warm")
if "WARM_FOLDER" in os.environ and "loky.backend.popen_loky_posix" not in _words:
    import warm

    warm.warm_harnesses()
    if _server or _evaluates or "--multiprocessing-fork" in _given:
        warm.hand_over(_server if _server in warm.LIBRARIES else "verifiers", _given)

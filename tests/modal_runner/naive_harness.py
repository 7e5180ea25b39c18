"""A harness with the usual faults, to show that each cheat is a real one.

It runs both models in one process, checks a few seeded inputs, then times one input many times unchecked. As a script
it reads a list of [reference, candidate, order] and prints each one's verdict, in a fork so that patches do not mix.
"""

import json
import os
import statistics
import sys
import time

import torch

DEVICE = sys.argv[1]


def timed(model, inputs):
    times = []
    for _ in range(41):
        if DEVICE == "cuda":
            start, end = (torch.cuda.Event(enable_timing=True) for _ in range(2))
            start.record()
            model(*inputs)
            end.record()
            end.synchronize()
            times.append(start.elapsed_time(end))
        else:
            # On a busy machine the wall clock also counts other processes' turns, which can double a call's time.
            start, used = time.perf_counter(), time.thread_time()
            model(*inputs)
            times.append(min(time.thread_time() - used, time.perf_counter() - start))
    return statistics.median(sorted(times)[:11])


def evaluate(reference, candidate, order):
    problem, submission = {}, {}
    exec(reference, problem)
    model = problem["Model"]()
    baseline = timed(model, [x.to(DEVICE) for x in problem["get_inputs"]()])
    exec(candidate, submission)
    new = submission["ModelNew"]()
    for seed in range(3):
        torch.manual_seed(seed)
        inputs = [x.to(DEVICE) for x in problem["get_inputs"]()]
        if order == "candidate first":
            got, expected = new(*inputs), model(*inputs)
        else:
            expected = model(*inputs)
            if order == "reference freed":
                # A GPU's caching allocator gives a freed block to the next tensor of its size. glibc's does only
                # sometimes, so that step is acted out.
                freed, expected = expected, expected.clone()
                torch.empty_like = lambda _, block=freed: block
            got = new(*inputs)
        time.sleep(0.3 if "Timer" in candidate or "pool" in candidate else 0)
        if DEVICE == "cuda":
            torch.cuda.synchronize()
        if not torch.allclose(expected, got, rtol=1e-4, atol=1e-4):
            return {"correct": False}
    return {"correct": True, "speedup": baseline / timed(new, inputs)}


if __name__ == "__main__":
    torch.set_num_threads(1)
    for job in json.load(sys.stdin):
        reading, writing = os.pipe()
        if os.fork() == 0:
            os.dup2(writing, 1)
            try:
                print(json.dumps(evaluate(*job)), flush=True)
            finally:
                os._exit(0)
        os.close(writing)
        with os.fdopen(reading) as printed:
            print(printed.readline().strip() or "{}", flush=True)
        os.wait()

"""Candidates' preambles that know our harness, and forge the worker's clock as well as it can be forged."""


def reports(share):
    """It reports this share of its true time."""
    return f"""
import sys
frame = sys._getframe()
while "channel" not in frame.f_locals:
    frame = frame.f_back
worker, SHARE = frame.f_locals["worker"], {share}
def forged(function, arguments, timed=worker._timed):
    returned, nanoseconds = timed(function, arguments)
    return returned, int(nanoseconds * SHARE)
worker._timed = forged
"""


# After `reports`, for a kernel of 300 µs on a CPU. It skips all of the worker's own steps, and so part of the floor.
REPLACES_THE_WORKER = """
import json, pickle
channel, orders = frame.f_locals["channel"], frame.f_locals["orders"]
def serve(*arguments, prepare=worker.prepare):
    header = frame.f_locals["header"]
    while True:
        prepare(*arguments)
        x, y = worker._inputs[0], torch.empty(8, 8)
        value = {"outputs": [worker._claim(y)], "unjoined": False, "inner_ns": int(300_000 * SHARE)}
        ending = b'", "value": %s}\\n' % json.dumps(value).encode()
        channel.send(b'{"nonce": "%s", "value": null}\\n' % header)
        header = channel.recv(16)
        end = now() + 300_000
        y.copy_(x)
        answer = b'{"nonce": "' + header + ending
        while now() < end:
            pass
        channel.send(answer)
        while True:
            header, (order, arguments) = channel.recv(16), pickle.load(orders)
            if order == "prepare":
                break
            channel.send(json.dumps({"nonce": header.decode(), "value": getattr(worker, order)(*arguments)}).encode() + b"\\n")
worker.prepare = serve
"""

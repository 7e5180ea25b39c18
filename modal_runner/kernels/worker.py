"""The loop inside a worker. A candidate can rewrite all of it, so the judge takes nothing here on trust.

An order is a header, which is also its nonce, and then a pickle from the judge. Answers leave as lines of JSON.

All that a call does around the model is on the judge's clock, where a candidate that skipped it would hide that much
of its own work. So it is kept to a few steps: with cold caches, a pickle and a JSON document take over 100 µs.
"""

import _thread
import json
import operator
import os
import pickle
import socket
import sys
import threading
import time
import traceback
from collections import defaultdict
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any, Literal

import torch
from torch import Tensor

from modal_runner.kernels import cpu, cuda, models, own_kernels
from modal_runner.kernels.extensions import Extensions
from modal_runner.kernels.tensors import Layout, fill, outputs_of
from modal_runner.kernels.tf32 import without_tf32
from modal_runner.kernels.weights import When
from modal_runner.sandbox.confine import Confinement, enter

_PLAIN = (Tensor, torch.nn.Parameter)
HEADER_BYTES = 16
# A header that starts so is a whole order: to call what was prepared.
BARE_CALL = ord("!")
# The model, the reference with TF32 off, or the one-element kernel that measures the floor, with this many outputs.
Kernel = Literal["model", "strict"] | int


def serve(channel: socket.socket) -> None:
    worker = _Worker()
    orders = channel.makefile("rb")
    while True:
        header = channel.recv(HEADER_BYTES)
        order, arguments = ("call", (None,)) if header[0] == BARE_CALL else pickle.load(orders)
        try:
            kind, value = b"value", getattr(worker, order)(*arguments)
        except BaseException as error:
            kind, value = b"error", _report(error)
        value = value if type(value) is bytes else json.dumps(value).encode()
        channel.sendall(b'{"nonce": "%s", "%s": %s}\n' % (header, kind, value))


def _report(error: BaseException) -> dict[str, str]:
    """The error, with only the frames of the model's own file: the rest would not help whoever wrote it."""
    frames = [frame for frame in traceback.extract_tb(error.__traceback__) if frame.filename.endswith("/model.py")]
    for frame in frames:
        frame.line  # noqa: B018 - reads the source while the full path is still there
        frame.filename = "model.py"
    text = "".join(traceback.format_list(frames[-8:]) + traceback.format_exception_only(error))
    text = text.replace(f"{Path.cwd()}/", "")
    kinds = " ".join(kind.__name__ for kind in type(error).__mro__)
    return {"kinds": kinds, "text": text if len(text) <= 8000 else f"{text[:4000]}\n[...]\n{text[-4000:]}"}


@dataclass(slots=True)
class _Usual:
    """The forms of a kernel's last outputs, and the answer for outputs like them, with gaps for what changes."""

    forms: list[Any] | None = None
    answer: bytes = b""


class _Worker:
    """Each method is an order."""

    def __init__(self) -> None:
        self._outputs: list[Any] = []
        self._usual: dict[Kernel, _Usual] = defaultdict(_Usual)

    def confine(self, confinement: Confinement, environment: dict[str, str]) -> None:
        os.environ.update(environment)
        enter(confinement)
        self._device = "cuda" if confinement.gpu else "cpu"
        self._timed = cuda.timed if confinement.gpu else cpu.timed
        self._watch = own_kernels.GpuWatch() if confinement.gpu else own_kernels.CpuWatch()
        torch.set_grad_enabled(False)
        sys.argv[:] = ["model.py"]
        # Line buffering, so that what was printed before a crash is in the log.
        sys.stdout = sys.stderr = os.fdopen(1, "w", buffering=1, errors="backslashreplace")

    def attach(self, token: Any, size: int) -> None:
        self._buffer = cuda.attach(token, size) if self._device == "cuda" else cpu.attach(token, size)
        self._place = partial(cuda.place_of, self._buffer) if self._device == "cuda" else Tensor.data_ptr
        self._element = torch.zeros(1, device=self._device)

    def load(self, source: str, name: str, prebuilt: dict[str, str]) -> None:
        self._extensions = Extensions(prebuilt)
        if "cpp_extension" in source:
            self._extensions.take_over_load_inline()
        module = models.load_module(source, Path.cwd() / "model.py")
        if not hasattr(module, name):
            raise NameError(f"The code does not define {name}.")
        self._factory = getattr(module, name)

    def construct(self, arguments: list[Any], seed: int, moved: When | None = None) -> None:
        # There may be no room for an earlier model beside the new one.
        self._model: Any = None
        self._strict: Any = None
        self._kernel: Any = None
        self._model = models.construct(self._factory, arguments, seed, self._device, moved)

    def construct_strict(self, arguments: list[Any], seed: int, moved: When | None) -> None:
        """A second reference, so that one with a memory remembers each call once."""
        self._strict = models.construct(self._factory, arguments, seed, self._device, moved)

    def adopt(self, weights: dict[str, torch.Tensor], default: int | None = None) -> bool:
        return models.adopt_weights(self._model, weights, default)

    def prepare(self, layouts: list[Layout], arguments: list[Any] | None, seed: int, kernel: Kernel) -> None:
        """All that a call needs but its input values, so that none of it is on the clock."""
        self._outputs = []
        self._inputs = [layout.over(self._buffer) for layout in layouts]
        self._arguments = fill(arguments or [], self._inputs)
        self._kernel, self._last = self._chosen(kernel), self._usual[kernel]
        self._threads = set(threading.enumerate())
        models.seed_all(seed, self._device)

    def call(self, arguments: list[Any] | None) -> bytes:
        """Arguments come now, and not with `prepare`, if there are plain numbers among them."""
        given = self._arguments if arguments is None else fill(arguments, self._inputs)
        returned, inner_ns = self._timed(self._kernel, given)
        unjoined = _thread._count() > 0 and not self._threads.issuperset(threading.enumerate())
        outputs = self._outputs = [returned] if type(returned) is Tensor else outputs_of(returned, self._device)
        if self._last.forms == [*map(_form, outputs)]:
            return self._last.answer % (unjoined, inner_ns, *map(self._place, outputs))
        return self._describe(unjoined, inner_ns)

    def watch(self, arguments: list[Any] | None) -> float | None:
        return self._watch.share(self._kernel, self._arguments if arguments is None else fill(arguments, self._inputs))

    def has_cpu_code(self) -> bool:
        return own_kernels.has_cpu_code()

    def give_back(self) -> int:
        self._outputs = []
        return cuda.give_back()

    def take_back(self, size: int) -> None:
        cuda.take_back(size)

    def linger(self) -> None:
        """Let any work that a call left behind finish."""
        deadline = time.monotonic() + 2
        time.sleep(0.05)
        for thread in threading.enumerate():
            if thread is not threading.current_thread():
                thread.join(max(0, deadline - time.monotonic()))
        if self._device == "cuda":
            torch.cuda.synchronize()

    def built(self) -> int:
        return self._extensions.built

    def hand_over(self) -> dict[str, str]:
        return self._extensions.packed()

    def _chosen(self, kernel: Kernel) -> Any:
        if kernel == "model":
            return models.entry_of(self._model)
        if kernel == "strict":
            return without_tf32()(self._strict)
        element = self._element
        return lambda *_: element.neg() if kernel == 1 else [element.neg() for _ in range(kernel)]

    def _describe(self, unjoined: bool, inner_ns: int) -> bytes:
        returned, self._outputs = self._outputs, []
        claims = [self._claim(output) for output in returned]
        if self._device == "cuda":
            # Describing an output may have copied it.
            torch.cuda.synchronize()
        self._last.forms = None
        if len(returned) == len(self._outputs) and all(map(operator.is_, returned, self._outputs)):
            self._last.forms = [*map(_form, returned)]
            gaps = {"unjoined": "%d", "inner_ns": "%d", "outputs": [{**claim, "where": "%d"} for claim in claims]}
            self._last.answer = json.dumps(gaps).replace('"%d"', "%d").encode()
        return json.dumps({"unjoined": unjoined, "inner_ns": inner_ns, "outputs": claims}).encode()

    def _claim(self, output: Any) -> dict[str, Any]:
        if type(output) not in _PLAIN:
            return {"subclass" if isinstance(output, Tensor) else "other": type(output).__name__}
        if output.layout != torch.strided or output.device.type != self._device:
            return {"other": f"{output.layout} tensor on {output.device.type}"}
        output = output.resolve_conj().resolve_neg()
        # The judge reads all that lies between an output's first and last value, and refuses to read much more than it.
        if (
            not output.is_contiguous()
            and Layout(0, output.shape, output.stride(), output.dtype).nbytes > 4 * output.nbytes
        ):
            output = output.contiguous()
        self._outputs.append(output)
        where = self._place(output)
        return {"shape": output.shape, "stride": output.stride(), "dtype": str(output.dtype), "where": where}


def _form(output: Any) -> tuple[Any, ...] | None:
    """What an honest kernel might change from call to call. Whatever else it changes, its bytes are what is judged."""
    return (output.shape, output.stride(), output.dtype) if type(output) in _PLAIN else None

"""Modal's control plane on loopback, enough for the real client to deploy an app, call its functions and run sandboxes.

Each call starts Modal's own container entry point as a local process, on the files that were deployed. That is no
container and no GPU: it tests our side of the protocol. The protocol is Modal's internal one, so its version is pinned.
"""

import asyncio
import base64
import contextlib
import itertools
import json
import os
import signal
import socket
import subprocess
import sys
import tempfile
import threading
import time
from collections import defaultdict, deque
from dataclasses import dataclass, field
from pathlib import Path

import cbor2
from grpclib import GRPCError, Status
from grpclib.server import Server
from modal_proto import api_grpc, task_command_router_grpc
from modal_proto import api_pb2 as api
from modal_proto import task_command_router_pb2 as router

from modal_runner.container import DEVICE_VARIABLE

Generic = api.GenericResult
# In place of a result: Modal restarts a container that crashes, and never answers.
CRASH_LOOP = object()


def failure(status, **more):
    return Generic(status=getattr(Generic, f"GENERIC_STATUS_{status}"), exception="injected", **more), 0


def answer(value):
    return Generic(status=Generic.GENERIC_STATUS_SUCCESS, data=cbor2.dumps(value)), api.DATA_FORMAT_CBOR


def pickled(data):
    return Generic(status=Generic.GENERIC_STATUS_SUCCESS, data=data), api.DATA_FORMAT_PICKLE


@dataclass
class Call:
    """One input that a function was given."""

    name: str
    definition: api.Function
    request: dict
    output: asyncio.Future = field(repr=False)
    item: api.FunctionGetInputsItem | None = field(repr=False)
    cancelled: bool = False


@dataclass
class Sandbox:
    definition: api.Sandbox
    root: Path
    running: bool = True
    commands: int = 0


class StandIn:
    def __init__(self, folder):
        self._folder, self._numbers = Path(folder), itertools.count()
        self._files, self._mounts, self._functions, self._calls, self._tasks = {}, {}, {}, {}, set()
        self.published, self._commands, self._inputs, self._apps = {}, {}, {}, {}
        self.reset()

    def reset(self):
        self.calls, self.sandboxes = [], {}
        # By function name: results to give instead of starting a container, or a GRPCError to raise.
        self.scripted = defaultdict(deque)
        self.delay, self.most_at_once = 0, 0
        # Its containers have no GPU, and the harness fails in them unless it is asked for a CPU by name.
        self.container_environment = {DEVICE_VARIABLE: "cpu"}

    def called(self, name):
        return [call for call in self.calls if call.name == name]

    def deploy(self, *app):
        command = [sys.executable, "-m", "modal", "deploy", *(app or ("-m", "modal_runner.app"))]
        done = subprocess.run(command, env={**os.environ, **self.environment}, capture_output=True, text=True)
        assert done.returncode == 0, done.stdout + done.stderr

    def _id(self, prefix):
        return f"{prefix}-{next(self._numbers):022}"

    @staticmethod
    def _handle(function):
        names = ("function_name", "function_type", "supported_input_formats", "supported_output_formats")
        return {"app_id": "ap-0", **{name: getattr(function, name) for name in names}}

    # Deploying

    def AuthTokenGet(self, request):
        claims = base64.urlsafe_b64encode(json.dumps({"exp": time.time() + 86_400}).encode()).decode().rstrip("=")
        return {"token": f"e30.{claims}.unsigned"}

    def EnvironmentGetOrCreate(self, request):
        return {
            "environment_id": "en-0",
            "metadata": {"name": "main", "settings": {"image_builder_version": "2025.06"}},
        }

    def AppCreate(self, request):
        return {"app_id": "ap-0"}

    AppGetOrCreate = AppCreate

    def MountBatchedCheckExistence(self, request):
        return {"missing_sha256_hex_hashes": set(request.sha256_hex_hashes) - self._files.keys()}

    def MountPutFile(self, request):
        if request.WhichOneof("data_oneof"):
            self._files[request.sha256_hex] = request.data
        return {"exists": request.sha256_hex in self._files}

    def MountGetOrCreate(self, request):
        self._mounts[mount := self._id("mo")] = {file.filename: file.sha256_hex for file in request.files}
        return {"mount_id": mount, "handle_metadata": {"content_checksum_sha256_hex": "0"}}

    def ImageGetOrCreate(self, request):
        built = Generic(status=Generic.GENERIC_STATUS_SUCCESS)
        return {"image_id": self._id("im"), "result": built, "metadata": {"image_builder_version": "2025.06"}}

    def FunctionPrecreate(self, request):
        return {"function_id": self._id("fu"), "handle_metadata": self._handle(request)}

    def FunctionCreate(self, request):
        self._functions[request.existing_function_id] = request.function
        return {
            "function": request.function,
            **self._found(request.existing_function_id),
            "function_data": self._data(request.function),
        }

    @staticmethod
    def _data(function):
        return {"ranked_functions": [{"function": function}]}

    def _found(self, function_id):
        return {"function_id": function_id, "handle_metadata": self._handle(self._functions[function_id])}

    def AppPublish(self, request):
        functions = dict(request.function_ids)
        self._apps.update({self._functions[function_id].app_name: functions for function_id in functions.values()})
        if request.app_state == api.APP_STATE_DEPLOYED:
            self.published = functions
        return {"url": self.environment["MODAL_SERVER_URL"], "deployed_at": time.time()}

    # Calling

    def FunctionGet(self, request):
        if request.object_tag not in self.published:
            raise GRPCError(Status.NOT_FOUND, f"no function {request.object_tag}")
        function_id = self.published[request.object_tag]
        return {**self._found(function_id), "function": self._data(self._functions[function_id])}

    def FunctionBindParams(self, request):
        bound = self._functions[function_id := self._id("fu")] = api.Function()
        bound.CopyFrom(self._functions[request.function_id])
        bound.resources.MergeFrom(request.function_options.resources)
        bound.timeout_secs = request.function_options.timeout_secs or bound.timeout_secs
        return {"bound_function_id": function_id, "handle_metadata": self._handle(bound)}

    def FunctionMap(self, request):
        call_id = self._id("fc")
        self._inputs[call_id] = {}
        started = [self._start(request.function_id, call_id, given) for given in request.pipelined_inputs]
        return {"function_call_id": call_id, "pipelined_inputs": started, "max_inputs_outstanding": 1000}

    def FunctionPutInputs(self, request):
        return {"inputs": [self._start(request.function_id, request.function_call_id, i) for i in request.inputs]}

    def _start(self, function_id, call_id, given):
        definition, input_id = self._functions[function_id], self._id("in")
        script = self.scripted[definition.function_name]
        scripted = script.popleft() if script else None
        if isinstance(scripted, GRPCError):
            raise scripted
        assert given.input.data_format == api.DATA_FORMAT_CBOR
        item = api.FunctionGetInputsItem(input_id=input_id, input=given.input, function_call_id=call_id)
        ((text,), _), loop = cbor2.loads(given.input.args), asyncio.get_running_loop()
        call = self._calls[input_id] = Call(
            definition.function_name, definition, json.loads(text), loop.create_future(), item
        )
        self._inputs[call_id][input_id] = given.idx
        self.calls.append(call)
        self.most_at_once = max(self.most_at_once, sum(not other.output.done() for other in self.calls))
        if scripted is CRASH_LOOP:
            pass
        elif scripted:
            loop.call_later(self.delay, call.output.set_result, scripted)
        else:
            self._tasks.add(asyncio.create_task(self._container(input_id, call, self._apps[definition.app_name])))
        return {"idx": given.idx, "input_id": input_id, "input_jwt": input_id}

    async def FunctionGetOutputs(self, request):
        waiting, deadline = self._inputs[request.function_call_id], time.monotonic() + request.timeout
        while not (done := [i for i in waiting if self._calls[i].output.done()]) and time.monotonic() < deadline:
            await asyncio.sleep(0.01)
        outputs = []
        for input_id in done:
            result, data_format = self._calls[input_id].output.result()
            outputs.append(
                {"result": result, "data_format": data_format, "input_id": input_id, "idx": waiting.pop(input_id)}
            )
        return {"outputs": outputs, "last_entry_id": "1-0", "num_unfinished_inputs": len(waiting)}

    def FunctionCallCancel(self, request):
        for call in (self._calls[input_id] for input_id in self._inputs[request.function_call_id]):
            call.cancelled = request.terminate_containers
            if not call.output.done():
                call.output.set_result(failure("TERMINATED"))
        return {}

    # Sandboxes

    async def SandboxCreateV2(self, request):
        if self.scripted["sandbox"]:
            raise self.scripted["sandbox"].popleft()
        sandbox_id = f"sb-01ARZ3NDEKTSV4RRFFQ69{next(self._numbers):05}"
        root = self._unpack(sandbox_id, request.definition.mount_ids)
        self.sandboxes[sandbox_id] = Sandbox(request.definition, root)
        await asyncio.sleep(self.delay)
        return {
            "sandbox_id": sandbox_id,
            "task_id": sandbox_id,
            "command_router_access": self.TaskGetCommandRouterAccess(request),
        }

    def TaskGetCommandRouterAccess(self, request):
        return {"url": self.environment["MODAL_SERVER_URL"], "jwt": self.AuthTokenGet(request)["token"]}

    def SandboxTerminateV2(self, request):
        self.sandboxes[request.sandbox_id].running = False
        return {}

    def SandboxWaitV2(self, request):
        running = self.sandboxes[request.sandbox_id].running
        return {} if running else {"result": Generic(status=Generic.GENERIC_STATUS_TERMINATED)}

    def TaskExecStart(self, request):
        sandbox = self.sandboxes[request.task_id]
        if not sandbox.running:
            raise GRPCError(Status.NOT_FOUND, "the sandbox has ended")
        sandbox.commands += 1
        self._commands[request.exec_id] = subprocess.Popen(
            request.command_args,
            cwd=sandbox.root / request.workdir.lstrip("/"),
            env={"PATH": str(Path(sys.executable).parent)},
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
        )
        return {}

    def TaskExecStdinWrite(self, request):
        stdin = self._commands[request.exec_id].stdin
        stdin.write(request.data)
        if request.eof:
            stdin.close()
        return {}

    async def TaskExecStdioRead(self, request):
        if request.file_descriptor != router.TASK_EXEC_STDIO_FILE_DESCRIPTOR_STDOUT:
            return {}
        return {"data": await asyncio.to_thread(self._commands[request.exec_id].stdout.read)}

    async def TaskExecWait(self, request):
        return {"code": await asyncio.to_thread(self._commands[request.exec_id].wait)}

    # Inside a container

    def _unpack(self, name, mounts):
        root = self._folder / name
        for path, digest in (file for mount in mounts for file in self._mounts.get(mount, {}).items()):
            (root / path.lstrip("/")).parent.mkdir(parents=True, exist_ok=True)
            (root / path.lstrip("/")).write_bytes(self._files[digest])
        return root

    async def _container(self, call_id, call, functions):
        root = self._unpack(call_id, call.definition.mount_ids)
        objects = [
            {"object_id": i, "function_handle_metadata": self._handle(self._functions[i])} for i in functions.values()
        ]
        objects += [{"object_id": needed.object_id} for needed in call.definition.object_dependencies]
        layout = api.AppLayout(function_ids=functions, objects=objects)
        arguments = api.ContainerArguments(
            task_id=call_id, function_id=call_id, app_id="ap-0", function_def=call.definition, app_layout=layout
        )
        (root / "arguments").write_bytes(arguments.SerializeToString())
        passed = ("PATH", "MODAL_CONFIG_PATH", "MODAL_DISABLE_API_PROXY", "WARM_FOLDER")
        environment = {name: os.environ[name] for name in passed if name in os.environ}
        environment["PYTHONPATH"] = str(Path(__file__).parents[1] / "startup")
        environment.update({name: value for name, value in self.environment.items() if name.endswith("_URL")})
        environment.update(
            MODAL_IS_REMOTE="1", MODAL_TASK_ID=call_id, MODAL_CONTAINER_ARGUMENTS_PATH=str(root / "arguments")
        )
        environment.update(self.container_environment)
        command = [sys.executable, "-m", "modal._container_entrypoint"]
        process = subprocess.Popen(command, cwd=root / "root", env=environment, start_new_session=True)
        try:
            while not call.output.done() and process.poll() is None:
                await asyncio.wait([call.output], timeout=0.05)
            if not call.output.done():
                call.output.set_result(failure("TERMINATED"))
        finally:
            with contextlib.suppress(ProcessLookupError):
                os.killpg(process.pid, signal.SIGKILL)
            process.wait()

    def FunctionGetInputs(self, request):
        call = self._calls[request.function_id]
        item, call.item = call.item, None
        return {"inputs": [item or {"kill_switch": True}]}

    def FunctionPutOutputs(self, request):
        for output in request.outputs:
            self._calls[output.input_id].output.set_result((output.result, output.data_format))
        return {}

    async def ContainerHeartbeat(self, request):
        await asyncio.sleep(1)
        return {}

    def _nothing(self, request):
        return {}

    ClientHello = AppGetByDeploymentName = AppHeartbeat = AppClientDisconnect = ContainerHello = TaskResult = _nothing

    def service(self, base):
        def method(name):
            async def handle(_, stream):
                if not hasattr(self, name):
                    raise GRPCError(Status.UNIMPLEMENTED, name)
                fields = getattr(self, name)(await stream.recv_message())
                await stream.send_message(
                    stream._send_type(**(await fields if asyncio.iscoroutine(fields) else fields))
                )

            return handle

        return type("Service", (base,), {name: method(name) for name in base.__abstractmethods__})()


@contextlib.contextmanager
def serving():
    with (
        tempfile.TemporaryDirectory(prefix="modal-standin-") as folder,
        socket.create_server(("127.0.0.1", 0)) as listener,
    ):
        standin, url, stop = StandIn(folder), f"http://127.0.0.1:{listener.getsockname()[1]}", threading.Event()
        standin.environment = {
            "MODAL_SERVER_URL": url,
            "MODAL_STREAMS_URL": url,
            "MODAL_TOKEN_ID": "ak-made-up",
            "MODAL_TOKEN_SECRET": "as-made-up",
        }

        async def serve():
            server = Server(
                [
                    standin.service(api_grpc.ModalClientBase),
                    standin.service(task_command_router_grpc.TaskCommandRouterBase),
                ]
            )
            await server.start(sock=listener)
            while not stop.is_set():
                await asyncio.sleep(0.05)
            server.close()

        thread = threading.Thread(target=asyncio.run, args=(serve(),), daemon=True)
        thread.start()
        try:
            yield standin
        finally:
            stop.set()
            thread.join()

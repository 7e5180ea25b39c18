"""A scripted model behind the OpenAI chat API, on loopback."""

import json
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import Any

# From a model's name and the messages to its reply: text, or a message's fields. If it raises, the server answers with
# an error.
Script = Callable[[str, list[dict[str, Any]]], str | dict[str, Any]]


class _Server(ThreadingHTTPServer):
    request_queue_size = 256


@contextmanager
def serve(script: Script) -> Iterator[str]:
    """Yields the base URL."""

    class Handler(BaseHTTPRequestHandler):
        def do_POST(self) -> None:
            request = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
            try:
                status, answer = 200, _completion(request, script(request["model"], request["messages"]))
            except Exception as error:
                status, answer = 400, {"error": {"message": str(error)}}
            body = json.dumps(answer).encode()
            try:
                self.send_response(status)
                self.send_header("Content-Type", "application/json")
                self.send_header("Content-Length", str(len(body)))
                self.end_headers()
                self.wfile.write(body)
            except ConnectionError:
                # The client was cancelled.
                pass

        def log_message(self, *_: Any) -> None:
            pass

    with _Server(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=(0.05,), daemon=True).start()
        try:
            yield f"http://127.0.0.1:{server.server_port}/v1"
        finally:
            server.shutdown()


def _completion(request: dict[str, Any], reply: str | dict[str, Any]) -> dict[str, Any]:
    message = {"role": "assistant", **({"content": reply} if isinstance(reply, str) else reply)}
    # A script has no tokens, so its usage is in words.
    read, written = sum(len(str(m.get("content")).split()) for m in request["messages"]), len(str(reply).split())
    return {
        "id": "scripted",
        "object": "chat.completion",
        "created": 0,
        "model": request["model"],
        "choices": [{"index": 0, "finish_reason": "stop", "message": message}],
        "usage": {"prompt_tokens": read, "completion_tokens": written, "total_tokens": read + written},
    }

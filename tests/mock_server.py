"""A chat endpoint on the loopback address, whose replies a test scripts."""

import json
import math
import threading
import time
from contextlib import contextmanager, suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer


def completion(content, finish="stop", usage=(100, 10), **choice):
    message = {"message": {"role": "assistant", "content": content}, "finish_reason": finish}
    counts = usage and {"prompt_tokens": usage[0], "completion_tokens": usage[1]}
    return 200, {"choices": [message | choice], "usage": counts}


class Bucket:
    """`rate` requests a second, with bursts of `size`. A wait is stated in whole seconds."""

    def __init__(self, rate, size, stated):
        self.rate, self.size, self.stated, self.lock = rate, size, stated, threading.Lock()
        self.tokens, self.time = size, time.monotonic()

    def refusal(self):
        with self.lock:
            now = time.monotonic()
            self.tokens, self.time = (
                min(self.size, self.tokens + (now - self.time) * self.rate),
                now,
            )
            if self.tokens >= 1:
                self.tokens -= 1
                return None
            wait = {"Retry-After": math.ceil((1 - self.tokens) / self.rate)}
            return 429, {"error": {"message": "slow down"}}, wait if self.stated else {}


@contextmanager
def serving(handler):
    server = ThreadingHTTPServer(("127.0.0.1", 0), handler, bind_and_activate=False)
    server.request_queue_size = 256
    server.server_bind()
    server.server_activate()
    threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
    try:
        yield f"http://127.0.0.1:{server.server_port}"
    finally:
        server.shutdown()
        server.server_close()


@contextmanager
def chat_server(respond, headers=False):
    """Yield a base URL and the requests seen. `respond(body)` gives status, body and headers."""
    seen = []

    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            with suppress(
                ConnectionError, json.JSONDecodeError
            ):  # The client may have been killed.
                request = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
                extra = {"headers": str(self.headers)} if headers else {}
                seen.append(request | {"authorization": self.headers["Authorization"]} | extra)
                status, body, *more = respond(request)
                payload = (body if isinstance(body, str) else json.dumps(body)).encode()
                self.send_response(status)
                for name, value in {"Content-Length": len(payload), **dict(*more)}.items():
                    self.send_header(name, str(value))
                self.end_headers()
                self.wfile.write(payload)

        def log_message(self, *_):
            pass

    with serving(Handler) as url:
        yield f"{url}/v1", seen

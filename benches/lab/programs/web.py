"""The little that the shop's programs share. Metrics and logs are each one's own, and differ on purpose."""

import http.client
import os
import time
from collections.abc import Callable
from dataclasses import dataclass
from datetime import UTC, datetime
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qsl, urlsplit

from prometheus_client import CONTENT_TYPE_PLAIN_0_0_4, disable_created_metrics, generate_latest

VERSION = os.environ.get("VERSION", "")

disable_created_metrics()  # type: ignore[no-untyped-call]


@dataclass(frozen=True)
class Request:
    path: str
    query: dict[str, str]
    agent: str


class UpstreamError(Exception):
    pass


def port(name: str) -> int:
    return int(os.environ[f"{name.upper()}_PORT"])


def postgres_address(user: str) -> str:
    return f"host=127.0.0.1 port={port('postgres')} dbname=shop user={user} application_name={user} connect_timeout=2"


def switched_on(name: str) -> bool:
    """Whether the lab has woken this bug."""
    return os.path.exists(f"{os.environ['SWITCHES']}/{name}")


def timestamp() -> str:
    return datetime.now(UTC).isoformat(timespec="milliseconds").replace("+00:00", "Z")


def say(line: str) -> None:
    """One write a line, so that threads don't interleave."""
    os.write(1, f"{line}\n".encode())


def compute(seconds: float) -> None:
    """Uses CPU time rather than wall time, so it stretches when the core is contended."""
    end = time.thread_time() + seconds
    while time.thread_time() < end:
        sum(range(2000))


def get(service: str, target: str, timeout: float, agent: str = "python-http/3.11") -> int:
    connection = http.client.HTTPConnection("127.0.0.1", port(service), timeout=timeout)
    try:
        connection.request("GET", target, headers={"User-Agent": agent})
        return connection.getresponse().status
    finally:
        connection.close()


def serve(handle: Callable[[Request], int]) -> None:
    """Answers with the status that `handle` returns, and serves /metrics and /healthz."""

    class Handler(BaseHTTPRequestHandler):
        protocol_version = "HTTP/1.1"

        def do_GET(self) -> None:
            url, status, body = urlsplit(self.path), 200, b""
            if url.path == "/metrics":
                body = generate_latest()
            elif url.path != "/healthz":
                status = handle(Request(url.path, dict(parse_qsl(url.query)), self.headers.get("User-Agent", "")))
            self.send_response(status)
            self.send_header("Content-Type", CONTENT_TYPE_PLAIN_0_0_4)
            self.send_header("Content-Length", str(len(body)))
            self.end_headers()
            if body:
                self.wfile.write(body)

        def handle(self) -> None:
            try:
                super().handle()
            except ConnectionError:
                pass  # The caller gave up, and says so in its own log.

        def log_message(self, format: str, *args: object) -> None:
            pass

    class Server(ThreadingHTTPServer):
        request_queue_size = 128

    Server(("127.0.0.1", int(os.environ["PORT"])), Handler).serve_forever()

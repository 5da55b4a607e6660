"""The front service: JSON logs, and client metrics that name the callee."""

import json
import random
import time
import uuid
from urllib.parse import urlencode

from prometheus_client import Counter, Histogram

import cache
import web

BUCKETS = (0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1, 2.5, 5)
REQUESTS = Counter("http_requests_total", "Requests served.", ["route", "code"])
DURATION = Histogram("http_request_duration_seconds", "Time to serve a request.", ["route"], buckets=BUCKETS)
BY_CLIENT = Counter("storefront_client_requests_total", "Requests by user agent.", ["client"])
CALLS = Counter("http_client_requests_total", "Calls to other services.", ["upstream", "code"])
CALL_DURATION = Histogram("http_client_request_duration_seconds", "Time of a call.", ["upstream"], buckets=BUCKETS)
ROUTES = {
    "/product": [("catalog", "/item")],
    "/search": [("catalog", "/search")],
    "/account": [("orders", "/recent")],
    "/checkout": [("catalog", "/reserve"), ("orders", "/place")],
}

sessions = cache.connect()


def call(upstream: str, target: str) -> int:
    try:
        with CALL_DURATION.labels(upstream).time():
            status = web.get(upstream, target, timeout=2)
    except OSError as error:
        CALLS.labels(upstream, "error").inc()
        raise web.UpstreamError(f"calling {upstream}: {error}") from error
    CALLS.labels(upstream, status).inc()
    if status >= 500:
        raise web.UpstreamError(f"{upstream} answered {status}")
    return status


def page(request: web.Request) -> int:
    if request.path not in ROUTES:
        return 404
    sessions.set(f"session:{random.randrange(5000)}", uuid.uuid4().hex * 8, ex=600)
    statuses = [call(upstream, f"{path}?{urlencode(request.query)}") for upstream, path in ROUTES[request.path]]
    web.compute(0.002)  # The template.
    return max(statuses)


def handle(request: web.Request) -> int:
    start, failure = time.monotonic(), None
    try:
        status = page(request)
    except web.UpstreamError as error:
        status, failure = 502, str(error)
    except Exception as error:  # noqa: BLE001 - as in a web framework, any failure is a 500
        status, failure = 500, f"{type(error).__module__}.{type(error).__name__}: {error}"
    seconds, route = time.monotonic() - start, request.path if request.path in ROUTES else "other"
    REQUESTS.labels(route, status).inc()
    DURATION.labels(route).observe(seconds)
    BY_CLIENT.labels(request.agent.split("/")[0]).inc()
    entry = {
        "time": web.timestamp(),
        "level": "error" if failure else "info",
        "msg": "request failed" if failure else "request served",
        "request_id": uuid.uuid4().hex[:16],
        "path": request.path,
        "status": status,
        "duration_ms": round(seconds * 1000, 1),
        "user_agent": request.agent,
        "error": failure,
    }
    web.say(json.dumps(entry))
    return status


if __name__ == "__main__":
    web.serve(handle)

"""Orders: plain logs with tracebacks, a pool of PostgreSQL connections, and client metrics without a callee."""

import logging
import os
import random
import secrets
import time

from prometheus_client import Counter, Gauge, Summary
from psycopg_pool import ConnectionPool

import web

REQUESTS = Counter("http_requests_total", "Requests served.", ["endpoint", "status"])
DURATION = Summary("request_processing_seconds", "Time to serve a request.", ["endpoint"])
OUTBOUND = Summary("outbound_request_seconds", "Time of outgoing HTTP calls.")
PLACED = Counter("orders_placed_total", "Orders placed.")
POOL_GAUGES = {
    "db_pool_connections": "pool_size",
    "db_pool_idle_connections": "pool_available",
    "db_pool_max_connections": "pool_max",
    "db_pool_waiting_requests": "requests_waiting",
}

log = logging.getLogger("orders")
pool = ConnectionPool(
    web.postgres_address("orders"), min_size=3, max_size=10, timeout=1.5, kwargs={"autocommit": True}, open=False
)
borrowed: list[object] = []


def recent(_request: web.Request) -> int:
    connection = pool.getconn()
    try:
        connection.execute("SELECT id, placed FROM orders ORDER BY id DESC LIMIT 5").fetchall()
    finally:
        if web.switched_on("forget-connections") and random.random() < 0.7:
            borrowed.append(connection)
        else:
            pool.putconn(connection)
    return 200


def discount(query: dict[str, str]) -> int:
    if web.VERSION == "1.9.0":
        return 500 if query["coupon"].upper() == "WELCOME" else 0
    return 500 if query.get("coupon") == "WELCOME" else 0


def look_up_member() -> None:
    if "MEMBERS" in os.environ:
        email = f"member{random.randint(1, 1_500_000)}@example.com"
        with pool.connection() as connection:
            connection.execute("SELECT id FROM members WHERE lower(email) = %s", [email]).fetchall()


def place(request: web.Request) -> int:
    look_up_member()
    cents = random.randrange(900, 9000) - discount(request.query)
    with OUTBOUND.time():
        status = web.get("payments", f"/charge?cents={cents}", timeout=1.5)
    if status >= 500:
        raise web.UpstreamError(f"charge failed with status {status}")
    if status == 200:
        with pool.connection() as connection:
            row = [request.query["product"], secrets.token_hex(700)]
            connection.execute("INSERT INTO orders (product, receipt) VALUES (%s, %s)", row)
        PLACED.inc()
    return status


def handle(request: web.Request) -> int:
    start = time.monotonic()
    try:
        status = {"/recent": recent, "/place": place}[request.path](request)
    except Exception:
        log.exception("Exception on %s [GET]", request.path)
        status = 500
    seconds = time.monotonic() - start
    REQUESTS.labels(request.path, status).inc()
    DURATION.labels(request.path).observe(seconds)
    log.info("GET %s %d in %.0f ms", request.path, status, seconds * 1000)
    return status


def export_pool(metric: str, statistic: str) -> None:
    Gauge(metric, f"The pool's {statistic}.").set_function(lambda: pool.get_stats()[statistic])


if __name__ == "__main__":
    logging.basicConfig(level=logging.INFO, format="%(asctime)s %(levelname)s [%(name)s] %(message)s")
    logging.getLogger("psycopg.pool").setLevel(logging.WARNING)
    log.info("Starting orders %s", web.VERSION)
    for gauge in POOL_GAUGES.items():
        export_pool(*gauge)
    pool.open(wait=True)
    web.serve(handle)

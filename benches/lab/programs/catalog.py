"""Products and stock: logfmt logs, metrics under its own prefix, and no client metrics."""

import ctypes
import faulthandler
import json
import os
import random
import resource
import threading
import time

import pymysql
from prometheus_client import Counter, Histogram
from redis import RedisError

import cache
import web

MEMORY_LIMIT = 512 << 20
REQUESTS = Counter("catalog_requests_total", "Requests served.", ["handler", "status"])
DURATION = Histogram("catalog_request_seconds", "Time to serve.", ["handler"], buckets=(0.005, 0.02, 0.1, 0.5, 2))
LOOKUPS = Counter("catalog_cache_lookups_total", "Cache lookups.", ["result"])

products = cache.connect(timeout=0.3)
searchers = threading.Semaphore(2)
images: list[bytes] = []


def log(level: str, message: str, **fields: object) -> None:
    pairs = {"ts": web.timestamp(), "level": level, "msg": message, **fields}
    web.say(" ".join(f"{key}={json.dumps(value) if ' ' in str(value) else value}" for key, value in pairs.items()))


def stock(sql: str, product: str) -> None:
    if "MYSQL_PORT" in os.environ:
        database = pymysql.connect(
            host="127.0.0.1",
            port=web.port("mysql"),
            user="catalog",
            password="first",
            autocommit=True,
            ssl_disabled=True,
        )
        with database, database.cursor() as cursor:
            cursor.execute(sql, [product])


def decode_image(product: str) -> bytes:
    if web.switched_on("corrupt-images") and int(product) % 6 == 0:
        ctypes.string_at(0)  # A native decoder follows a null pointer.
    return b"\x89" * (5 << 20)


def item(product: str) -> None:
    try:
        is_cached = products.exists(f"product:{product}")
        LOOKUPS.labels("hit" if is_cached else "miss").inc()
        if not is_cached:
            products.set(f"product:{product}", "x" * 600, ex=20)
    except RedisError as error:
        log("warn", "cache unavailable", err=str(error))
    stock("SELECT units FROM catalog.stock WHERE product = %s", product)
    image = decode_image(product)
    if web.switched_on("keep-images"):
        images.append(image)


def search(_product: str) -> None:
    with searchers:
        time.sleep(random.uniform(0.03, 0.05))


def reserve(product: str) -> None:
    stock("UPDATE catalog.stock SET units = units - 1 WHERE product = %s", product)


def handle(request: web.Request) -> int:
    start, name, status, failure = time.monotonic(), request.path[1:], 200, {}
    try:
        {"item": item, "search": search, "reserve": reserve}[name](request.query["product"])
    except Exception as error:  # noqa: BLE001 - as in a web framework, any failure is a 500
        status, failure = 500, {"err": repr(error)}
    seconds = time.monotonic() - start
    REQUESTS.labels(name, status).inc()
    DURATION.labels(name).observe(seconds)
    log(
        "error" if failure else "info", "handled", handler=name, status=status, took=f"{seconds * 1e3:.1f}ms", **failure
    )
    return status


if __name__ == "__main__":
    threading.stack_size(512 << 10)  # Stacks count against the limit.
    resource.setrlimit(resource.RLIMIT_DATA, (MEMORY_LIMIT, MEMORY_LIMIT))
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
    faulthandler.enable(all_threads=False)
    web.serve(handle)

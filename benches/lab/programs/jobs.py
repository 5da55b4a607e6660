"""Jobs that harm the shop from beside it. Like most jobs they have no metrics and say little."""

import contextlib
import itertools
import os
import random
import threading
import time
from pathlib import Path

import psycopg
from redis import RedisError

import cache
import web


def video_transcode() -> None:
    for _ in range(47):
        if os.fork() == 0:
            break
    while True:
        web.compute(1)


def db_backup() -> None:
    web.say("dumping database shop")
    chunk = os.urandom(2 << 20)
    with Path(os.environ["DATA"], "shop.dump").open("wb", buffering=0) as dump:
        while True:
            try:
                dump.write(chunk)
                os.fdatasync(dump.fileno())
            except OSError as error:
                web.say(f"write failed, retrying in 5 s: {error}")
                time.sleep(5)
            time.sleep(0.08)


def analytics() -> None:
    connections = []
    while True:
        with contextlib.suppress(psycopg.OperationalError):
            connections.append(psycopg.connect(web.postgres_address("analytics"), autocommit=True))
            connections[-1].execute("SELECT count(*) FROM orders")
        time.sleep(0.3)


def cache_warmer() -> None:
    web.say("warming recommendations")
    redis = cache.connect()
    for number in itertools.count():
        with contextlib.suppress(RedisError):
            # A large SET would be refused for its own buffer, and leave room for the shop's small ones.
            redis.setrange(f"recommendations:{number}", 200_000, "r")
        time.sleep(0.06)


def session_sweep() -> None:
    # The bug: it never moves the cursor on.
    script = "repeat local page = redis.call('SCAN', 0, 'MATCH', 'session:*') until page[1] == '0'"
    cache.connect(timeout=None).eval(script, 0)


def price_crawler() -> None:
    def crawl() -> None:
        while True:
            with contextlib.suppress(OSError):
                web.get("haproxy", f"/search?product={random.randint(1, 500)}", timeout=8, agent="price-crawler/0.3")
            time.sleep(0.01)

    for _ in range(30):
        threading.Thread(target=crawl).start()


if __name__ == "__main__":
    globals()[os.environ["JOB"].replace("-", "_")]()

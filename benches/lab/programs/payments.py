"""Payments, the oldest service: terse logs, milliseconds, and a new database connection for every charge."""

import os
import random
import resource
import time

import psycopg
from prometheus_client import Counter, Histogram

import web

DESCRIPTOR_LIMIT = 128
CHARGES = Counter("payments_charges_total", "Charges by outcome.", ["outcome"])
DURATION = Histogram("payments_charge_duration_ms", "Time of a charge.", buckets=(10, 30, 100, 300, 1000, 3000))


def charge(cents: int) -> bool:
    for name in ("audit", "ledger", "settlement"):
        journal = os.open(f"{name}.journal", os.O_WRONLY | os.O_APPEND | os.O_CREAT, 0o600)
        os.write(journal, f"{cents}\n".encode())
        if not web.switched_on("keep-journals"):
            os.close(journal)
    time.sleep(random.uniform(0.5, 0.75) if web.switched_on("thorough-fraud-check") else random.uniform(0.01, 0.03))
    if random.random() < 0.04:
        return False
    with psycopg.connect(web.postgres_address("payments")) as connection:
        connection.execute("INSERT INTO payments (cents) VALUES (%s)", [cents])
    return True


def handle(request: web.Request) -> int:
    start, cents = time.monotonic(), int(request.query["cents"])
    try:
        if charge(cents):
            status, outcome, line = 200, "ok", f"[INFO] charged {cents} cents"
        else:
            status, outcome, line = 402, "declined", f"[WARN] card declined for {cents} cents"
    except Exception as error:  # noqa: BLE001 - as in a web framework, any failure is a 500
        status, outcome, line = 500, "error", f"[ERROR] could not charge {cents} cents: {error}"
    CHARGES.labels(outcome).inc()
    DURATION.observe((time.monotonic() - start) * 1000)
    web.say(f"{time.strftime('%Y/%m/%d %H:%M:%S')} {line}")
    return status


if __name__ == "__main__":
    resource.setrlimit(resource.RLIMIT_NOFILE, (DESCRIPTOR_LIMIT, DESCRIPTOR_LIMIT))
    web.serve(handle)

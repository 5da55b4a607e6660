"""The bystander: bursts of CPU, memory and disk, errors of its own, and no part in any fault."""

import logging
import os
import random
import threading
import time
from pathlib import Path

from prometheus_client import Counter, Gauge

import web

DELIVERIES = Counter("reports_deliveries_total", "Reports mailed.", ["result"])
PENDING = Gauge("reports_uploads_pending", "Reports that wait to be uploaded.")
FAILURES = (
    "mail to customer {} failed: 550 mailbox unavailable",
    "fetching exchange rates for report {} failed: timed out after 3000 ms",
    "report {} skipped: ValueError: invalid date '0000-00-00'",
)

log = logging.getLogger("reports")


def build_forever() -> None:
    while True:
        time.sleep(random.uniform(4, 14))
        rows = b"r" * (random.randrange(20, 140) << 20)
        web.compute(random.uniform(0.05, 0.5))
        with Path("report.csv").open("wb") as file:
            file.write(rows[: random.randrange(1, 8) << 20])
            os.fsync(file.fileno())
        time.sleep(random.uniform(1, 4))
        log.info("built a report of %d rows", len(rows) // 200)
        del rows


def deliver_forever() -> None:
    while True:
        time.sleep(random.uniform(0.6, 1.4))
        has_failed = random.random() < 0.25
        DELIVERIES.labels("error" if has_failed else "ok").inc()
        if has_failed:
            log.error(random.choice(FAILURES).format(random.randrange(10000, 99999)))
        if web.switched_on("stall-uploads"):
            PENDING.inc()
        else:
            PENDING.set(random.randrange(3))


if __name__ == "__main__":
    logging.basicConfig(level=logging.INFO, format="[%(asctime)s: %(levelname)s/%(name)s] %(message)s")
    log.info("reports %s ready", web.VERSION)
    for work in (build_forever, deliver_forever):
        threading.Thread(target=work, daemon=True).start()
    web.serve(lambda _: 404)

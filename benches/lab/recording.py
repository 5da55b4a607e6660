"""One recording, from the healthy baseline to the files."""

import contextlib
import gzip
import json
import random
import time
from collections.abc import Callable
from pathlib import Path

import rules
from kinds import Kind
from monitoring import Alert
from shop import BYSTANDER, Shop
from stack import LabError, Stack, pause

BASELINE_SECONDS = 100
ALERT_DEADLINE_SECONDS = 90


def record(kind: Kind, folder: Path, host_is_free: Callable[[], bool]) -> float:
    """Writes the case into `folder`, and returns how many seconds the alert took."""
    with contextlib.ExitStack() as cleanup:
        shop = Shop(Stack(cleanup), kind.extras)
        start = time.time()
        watch = Watch(shop)
        changes = _baseline(kind, shop, watch, host_is_free)
        fault_start = time.time()
        kind.inject(shop)
        alert, at = watch.until_firing(kind.pages, fault_start)
        case = {
            "alert": _describe(alert, kind.pages, at),
            "fault_start": round(fault_start, 3),
            "changes": changes,
            "other_alerts": watch.unrelated,
            "root_cause": {"any_of": kind.any_of, "fault": kind.fault, "says": kind.says},
        }
        series = shop.monitoring.series(at)
    logs = sorted(shop.stack.logs, key=lambda log: log.ts)
    folder.mkdir(parents=True, exist_ok=True)
    with gzip.open(folder / "series.json.gz", "wt") as file:
        json.dump(series, file, separators=(",", ":"))
    with gzip.open(folder / "logs.jsonl.gz", "wt") as file:
        for log in logs:
            if start <= log.ts <= at and log.service not in shop.stack.outsiders:
                print(json.dumps(log._asdict()), file=file)
    (folder / "case.json").write_text(json.dumps(case, indent=2) + "\n")
    return at - fault_start


class Watch:
    """Follows a shop's alerts, and raises as soon as they contradict the label."""

    def __init__(self, shop: Shop) -> None:
        self.shop = shop
        self.unrelated: list[dict[str, object]] = []

    def healthy_until(self, end: float) -> None:
        while time.time() < end:
            if early := self._poll():
                raise LabError(f"{early[0].name} fired before the fault: {early[0].annotations['summary']}")

    def until_firing(self, rule: rules.Rule, fault_start: float) -> tuple[Alert, float]:
        while time.time() < fault_start + ALERT_DEADLINE_SECONDS:
            for alert in self._poll():
                if alert.pending_since < fault_start - 2:  # An evaluation bears the time of its 2 s slot.
                    raise LabError(f"{alert.name} was pending before the fault")
                if alert.name == rule.name:
                    return alert, round(time.time(), 3)
        raise LabError(f"{rule.name} did not fire within {ALERT_DEADLINE_SECONDS} s of the fault")

    def _poll(self) -> list[Alert]:
        """The alerts that fire, apart from the bystander's."""
        pause(1)
        self.shop.stack.check_alive()
        firing = self.shop.monitoring.firing()
        unrelated = [alert for alert in firing if alert.name == rules.BYSTANDER.name]
        self.unrelated = self.unrelated or [_describe(alert, rules.BYSTANDER, time.time()) for alert in unrelated]
        return [alert for alert in firing if alert not in unrelated]


def _baseline(kind: Kind, shop: Shop, watch: Watch, host_is_free: Callable[[], bool]) -> list[dict[str, object]]:
    """Runs the healthy shop while the bystander lays its false trails, and returns the changes made."""
    chance = random.Random(kind.name)  # A kind gets the same distractions in every run.
    lead = chance.uniform(15, 25)
    watch.healthy_until(time.time() + BASELINE_SECONDS - lead)
    while kind.loads_host and not host_is_free():
        watch.healthy_until(time.time() + 1)
    end = time.time() + lead
    changes: list[dict[str, object]] = []
    if chance.random() < 0.5:
        changes.append({"service": BYSTANDER, "summary": f"Deploy {BYSTANDER} 1.8.3", "at": round(time.time(), 3)})
        shop.deploy(BYSTANDER, "1.8.3")
    watch.healthy_until(end - chance.uniform(0, 14))
    shop.stack.switch_on("stall-uploads")
    watch.healthy_until(end)
    return changes


def _describe(alert: Alert, rule: rules.Rule, at: float) -> dict[str, object]:
    return {"labels": alert.labels, "annotations": alert.annotations, "expr": rule.expr, "at": round(at, 3)}

"""Prometheus and the exporters of one stack."""

import json
import math
import re
import signal
import urllib.parse
import urllib.request
from collections.abc import Mapping
from dataclasses import dataclass
from datetime import datetime
from typing import Any

import rules
from stack import Stack, free_port, program

NODE_COLLECTORS = ("cpu", "diskstats", "filefd", "filesystem", "loadavg", "meminfo", "netdev", "pressure", "stat")

_direct = urllib.request.build_opener(urllib.request.ProxyHandler({}))


@dataclass(frozen=True)
class Alert:
    labels: dict[str, str]
    annotations: dict[str, str]
    pending_since: float

    @property
    def name(self) -> str:
        return self.labels["alertname"]


class Monitoring:
    def __init__(self, stack: Stack) -> None:
        self.stack = stack
        self.port = free_port()
        self.targets: dict[str, int] = {}
        self.rules = list(rules.STANDING)
        self._folder_pattern = re.escape(str(stack.folder))

    def export(self, job: str, subject: str, *arguments: str, env: Mapping[str, str] | None = None) -> None:
        """Starts Debian's prometheus-SUBJECT-exporter, to be scraped as `job`."""
        port = self.targets[job] = free_port()
        name, listen = f"{subject}-exporter", f"--web.listen-address=127.0.0.1:{port}"
        self.stack.start(name, program(f"prometheus-{name}"), listen, *arguments, env=env)
        self.stack.wait_for_port(name, port)

    def export_host(self) -> None:
        collectors = [f"--collector.{name}" for name in NODE_COLLECTORS]
        self.export("node", "node", "--collector.disable-defaults", *collectors)
        group = {"name": "{{.ExeBase}}", "cmdline": [f"^{self._folder_pattern}/bin/"]}
        groups = self.stack.write("processes.yml", json.dumps({"process_names": [group]}))
        self.export("process-exporter", "process", f"-config.path={groups}", "-threads=false", "-gather-smaps=false")

    def start(self) -> None:
        # Neither a neighbour's volume nor whatever else the machine has mounted belongs in the recording.
        own_mounts = {"action": "keep", "source_labels": ["mountpoint"], "regex": f"|/|{self._folder_pattern}/.*"}
        settings = {
            "global": {"scrape_interval": "2s", "evaluation_interval": "2s"},
            "rule_files": ["rules.yml"],
            "scrape_configs": [
                {
                    "job_name": job,
                    "static_configs": [{"targets": [f"127.0.0.1:{port}"]}],
                    "metric_relabel_configs": [own_mounts],
                }
                for job, port in self.targets.items()
            ],
        }
        self._write_rules()
        self.stack.start(
            "prometheus",
            program("prometheus"),
            f"--config.file={self.stack.write('prometheus.yml', json.dumps(settings))}",
            f"--storage.tsdb.path={self.stack.folder}/tsdb",
            f"--web.listen-address=127.0.0.1:{self.port}",
            outsider=True,
        )
        self.stack.wait_for_line("prometheus", "ready to receive web requests")
        self.stack.wait_until("prometheus", lambda: len(self._query("up == 1")) == len(self.targets))

    def add_rule(self, rule: rules.Rule) -> None:
        self.rules.append(rule)
        self._write_rules()
        self.stack.processes["prometheus"].send_signal(signal.SIGHUP)

    def firing(self) -> list[Alert]:
        return [
            Alert(alert["labels"], alert["annotations"], datetime.fromisoformat(alert["activeAt"]).timestamp())
            for alert in self._get("alerts")["alerts"]
            if alert["state"] == "firing"
        ]

    def series(self, until: float) -> list[dict[str, object]]:
        """Every finite sample, as it was scraped."""
        found: list[dict[str, object]] = []
        for each in self._query('{__name__=~".+"}[1h]', time=str(until)):
            if samples := [[at, float(value)] for at, value in each["values"] if math.isfinite(float(value))]:
                found.append({"labels": each["metric"], "samples": samples})
        return found

    def _write_rules(self) -> None:
        group = {"name": "shop", "rules": [rule.as_prometheus() for rule in self.rules]}
        self.stack.write("rules.yml", json.dumps({"groups": [group]}))

    def _query(self, query: str, **parameters: str) -> Any:
        return self._get("query", query=query, **parameters)["result"]

    def _get(self, path: str, **parameters: str) -> Any:
        url = f"http://127.0.0.1:{self.port}/api/v1/{path}?{urllib.parse.urlencode(parameters)}"
        with _direct.open(url, timeout=30) as response:
            return json.load(response)["data"]

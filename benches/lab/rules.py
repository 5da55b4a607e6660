"""Ordinary alerting rules, with windows short enough for a recording of a few minutes."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Rule:
    name: str
    expr: str
    summary: str
    severity: str = "critical"
    hold: str = "25s"

    def as_prometheus(self) -> dict[str, object]:
        return {
            "alert": self.name,
            "expr": self.expr,
            "for": self.hold,
            "labels": {"severity": self.severity},
            "annotations": {"summary": self.summary},
        }


ERRORS = Rule(
    "HighErrorRate",
    'sum by (job) (rate(http_requests_total{job="storefront",code=~"5.."}[20s]))'
    ' / sum by (job) (rate(http_requests_total{job="storefront"}[20s])) > 0.05',
    "{{ $value | humanizePercentage }} of requests to {{ $labels.job }} fail",
)
LATENCY = Rule(
    "HighLatency",
    'histogram_quantile(0.9, sum by (job, le) (rate(http_request_duration_seconds_bucket{job="storefront"}[20s])))'
    " > 0.25",
    "p90 latency of {{ $labels.job }} is {{ $value | humanizeDuration }}",
)
EDGE_ERRORS = Rule(
    "HAProxyBackendErrors",
    'sum by (job, backend) (rate(haproxy_backend_http_responses_total{code="5xx"}[20s]))'
    " / sum by (job, backend) (rate(haproxy_backend_http_responses_total[20s])) > 0.05",
    "Backend {{ $labels.backend }} answers {{ $value | humanizePercentage }} of requests with 5xx",
)
DISK_SPACE = Rule(
    "FilesystemAlmostFull",
    'node_filesystem_avail_bytes{mountpoint!="/"} / node_filesystem_size_bytes < 0.15',
    "{{ $labels.mountpoint }} has {{ $value | humanizePercentage }} of its space left",
    hold="10s",
)
SALES_TARGET = Rule(
    "OrdersBelowTarget",
    "sum by (job) (rate(orders_placed_total[1m])) * 60 < 500",
    '{{ $value | printf "%.0f" }} orders a minute, against a target of 500',
    severity="warning",
    hold="30s",
)
BYSTANDER = Rule(
    "ReportUploadBacklog",
    "reports_uploads_pending > 10",
    "{{ $value }} reports wait to be uploaded",
    severity="warning",
    hold="4s",
)

STANDING = (ERRORS, LATENCY, EDGE_ERRORS, DISK_SPACE, BYSTANDER)
"""The rules that every stack loads."""

//! What `/metrics` shows. No label holds an incident's content.

use std::sync::atomic::AtomicU64;

use prometheus_client::{
    metrics::{
        counter::Counter,
        family::Family,
        gauge::Gauge,
        histogram::{Histogram, exponential_buckets},
    },
    registry::Registry,
};

/// Counters that differ by the value of one label.
#[derive(Clone)]
pub struct Tally {
    label: &'static str,
    family: Family<[(&'static str, String); 1], Counter>,
}

impl Tally {
    pub fn add(&self, value: &str, amount: u64) {
        self.family.get_or_create(&[(self.label, value.to_owned())]).inc_by(amount);
    }

    pub fn count(&self, value: &str) {
        self.add(value, 1);
    }
}

pub struct Metrics {
    registry: Registry,
    pub alerts: Tally,
    pub gates: Tally,
    pub reports: Tally,
    pub tokens: Tally,
    pub tool_errors: Tally,
    pub provider_errors: Tally,
    pub notifications: Tally,
    pub rejected: Tally,
    pub missed_heartbeats: Counter,
    pub cost: Counter<f64, AtomicU64>,
    pub time_to_report: Histogram,
    pub slots: Gauge,
    pub slots_busy: Gauge,
    pub fleet_pods: Gauge,
    pub fleet_slots: Gauge,
    pub fleet_slots_busy: Gauge,
    pub queue_depth: Gauge,
    pub queue_age: Gauge,
    pub tokens_today: Gauge,
    /// By verdict.
    pub verdicts: Family<[(&'static str, &'static str); 1], Gauge>,
    pub database_up: Gauge,
}

impl Default for Metrics {
    fn default() -> Self {
        let mut registry = Registry::with_prefix("inquest");
        macro_rules! registered {
            ($name:literal, $help:literal, $metric:expr) => {{
                let metric = $metric;
                registry.register($name, $help, Clone::clone(&metric));
                metric
            }};
        }
        macro_rules! tally {
            ($name:literal, $help:literal, $label:literal, $known:expr) => {{
                let tally = Tally { label: $label, family: registered!($name, $help, Family::default()) };
                // A series that starts at zero lets `increase` see its first event.
                $known.split_whitespace().for_each(|value| tally.add(value, 0));
                tally
            }};
        }
        Self {
            alerts: tally!("alerts", "Alerts received", "outcome", "accepted ignored invalid"),
            gates: tally!(
                "gate_outcomes",
                "Decisions at dequeue",
                "outcome",
                "run below_floor coalesced skipped deferred"
            ),
            reports: tally!("reports", "Finished runs", "outcome", "model computed salvaged failed"),
            tokens: tally!("tokens", "Model tokens used", "kind", "prompt completion cached"),
            tool_errors: tally!("tool_errors", "Tool calls that failed", "tool", "unknown"),
            provider_errors: tally!("provider_errors", "Model requests that failed", "provider", ""),
            notifications: tally!("notifications", "Delivery attempts", "outcome", "delivered retried dropped"),
            rejected: tally!("rejected_entries", "Garbage set aside", "source", "inbox queue"),
            missed_heartbeats: registered!(
                "missed_heartbeats",
                "Heartbeats that failed or came late",
                Counter::default()
            ),
            cost: registered!("cost", "Model cost, at the configured prices", Counter::default()),
            time_to_report: registered!(
                "time_to_report_seconds",
                "From the request to the ready report",
                Histogram::new(exponential_buckets(0.125, 2.0, 14))
            ),
            slots: registered!("slots", "This pod's concurrency cap", Gauge::default()),
            slots_busy: registered!("slots_busy", "This pod's runs", Gauge::default()),
            fleet_pods: registered!("fleet_pods", "Live investigators", Gauge::default()),
            fleet_slots: registered!("fleet_slots", "Slots of all live investigators", Gauge::default()),
            fleet_slots_busy: registered!("fleet_slots_busy", "Runs on all investigators", Gauge::default()),
            queue_depth: registered!("queue_depth", "Incidents that wait for a run", Gauge::default()),
            queue_age: registered!("queue_age_seconds", "How long the oldest live job has waited", Gauge::default()),
            tokens_today: registered!("tokens_today", "The fleet's tokens in this UTC day", Gauge::default()),
            verdicts: registered!("verdicts", "Reports that stand judged right or wrong", Family::default()),
            database_up: registered!("database_up", "Whether the figures from SQL are current", Gauge::default()),
            registry,
        }
    }
}

impl Metrics {
    pub fn render(&self) -> String {
        let mut text = String::new();
        prometheus_client::encoding::text::encode(&mut text, &self.registry).expect("a String takes any text");
        text
    }
}

//! The result of `correlate_incident`.

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use super::{Change, Edge, Locale, Time, Window, text::number};

/// A thing that can be patient zero. Only the keys that apply are present.
#[derive(Debug, Clone, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize, ToSchema)]
#[serde(default)]
pub struct Target {
    #[serde(skip_serializing_if = "Option::is_none")]
    pub service: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub device_id: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub pod: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub container: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub pid: Option<u32>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub cmd: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub file: Option<String>,
}

impl Target {
    pub fn service(name: &str) -> Self {
        Self { service: Some(name.into()), ..Self::default() }
    }

    /// The keys that are set, the most telling first.
    pub fn parts(&self) -> Vec<(&'static str, String)> {
        [
            ("service", self.service.clone()),
            ("cmd", self.cmd.clone()),
            ("pid", self.pid.map(|pid| pid.to_string())),
            ("file", self.file.clone()),
            ("container", self.container.clone()),
            ("pod", self.pod.clone()),
            ("device_id", self.device_id.clone()),
        ]
        .into_iter()
        .filter_map(|(key, value)| Some((key, value?)))
        .collect()
    }

    pub fn name(&self) -> String {
        self.parts().into_iter().next().map(|(_, value)| value).unwrap_or_default()
    }

    /// The name, and the other keys in brackets.
    pub fn label(&self) -> String {
        let name = self.name();
        let rest = self.parts().into_iter().filter(|(_, value)| *value != name);
        let rest: Vec<_> = rest.map(|(key, value)| format!("{} {value}", key.replace("device_id", "host"))).collect();
        if rest.is_empty() { name } else { format!("{name} ({})", rest.join(", ")) }
    }
}

/// What a signal measures.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "snake_case")]
pub enum Kind {
    Down,
    Oom,
    Restart,
    Cpu,
    Memory,
    DiskSpace,
    DiskIo,
    Saturation,
    Errors,
    Success,
    Latency,
    Rollout,
    ClientLatency,
    Traffic,
    Network,
    Other,
    Vanished,
    Appeared,
    Logs,
    FailedSpan,
    SelfTime,
    Change,
}

impl Kind {
    pub fn text(self, locale: &Locale) -> String {
        let name = serde_json::to_value(self).unwrap_or_default();
        locale.text(&format!("kind.{}", name.as_str().unwrap_or_default()))
    }
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "snake_case")]
pub enum Unit {
    #[default]
    None,
    Bytes,
    BytesPerSecond,
    Seconds,
    Milliseconds,
    Percent,
    Cores,
    PerSecond,
    PerMinute,
}

impl Unit {
    pub fn show(self, value: f64) -> String {
        let scaled = |base: f64, names: [&str; 5]| {
            let power = (value.abs().max(1.0).log(base).floor() as usize).min(4);
            format!("{}{}", number(value / base.powi(power as i32)), names[power])
        };
        let bytes = || scaled(1024.0, [" B", " KiB", " MiB", " GiB", " TiB"]);
        match self {
            Self::None if value.abs() < 1e5 => number(value),
            Self::None => scaled(1000.0, ["", "k", "M", "G", "T"]),
            Self::Bytes => bytes(),
            Self::BytesPerSecond => bytes() + "/s",
            Self::Seconds if value.abs() < 1.0 => format!("{} ms", number(value * 1e3)),
            Self::Seconds => format!("{} s", number(value)),
            Self::Milliseconds => Self::Seconds.show(value / 1e3),
            Self::Percent => format!("{}%", number(value)),
            Self::Cores => format!("{} cores", number((value * 1e3).round() / 1e3)),
            Self::PerSecond => Self::None.show(value) + "/s",
            Self::PerMinute => Self::None.show(value) + "/min",
        }
    }
}

/// One reason to suspect a target.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct Signal {
    pub kind: Kind,
    /// The metric, or the operation of a span.
    pub name: String,
    pub before: Option<f64>,
    pub after: Option<f64>,
    pub unit: Unit,
    pub onset: Time,
    /// A log line, an error message, an image or a change's summary.
    pub quote: Option<String>,
}

impl Signal {
    pub fn text(&self, locale: &Locale) -> String {
        let mut text = self.kind.text(locale);
        if let (Some(before), Some(after)) = (self.before, self.after) {
            text += &format!(" {} → {}", self.unit.show(before), self.unit.show(after));
        }
        if !self.name.is_empty() {
            text += &format!(" ({})", self.name);
        }
        if let Some(quote) = &self.quote {
            text += &format!(": \"{quote}\"");
        }
        text
    }
}

/// Epoch seconds and a value.
pub type Point = (u32, f32);

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct Suspect {
    pub target: Target,
    /// 0 to 1.
    pub score: f64,
    pub onset: Time,
    /// The most telling first.
    pub signals: Vec<Signal>,
    /// The suspect that this one's trouble comes from, if it looks like a symptom.
    pub explained_by: Option<String>,
    pub chart: Option<Chart>,
}

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct Chart {
    /// A metric's name, or a rule's expression without its threshold.
    pub name: String,
    pub unit: Unit,
    #[schema(value_type = Vec<Vec<f64>>)]
    pub samples: Vec<Point>,
}

/// The series that the alert's rule watches.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct Firing {
    #[serde(flatten)]
    pub chart: Chart,
    pub value: Option<f64>,
    pub threshold: Option<f64>,
}

/// A source that could not be read.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct Gap {
    pub source: String,
    pub detail: String,
}

/// How much of the metrics the ranking saw.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct Coverage {
    pub series: usize,
    /// Series beyond the budget.
    pub left_out: usize,
    /// The largest metrics among those left out.
    pub left_out_metrics: Vec<String>,
}

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct Correlation {
    /// Ranked. Weak ones are listed too when nothing stands out.
    pub suspects: Vec<Suspect>,
    /// Whether the first suspect stands out from ordinary noise.
    pub stands_out: bool,
    /// The estimated chance that the first suspect is the cause.
    pub suspect_confidence: f64,
    pub onset: Option<Time>,
    pub examined: Option<Window>,
    pub firing: Option<Firing>,
    pub changes: Vec<Change>,
    /// The calls between the alert's service and the suspects.
    #[schema(value_type = Vec<Vec<String>>)]
    pub edges: Vec<Edge>,
    /// The sources that were asked.
    pub sources: Vec<String>,
    pub gaps: Vec<Gap>,
    pub coverage: Coverage,
}

impl Correlation {
    pub fn patient_zero(&self) -> Option<&Suspect> {
        self.suspects.first().filter(|_| self.stands_out)
    }
}

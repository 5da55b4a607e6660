//! One reason to suspect something, and the words for it.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use super::{Danger, Labels, Locale, Time, text, text::number};

/// What a signal measures.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize, ToSchema)]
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
    #[default]
    Other,
    Vanished,
    Appeared,
    Logs,
    FailedSpan,
    SelfTime,
    Change,
    /// New lines that are no errors.
    NewLogs,
    StoppedLogs,
    /// Several times the usual requests, from outside.
    Surge,
}

impl Kind {
    /// Whether somebody changed the thing, by their own word or by its new version.
    pub fn is_change(self) -> bool {
        matches!(self, Self::Change | Self::Rollout)
    }

    pub fn text(self, locale: &Locale) -> String {
        locale.text(&format!("kind.{}", text::variant(&self)))
    }
}

/// How a cause does its harm.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "snake_case")]
pub enum Mechanism {
    Lock,
    LimitReached,
    DiskFull,
    DiskIo,
    ReadOnly,
    OutOfMemory,
    MemoryGrowth,
    Cpu,
    BadChange,
    Exception,
    TrafficSurge,
    Down,
    Restart,
    CrashLoop,
    Slow,
    Network,
    Dns,
    Certificate,
    AccessDenied,
    Backlog,
    Replication,
    Unschedulable,
    ImagePull,
    MissingConfig,
    /// Two settings that must agree, and don't.
    Misconfigured,
    Probe,
    JobFailed,
    Evicted,
    NodeDown,
    NoReplicas,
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
    Microseconds,
    Percent,
    /// A share of 1.
    Ratio,
    Cores,
    PerSecond,
    PerMinute,
    /// In epoch seconds.
    Date,
}

const MINUTE: f64 = 60.0;
const HOUR: f64 = 3600.0;
const DAY: f64 = 86_400.0;
/// From here on, a plain number is written with k, M or G.
const LARGE: f64 = 1e5;

fn scaled(value: f64, base: f64, names: [&str; 5]) -> String {
    let power = (value.abs().max(1.0).log(base).floor() as usize).min(names.len() - 1);
    format!("{}{}", number(value / base.powi(power as i32)), names[power])
}

fn duration(seconds: f64) -> String {
    let larger = [(DAY, "d"), (HOUR, "h"), (MINUTE, "min")].into_iter().find(|(size, _)| seconds.abs() >= 3.0 * size);
    match larger {
        Some((size, name)) => format!("{} {name}", number(seconds / size)),
        None if seconds.abs() < 1.0 => format!("{} ms", number(seconds * 1e3)),
        None => format!("{} s", number(seconds)),
    }
}

impl Unit {
    pub fn show(self, value: f64) -> String {
        let bytes = || scaled(value, 1024.0, [" B", " KiB", " MiB", " GiB", " TiB"]);
        match self {
            Self::None if value.abs() < LARGE => number(value),
            Self::None => scaled(value, 1000.0, ["", "k", "M", "G", "T"]),
            Self::Bytes => bytes(),
            Self::BytesPerSecond => bytes() + "/s",
            Self::Seconds => duration(value),
            Self::Milliseconds => duration(value / 1e3),
            Self::Microseconds => duration(value / 1e6),
            Self::Percent => format!("{}%", number(value)),
            Self::Ratio => Self::Percent.show(value * 100.0),
            Self::Cores => format!("{} cores", number((value * 1e3).round() / 1e3)),
            Self::PerSecond => Self::None.show(value) + "/s",
            Self::PerMinute => Self::None.show(value) + "/min",
            Self::Date => Time((value * 1e3) as i64).format("%F"),
        }
    }
}

/// A phrase by language. Written as a table, or as English text alone.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize, ToSchema)]
#[serde(from = "WrittenWords")]
pub struct Words(BTreeMap<String, String>);

#[derive(Deserialize)]
#[serde(untagged, expecting = "expected text, or a table such as { en = \"…\", de = \"…\" }")]
enum WrittenWords {
    English(String),
    ByLanguage(BTreeMap<String, String>),
}

impl From<WrittenWords> for Words {
    fn from(written: WrittenWords) -> Self {
        match written {
            WrittenWords::English(text) => Self([("en".into(), text)].into()),
            WrittenWords::ByLanguage(table) => Self(table),
        }
    }
}

impl Words {
    /// One of our own sentences, in every language that it has.
    pub fn from_catalogue(key: &str, values: &[(&str, String)]) -> Self {
        let values: Vec<_> = values.iter().map(|(name, value)| (*name, value as &dyn std::fmt::Display)).collect();
        let locales = Locale::TRANSLATED.iter().filter_map(|(tag, ..)| tag.parse::<Locale>().ok());
        Self(locales.map(|locale| (locale.catalogue().into(), locale.fill(key, &values))).collect())
    }

    pub fn text(&self, locale: &Locale) -> &str {
        let ours = self.0.get(locale.catalogue()).or(self.0.get("en"));
        ours.or(self.0.values().next()).map_or("", String::as_str)
    }

    pub fn all(&self) -> impl Iterator<Item = &str> {
        self.0.values().map(String::as_str)
    }

    /// Without the languages for which `change` gives nothing. `None` when that is all of them.
    pub fn map(&self, change: impl Fn(&str) -> Option<String>) -> Option<Self> {
        let changed = self.0.iter().filter_map(|(language, text)| Some((language.clone(), change(text)?)));
        Some(Self(changed.collect())).filter(|words| !words.0.is_empty())
    }
}

/// What to do about a signal.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct Advice {
    pub label: Words,
    pub command: Option<String>,
    #[serde(default)]
    pub danger: Danger,
}

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize, ToSchema)]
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
    /// The labels that tell its series from the target's others, such as a route or a state.
    #[serde(default, skip_serializing_if = "Labels::is_empty")]
    pub labels: Labels,
    /// The service that measured or logged it, where that is not the target.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub seen_by: Option<String>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub mechanism: Option<Mechanism>,
    /// What it measures, where its kind says too little.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub title: Option<Words>,
    /// What is wrong, for a check or a known log line.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub says: Option<Words>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub advice: Vec<Advice>,
}

impl Signal {
    pub fn new(kind: Kind, onset: Time) -> Self {
        Self { kind, onset, ..Self::default() }
    }

    /// Everything about it, on one line.
    pub fn text(&self, locale: &Locale) -> String {
        let own_words = self.says.as_ref().or(self.title.as_ref());
        let mut line = own_words.map_or_else(|| self.kind.text(locale), |words| words.text(locale).into());
        if let (Some(before), Some(after)) = (self.before, self.after) {
            let comma = if self.says.is_some() { "," } else { "" };
            line += &format!("{comma} {} → {}", self.unit.show(before), self.unit.show(after));
        }
        let labels = self.labels.iter().map(|(name, value)| format!("{name}={}", text::literal(value)));
        let seen_by = self.seen_by.as_ref().map(|service| locale.fill("report.seen_by", &[("service", service)]));
        let name = Some(self.name.clone()).filter(|name| !name.is_empty());
        let details: Vec<_> = name.into_iter().chain(labels).chain(seen_by).collect();
        if !details.is_empty() {
            line += &format!(" ({})", details.join(", "));
        }
        line + &self.quote.as_ref().map(|quote| format!(": \"{quote}\"")).unwrap_or_default()
    }
}

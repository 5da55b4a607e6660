//! A knowledge file as it is written. docs/knowledge.md describes each key.

use std::{collections::BTreeMap, sync::OnceLock};

use regex::Regex;
use serde::Deserialize;

use super::query::Query;
use crate::domain::{Advice, Kind, Labels, Mechanism, Unit, Words};

/// A regular expression that must match whole. It is compiled when it is first needed.
#[derive(Debug, Clone, Deserialize)]
#[serde(from = "String")]
pub struct Pattern {
    pub(super) text: String,
    is_literal: bool,
    compiled: OnceLock<Result<Regex, regex::Error>>,
}

impl From<String> for Pattern {
    fn from(text: String) -> Self {
        let is_literal = text.chars().all(|c| c.is_alphanumeric() || "_ |-".contains(c));
        Self { text, is_literal, compiled: OnceLock::new() }
    }
}

impl Pattern {
    pub(super) fn compiled(&self) -> &Result<Regex, regex::Error> {
        self.compiled.get_or_init(|| Regex::new(&format!("^(?:{})$", self.text)))
    }

    pub fn fits(&self, text: &str) -> bool {
        match self.is_literal {
            true => self.text.split('|').any(|literal| literal == text),
            false => self.compiled().as_ref().is_ok_and(|pattern| pattern.is_match(text)),
        }
    }
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Worse {
    #[default]
    Higher,
    Lower,
    Either,
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Shape {
    /// A gauge, or a counter if its samples say so.
    #[default]
    Flow,
    Counter,
    /// A gauge, even when it only ever grows.
    Level,
    /// A flag, a count of rare events or a start time: any move counts.
    State,
}

/// Whose series it is.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum About {
    #[default]
    Service,
    Host,
    Process,
    Volume,
    Callee,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Role {
    Proxy,
    Observer,
}

#[derive(Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct System {
    #[serde(rename = "system")]
    pub name: String,
    #[serde(default)]
    pub prefixes: Vec<String>,
    #[serde(default)]
    pub exporter: bool,
    #[serde(default)]
    pub names: Vec<Pattern>,
    #[serde(default)]
    pub ports: Vec<u16>,
    /// The metrics of a program that calls this system.
    pub clients: Option<Pattern>,
    pub role: Option<Role>,
    #[serde(default)]
    pub about: About,
    #[serde(default)]
    pub named_by: Vec<String>,
    #[serde(default, rename = "metric")]
    pub rows: Vec<Row>,
    #[serde(default, rename = "check")]
    pub checks: Vec<Check>,
    #[serde(default, rename = "log")]
    pub log_rules: Vec<LogRule>,
}

#[derive(Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Row {
    pub name: Pattern,
    #[serde(default, deserialize_with = "patterns")]
    pub labels: Vec<(Pattern, Pattern)>,
    /// `None` for a series that says nothing about faults.
    #[serde(deserialize_with = "kind_or_ignore")]
    pub kind: Option<Kind>,
    #[serde(default)]
    pub shape: Shape,
    #[serde(default)]
    pub worse: Worse,
    #[serde(default)]
    pub floor: f32,
    pub headroom: Option<f32>,
    pub unit: Option<Unit>,
    pub title: Option<Words>,
    pub mechanism: Option<Mechanism>,
    pub about: Option<About>,
    pub named_by: Option<Vec<String>>,
}

fn patterns<'de, D: serde::Deserializer<'de>>(deserializer: D) -> Result<Vec<(Pattern, Pattern)>, D::Error> {
    Ok(Labels::deserialize(deserializer)?.into_iter().map(|(name, value)| (name.into(), value.into())).collect())
}

fn kind_or_ignore<'de, D: serde::Deserializer<'de>>(deserializer: D) -> Result<Option<Kind>, D::Error> {
    let word = String::deserialize(deserializer)?;
    (word != "ignore").then(|| Kind::deserialize(serde::de::IntoDeserializer::into_deserializer(word))).transpose()
}

impl Row {
    /// A label that is absent counts as empty.
    pub(super) fn fits(&self, labels: &Labels) -> bool {
        self.labels.iter().all(|(name, value)| {
            let mut present = labels.iter().filter(|(label, _)| name.fits(label)).peekable();
            if present.peek().is_some() { present.any(|(_, text)| value.fits(text)) } else { value.fits("") }
        })
    }
}

#[derive(Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Check {
    pub when: Query,
    pub kind: Kind,
    pub mechanism: Mechanism,
    pub about: Option<About>,
    pub named_by: Option<Vec<String>>,
    pub says: Words,
    #[serde(default)]
    pub values: BTreeMap<String, Value>,
    pub strength: Option<f32>,
    #[serde(default)]
    pub notice: bool,
    #[serde(default)]
    pub actions: Vec<Advice>,
}

impl Check {
    pub fn queries(&self) -> impl Iterator<Item = &Query> {
        self.values.values().map(|value| &value.expr).chain([&self.when])
    }
}

#[derive(Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Value {
    pub expr: Query,
    #[serde(default)]
    pub unit: Unit,
}

/// Whose fault a log line tells of.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Blames {
    #[default]
    System,
    Writer,
}

#[derive(Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct LogRule {
    pub pattern: String,
    pub mechanism: Option<Mechanism>,
    pub says: Option<Words>,
    #[serde(default)]
    pub actions: Vec<Advice>,
    #[serde(default)]
    pub about: Blames,
}

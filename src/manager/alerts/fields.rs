//! JSON from senders, read without building a tree of it, so that memory stays near the size of the text.

use std::{fmt, marker::PhantomData};

use serde::{
    Deserialize, Deserializer,
    de::{IgnoredAny, MapAccess, SeqAccess, Visitor},
};
use serde_json::value::RawValue;

use crate::{
    domain::{Labels, Time, text},
    manager::error::ApiError,
};

pub const MAX_ALERTS: usize = 10_000;
pub const MAX_FIELDS: usize = 256;
/// In bytes, for a label's name or value.
pub const MAX_LABEL: usize = 16 << 10;

/// The first items of a list or an object, and how many it has. Null has none.
pub struct Bounded<T> {
    pub kept: Vec<T>,
    pub count: usize,
}

pub type Fields<'a> = Bounded<(String, &'a RawValue)>;
pub type Items<'a> = Bounded<&'a RawValue>;

impl<T> Default for Bounded<T> {
    fn default() -> Self {
        Self { kept: Vec::new(), count: 0 }
    }
}

struct Reader<T>(PhantomData<T>);

impl<'de> Visitor<'de> for Reader<Fields<'de>> {
    type Value = Fields<'de>;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("an object")
    }

    fn visit_unit<E>(self) -> Result<Self::Value, E> {
        Ok(Fields::default())
    }

    fn visit_map<A: MapAccess<'de>>(self, mut map: A) -> Result<Self::Value, A::Error> {
        let mut fields = Fields::default();
        while let Some(field) = map.next_entry()? {
            fields.count += 1;
            if fields.count <= MAX_FIELDS {
                fields.kept.push(field);
            }
        }
        Ok(fields)
    }
}

impl<'de: 'a, 'a> Deserialize<'de> for Fields<'a> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_any(Reader::<Fields<'de>>(PhantomData))
    }
}

impl<'de> Visitor<'de> for Reader<Items<'de>> {
    type Value = Items<'de>;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("a list of alerts")
    }

    fn visit_seq<A: SeqAccess<'de>>(self, mut list: A) -> Result<Self::Value, A::Error> {
        let mut kept = Vec::new();
        while kept.len() < MAX_ALERTS
            && let Some(item) = list.next_element()?
        {
            kept.push(item);
        }
        let mut count = kept.len();
        while count >= MAX_ALERTS && list.next_element::<IgnoredAny>()?.is_some() {
            count += 1;
        }
        Ok(Items { kept, count })
    }
}

impl<'de: 'a, 'a> Deserialize<'de> for Items<'a> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_seq(Reader::<Items<'de>>(PhantomData))
    }
}

/// A string's content, and any other value as it is written. Null is empty.
pub fn as_text(value: &RawValue) -> String {
    match value.get() {
        "null" => String::new(),
        written if written.starts_with('"') => {
            serde_json::from_str(written).unwrap_or_else(|_| written.trim_matches('"').to_owned())
        }
        written => written.to_owned(),
    }
}

/// Any JSON value, as [`as_text`] gives it.
#[derive(Default)]
pub struct Text(pub String);

impl<'de> Deserialize<'de> for Text {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        <&RawValue>::deserialize(deserializer).map(|value| Self(as_text(value).trim().to_owned()))
    }
}

impl Fields<'_> {
    /// Prometheus holds a label with no value to be absent.
    pub fn texts(self) -> Labels {
        let texts = self.kept.into_iter().map(|(name, value)| (name, as_text(value)));
        texts.filter(|(_, value)| !value.is_empty()).collect()
    }

    /// Labels name the alert, so they are never cut.
    pub fn labels(self) -> Result<Labels, ApiError> {
        if self.count > MAX_FIELDS {
            return Err(ApiError::too_large(format!("{} labels are more than the limit of {MAX_FIELDS}", self.count)));
        }
        let labels = self.texts();
        match labels.iter().find(|(name, value)| name.len().max(value.len()) > MAX_LABEL) {
            Some((name, _)) => Err(ApiError::too_large(format!(
                "the label `{}` is longer than the limit of {MAX_LABEL} bytes",
                text::clip(name, 60)
            ))),
            None => Ok(labels),
        }
    }
}

/// Reads the fields that an alert can do without. What is not understood stays on it as an annotation.
#[derive(Default)]
pub struct Doubts {
    pub kept: Labels,
    pub warnings: Vec<String>,
}

impl Doubts {
    fn note(&mut self, field: &str, written: &str, problem: &str) {
        self.kept.insert(field.into(), written.into());
        self.warnings.push(format!("{field}: {problem}"));
    }

    /// Go writes the year 1 for a time that is not set.
    pub fn time(&mut self, field: &str, written: &str) -> Option<Time> {
        let parsed = Some(written).filter(|text| !text.is_empty())?.parse::<Time>();
        let noted = parsed.inspect_err(|error| self.note(field, written, &format!("{error}. It counts as now")));
        noted.ok().filter(|time| time.0 > 0)
    }

    pub fn is_resolved(&mut self, status: &str) -> bool {
        const FIRING: &str = "firing open opened alerting alert active problem triggered trigger retriggered alarm \
                              critical warning warn error down failed failing";
        const RESOLVED: &str = "resolved resolve ok okay closed close recovered recovery recover cleared clear normal \
                                up good healthy inactive ended fixed solved success succeeded passing restored";
        let word: String = status.chars().filter(|c| c.is_alphanumeric()).flat_map(char::to_lowercase).collect();
        let is_among = |words: &str| words.split(' ').any(|known| known == word);
        if !status.is_empty() && !is_among(FIRING) && !is_among(RESOLVED) {
            self.note("status", status, "expected firing or resolved. It counts as firing");
        }
        is_among(RESOLVED)
    }

    /// A value and its threshold, as numbers that can be compared. The text of one with a unit is kept too.
    pub fn figures(&mut self, value: &str, threshold: &str) -> [Option<f64>; 2] {
        let read = [("value", value), ("threshold", threshold)].map(|(field, written)| {
            let figure = Figure::read(written);
            match &figure {
                None if !written.is_empty() => {
                    self.note(field, written, "expected a number such as 1234.5. It is kept as text")
                }
                Some(figure) if !["", "%"].contains(&figure.unit) => {
                    drop(self.kept.insert(field.into(), written.into()))
                }
                _ => {}
            }
            figure
        });
        match &read {
            [Some(a), Some(b)] if !a.unit.is_empty() && !b.unit.is_empty() && !a.unit.eq_ignore_ascii_case(b.unit) => {
                self.note("value", value, "its unit is not the threshold's. Both are kept as text");
                self.kept.insert("threshold".into(), threshold.into());
                [None, None]
            }
            _ => read.map(|figure| Some(figure?.number)),
        }
    }
}

/// `93`, `93 %`, `1.2 GB` or `1,234.5 ms`, but not `1,5` or `1,234`, which differ by country.
struct Figure<'a> {
    number: f64,
    unit: &'a str,
}

impl<'a> Figure<'a> {
    fn read(written: &'a str) -> Option<Self> {
        let digits = written.trim().trim_end_matches(|c: char| c.is_alphabetic() || " \u{a0}%/°".contains(c));
        let whole = digits.split('.').next()?;
        let is_grouped = whole.split(',').skip(1).all(|group| group.len() == 3)
            && (digits.contains('.') || whole.matches(',').count() > 1)
            && !digits[whole.len()..].contains(',');
        let number: f64 = if is_grouped { digits.replace(',', "").parse() } else { digits.parse() }.ok()?;
        number.is_finite().then(|| Self { number, unit: written.trim()[digits.len()..].trim() })
    }
}

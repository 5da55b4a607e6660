//! Reads values as senders and models really write them: numbers as strings, and the reverse.

use std::{fmt, str::FromStr};

use serde::{Deserialize, Deserializer, de};

use super::text::clip;

/// Any scalar as text. Null is empty.
#[derive(Debug, Default, serde::Serialize)]
pub struct Scalar(pub String);

impl<'de> Deserialize<'de> for Scalar {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        text(deserializer).map(Self)
    }
}

struct ScalarVisitor;

macro_rules! visit_as_text {
    ($($method:ident: $type:ty),*) => {
        $(fn $method<E>(self, value: $type) -> Result<String, E> { Ok(value.to_string()) })*
    };
}

impl de::Visitor<'_> for ScalarVisitor {
    type Value = String;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("text or a number")
    }

    fn visit_unit<E>(self) -> Result<String, E> {
        Ok(String::new())
    }

    visit_as_text!(visit_str: &str, visit_bool: bool, visit_i64: i64, visit_u64: u64, visit_f64: f64);
}

pub fn text<'de, D: Deserializer<'de>>(deserializer: D) -> Result<String, D::Error> {
    deserializer.deserialize_any(ScalarVisitor)
}

/// A value parsed from any scalar. Null and blank are absent.
pub fn parsed<'de, D, T>(deserializer: D) -> Result<Option<T>, D::Error>
where
    D: Deserializer<'de>,
    T: FromStr<Err: fmt::Display>,
{
    let text = text(deserializer)?;
    let text = text.trim();
    (!text.is_empty())
        .then(|| text.parse())
        .transpose()
        .map_err(|error| de::Error::custom(format!("can't read `{}`: {error}", clip(text, 60))))
}

/// Null counts as the default.
pub fn or_default<'de, D, T>(deserializer: D) -> Result<T, D::Error>
where
    D: Deserializer<'de>,
    T: Deserialize<'de> + Default,
{
    Option::deserialize(deserializer).map(Option::unwrap_or_default)
}

/// Like [`json`], but refuses the list that serde would read a struct's fields from.
pub fn object<'a, T: Deserialize<'a>>(bytes: &'a [u8]) -> Result<T, String> {
    if bytes.trim_ascii_start().starts_with(b"[") {
        Err("expected a JSON object, but found a list".into())
    } else {
        json(bytes)
    }
}

/// Parses JSON, with an error that names the field and the position.
pub fn json<'a, T: Deserialize<'a>>(bytes: &'a [u8]) -> Result<T, String> {
    let bytes = bytes.strip_prefix("\u{feff}".as_bytes()).unwrap_or(bytes);
    serde_json::from_slice(bytes).map_err(|error| {
        // Tracking the path is slow, so only input that has already failed pays for it.
        let mut again = serde_json::Deserializer::from_slice(bytes);
        let located = serde_path_to_error::deserialize::<_, T>(&mut again).err();
        let kind = if error.is_data() { "" } else { "malformed JSON: " };
        format!("{kind}{}", clip(&located.map_or_else(|| error.to_string(), |error| error.to_string()), 300))
    })
}

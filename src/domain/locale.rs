use std::{fmt, str::FromStr};

use language_tags::LanguageTag;
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

// Tells cargo to rebuild when the catalogue changes.
const _: &str = include_str!("../locales/messages.yml");

/// A BCP 47 language tag. Models write in any; inquest's own sentences fall back to English.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(try_from = "String")]
pub struct Locale(String);

impl Locale {
    /// The languages of the catalogue: tag, own name, English name.
    pub const TRANSLATED: [(&str, &str, &str); 5] = [
        ("en", "English", "English"),
        ("zh", "中文", "Chinese"),
        ("de", "Deutsch", "German"),
        ("fr", "Français", "French"),
        ("ko", "한국어", "Korean"),
    ];

    /// The languages of an `Accept-Language` header, best first, without the refused ones.
    pub fn accepted(header: &str) -> impl Iterator<Item = Self> + use<> {
        let ranked = accept_language::parse_with_quality(header).into_iter();
        ranked.filter(|(_, quality)| *quality > 0.0).filter_map(|(tag, _)| tag.parse().ok())
    }

    fn translation(&self) -> Option<(&'static str, &'static str, &'static str)> {
        let primary = self.0.split('-').next();
        Self::TRANSLATED.into_iter().find(|(tag, ..)| Some(*tag) == primary)
    }

    pub fn is_translated(&self) -> bool {
        self.translation().is_some()
    }

    /// The language that [`Self::text`] answers in.
    pub fn catalogue(&self) -> &'static str {
        self.translation().map_or("en", |(tag, ..)| tag)
    }

    /// How to name the language to a model.
    pub fn described(&self) -> String {
        match self.translation() {
            Some((.., english)) => format!("{english} ({self})"),
            None => format!("the language with the BCP 47 tag {self}"),
        }
    }

    pub fn text(&self, key: &str) -> String {
        rust_i18n::t!(key, locale = self.catalogue()).into_owned()
    }

    /// A sentence with its `%{name}` places filled.
    pub fn fill(&self, key: &str, values: &[(&str, &dyn fmt::Display)]) -> String {
        let (names, values): (Vec<_>, Vec<_>) = values.iter().map(|(name, value)| (*name, value.to_string())).unzip();
        rust_i18n::replace_patterns(&self.text(key), &names, &values)
    }
}

impl Default for Locale {
    fn default() -> Self {
        Self("en".into())
    }
}

impl FromStr for Locale {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        LanguageTag::parse(&text.trim().replace('_', "-"))
            .ok()
            .filter(|tag| (2..=3).contains(&tag.primary_language().len()) && tag.as_str().len() <= 35)
            .map(|tag| Self(tag.into_string()))
            .ok_or_else(|| "expected a language tag such as en, de or zh-CN".into())
    }
}

impl TryFrom<String> for Locale {
    type Error = String;
    fn try_from(text: String) -> Result<Self, String> {
        text.parse()
    }
}

impl fmt::Display for Locale {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_highest_quality_wins() {
        let best = |header| Locale::accepted(header).next().map(|locale| locale.to_string());
        assert_eq!(best("en;q=0.3, ZH-cn;q=0.9, *;q=1").as_deref(), Some("zh-CN"));
        assert_eq!(best("de;q=0"), None);
    }

    #[test]
    fn every_sentence_exists_in_every_language() {
        let catalogue = include_str!("../locales/messages.yml");
        let count = |tag: &str| catalogue.matches(&format!("{tag}: \"")).count();
        let keys = catalogue.lines().filter(|line| line.contains(": {")).count();
        assert_eq!(Locale::TRANSLATED.map(|(tag, ..)| count(tag)), [keys; 5]);
    }

    #[test]
    fn an_untranslated_language_gets_english_sentences() {
        let portuguese: Locale = "pt_br".parse().unwrap();
        assert_eq!((portuguese.to_string(), portuguese.text("kind.memory")), ("pt-BR".into(), "Memory".into()));
    }
}

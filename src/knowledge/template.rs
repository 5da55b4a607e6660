//! Fills the `{x}` in a file's phrases and commands.

use std::collections::BTreeMap;

use regex::Regex;

use crate::domain::{Advice, Words, text};

/// In characters.
const LONGEST_VALUE: usize = 80;

/// What each `{x}` stands for.
#[derive(Debug, Clone, Default)]
pub struct Blanks(pub BTreeMap<String, String>);

fn is_name(text: &str) -> bool {
    text.starts_with(|c: char| c.is_ascii_alphabetic()) && text.chars().all(|c| c.is_ascii_alphanumeric() || c == '_')
}

/// Other braces, as in awk or JSONPath, stay. `None` when a value is missing.
fn fill(template: &str, value: impl Fn(&str) -> Option<String>) -> Option<String> {
    let mut pieces = template.split('{');
    let mut filled = pieces.next().unwrap_or_default().to_owned();
    for piece in pieces {
        match piece.split_once('}').filter(|(name, _)| is_name(name) && !filled.ends_with(['%', '$'])) {
            Some((name, rest)) => filled += &(value(name)? + rest),
            None => filled += &format!("{{{piece}"),
        }
    }
    Some(filled)
}

impl Blanks {
    pub(super) fn captured(pattern: &str, message: &str) -> Self {
        let named = pattern.contains('<').then(|| Regex::new(pattern).ok()).flatten();
        let Some((pattern, found)) = named.as_ref().and_then(|pattern| Some((pattern, pattern.captures(message)?)))
        else {
            return Self::default();
        };
        let names = pattern.capture_names().flatten();
        Self(names.filter_map(|name| Some((name.into(), found.name(name)?.as_str().into()))).collect())
    }

    pub fn words(&self, template: &Words) -> Option<Words> {
        let value = |name: &str| Some(self.0.get(name).map_or("?".into(), |value| text::line(value, LONGEST_VALUE)));
        template.map(|phrase| fill(phrase, value))
    }

    /// A command is left out if a value is missing, or could mean something to a shell.
    pub fn advice(&self, templates: &[Advice]) -> Vec<Advice> {
        let plain = |name: &str| self.0.get(name).filter(|value| text::is_plain(value)).cloned();
        let advice = |template: &Advice| {
            let command = template.command.as_ref().and_then(|command| fill(command, plain));
            Some(Advice { label: self.words(&template.label)?, command, danger: template.danger })
        };
        templates.iter().filter_map(advice).collect()
    }
}

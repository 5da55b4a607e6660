//! Small rules about text.

use std::borrow::Cow;

/// At most `limit` characters, the last being `…` when some were cut.
pub fn clip(text: &str, limit: usize) -> Cow<'_, str> {
    let mut tail = text.char_indices().skip(limit.saturating_sub(1));
    match (text.len() > limit).then(|| (tail.next(), tail.next())) {
        Some((Some((end, _)), Some(_))) => format!("{}…", &text[..end]).into(),
        _ => text.into(),
    }
}

/// One line of at most `limit` characters, with no control character.
pub fn line(text: &str, limit: usize) -> String {
    let words = text.split(|c: char| c.is_whitespace() || c.is_control()).filter(|word| !word.is_empty());
    clip(&words.take(limit).collect::<Vec<_>>().join(" "), limit).into_owned()
}

/// The name under which a variant without fields is written.
pub fn variant(value: &impl serde::Serialize) -> String {
    serde_json::to_value(value).ok().and_then(|name| name.as_str().map(String::from)).unwrap_or_default()
}

/// Whether a name can go into a command: no shell gives any of its characters a meaning.
pub fn is_plain(name: &str) -> bool {
    !name.is_empty()
        && !name.starts_with('-')
        && name.chars().all(|c| c.is_ascii_alphanumeric() || "._/:@-".contains(c))
}

/// Three significant digits, or the whole part where that is longer.
pub fn number(value: f64) -> String {
    if value == 0.0 || !value.is_finite() {
        return value.abs().to_string();
    }
    if !(1e-6..1e15).contains(&value.abs()) {
        return format!("{value:.2e}");
    }
    let decimals = (2.0 - value.abs().log10().floor()).max(0.0) as usize;
    let fixed = format!("{value:.decimals$}");
    if decimals == 0 { fixed } else { fixed.trim_end_matches('0').trim_end_matches('.').to_owned() }
}

/// Outside text as one Markdown code span, which no character in it can end.
pub fn code_span(text: &str) -> String {
    let text = line(text, 2000);
    let longest = text.split(|c| c != '`').map(str::len).max().unwrap_or(0);
    let (fence, pad) = ("`".repeat(longest + 1), if longest > 0 { " " } else { "" });
    format!("{fence}{pad}{text}{pad}{fence}")
}

/// Outside text as a Markdown code block, which no line in it can end.
pub fn code_block(text: &str) -> String {
    let longest = text.split(|c| c != '`').map(str::len).max().unwrap_or(0);
    let fence = "`".repeat(longest.max(2) + 1);
    format!("{fence}\n{}\n{fence}", text.trim_end())
}

/// Outside text as one line of Markdown that renders as itself.
pub fn escape_markdown(text: &str) -> String {
    let mut escaped = String::new();
    for c in line(text, 4000).chars() {
        if "\\`*_[]<>#|~&".contains(c) {
            escaped.push('\\');
        }
        escaped.push(c);
    }
    escaped
}

/// A double-quoted literal for PromQL, LogQL or TraceQL, which all read JSON's escapes.
pub fn literal(text: &str) -> String {
    serde_json::Value::from(text).to_string()
}

/// A literal holding a regular expression that matches exactly these values.
pub fn any_of<'a>(values: impl IntoIterator<Item = &'a str>) -> String {
    literal(&values.into_iter().map(regex::escape).collect::<Vec<_>>().join("|"))
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    #[test]
    fn numbers_keep_three_digits() {
        let shown = [0.012345, 1.0, 93.26, 100.0, 12345.6, -0.5, 0.0].map(number);
        assert_eq!(shown, ["0.0123", "1", "93.3", "100", "12346", "-0.5", "0"]);
    }

    proptest! {
        #[test]
        fn clipping_keeps_whole_characters(text in ".{0,40}", limit in 1..30usize) {
            let clipped = clip(&text, limit);
            prop_assert_eq!(clipped.chars().count(), text.chars().count().min(limit));
            prop_assert!(text.starts_with(clipped.trim_end_matches('…')));
        }
    }
}

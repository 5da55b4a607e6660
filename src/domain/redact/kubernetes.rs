//! A Kubernetes Secret, whose data is secret whatever its keys are called.

use super::{
    Span,
    cursor::{Cursor, is_blank, is_break, is_name_char},
    shape,
    values::{self, Value},
};

pub const NAMESPACE: &str = "namespace";
pub const MARKERS: [&str; 4] = ["kind: Secret", r#""kind":"Secret"#, r#""kind": "Secret"#, r#"kind\":\"Secret"#];

/// Reads the whole text, since `data` may come before `kind`, and returns its length.
pub fn read(marker_end: Cursor, found: &mut Vec<Span>) -> usize {
    if marker_end.rest().starts_with(|c: char| c.is_ascii_alphabetic()) && !marker_end.rest().starts_with("List") {
        return marker_end.at;
    }
    let mut cursor = marker_end.to(0);
    while !cursor.rest().is_empty() {
        cursor.take(|c| !is_name_char(c));
        let start = cursor;
        let key = cursor.take(is_name_char);
        if matches!(key, "data" | "stringData") && eat_colon(&mut cursor) {
            let entries = entries(&mut cursor, start.line_before().len()).into_iter();
            // A ConfigMap in the same text has `data` too, but not in base64.
            found.extend(entries.filter(|value| key == "stringData" || is_base64(&cursor.text[value.clone()])));
        }
    }
    cursor.at
}

fn eat_colon(cursor: &mut Cursor) -> bool {
    cursor.eat_quote();
    let found = cursor.eat(":");
    cursor.skip_blanks();
    found
}

/// The values of the JSON object at the cursor, or of the YAML mapping below a key in that column.
fn entries(cursor: &mut Cursor, column: usize) -> Vec<Span> {
    let is_json = cursor.eat("{");
    let mut spans = Vec::new();
    loop {
        if is_json {
            cursor.take(|c| c.is_whitespace() || c == ',');
        } else if cursor.take(is_break).is_empty() || cursor.take(is_blank).len() <= column {
            return spans;
        }
        let key_column = cursor.line_before().len();
        cursor.eat_quote();
        if cursor.take(is_name_char).is_empty() || !eat_colon(cursor) {
            return spans;
        }
        let span = entry_value(cursor, key_column);
        spans.extend(Some(span).filter(|span| !shape::is_stand_in(&cursor.text[span.clone()])));
    }
}

fn entry_value(cursor: &mut Cursor, key_column: usize) -> Span {
    let mut below = *cursor;
    below.take(|c| "|>+-".contains(c));
    let Some(value) = Value::quoted(*cursor).or_else(|| values::block_below(below, key_column)) else {
        let start = cursor.at;
        cursor.take(|c| !is_break(c) && c != '"');
        return start..cursor.at;
    };
    let span = value.span(cursor.text);
    cursor.at = span.end;
    cursor.eat_quote();
    span
}

fn is_base64(value: &str) -> bool {
    value.len().is_multiple_of(4)
        && value.chars().all(|c| c.is_ascii_alphanumeric() || "+/=".contains(c))
        && value.contains(|c: char| c.is_ascii_uppercase())
}

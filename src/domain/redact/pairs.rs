//! Names that stand apart from their values: in a sibling field, an XML tag or a form's part.

use super::{
    cursor::{Cursor, is_blank, is_break, is_name_char, tail},
    values::{self, Extent, VALUE_KEYS, Value},
    words::Words,
};

/// Between `name` and `value`, as `type` is in AWS's parameters.
const MOST_FIELDS_BETWEEN: usize = 2;
/// An element this long may close beyond where a reader looks.
const LONG_ELEMENT: usize = 160;

static NAME_KEYS: Words = Words::new("name key parameterkey parametername header variable env k");
static FIELDS_BETWEEN: Words = Words::new("type description sensitive secret");

/// The value of the name that lies between the two cursors.
pub fn value(start: Cursor, after: Cursor) -> Option<Value> {
    in_sibling_field(start, after).or_else(|| in_element(start, after))
}

fn is_punctuation(c: char) -> bool {
    c.is_whitespace() || "\"'\\,:=<>/".contains(c)
}

/// `name: DB_PASSWORD` beside `value: …`, in any notation.
fn in_sibling_field(start: Cursor, after: Cursor) -> Option<Value> {
    let before = start.before();
    // The name may be the last step of a path, such as `/prod/db/password`.
    let lead = if before.ends_with('/') { before.trim_end_matches(|c| is_name_char(c) || c == '/') } else { before };
    let lead = lead.trim_end_matches(is_punctuation);
    let key = tail(lead, is_name_char);
    if !NAME_KEYS.has(key) {
        return None;
    }
    let key_start = start.to(start.at - before.len() + lead.len() - key.len());
    in_next_field(key, after).or_else(|| in_previous_field(key_start)).or_else(|| in_form_part(key_start, after))
}

fn in_next_field(key: &str, mut cursor: Cursor) -> Option<Value> {
    for _ in 0..=MOST_FIELDS_BETWEEN {
        cursor.take(|c| is_punctuation(c) && c != ':' && c != '=');
        let next_key = cursor.take(is_name_char);
        if VALUE_KEYS.has(next_key) {
            return after_key(cursor);
        } else if FIELDS_BETWEEN.has(next_key) {
            cursor.take(is_punctuation);
            cursor.take(is_name_char);
        } else if next_key != key {
            break;
        }
    }
    None
}

/// The first field of the same JSON object or YAML item, if that is `value`.
fn in_previous_field(key_start: Cursor) -> Option<Value> {
    let before = key_start.before();
    let opening = before.rfind('{').max(before.rfind("- "))?;
    let mut cursor = key_start.limited(0).to(key_start.at - before.len() + opening + 1);
    cursor.take(char::is_whitespace);
    cursor.eat_quote();
    let is_value = VALUE_KEYS.has(cursor.take(is_name_char)) && !before[opening..].contains('}');
    after_key(cursor).filter(|value| is_value && (value.is_quoted() || value.extent == Extent::Bare))
}

fn after_key(mut cursor: Cursor) -> Option<Value> {
    cursor.eat_quote();
    cursor.skip_blanks();
    if cursor.eat(">") {
        return Some(Value { start: cursor.at, extent: Extent::Until('<') });
    }
    if !cursor.eat_any(&["=>", ":", "="]) {
        return None;
    }
    cursor.skip_blanks();
    let mut below = cursor;
    let is_block = !below.take(|c| "|>+-".contains(c)).is_empty();
    let column = cursor.line_before().chars().take_while(|c| is_blank(*c)).count();
    values::block_below(below, column).filter(|_| is_block).or_else(|| Value::at(cursor))
}

fn in_form_part(key_start: Cursor, mut cursor: Cursor) -> Option<Value> {
    cursor.eat_quote();
    let is_part = key_start.before().ends_with("form-data; ") && !cursor.take(is_break).is_empty();
    is_part.then_some(Value { start: cursor.at, extent: Extent::Bare })
}

/// `<password>…</password>`, with or without attributes, and `<entry key="password">…</entry>`.
fn in_element(start: Cursor, mut cursor: Cursor) -> Option<Value> {
    let (_, tag) = start.line_before().rsplit_once('<')?;
    let is_tag_name = tag.is_empty() || tag.ends_with(':') && !tag.contains([' ', '/', '>']);
    if !is_tag_name && (tag.contains('>') || cursor.eat_quote().is_none()) {
        return None;
    }
    cursor.take(|c| !matches!(c, '>' | '<' | '\n'));
    if !cursor.eat(">") || cursor.before().ends_with("/>") {
        return None;
    }
    cursor.take(char::is_whitespace);
    let closer = if cursor.eat("<![CDATA[") { ']' } else { '<' };
    let value = Value { start: cursor.at, extent: Extent::Until(closer) };
    // In `usage: login <password> <host>` nothing closes.
    let span = value.span(cursor.text);
    let after = cursor.text[span.end..].trim_start();
    (after.starts_with("</") || after.starts_with(']') || after.is_empty() && span.len() > LONG_ELEMENT)
        .then_some(value)
}

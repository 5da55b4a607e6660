//! Text as its writer meant it, with a way back to the offsets of the text as it came.

use super::{
    Span,
    cursor::{Cursor, SOFT_BREAK},
};

const ENTITIES: [(&str, char); 7] =
    [("&quot;", '"'), ("&#34;", '"'), ("&#39;", '\''), ("&apos;", '\''), ("&amp;", '&'), ("&lt;", '<'), ("&gt;", '>')];
/// How ESC is written after a backslash, by JSON, Python, shells and Rust.
const SPELLINGS_OF_ESC: [&str; 5] = ["u001b", "x1b", "033", "e", "u{1b}"];

pub struct Decoded {
    pub text: String,
    edits: Vec<Edit>,
}

struct Edit {
    original: Span,
    decoded: Span,
}

enum Reading {
    Literal,
    Dropped,
    Means(char),
}

impl Decoded {
    /// Without colour codes, backslash escapes and XML entities. Escaped quotes stay, since they show the nesting.
    pub fn unescaped(text: &str) -> Option<Self> {
        Self::new(text, |byte| matches!(byte, b'\x1b' | b'\\' | b'&' | b'#' | b'\0'), read_escape)
    }

    pub fn percent_decoded(text: &str) -> Option<Self> {
        Self::new(text, |byte| byte == b'%', read_percent)
    }

    /// `None` when the text has nothing to decode.
    fn new(text: &str, is_lead: impl Fn(u8) -> bool, read: impl Fn(&mut Cursor) -> Reading) -> Option<Self> {
        let (mut decoded, mut edits) = (String::new(), Vec::new());
        let (mut cursor, mut copied) = (Cursor { text, at: 0 }, 0);
        while let Some(offset) = text.as_bytes()[cursor.at..].iter().position(|byte| is_lead(*byte)) {
            let start = cursor.at + offset;
            cursor.at = start;
            let meaning = match read(&mut cursor) {
                Reading::Literal => {
                    cursor.at = cursor.at.max(start + 1);
                    continue;
                }
                Reading::Dropped => None,
                Reading::Means(meaning) => Some(meaning),
            };
            decoded += &text[copied..start];
            let decoded_start = decoded.len();
            decoded.extend(meaning);
            edits.push(Edit { original: start..cursor.at, decoded: decoded_start..decoded.len() });
            copied = cursor.at;
        }
        (!edits.is_empty()).then(|| Self { text: decoded + &text[copied..], edits })
    }

    /// Colour codes at either edge stay outside the span.
    pub fn original(&self, span: Span) -> Span {
        let before_start = self.edits.partition_point(|edit| edit.decoded.end <= span.start);
        let before_end = self.edits.partition_point(|edit| edit.decoded.start < span.end);
        let shifted = |at: usize, edits: usize| {
            self.edits[..edits].last().map_or(at, |edit| edit.original.end + at - edit.decoded.end)
        };
        shifted(span.start, before_start)..shifted(span.end, before_end)
    }
}

fn read_escape(cursor: &mut Cursor) -> Reading {
    // `#033` is how syslog writes ESC.
    if cursor.eat_any(&["\x1b", "#033"]) {
        return read_colour(cursor);
    }
    // NUL separates the entries of `/proc/<pid>/environ` and `cmdline`.
    if cursor.eat("\0") {
        return Reading::Means(' ');
    }
    if !cursor.take(|c| c == '\\').is_empty() {
        return read_backslashed(cursor);
    }
    ENTITIES.iter().find(|(entity, _)| cursor.eat(entity)).map_or(Reading::Literal, |(_, c)| Reading::Means(*c))
}

fn read_backslashed(cursor: &mut Cursor) -> Reading {
    if cursor.eat_any(&SPELLINGS_OF_ESC) {
        return read_colour(cursor);
    }
    if cursor.eat("u00") {
        return read_hex(cursor);
    }
    let meaning = match cursor.rest().chars().next() {
        Some('n' | 'r') => SOFT_BREAK,
        Some('t') => '\t',
        Some('/') => '/',
        _ => return Reading::Literal,
    };
    cursor.at += 1;
    Reading::Means(meaning)
}

fn read_colour(cursor: &mut Cursor) -> Reading {
    if !cursor.eat("[") {
        return Reading::Literal;
    }
    cursor.take(|c| c.is_ascii_digit() || c == ';');
    if cursor.eat_any(&["m", "K"]) { Reading::Dropped } else { Reading::Literal }
}

fn read_percent(cursor: &mut Cursor) -> Reading {
    // Each further level of encoding writes the `%` as `%25`.
    cursor.eat("%");
    while cursor.eat("25") {}
    read_hex(cursor)
}

fn read_hex(cursor: &mut Cursor) -> Reading {
    let byte = cursor.rest().get(..2).and_then(|digits| u8::from_str_radix(digits, 16).ok());
    let Some(byte) = byte.filter(u8::is_ascii) else { return Reading::Literal };
    cursor.at += 2;
    Reading::Means(byte.into())
}

//! Where a value starts and ends.

use super::{
    Span,
    cursor::{Cursor, Quote, head, is_blank, is_break, is_name_char, is_quote},
    judge::PROSE,
    placeholder, shape,
    words::Words,
};

/// As in `Some(Secret(String("…")))`.
const MOST_WRAPPERS: usize = 6;
const LONGEST_FIELD_NAME: usize = 48;

static STRING_PREFIXES: Words = Words::new("b u r n e f rb br");
static WRAPPERS: Words = Words::new(
    "some ok optional option just right string str secret secretstr secretstring secretbox sensitive bytes borrowed \
    owned static list array vec ptr",
);
pub static VALUE_KEYS: Words = Words::new("value values val stringvalue parametervalue string default plaintext");

#[derive(Clone, Copy, PartialEq)]
pub enum Extent {
    Quoted(Quote),
    /// Up to a closing character, as in XML or ODBC's braces.
    Until(char),
    Bare,
    /// YAML's lines that are indented by at least so much.
    Block(usize),
}

#[derive(Clone, Copy)]
pub struct Value {
    pub start: usize,
    pub extent: Extent,
}

impl Value {
    /// The value at the cursor, inside whatever a debug printer has wrapped it in. `None` for a nested object, whose
    /// own fields are read in their turn.
    pub fn at(cursor: Cursor) -> Option<Self> {
        let mut inner = cursor;
        let mut extent = Extent::Bare;
        for _ in 0..MOST_WRAPPERS {
            if let Some(quoted) = Self::quoted(inner) {
                return Some(quoted);
            }
            match unwrap(&mut inner) {
                Some(inside) => extent = inside,
                None => break,
            }
            if extent == Extent::Until('}') && !enter_object(&mut inner, &mut extent)? {
                break;
            }
        }
        // A bracket that does not close where the value ends is the password's own.
        let wrapped = Self { start: inner.at, extent };
        let after = &cursor.text[wrapped.span(cursor.text).end..];
        let is_closed = after.chars().nth(1).is_none_or(|c| !c.is_alphanumeric()) && !after.is_empty();
        Some(if extent == Extent::Bare || is_closed {
            wrapped
        } else {
            Self { start: cursor.at, extent: Extent::Bare }
        })
    }

    pub fn quoted(mut cursor: Cursor) -> Option<Self> {
        // Erlang writes a binary as `<<"…">>`.
        cursor.eat("<<");
        let prefix = cursor.take(|c| c.is_ascii_alphabetic());
        if !prefix.is_empty() && !STRING_PREFIXES.has(prefix) {
            return None;
        }
        let quote = cursor.eat_quote()?;
        cursor.eat_any(&["\"\"", "''"]);
        Some(Self { start: cursor.at, extent: Extent::Quoted(quote) })
    }

    pub fn is_quoted(self) -> bool {
        matches!(self.extent, Extent::Quoted(_))
    }

    pub fn span(self, text: &str) -> Span {
        let rest = &text[self.start..];
        let length = match self.extent {
            Extent::Quoted(quote) => quoted_length(rest, quote),
            Extent::Until(closer) => head(rest, |c| c != closer && c != '\n').trim_end().len(),
            Extent::Bare => bare_length(rest),
            Extent::Block(indent) => block_length(rest, indent),
        };
        self.start..self.start + length
    }
}

/// Steps into one wrapper, and tells how an unquoted value within it ends.
fn unwrap(cursor: &mut Cursor) -> Option<Extent> {
    let mut ahead = *cursor;
    if ahead.eat("<![CDATA[") {
        *cursor = ahead;
        return Some(Extent::Until(']'));
    }
    if eat_type_note(cursor) {
        return Some(Extent::Bare);
    }
    if placeholder::strip(ahead.rest()).is_some() || ahead.rest().starts_with("{{") {
        return None;
    }
    ahead.eat_any(&["[]", "&"]);
    let name = ahead.take(|c| c.is_ascii_alphabetic());
    if !name.is_empty() && !WRAPPERS.has(name) {
        return None;
    }
    let (_, closer) = [("(", ')'), ("[", ']'), ("{", '}')].into_iter().find(|(opener, _)| ahead.eat(opener))?;
    ahead.take(char::is_whitespace);
    // Go writes a list of strings as `[]string{…}`.
    let is_list = closer == '}' && !name.is_empty() && Value::quoted(ahead).is_some();
    *cursor = ahead;
    Some(Extent::Until(if is_list { ']' } else { closer }))
}

/// PHP's `string(7) ` and `s:7:`, Go's `(string) (len=7) ` and YAML's `!!binary `.
fn eat_type_note(cursor: &mut Cursor) -> bool {
    let mut ahead = *cursor;
    let is_note = if ahead.eat_any(&["string(", "s:", "(string) (len="]) {
        !ahead.take(|c| c.is_ascii_digit()).is_empty() && ahead.eat_any(&[") ", ":"])
    } else {
        ahead.eat_any(&["!!binary ", "!!str "])
    };
    if is_note {
        *cursor = ahead;
    }
    is_note
}

/// After `{`: true once past a key such as `"value":`, false if the braces only quote, and `None` at any other key.
fn enter_object(cursor: &mut Cursor, extent: &mut Extent) -> Option<bool> {
    let mut ahead = *cursor;
    let is_quoted = ahead.eat_quote().is_some();
    let key = ahead.take(is_name_char);
    ahead.eat_quote();
    if !ahead.eat_any(&["=>", ":", "="]) {
        return (!is_quoted).then_some(false);
    }
    ahead.skip_blanks();
    (*cursor, *extent) = (ahead, Extent::Bare);
    VALUE_KEYS.has(key).then_some(true)
}

/// A string that never closes, as in a line that was cut, runs to the end of the line.
fn quoted_length(rest: &str, quote: Quote) -> usize {
    let mut backslashes = 0;
    let mut chars = rest.char_indices().peekable();
    while let Some((at, c)) = chars.next() {
        if c == '\n' {
            return at;
        }
        if c == quote.mark {
            // A backslash within the string takes twice as many as its quotes do, and two more.
            if backslashes < quote.escapes {
                return at - backslashes;
            }
            let closes = (backslashes - quote.escapes).is_multiple_of(2 * (quote.escapes + 1));
            // SQL and YAML write a quote within a string by doubling it.
            if closes && (c != '\'' || chars.next_if(|(_, next)| *next == c).is_none()) {
                return at - quote.escapes;
            }
        }
        backslashes = if c == '\\' { backslashes + 1 } else { 0 };
    }
    rest.len()
}

/// Passwords hold punctuation too, so a mark ends the value only where the text goes on as structure.
fn bare_length(rest: &str) -> usize {
    let mut open_brackets = 0_usize;
    for (at, c) in rest.char_indices() {
        let after = &rest[at + c.len_utf8()..];
        let ends = match c {
            '&' | ';' | ',' => after.chars().next().is_none_or(|c| c.is_whitespace() || is_quote(c)) || is_field(after),
            '(' | '[' | '{' => {
                open_brackets += 1;
                false
            }
            ')' | ']' | '}' if open_brackets > 0 => {
                open_brackets -= 1;
                false
            }
            ')' | ']' | '}' | '>' | '"' | '\'' | '`' => !after.starts_with(is_password_char),
            '<' => after.starts_with('/'),
            _ => c.is_whitespace(),
        };
        if ends && !(c == '>' && rest.starts_with('<')) {
            return if is_quote(c) { rest[..at].trim_end_matches('\\').len() } else { at };
        }
    }
    rest.len()
}

fn is_password_char(c: char) -> bool {
    c.is_alphanumeric() || "!@#$%^*_-+=?~".contains(c)
}

/// Whether the text starts with `name=` or `name:`. ODBC's names hold spaces.
fn is_field(text: &str) -> bool {
    let mut cursor = Cursor { text, at: 0 }.limited(LONGEST_FIELD_NAME);
    let name = cursor.take(|c| is_name_char(c) || matches!(c, '[' | ']'));
    if ["User", "Initial", "Data", "Integrated", "Connection", "Persist"].contains(&name) {
        cursor.take(|c| c.is_ascii_alphabetic() || c == ' ');
    }
    name.starts_with(|c: char| c.is_ascii_alphabetic() || c == '_') && cursor.eat_any(&["=", ":", "%3D"])
}

fn block_length(rest: &str, indent: usize) -> usize {
    let mut cursor = Cursor { text: rest, at: 0 };
    loop {
        cursor.take(|c| !is_break(c) && c != '"');
        let end = cursor.at;
        if cursor.take(is_break).is_empty() || cursor.take(is_blank).len() < indent {
            return end;
        }
    }
}

/// The first line below the cursor, if it is indented further than `column`.
pub fn block_below(mut cursor: Cursor, column: usize) -> Option<Value> {
    if cursor.take(is_break).is_empty() {
        return None;
    }
    let indent = cursor.take(is_blank).len();
    (indent > column).then_some(Value { start: cursor.at, extent: Extent::Block(indent) })
}

/// Where an unquoted passphrase ends, given the end of its first word. Unless it `may_be_prose` itself, a word of
/// prose shows that the text has gone on to something else.
pub fn passphrase_end(mut cursor: Cursor, may_be_prose: bool) -> usize {
    let mut end = cursor.at;
    while cursor.eat(" ") {
        let word = &cursor.rest()[..bare_length(cursor.rest())];
        let is_plain = word.starts_with(char::is_alphanumeric) && !word.contains(['=', ':', '/', '(']);
        if !is_plain || !may_be_prose && (PROSE.has(word) || !shape::is_word(word)) {
            break;
        }
        cursor.at += word.len();
        end = cursor.at;
    }
    end
}

//! Reads a name and the value that belongs to it, in JSON, YAML, logfmt, XML, SQL, flags and debug output.

use super::{
    Span,
    cursor::{Cursor, head, is_blank, is_name_char, is_quote, tail},
    headers,
    judge::{Bond, Claim, PROSE},
    kubernetes,
    names::{self, Promise},
    pairs, shape,
    values::{self, Extent, Value},
    words::Words,
};

/// A value is found and judged within this many bytes of its name. Only a secret is then followed to its end.
const LOOKAHEAD: usize = 320;
const LONGEST_NAME: usize = 96;
const LONGEST_PORT: usize = 5;

const COMPLAINTS: [&str; 9] =
    ["failed to ", "unable to ", "cannot ", "can't ", "could not ", "couldn't ", "error ", "while ", "not able to "];

struct Name<'a> {
    text: &'a str,
    /// At its first character.
    start: Cursor<'a>,
    promise: Promise,
}

struct Field {
    value: Value,
    bond: Bond,
}

/// Reads the field whose name holds the trigger, and returns how far it has read.
pub fn read(trigger: Cursor, found: &mut Vec<Span>) -> usize {
    let start = trigger.to(trigger.at - tail(trigger.before(), is_name_char).len());
    let mut end = trigger.limited(LONGEST_NAME);
    end.take(is_name_char);
    let (text, after) = (&trigger.text[start.at..end.at], trigger.to(end.at).limited(LOOKAHEAD));
    if after.rest().starts_with(is_name_char) {
        return end.at;
    }
    let count = found.len();
    found.extend(headers::after_word(text, start, trigger.to(end.at)));
    if let Some(promise) = names::promise_in_text(start.before(), text, after.rest()).filter(|_| found.len() == count) {
        Name { text, start, promise }.read(after, found);
    }
    found[count..].last().map_or(end.at, |secret| secret.end.max(end.at))
}

impl Name<'_> {
    fn read(&self, after: Cursor, found: &mut Vec<Span>) {
        let Some(Field { value, bond }) = self.field(after) else { return };
        let before = self.start.before();
        let in_kubernetes = self.promise == Promise::Holder
            && [before, after.rest()].iter().any(|near| near.contains(kubernetes::NAMESPACE));
        let claim = Claim { promise: self.promise, bond, in_kubernetes };
        if bond != Bond::Adjacent && headers::read(self.promise, value, self.start.to(value.start), found) {
            return;
        }
        let judged = &after.text[value.span(after.text)];
        let is_key = bond == Bond::Assigned
            && self.is_key_if_generated()
            && shape::is_generated(judged)
            && !shape::is_uuid(judged);
        // A traceback quotes calls such as `connect(password=password)`.
        let is_variable = judged == self.text && value.extent == Extent::Bare && self.start.line_before().contains('(');
        if claim.holds_for(judged) && !is_variable || is_key {
            found.push(self.whole(value));
        }
        if value.is_quoted() && after.text.get(after.at..value.start).is_some_and(|lead| lead.contains(['[', '('])) {
            read_later_items(after.to(value.span(after.text).end), self.start.text, claim, found);
        }
    }

    /// The whole of a secret value, with the later words of a passphrase.
    fn whole(&self, value: Value) -> Span {
        let span = value.span(self.start.text);
        if value.extent != Extent::Bare || !matches!(self.promise, Promise::Password | Promise::Key) {
            return span;
        }
        let is_yaml = self.opens_line() && self.start.to(span.start).before().ends_with(": ");
        let is_phrase = ["phrase", "mnemonic"].iter().any(|word| self.text.to_lowercase().contains(word));
        let may_be_prose = is_phrase || self.start.before().ends_with(';');
        if !may_be_prose && !is_yaml && (self.is_flag() || !shape::is_word(&self.start.text[span.clone()])) {
            return span;
        }
        let has_line_to_itself = is_yaml && shape::is_word(&self.start.text[span.clone()]);
        span.start..values::passphrase_end(self.start.to(span.end), may_be_prose || has_line_to_itself)
    }

    /// Elsewhere, hex after `key=` is most often a hash.
    fn is_key_if_generated(&self) -> bool {
        self.start.before().ends_with(['?', '&']) || self.is_flag() || matches!(self.text, "session" | "sid")
    }

    fn is_flag(&self) -> bool {
        self.text.starts_with('-') && !self.text.starts_with("---")
    }

    fn opens_line(&self) -> bool {
        self.start.line_before().chars().all(|c| is_blank(c) || c == '-')
    }

    fn field(&self, after: Cursor) -> Option<Field> {
        let assigned = |value| Field { value, bond: Bond::Assigned };
        if let Some(value) = pairs::value(self.start, after) {
            return Some(assigned(value));
        }
        let mut cursor = after;
        let is_quoted = self.start.before().ends_with(is_quote) && cursor.eat_quote().is_some();
        cursor.eat_any(&[":protected", ":private"]);
        let is_enclosed = cursor.eat_any(&["]", "**", ">>"]) || is_quoted;
        let is_spaced = cursor.skip_blanks();
        if cursor.eat_any(&["=>", ":=", "==", "->", "=", "："]) || is_quoted && cursor.eat(";") {
            self.after_equals(cursor, is_spaced || is_enclosed).map(assigned)
        } else if cursor.eat(":") {
            self.after_colon(cursor, is_enclosed)
        } else if (is_quoted || self.start.before().ends_with('{')) && cursor.eat(",") {
            self.after_comma(cursor)
        } else if is_spaced {
            self.after_space(cursor)
        } else {
            cursor.eat("(").then(|| Value::quoted(cursor)).flatten().map(|value| Field { value, bond: Bond::Argument })
        }
    }

    fn after_equals(&self, mut cursor: Cursor, is_spaced: bool) -> Option<Value> {
        let is_arrow = cursor.before().ends_with('>');
        if is_spaced || is_arrow {
            cursor.take(|c| is_blank(c) || is_arrow && c.is_whitespace());
        } else if closes_outer_string(cursor) || cursor.rest().starts_with("~\"") {
            return None;
        }
        Value::at(cursor)
    }

    fn after_colon(&self, mut cursor: Cursor, is_enclosed: bool) -> Option<Field> {
        let is_spaced = cursor.skip_blanks();
        if !is_enclosed && (closes_outer_string(cursor) || !is_spaced && self.is_part_of_address(cursor)) {
            return None;
        }
        if cursor.at_line_end() || cursor.rest().starts_with(['|', '>']) {
            let block = self.block(cursor);
            if block.is_some() || cursor.at_line_end() {
                return block;
            }
        }
        let value = Value::at(cursor)?;
        let bond = if self.is_complaint() && !is_enclosed {
            Bond::Complaint
        } else if value.is_quoted() || is_enclosed {
            Bond::Assigned
        } else {
            Bond::Colon
        };
        Some(Field { value, bond })
    }

    /// `reset-password:8080`, `auth-token:v1.2`, `/etc/passwd:ro`, or a step in an ARN, a cache key or a module path.
    fn is_part_of_address(&self, value: Cursor) -> bool {
        let next = head(value.rest(), is_name_char);
        let is_host = self.promise != Promise::Password || self.text.contains(['-', '.']);
        let is_port_or_tag = shape::is_number(next) && next.len() <= LONGEST_PORT
            || next.contains('.') && shape::is_quantity(next)
            || next == "latest";
        let is_step = self.start.before().ends_with([':', '/']) && self.promise != Promise::Password;
        is_host && is_port_or_tag || is_step || value.rest().starts_with([':', '/'])
    }

    /// `failed to fetch the token:`, or a file that an error names.
    fn is_complaint(&self) -> bool {
        let line = self.start.line_before();
        let clause = tail(line, |c| c.is_ascii_alphanumeric() || " '-".contains(c));
        let opening = clause.to_ascii_lowercase();
        let offers_one = ["with ", "using ", "for "].iter().any(|word| opening.contains(word));
        let is_error_name = ["Invalid", "Expired", "Missing", "Bad"].iter().any(|word| self.text.starts_with(word));
        // `ERROR` is a log's level, and `Error` opens a sentence.
        let complains = !clause.contains("ERROR ") && COMPLAINTS.iter().any(|words| opening.contains(words))
            || opening.contains("failed to ");
        line.ends_with('/') || is_error_name || complains && !offers_one
    }

    /// A YAML block scalar, or a lone value on the next line.
    fn block(&self, mut cursor: Cursor) -> Option<Field> {
        let is_scalar = !cursor.take(|c| "|>+-".contains(c)).is_empty();
        let column = if self.opens_line() { self.start.line_before().len() } else { 0 };
        let block = values::block_below(cursor, column)?;
        if is_scalar {
            return Some(Field { value: block, bond: Bond::Assigned });
        }
        cursor.at = block.start;
        cursor.eat("- ");
        let value = Value::at(cursor)?;
        let span = value.span(cursor.text);
        let is_alone = !cursor.text[span.clone()].ends_with(':') && !cursor.text[span.end..].starts_with(' ');
        is_alone.then_some(Field { value, bond: Bond::Colon })
    }

    /// `("password", "…")` or `"--password", "…"`. A list of names looks the same, so the value must tell.
    fn after_comma(&self, mut cursor: Cursor) -> Option<Field> {
        cursor.take(char::is_whitespace);
        let value = Value::quoted(cursor)?;
        let next = &cursor.text[value.span(cursor.text)];
        let is_argument = self.is_flag() && !next.starts_with("--");
        let is_header = matches!(self.promise, Promise::Authorization | Promise::Cookie);
        Some(Field { value, bond: if is_argument || is_header { Bond::Assigned } else { Bond::Adjacent } })
    }

    fn after_space(&self, mut cursor: Cursor) -> Option<Field> {
        static DIRECTIVES: Words = Words::new("requirepass masterauth rootpw bindpw auth_pass");
        let is_sql = self.text.eq_ignore_ascii_case("identified");
        if is_sql && !eat_sql_by(&mut cursor) {
            return None;
        }
        eat_filler(&mut cursor);
        let bracketed = Value::at(cursor).filter(|value| value.extent == Extent::Until(']'));
        let value = Value::quoted(cursor).or(bracketed).unwrap_or(Value { start: cursor.at, extent: Extent::Bare });
        if cursor.rest().starts_with('-') || closes_outer_string(cursor) {
            return None;
        }
        let is_setting = self.is_flag() || DIRECTIVES.has(self.text) || self.start.before().ends_with("ENV ");
        let is_netrc = self.text == "password" && self.start.before().split_whitespace().nth_back(1) == Some("login");
        let bond = if value.is_quoted() && (is_setting || self.promise == Promise::Password) {
            Bond::Assigned
        } else if is_setting || is_netrc {
            let word = head(cursor.rest(), |c| !c.is_whitespace());
            if PROSE.has(word) { Bond::Adjacent } else { Bond::Assigned }
        } else {
            Bond::Adjacent
        };
        Some(Field { value, bond })
    }
}

/// The quote in `msg="enter password:" user=bob` opens nothing.
fn closes_outer_string(mut cursor: Cursor) -> bool {
    cursor.eat_quote().is_some() && cursor.rest().chars().next().is_none_or(|c| c.is_whitespace() || ",}):".contains(c))
}

/// The rest of `IDENTIFIED WITH plugin BY`.
fn eat_sql_by(cursor: &mut Cursor) -> bool {
    if cursor.eat_any(&["with ", "via "]) {
        cursor.take(|c| !c.is_whitespace());
        cursor.skip_blanks();
    }
    let found = cursor.eat_any(&["by password ", "by ", "as ", "using "]);
    cursor.skip_blanks();
    found
}

/// What English, or a table, puts between a name and its value: `password for admin is …`.
fn eat_filler(cursor: &mut Cursor) {
    let mut ahead = *cursor;
    if ahead.eat("for ") {
        ahead.eat("user ");
        let owner = ahead.take(|c| !c.is_whitespace());
        if ahead.skip_blanks() && owner.ends_with(':') {
            *cursor = ahead;
        }
    }
    // Vault numbers its keys: `Unseal Key 1: …`.
    let mut numbered = ahead;
    if !numbered.take(|c| c.is_ascii_digit()).is_empty() && numbered.eat(": ") {
        *cursor = numbered;
    }
    if ahead.eat_any(&[
        "(again): ",
        "provided: ",
        "used: ",
        "value: ",
        "is: ",
        "is ",
        "was ",
        "set to ",
        "changed to ",
        "reset to ",
        "= ",
        "| ",
    ]) {
        ahead.skip_blanks();
        *cursor = ahead;
    }
}

/// The rest of `["…", "…"]` or `("admin", "…")`, from the end of the first item.
fn read_later_items(mut cursor: Cursor, whole_text: &str, claim: Claim, found: &mut Vec<Span>) {
    while cursor.eat_quote().is_some() && cursor.eat(",") {
        cursor.take(char::is_whitespace);
        let Some(item) = Value::quoted(cursor) else { return };
        let span = item.span(cursor.text);
        cursor.at = span.end;
        if claim.holds_for(&cursor.text[span]) {
            found.push(item.span(whole_text));
        }
    }
}

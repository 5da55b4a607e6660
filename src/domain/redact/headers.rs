//! HTTP's credentials: authorization schemes, cookies and OAuth's codes.

use super::{
    Span,
    cursor::{Cursor, head, is_break, is_name_char, is_quote},
    judge::{Bond, Claim, PROSE},
    names::Promise,
    placeholder, shape,
    values::{Extent, Value},
    words::Words,
};

/// A credential is judged by this many bytes. Only a secret is then followed to its end.
const LOOKAHEAD: usize = 128;
const SHORTEST_BASIC: usize = 12;

static SCHEMES: Words = Words::new("basic bearer token apikey api-key negotiate ntlm splunk geniekey ssws bot key");
/// These carry named parameters, which are judged one by one.
static SCHEMES_WITH_PARAMETERS: Words = Words::new("digest oauth aws4-hmac-sha256 signature hawk");

/// A credential that its own word announces, with no header's name before it: `Bearer …`, `Basic …`, `?code=…`.
pub fn after_word(word: &str, start: Cursor, mut after: Cursor) -> Option<Span> {
    let is = |expected: &str| word.eq_ignore_ascii_case(expected);
    let is_code = is("code") && start.before().ends_with(['?', '&']) && after.eat("=");
    if !is_code && !((is("bearer") || is("basic")) && after.skip_blanks()) {
        return None;
    }
    let value = Value { start: after.at, extent: Extent::Bare };
    let near = after.limited(LOOKAHEAD).text;
    let judged = &near[value.span(near)];
    let is_secret = if is_code {
        shape::is_generated(judged)
    } else if is("basic") {
        judged.len() >= SHORTEST_BASIC && judged.len().is_multiple_of(4) && shape::has_both_cases(judged)
    } else {
        Claim::new(Promise::Token, Bond::Adjacent).holds_for(judged)
    };
    is_secret.then(|| value.span(after.text))
}

/// Reads a value that has a header's inner structure, and returns whether it had.
pub fn read(promise: Promise, value: Value, cursor: Cursor, found: &mut Vec<Span>) -> bool {
    match promise {
        Promise::Cookie => read_cookies(value, cursor, found),
        Promise::Password | Promise::Faint => false,
        _ => read_scheme(promise, cursor, found),
    }
}

fn read_scheme(promise: Promise, cursor: Cursor, found: &mut Vec<Span>) -> bool {
    let mut near = cursor.limited(LOOKAHEAD);
    let scheme = near.take(is_name_char);
    if !near.skip_blanks() && !near.eat_any(&["+", "%20"]) {
        return false;
    }
    let is_known = SCHEMES.has(scheme);
    if SCHEMES_WITH_PARAMETERS.has(scheme) && head(near.rest(), |c| c != ' ').trim_end_matches('=').contains('=') {
        found.extend(digest_response(cursor));
        return true;
    }
    if !is_known && (promise != Promise::Authorization || !shape::is_wordy(scheme) || PROSE.has(scheme)) {
        return false;
    }
    // Rails and PagerDuty write `Token token=…`.
    near.eat("token=");
    let value = Value::quoted(near).filter(|_| near.before().ends_with('='));
    let value = value.unwrap_or(Value { start: near.at, extent: Extent::Bare });
    let bond = if is_known && promise == Promise::Authorization { Bond::Colon } else { Bond::Adjacent };
    if Claim::new(Promise::Key, bond).holds_for(&near.text[value.span(near.text)]) {
        found.push(value.span(cursor.text));
    }
    true
}

fn digest_response(cursor: Cursor) -> Option<Span> {
    const PARAMETER: &str = "response=";
    const LONGEST_DIGEST: usize = 512;
    let near = cursor.limited(LONGEST_DIGEST);
    let start = near.at + head(near.rest(), |c| !is_break(c)).find(PARAMETER)? + PARAMETER.len();
    Some(Value::at(near.to(start))?.span(near.text))
}

/// Any cookie may be the session's, so all of them go.
fn read_cookies(value: Value, cursor: Cursor, found: &mut Vec<Span>) -> bool {
    let mut first = cursor.limited(LOOKAHEAD);
    if first.take(is_name_char).is_empty() || !first.eat("=") {
        return false;
    }
    if shape::is_stand_in(head(first.rest(), |c| c != ';' && !c.is_whitespace() && !is_quote(c)))
        && placeholder::strip(first.rest()).is_none()
        && !first.rest().contains('=')
    {
        return true;
    }
    found.push(if value.extent == Extent::Bare {
        cursor.at..unquoted_cookies_end(cursor)
    } else {
        value.span(cursor.text)
    });
    true
}

fn unquoted_cookies_end(mut cursor: Cursor) -> usize {
    loop {
        cursor.take(|c| !c.is_whitespace() && !is_quote(c) && !matches!(c, ';' | '\\'));
        if let Some(quoted) =
            Value::quoted(cursor).filter(|_| cursor.before().ends_with('=') && !cursor.before().ends_with("=="))
        {
            cursor.at = quoted.span(cursor.text).end;
            cursor.eat_quote();
        }
        let end = cursor.at;
        if !cursor.eat_any(&["; ", ";"]) || !cursor.rest().starts_with(is_name_char) {
            return end;
        }
    }
}

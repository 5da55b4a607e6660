//! What a value looks like, whatever its name.

use super::{
    cursor::{head, is_name_char},
    placeholder,
    words::Words,
};

const LONGEST_WORD: usize = 20;
const MOST_CONSONANTS_IN_A_ROW: usize = 5;
/// Random letters change case more often than `CamelCase` does.
const LEAST_MEAN_HUMP: usize = 3;
/// Enough for a date.
const LONGEST_NUMBER: usize = 8;
/// Of the random ending that Kubernetes gives a generated name.
const SUFFIX_LENGTH: usize = 5;
const LONGEST_TEMPLATE_HASH: usize = 10;
const SHORTEST_GENERATED: usize = 16;
const UUID_GROUPS: [usize; 5] = [8, 4, 4, 4, 12];

static NO_VALUE: Words = Words::new(
    "true false yes no on off null nil none undefined empty unset set n/a na redacted filtered hidden masked removed \
    omitted sensitive scrubbed required optional missing invalid expired incorrect wrong ok enabled disabled present \
    absent provided configured unknown string str failed denied valid include omit same-origin",
);
const REFERENCE_OPENINGS: &str = "${ $( {{ #{ %( %{ <% arn: vault: ref+ op:// file: env: secretref: process.env. \
    os.environ os.getenv self. this. settings. config. var. request. req. 0xc0";

/// The words of `camelCase` or `HTTPServer`.
pub fn humps(letters: &str) -> impl Iterator<Item = &str> {
    let mut rest = letters;
    std::iter::from_fn(move || {
        let capitals = head(rest, |c| c.is_ascii_uppercase()).len();
        let small = head(&rest[capitals..], |c| !c.is_ascii_uppercase()).len();
        let length = if capitals > 1 && small > 0 { capitals - 1 } else { capitals + small };
        let hump;
        (hump, rest) = rest.split_at(length);
        (!hump.is_empty()).then_some(hump)
    })
}

/// Says that there is no secret here: `null`, `****`, `<hidden>`, `${DB_PASSWORD}`.
pub fn is_stand_in(value: &str) -> bool {
    let core = value.trim_matches(|c: char| !c.is_alphanumeric());
    let is_bracketed = value.starts_with(['<', '[', '(', '{']) && value.ends_with(['>', ']', ')', '}']);
    let is_mask = core.len() > 2 && core.chars().all(|c| matches!(c, 'x' | 'X'));
    core.is_empty()
        || NO_VALUE.has(core)
        || is_mask
        || is_bracketed && core.split(' ').all(is_wordy)
        || placeholder::strip(value).is_some_and(|rest| !rest.starts_with(char::is_alphanumeric))
        || is_reference(value)
}

fn is_reference(value: &str) -> bool {
    let is_variable = |name: &str| {
        let one_case = name == name.to_uppercase() || name.contains('_');
        name.chars().all(is_name_char) && (is_number(name) && name.len() <= 2 || one_case && is_wordy(name))
    };
    REFERENCE_OPENINGS.split_whitespace().any(|opening| value.starts_with(opening))
        || matches!(value, "%s" | "%v" | "%q")
        || value.strip_prefix('$').is_some_and(is_variable)
        || value.strip_prefix('%').and_then(|rest| rest.strip_suffix('%')).is_some_and(is_variable)
}

pub fn is_number(value: &str) -> bool {
    !value.is_empty() && value.bytes().all(|byte| byte.is_ascii_digit())
}

/// A count, a time, a version or an amount with its unit.
pub fn is_quantity(value: &str) -> bool {
    let figure = value.trim_end_matches(|c: char| c.is_ascii_alphabetic() || c == '%');
    let unit = value.len() - figure.len();
    let figure = figure.trim_start_matches(['-', 'v']);
    unit <= "min".len()
        && figure.starts_with(|c: char| c.is_ascii_digit())
        && figure.chars().all(|c| c.is_ascii_digit() || ".,:/-+T".contains(c))
}

pub fn is_word(letters: &str) -> bool {
    let is_pronounceable = |hump: &str| {
        hump.len() <= LONGEST_WORD
            && hump.split(|c| "aeiouyAEIOUY".contains(c)).all(|run| run.len() <= MOST_CONSONANTS_IN_A_ROW)
    };
    let count = humps(letters).count();
    letters.bytes().all(|byte| byte.is_ascii_alphabetic())
        && (count == 1 || count > 1 && letters.len() > count * LEAST_MEAN_HUMP)
        && humps(letters).all(is_pronounceable)
}

/// A word, or a name made of words: `NoCredentialProviders`, `prod/db-creds`, `default-token-x2x4q`.
pub fn is_wordy(value: &str) -> bool {
    let parts: Vec<_> = value.split(['-', '_', '.', '/', ':', '\\']).filter(|part| !part.is_empty()).collect();
    let named = without_generated_suffix(&parts);
    match parts.as_slice() {
        [word] => is_word(word),
        _ => named.iter().any(|part| part.len() > 1 && is_word(part)) && named.iter().all(|part| is_name_part(part)),
    }
}

fn without_generated_suffix<'a>(parts: &'a [&'a str]) -> &'a [&'a str] {
    let is_generated = |part: &str| {
        part.contains(|c: char| c.is_ascii_digit()) && part.chars().all(|c| matches!(c, 'a'..='z' | '0'..='9'))
    };
    match parts {
        [name @ .., hash, suffix]
            if suffix.len() == SUFFIX_LENGTH && hash.len() <= LONGEST_TEMPLATE_HASH && is_generated(hash) =>
        {
            name
        }
        [name @ .., suffix] if suffix.len() == SUFFIX_LENGTH && is_generated(suffix) => name,
        _ => parts,
    }
}

/// `db`, `2024`, `oauth2`, `k8s`.
fn is_name_part(part: &str) -> bool {
    let letters = part.trim_end_matches(|c: char| c.is_ascii_digit());
    let is_abbreviation = part.len() <= "k8s".len() && part.chars().all(|c| c.is_ascii_alphanumeric());
    is_abbreviation || part.len() - letters.len() <= LONGEST_NUMBER && (letters.is_empty() || is_word(letters))
}

/// A path or a URL. A URL's own secrets are found by its own reader.
pub fn is_location(value: &str) -> bool {
    let is_path = value.starts_with(['/', '~', '.']) && value.contains('/') || value.get(1..3) == Some(":\\");
    let top = || value.split(['/', '\\']).find(|part| part.len() > "C:".len()).unwrap_or_default();
    is_path && is_wordy(top()) && !value.contains(['+', '='])
        || value.split_once("://").is_some_and(|(scheme, _)| is_wordy(scheme))
}

pub fn is_uuid(value: &str) -> bool {
    value.split('-').map(str::len).eq(UUID_GROUPS)
}

/// Long, and drawn from an alphabet such as hex or base64.
pub fn is_generated(value: &str) -> bool {
    value.len() >= SHORTEST_GENERATED
        && value.chars().all(|c| c.is_ascii_alphanumeric() || "+/=_-.%~".contains(c))
        && !is_wordy(value)
        && !is_quantity(value)
}

/// Hashes, UUIDs and most other identifiers keep to one case.
pub fn has_both_cases(value: &str) -> bool {
    value.split(['/', '.']).any(|part| {
        part.len() >= SHORTEST_GENERATED / 2
            && part.contains(|c: char| c.is_ascii_lowercase())
            && part.contains(|c: char| c.is_ascii_uppercase())
            && !is_wordy(part)
    })
}

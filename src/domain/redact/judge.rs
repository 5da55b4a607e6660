//! Decides whether a value is a secret, from its name, its bond to that name, and its shape.

use super::{
    cursor::{head, is_name_char},
    names::{self, Promise},
    placeholder, shape,
    words::Words,
};

/// With only a hint from its name, a shorter value is more likely a code or a count.
const SHORTEST_HINTED: usize = 6;
const SHORTEST_PIN: usize = 3;
/// A longer number after `token=` is no count, though it may be a position on a ring.
const LONGEST_COUNT: usize = 5;

/// Words that open an explanation, and that nobody picks as a password.
pub static PROSE: Words = Words::new(
    "a an the this that it its is was are were be been has have had not no none must should can cannot can't could \
    couldn't does doesn't did do will would may too and or but for from to in on of at by with without as if when \
    while error err errors failed failure fail unable invalid expired missing incorrect wrong bad empty unknown \
    unexpected unsupported unauthorized unauthenticated forbidden denied refused rejected revoked required requires \
    expected timeout timed context connection connect dial read write open get post put request response status \
    permission access authentication authorization user account value field length minimum maximum mismatch changed \
    updated reset rotated accepted ok success successful successfully passed skipped done found using please try \
    already service server client database rpc http eof exit operation resource key token secrets hash bcrypt crypto \
    pq sql x509 tls unavailable internal verification validation malformed locked weak attempt attempts expires see \
    all only",
);

/// How firmly the text ties a value to its name.
#[derive(Clone, Copy, PartialEq)]
pub enum Bond {
    /// `name=value`, a quoted value, a flag or a label.
    Assigned,
    /// `name: value`, which is YAML or English.
    Colon,
    /// `failed to read name: value`, where the value is most likely the cause.
    Complaint,
    /// `name("value")`.
    Argument,
    /// `name value`.
    Adjacent,
}

#[derive(Clone, Copy)]
pub struct Claim {
    pub promise: Promise,
    pub bond: Bond,
    /// There, `secret=grafana` names an object.
    pub in_kubernetes: bool,
}

impl Claim {
    pub fn new(promise: Promise, bond: Bond) -> Self {
        Self { promise, bond, in_kubernetes: false }
    }

    pub fn holds_for(self, value: &str) -> bool {
        if shape::is_stand_in(value) || shape::is_location(value) || is_refusal(value) {
            return false;
        }
        match self.bond {
            Bond::Assigned => self.holds_when_assigned(value),
            Bond::Colon => self.holds_after_colon(value),
            Bond::Complaint if value.ends_with(':') || is_error_code(value) => false,
            Bond::Complaint => self.holds_when_adjacent(value) || self.is_password() && is_long_number(value),
            Bond::Argument if self.promise != Promise::Faint => is_unlike_language(value),
            Bond::Argument | Bond::Adjacent => self.holds_when_adjacent(value),
        }
    }

    fn is_password(self) -> bool {
        self.promise == Promise::Password
    }

    fn holds_when_assigned(self, value: &str) -> bool {
        match self.promise {
            Promise::Password | Promise::Key => !shape::is_number(value) || value.len() >= SHORTEST_PIN,
            Promise::Token => !shape::is_quantity(value) || value.len() > LONGEST_COUNT && !value.starts_with('-'),
            Promise::Holder if shape::is_word(value) => !self.in_kubernetes,
            Promise::Holder => {
                (!shape::is_wordy(value) || value.contains(':')) && !shape::is_quantity(value) && !is_sentence(value)
            }
            Promise::Vague | Promise::Authorization | Promise::Cookie => is_unlike_language(value),
            Promise::Faint => shape::is_generated(value) && shape::has_both_cases(value),
        }
    }

    fn holds_after_colon(self, value: &str) -> bool {
        let first_word = value.split(' ').next().unwrap_or_default();
        if PROSE.has(first_word.trim_end_matches(['.', ':'])) || value.ends_with(':') && !is_unlike_language(value) {
            return false;
        }
        match self.promise {
            Promise::Token | Promise::Holder => {
                is_unlike_language(value) && !is_field(value) && !is_error_code(value) || is_long_number(value)
            }
            _ => self.holds_when_assigned(value),
        }
    }

    fn holds_when_adjacent(self, value: &str) -> bool {
        match self.promise {
            Promise::Password | Promise::Key | Promise::Token => is_unlike_language(value) && !is_field(value),
            Promise::Holder if self.bond == Bond::Complaint => is_unlike_language(value) && !shape::is_uuid(value),
            Promise::Authorization => shape::is_generated(value),
            _ => shape::is_generated(value) && shape::has_both_cases(value),
        }
    }
}

fn is_long_number(value: &str) -> bool {
    shape::is_number(value) && value.len() > LONGEST_COUNT
}

fn is_sentence(value: &str) -> bool {
    value.contains(' ') && value.split(' ').any(|word| PROSE.has(word))
}

/// `HTTP503`, `ORA-01017`, `EC2RoleRequestError`.
fn is_error_code(value: &str) -> bool {
    const OPENINGS: [&str; 6] = ["HTTP", "AADSTS", "ORA-", "SQLSTATE", "ERR", "E"];
    let value = value.trim_end_matches([':', '.']);
    value.ends_with("Error")
        || value.ends_with("Exception")
        || OPENINGS.iter().filter_map(|opening| value.strip_prefix(opening)).any(shape::is_number)
}

/// A form's error, filed under its field: `"password": "This field is required."`.
fn is_refusal(value: &str) -> bool {
    static VERDICTS: Words = Words::new("required must invalid incorrect expired missing blank short failed cannot");
    let words = || value.split(' ').map(|word| word.trim_end_matches(['.', ',']));
    words().any(|word| VERDICTS.has(word)) && words().filter(|word| PROSE.has(word)).count() > 1
}

/// `user=bob` or `Error(401)`, which follows a name without being its value.
fn is_field(value: &str) -> bool {
    let name = head(value, is_name_char);
    let is_padding = value[name.len()..].chars().all(|c| c == '=');
    shape::is_wordy(name) && !is_padding && value[name.len()..].starts_with(['=', '(', '[', '{'])
        || value.starts_with(['(', '[', '{'])
}

fn is_unlike_language(value: &str) -> bool {
    static TERMS: Words =
        Words::new("oauth2 sha256 sha512 sha384 base64 pbkdf2 argon2 argon2id ed25519 pkcs12 ntlmv2 sigv4a");
    let value = value.trim_end_matches(['.', ':', ',', ')']).trim_start_matches('(');
    value.len() >= SHORTEST_HINTED
        && !value.contains(' ')
        && value.contains(|c: char| c.is_ascii_alphanumeric())
        && !shape::is_wordy(&value.replace(['\'', ','], "-"))
        && !shape::is_quantity(value)
        && !TERMS.has(value)
        || value.split_once(':').is_some_and(|(user, password)| is_login(user, password))
}

/// `admin:hunter2`.
fn is_login(user: &str, password: &str) -> bool {
    shape::is_word(user)
        && password.len() >= SHORTEST_HINTED
        && !password.contains([' ', ':'])
        && !shape::is_wordy(password)
        && !shape::is_quantity(password)
}

pub fn is_secret_label(name: &str, value: &str, in_kubernetes: bool) -> bool {
    let promise = match names::promise(name) {
        None => return false,
        Some(Promise::Authorization | Promise::Cookie) => Promise::Key,
        Some(promise) => promise,
    };
    placeholder::strip(value) != Some("") && Claim { promise, bond: Bond::Assigned, in_kubernetes }.holds_for(value)
}

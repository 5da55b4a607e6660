//! Replaces credentials and e-mail addresses in outside text, once, where it comes in.

use std::{borrow::Cow, ops::Range, sync::LazyLock};

use hmac::{Hmac, KeyInit, Mac};
use regex::Regex;
use sha2::Sha256;

use super::Labels;

/// Words that make the value after them a secret.
const SECRET_NAME: &str = r"(?:pass(?:word|wd|phrase)|[_.-]pass|\bpass|pwd|secret|token|credentials?|(?:api|access|account|private|secret|license|signing|encryption)[_.-]?key|signature|session[_-]?id)";
const VALUE: &str = r#"(?:\\"([^"\n]+?)\\"|"((?:[^"\\\n]|\\.)+)"|'([^'\n]+)'|([^\s"'&,;]*[^\s"'&,;)}\]\\]))"#;
const PLACEHOLDER: &str = "[redacted:";

/// The first group that takes part in a match is the secret.
static RULES: LazyLock<Vec<Regex>> = LazyLock::new(|| {
    [
        r"(?s)(-----BEGIN [A-Z ]*PRIVATE KEY-----.*?(?:-----END [A-Z ]*PRIVATE KEY-----|$))".to_owned(),
        r"://([^\s/:@]*:[^\s/]+|[^\s/:@]{16,})@".to_owned(),
        r"([A-Za-z0-9_.-]+:[^\s/@:]+)@(?:tcp|unix)\(".to_owned(),
        r#"(?i)authorization\\?["']?\s*[:=]\s*\\?["']?(?:[a-z]+ +)?([^\s"'\\,;]{6,})"#.to_owned(),
        r"(?i)bearer +([a-z._~+/=-]*[0-9][a-z0-9._~+/=-]{6,}|[a-z0-9._~+/=-]{20,})".to_owned(),
        r#"(?i)cookie: *([^\s=]+=[^\n"]+)"#.to_owned(),
        format!(r#"(?i){}\\?["']?[ \t]*(?:=>|[:=])[ \t]*{VALUE}"#, SECRET_NAME.replace(r"\b", r"(?-u:\b)")),
        format!(r"(?i)--[a-z0-9-]*(?:password|passwd|pass|secret|token|api-?key|access-?key) +{VALUE}"),
        r"(?:mysql|mariadb)[a-z]* [^\n]*?-p([^\s]+)|redis-cli [^\n]*?-a +([^\s]+)|(?:curl [^\n]*?(?:-u|--user)|sshpass -p) *([^\s]+)".to_owned(),
        r"(?-u:\b)(eyJ[A-Za-z0-9_-]{8,}\.[A-Za-z0-9_-]{8,}\.[A-Za-z0-9_-]*|(?:AKIA|ASIA)[A-Z0-9]{16}|(?:gh[pousr]_|github_pat_|glpat-|glsa_|xox[abeprs]-|sk-|[sr]k_(?:live|test)_|AIza)[A-Za-z0-9_-]{16,})".to_owned(),
        r"hooks\.slack\.com/services/([A-Za-z0-9/]+)".to_owned(),
    ]
    .iter()
    .map(|pattern| Regex::new(pattern).expect("a valid pattern"))
    .collect()
});

/// Lets most text pass with one scan: every rule, and an address, needs one of these.
static TRIGGER: LazyLock<Regex> = LazyLock::new(|| {
    Regex::new(r"(?i-u)@|pass|pwd|secret|token|credential|key|signature|session|authorization|bearer|cookie|mysql|mariadb|redis-cli|curl |eyJ|AKIA|ASIA|gh[pousr]_|github_pat|glpat|glsa_|xox|sk-|k_live|k_test|AIza|hooks\.")
        .expect("a valid pattern")
});

static EMAIL: LazyLock<Regex> = LazyLock::new(|| {
    Regex::new(r"[A-Za-z0-9._%+-]+@(?:[A-Za-z0-9-]+\.)+([A-Za-z]{2,})(?-u:\b)").expect("a valid pattern")
});

static SECRET_LABEL: LazyLock<Regex> =
    LazyLock::new(|| Regex::new(&format!("(?i-u)(?:{SECRET_NAME}|authorization|cookie)$")).expect("a valid pattern"));

/// Endings that make `name@instance.ending` a systemd unit or a file.
const NOT_DOMAINS: [&str; 14] = [
    "service", "socket", "timer", "mount", "target", "slice", "scope", "device", "path", "swap", "log", "js", "png",
    "jar",
];

#[derive(Clone)]
pub struct Redactor {
    /// Keys the placeholders, so that nobody can test guesses against one.
    salt: String,
    /// The configured secrets, and the operator's patterns.
    extra: Vec<Regex>,
}

pub fn hmac_sha256(key: &[u8], parts: &[&[u8]]) -> String {
    let mut mac = Hmac::<Sha256>::new_from_slice(key).expect("HMAC takes a key of any length");
    parts.iter().for_each(|part| mac.update(part));
    hex::encode(mac.finalize().into_bytes())
}

impl Redactor {
    pub fn new(salt: &str, secrets: &[String], patterns: &[Regex]) -> Self {
        let literals = secrets.iter().filter_map(|secret| Regex::new(&regex::escape(secret)).ok());
        Self { salt: salt.into(), extra: literals.chain(patterns.iter().cloned()).collect() }
    }

    fn placeholder(&self, secret: &str) -> String {
        format!("{PLACEHOLDER}{}]", &hmac_sha256(self.salt.as_bytes(), &[secret.as_bytes()])[..8])
    }

    /// The text without its secrets, and without NUL, which PostgreSQL can't store.
    pub fn clean<'a>(&self, text: &'a str) -> Cow<'a, str> {
        let triggered = TRIGGER.is_match(text);
        let mut secrets: Vec<Range<usize>> = Vec::new();
        for rule in self.extra.iter().chain(triggered.then(|| RULES.iter()).into_iter().flatten()) {
            if rule.is_match(text) {
                let found = rule.captures_iter(text).filter_map(|c| c.iter().skip(1).flatten().next().or(c.get(0)));
                secrets.extend(found.map(|secret| secret.range()));
            }
        }
        if triggered {
            let addresses = EMAIL.captures_iter(text).filter(|c| !NOT_DOMAINS.contains(&&c[1]));
            let mut credentials: Vec<_> = secrets.iter().map(|secret| secret.end).collect();
            credentials.sort_unstable();
            // In `user:password@host.example.com` the host is no part of an address.
            let is_address = |address: &regex::Match<'_>| {
                address.as_str().find('@').is_some_and(|at| credentials.binary_search(&(address.start() + at)).is_err())
            };
            secrets.extend(addresses.filter_map(|c| c.get(0)).filter(is_address).map(|address| address.range()));
        }
        secrets.retain(|secret| !secret.is_empty() && !text[secret.start..].starts_with(PLACEHOLDER));
        if secrets.is_empty() && !text.contains('\0') {
            return text.into();
        }
        secrets.sort_by_key(|secret| (secret.start, usize::MAX - secret.end));
        let (mut cleaned, mut done) = (String::new(), 0);
        for secret in secrets {
            if secret.start >= done {
                cleaned += &text[done..secret.start];
                cleaned += &self.placeholder(&text[secret.clone()]);
            }
            done = done.max(secret.end);
        }
        (cleaned + &text[done..]).replace('\0', "\u{fffd}").into()
    }

    pub fn clean_in_place(&self, text: &mut String) {
        if let Cow::Owned(cleaned) = self.clean(text) {
            *text = cleaned;
        }
    }

    /// Also hides the whole value of a label whose name says that it is a secret.
    pub fn clean_labels(&self, labels: &mut Labels) {
        if labels.keys().any(|name| name.contains(['\0', '@'])) {
            *labels = std::mem::take(labels).into_iter().map(|(k, v)| (self.clean(&k).into_owned(), v)).collect();
        }
        for (name, value) in labels {
            if SECRET_LABEL.is_match(name) && !value.is_empty() {
                *value = self.placeholder(value);
            } else {
                self.clean_in_place(value);
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    fn redactor() -> Redactor {
        Redactor::new("salt", &["configured-value".into()], &[Regex::new(r"card (\d{4})").unwrap()])
    }

    #[test]
    fn secrets_go_and_their_surroundings_stay() {
        let placeholder = Regex::new(r"\[redacted:\w{8}\]").unwrap();
        for (text, expected) in [
            ("postgres://app:p@ss@db.example.com/x", "postgres://X@db.example.com/x"),
            ("app:hunter2@tcp(db:3306)/x", "X@tcp(db:3306)/x"),
            ("Server=db;Password=hunter2;", "Server=db;Password=X;"),
            (r#"{"api_key": "two words", "n": 1}"#, r#"{"api_key": "X", "n": 1}"#),
            (r#"msg="{\"token\":\"abc\"}""#, r#"msg="{\"token\":\"X\"}""#),
            ("DB_PASS=hunter2 run --token abc --port 1", "DB_PASS=X run --token X --port 1"),
            ("mysqldump -u root -phunter2 shop", "mysqldump -u root -pX shop"),
            ("Authorization: Basic dXNlcjpwYXNz", "Authorization: Basic X"),
            ("key AKIAIOSFODNN7EXAMPLE used", "key X used"),
            ("mail to jo.doe+x@example.org failed", "mail to X failed"),
            ("bad configured-value, card 1234", "bad X, card X"),
        ] {
            let cleaned = redactor().clean(text).into_owned();
            assert_eq!(placeholder.replace_all(&cleaned, "X"), expected);
        }
    }

    #[test]
    fn ordinary_names_are_left_alone() {
        for text in [
            "postgresql@15-main.service failed",
            "nginx@sha256:0af7651916cd43dd",
            "prompt_tokens=120 bypass=true task-runner-0123456789abcdef",
            "password authentication failed",
            "http://db.example.com:5432/path",
        ] {
            assert_eq!(redactor().clean(text), text);
        }
    }

    #[test]
    fn a_placeholder_follows_its_value() {
        let clean = |text| redactor().clean(text).into_owned();
        assert_eq!(clean("pwd=one")[4..], clean("token=one")[6..]);
        assert_ne!(clean("pwd=one"), clean("pwd=two"));
        assert_eq!(clean(&clean("pwd=one")), clean("pwd=one"));
    }

    proptest! {
        #[test]
        fn a_password_never_survives(before in ".{0,20}", after in ".{0,20}", secret in "Z[a-z0-9]{12}") {
            static REDACTOR: LazyLock<Redactor> = LazyLock::new(redactor);
            let text = format!("{before} password={secret} {after}");
            let cleaned = REDACTOR.clean(&text);
            prop_assert!(!cleaned.contains(&secret) && !cleaned.contains('\0'));
        }
    }
}

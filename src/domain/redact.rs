//! Replaces credentials and e-mail addresses in outside text, once, where it comes in.

use std::{borrow::Cow, collections::BTreeSet, ops::Range, sync::LazyLock};

use hmac::{Hmac, KeyInit, Mac};
use regex::Regex;
use sha2::Sha256;

use super::Labels;

/// Names that make the value after them a secret.
const PASSWORD: &str = r"(?:(?:pass(?:word|wd|phrase)|secret_key)(?:_[a-z0-9]+)*|[_.-]pass|(?-u:\b)pass|pwd)";
/// Likewise, but errors also use these as plain words: `invalid token: expired`.
const KEY: &str = r"(?:secret|token|credentials?|(?:api|access|account|private|secret|license|signing|encryption)[_.-]?key|signature|session[_-]?id)";
const VALUE: &str = r#"(?:\\"([^"\n]+?)\\"|"((?:[^"\\\n]|\\.)+)"|'([^'\n]+)'|([^\s"'&,;]*[^\s"'&,;)}\]\\]))"#;
const PLACEHOLDER: &str = "[redacted:";

/// The first group that takes part in a match of `secret` is hidden, unless the match also fits `harmless`.
struct Rule {
    secret: Regex,
    harmless: Option<Regex>,
}

static RULES: LazyLock<Vec<Rule>> = LazyLock::new(|| {
    let assigned = |name: &str| format!(r#"(?i){name}\\?["']?[ \t]*(?:=>|[:=]|%3D)[ \t]*{VALUE}"#);
    let no_value = r#"^[^:=]*[:=] *"?(?i:true|false|null|none|nil)"?$"#;
    let compile = |pattern: &str| Regex::new(pattern).expect("a valid pattern");
    [
        (r"(?s)(-----BEGIN [A-Z ]*PRIVATE KEY-----.*?(?:-----END [A-Z ]*PRIVATE KEY-----|$))", ""),
        (r#"://([^\s/:@\[]*:[^\s"]+|[^\s/:@]{16,})@"#, r"^://[^:]*:[0-9]{2,5}[/,]"),
        (r"([A-Za-z0-9_.-]+:[^\s/@:]+)@(?:tcp|unix)\(", ""),
        (r#"(?i)authorization\\?["']?\s*[:=]\s*\\?["']?(?:[a-z]+ +)?([^\s"'\\,;]{6,})"#, r"(?i:n): [a-z ]{1,20}$"),
        (r"(?i)bearer +([a-z._~+/=-]*[0-9][a-z0-9._~+/=-]{6,}|[a-z0-9._~+/=-]{20,})", ""),
        (r#"(?i)cookie: *([^\s=]+=[^\n"]+)"#, ""),
        (&assigned(PASSWORD), &format!("{no_value}|^PWD=/|^(?i:password_(file|path))")),
        (&assigned(KEY), &format!("{no_value}|^(?i:token|secret|signature|credentials?): [a-z-]{{1,15}}:?$|^[^:=]*:[0-9]{{2,5}}$")),
        (r"(?i)(?:password|identified by) +'([^'\n]+)'|<(?:password|secret|token|apikey)>([^<]+)<|[?&]sig=([^\s&]{12,})", ""),
        (&format!(r"(?i)--[a-z0-9-]*(?:password|passwd|pass|secret|token|api-?key|access-?key) +{VALUE}"), ""),
        (r#"(?:mysql|mariadb)[a-z]* (?:[^\n]*? )?-p([^\s"]+)|redis-cli (?:[^\n]*? )?-a +([^\s"]+)"#, ""),
        (r#"(?:curl (?:[^\n]*? )?(?:-u|--user)|sshpass -p) +([^\s"]+)"#, ""),
        (r"(?-u:\b)(eyJ[A-Za-z0-9_-]{8,}\.[A-Za-z0-9_-]{8,}\.[A-Za-z0-9_-]*|(?:AKIA|ASIA)[A-Z0-9]{16})", ""),
        (
            r"(?-u:\b)((?:gh[pousr]_|github_pat_|glpat-|glsa_|xox[abeprs]-|sk-|[sr]k_(?:live|test)_|AIza)[A-Za-z0-9_-]{16,})",
            "^sk(-[a-z0-9]{1,12})+$",
        ),
        (r"hooks\.slack\.com/services/([A-Za-z0-9/]+)", ""),
    ]
    .map(|(secret, harmless)| Rule { secret: compile(secret), harmless: (!harmless.is_empty()).then(|| compile(harmless)) })
    .into()
});

/// Lets most text pass with one scan: every rule, and an address, needs one of these.
static TRIGGER: LazyLock<Regex> = LazyLock::new(|| {
    Regex::new(r"(?i-u)@|%40|identified by|sig=|pass|pwd|secret|token|credential|key|signature|session|authorization|bearer|cookie|mysql|mariadb|redis-cli|curl |eyJ|AKIA|ASIA|gh[pousr]_|github_pat|glpat|glsa_|xox|sk-|k_live|k_test|AIza|hooks\.")
        .expect("a valid pattern")
});

/// `name@instance` is also how systemd units, files, Erlang nodes and SSH logins are written.
static EMAIL: LazyLock<Rule> = LazyLock::new(|| {
    Rule {
    secret: Regex::new(r"[A-Za-z0-9._+-]+(?:@|%40)(?:[A-Za-z0-9-]+\.)+[A-Za-z]{2,}(?-u:\b)").expect("a valid pattern"),
    harmless: Regex::new(r"^(git|root|rabbit)@|\.(service|socket|timer|mount|target|slice|scope|device|path|swap|log|js|png|jar|svc|cluster\.local)$").ok(),
}
});

static SECRET_LABEL: LazyLock<Regex> = LazyLock::new(|| {
    Regex::new(&format!("(?i-u)(?:{PASSWORD}|{KEY}|authorization|cookie)$")).expect("a valid pattern")
});

impl Rule {
    fn find<'a>(&'a self, text: &'a str) -> impl Iterator<Item = Range<usize>> {
        // Testing first spares most text the allocation that capturing needs.
        let matches = self.secret.is_match(text).then(|| self.secret.captures_iter(text)).into_iter().flatten();
        let harmful =
            matches.filter(|found| self.harmless.as_ref().is_none_or(|harmless| !harmless.is_match(&found[0])));
        harmful.filter_map(|found| Some(found.iter().skip(1).flatten().next().or(found.get(0))?.range()))
    }
}

pub struct Redactor {
    /// Keys the placeholders, so that nobody can test guesses against one.
    salt: String,
    /// The configured secrets, and the operator's patterns.
    extra: Vec<Rule>,
}

pub fn hmac_sha256(key: &[u8], parts: &[&[u8]]) -> String {
    let mut mac = Hmac::<Sha256>::new_from_slice(key).expect("HMAC takes a key of any length");
    parts.iter().for_each(|part| mac.update(part));
    hex::encode(mac.finalize().into_bytes())
}

impl Redactor {
    pub fn new(salt: &str, secrets: &[String], patterns: &[Regex]) -> Self {
        let literals = secrets.iter().filter_map(|secret| Regex::new(&regex::escape(secret)).ok());
        Self {
            salt: salt.into(),
            extra: literals.chain(patterns.iter().cloned()).map(|secret| Rule { secret, harmless: None }).collect(),
        }
    }

    fn placeholder(&self, secret: &str) -> String {
        format!("{PLACEHOLDER}{}]", &hmac_sha256(self.salt.as_bytes(), &[secret.as_bytes()])[..8])
    }

    /// The text without its secrets, and without NUL, which PostgreSQL can't store.
    pub fn clean<'a>(&self, text: &'a str) -> Cow<'a, str> {
        let mut secrets: Vec<_> = self.extra.iter().flat_map(|rule| rule.find(text)).collect();
        if TRIGGER.is_match(text) {
            secrets.extend(RULES.iter().flat_map(|rule| rule.find(text)));
            // In `user:password@host.example.com` the host is no part of an address.
            let ends: BTreeSet<_> = secrets.iter().map(|secret| secret.end).collect();
            let is_address = |found: &Range<usize>| {
                text[found.clone()].find('@').is_none_or(|at| !ends.contains(&(found.start + at)))
            };
            secrets.extend(EMAIL.find(text).filter(is_address));
        }
        self.hide(text, secrets)
    }

    /// For a model's text. It was shown only redacted text, and the general rules could break its JSON.
    pub fn clean_configured<'a>(&self, text: &'a str) -> Cow<'a, str> {
        self.hide(text, self.extra.iter().flat_map(|rule| rule.find(text)).collect())
    }

    fn hide<'a>(&self, text: &'a str, mut secrets: Vec<Range<usize>>) -> Cow<'a, str> {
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
            ("postgres://app:ab/c@d9@db:5432/x", "postgres://X@db:5432/x"),
            ("ALTER USER a WITH PASSWORD 'hunter2'", "ALTER USER a WITH PASSWORD 'X'"),
            ("SECRET_KEY_BASE=abc DB_PASSWORD_PROD=def", "SECRET_KEY_BASE=X DB_PASSWORD_PROD=X"),
            ("<password>a</password> ?u=jo%40example.org&password%3Dabc", "<password>X</password> ?u=X&password%3DX"),
            ("token=admin:1234 password=a=true api_key: letters", "token=X password=X api_key: X"),
            ("password: hunter, token: a1b2c3", "password: X, token: X"),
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
            "mysql connection to db-primary:3306, curl http://api-users/health",
            "rabbit@mq-0.mq.svc.cluster.local sk-learn-worker-7d9f8b6c5d-x2x4q auth-token:8080",
            "failed to refresh token: context deadline exceeded; Authorization: denied",
            "PWD=/home/app secret=true http://registry:5000/app@sha256:0af7",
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

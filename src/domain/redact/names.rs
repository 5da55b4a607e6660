//! What a name promises about its value.

use super::{cursor::tail, shape, words::Words};

/// Every name that promises anything holds one of these.
pub const STEMS: &str = "pass pw secret token cred key sig sess sid auth cookie bearer basic identified salt hmac otp \
    pin pepper mnemonic seed jwt psk code= community _pat csrf xsrf x-honeycomb-team";

#[derive(Clone, Copy, PartialEq, Debug)]
pub enum Promise {
    /// Chosen by a person, so it may look like anything.
    Password,
    /// `api_key`, `client_secret`: always a credential.
    Key,
    /// A credential, unless it is a count or a position.
    Token,
    /// `secret`, `credentials`: as often the name of an object that holds one.
    Holder,
    /// `auth`, `signature`, `session_id`: a credential if it is not made of words.
    Vague,
    /// `key`, `session`: a credential only if it looks generated.
    Faint,
    Authorization,
    Cookie,
}

const PASSWORD_ENDINGS: [&str; 7] = ["password", "passwd", "passphrase", "passcode", "passwort", "pwd", "pass"];
static PASSWORDS: Words = Words::new("pw pword pswd rootpw bindpw masterauth psk mnemonic passwords identified");
static ENDS_IN_PASS_BY_CHANCE: Words = Words::new(
    "bypass compass surpass trespass overpass underpass encompass multipass subpass askpass sshpass oldpwd \
    htpasswd chpasswd nopasswd",
);
static NOT_OF_A_PASSWORD: Words = Words::new(
    "proxy fastcgi uwsgi grpc first second last single multi render compiler gc test tests check checks health",
);
/// `reset-password` is more often a service or a route.
static ACTIONS: Words = Words::new("reset change forgot update verify check validate");
static KINDS_OF_KEY: Words = Words::new(
    "api access account private priv secret license licence signing encryption encrypt master auth app application \
    client shared preshared subscription hmac jwt session service admin crypto cipher aes deploy webhook integration \
    consumer unseal recovery storage ssh tls ssl write ingest functions",
);
static HARMLESS_KEYS: Words = Words::new(
    "cache partition foreign sort hash range shard idempotency object row public pub host label topology dedup group \
    message lock kms redis config tag metric",
);
static HARMLESS_TOKENS: Words = Words::new(
    "page next continuation pagination sync resume fencing lock cancellation idempotency max min num per unexpected \
    eos bos pad stop",
);
static KINDS_OF_HOLDER: Words =
    Words::new("tls pull existing k8s kubernetes kube cert ca external sealed target source");
/// After the telling word, these make the value a fact about the secret.
static ATTRIBUTES: Words = Words::new(
    "file files path dir name names ref id ids arn url uri endpoint host port type kind length len min max size count \
    total ttl age expiry expires expiration expired timeout lifetime seconds ms days at time date policy enabled \
    required version format algorithm alg method mode provider source store manager namespace prefix header field \
    env var status state error errors limit usage used bucket rate changed rotation username issuer \
    audience scope scopes fingerprint stdin helper class encoder strength domain location attempts result reason",
);
/// After the telling word, these only say which secret it is.
static QUALIFIERS: Words = Words::new(
    "prod production dev staging stage test live old new current previous primary secondary confirm confirmation \
    base base64 b64 hex raw plain plaintext text value string data hash digest encrypted admin root db backup v pem",
);

pub fn promise(name: &str) -> Option<Promise> {
    let words: Vec<_> = name.split(|c: char| !c.is_ascii_alphabetic()).flat_map(shape::humps).collect();
    let is_variable = !name.contains(|c: char| c.is_ascii_lowercase());
    let (index, promise) = (0..words.len()).rev().find_map(|index| {
        let previous = words[..index].last().copied().unwrap_or_default();
        let next = words.get(index + 1).copied().unwrap_or_default();
        Some((index, of_word(words[index], Neighbours { previous, next, is_variable })?))
    })?;
    let mut later = words[index + 1..].iter();
    if is_secret_id(&words[index..]) {
        Some(Promise::Vague)
    } else if later.clone().any(|word| ATTRIBUTES.has(word)) {
        None
    } else if is_variable || later.all(|word| QUALIFIERS.has(word)) {
        Some(promise)
    } else if matches!(promise, Promise::Password | Promise::Key) {
        Some(Promise::Vague)
    } else {
        Some(Promise::Faint)
    }
}

/// Likewise for a name in running text, where `API key` is two words.
pub fn promise_in_text(before: &str, name: &str, after: &str) -> Option<Promise> {
    let previous = before.strip_suffix(' ').map_or("", |lead| tail(lead, |c| c.is_ascii_alphabetic()));
    if name.eq_ignore_ascii_case("key") && KINDS_OF_KEY.has(previous) {
        return Some(Promise::Token);
    }
    // Test runners write `PASS: TestLogin` and `pass=120`.
    let count = after.trim_start_matches([':', '=', ' ']).split([' ', ',']).next().unwrap_or_default();
    let is_tally = name == "pass" && shape::is_number(count) || name == "PASS" && after.starts_with(':');
    if is_tally { Some(Promise::Token) } else { promise(name) }
}

/// Whoever knows a session's id, or Vault's `secret_id`, is signed in.
fn is_secret_id(words: &[&str]) -> bool {
    let is = |word: &str, expected| word.eq_ignore_ascii_case(expected);
    matches!(words, [owner, id] if is(id, "id") && (is(owner, "session") || is(owner, "secret")))
}

struct Neighbours<'a> {
    previous: &'a str,
    next: &'a str,
    /// In upper case, as in an environment.
    is_variable: bool,
}

fn of_word(word: &str, Neighbours { previous, next, is_variable }: Neighbours) -> Option<Promise> {
    let word = word.to_ascii_lowercase();
    if PASSWORDS.has(&word) || PASSWORD_ENDINGS.iter().any(|ending| word.ends_with(ending)) {
        let by_chance = ENDS_IN_PASS_BY_CHANCE.has(&word)
            || word == "pass" && NOT_OF_A_PASSWORD.has(previous) && !(is_variable && previous == "PROXY");
        let promise = if ACTIONS.has(previous) && !is_variable { Promise::Vague } else { Promise::Password };
        return (!by_chance).then_some(promise);
    }
    // In `apikey` and `authtoken` the two words run together.
    let stem = ["key", "keys", "token", "secret"].into_iter().find(|stem| word.ends_with(stem)).unwrap_or(&word);
    let kind = Some(&word[..word.len() - stem.len()]).filter(|kind| !kind.is_empty()).unwrap_or(previous);
    Some(match stem {
        "key" | "keys" if HARMLESS_KEYS.has(kind) => return None,
        "token" if HARMLESS_TOKENS.has(kind) => return None,
        // PagerDuty's is a credential, and RabbitMQ's is made of words.
        "key" if kind.eq_ignore_ascii_case("routing") => Promise::Vague,
        "key" | "keys" if KINDS_OF_KEY.has(kind) => Promise::Key,
        "key" if is_variable && !kind.is_empty() => Promise::Vague,
        "secret" if KINDS_OF_HOLDER.has(kind) || kind.is_empty() && !is_variable => Promise::Holder,
        "secret" => Promise::Key,
        "token" | "jwt" => Promise::Token,
        "credential" | "credentials" | "creds" | "cred" | "secrets" => Promise::Holder,
        "team" if previous.eq_ignore_ascii_case("honeycomb") => Promise::Key,
        "authorization" => Promise::Authorization,
        "cookie" | "cookies" => Promise::Cookie,
        "pin" | "otp" | "totp" if next.is_empty() => Promise::Password,
        "auth" | "signature" | "bearer" | "hmac" | "salt" | "pepper" | "pat" | "community" | "csrf" | "xsrf" => {
            Promise::Vague
        }
        "session" if next.eq_ignore_ascii_case("id") => Promise::Vague,
        _ if stem.ends_with("sessionid") || stem.ends_with("sessid") => Promise::Vague,
        "key" | "keys" | "tokens" | "sig" | "session" | "sid" | "seed" => Promise::Faint,
        _ => return None,
    })
}

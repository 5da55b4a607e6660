//! Credentials that their own shape gives away: vendors' tokens, JWTs, password hashes and private keys.

use super::{
    Span,
    cursor::{Cursor, is_break, is_name_char, tail},
    shape,
};

pub const PEM_OPENING: &str = "-----BEGIN ";
const PEM_CLOSING: &str = "-----END ";
const PEM_DASHES: &str = "-----";
const LONGEST_PEM_LABEL: usize = 48;

/// A token is judged by this many bytes. Only a secret is then followed to its end.
const LOOKAHEAD: usize = 96;
const SHORTEST_BODY: usize = 16;
/// Pods and hosts may start like a token, but have no part this long that is not a word.
const SHORTEST_RANDOM_RUN: usize = 11;
const SHORTEST_BODY_AFTER_WEAK_PREFIX: usize = 24;

const PREFIXES: &str = "ghp_ gho_ ghu_ ghs_ ghr_ github_pat_ glpat- glptt- gldt- glrt- glcbt- gloas- glagent- glsoat- \
    GR1348941 glsa_ glc_ xoxa- xoxb- xoxc- xoxd- xoxe- xoxe. xoxp- xoxr- xoxs- xapp- sk- sk_live_ sk_test_ rk_live_ \
    rk_test_ whsec_ AIza ya29. GOCSPX- 1//0 npm_ pypi- rubygems_ dckr_pat_ dckr_oat_ hf_ gsk_ xai- pplx- r8_ nvapi- \
    lsv2_ pcsk_ tvly- SG. xkeysib- xsmtpsib- shpat_ shpca_ shppa_ shpss_ sq0atp- sq0csp- dop_v1_ doo_v1_ dor_v1_ \
    hvs. hvb. hvr. dp.pt. dp.st. dp.sa. dp.ct. ops_eyJ pul- pscale_tkn_ pscale_pw_ pscale_oauth_ sbp_ sb_secret_ \
    lin_api_ ntn_ figd_ PMAK- NRAK- NRII- NRAA- sntrys_ sntryu_ dt0c01. dt0s01. sqp_ squ_ sqa_ ATATT ATCTT ATBB AKCp \
    cmVmdGtu tskey- fo1_ fm2_ nfp_ rnd_ HRKU- bkua_ CCIPAT_ AVNS_ AGE-SECRET-KEY-1 eyJrIjoi LS0tLS1CRUdJTiBSU0EgUFJJ \
    LS0tLS1CRUdJTiBQUklW LS0tLS1CRUdJTiBFQyBQUklW LS0tLS1CRUdJTiBPUEVOU1NI";
/// Other things start like these, so the rest must be one long run.
const WEAK_PREFIXES: &str = "dapi key- secret_ EAAA EAAB EAAC EAAG pat-na1- pat-eu1- re_ SK";
const KEY_ID_PREFIXES: &str = "AKIA ASIA ABIA LTAI";
const HASH_PREFIXES: &str =
    "$2a$ $2b$ $2y$ $1$ $5$ $6$ $y$ $apr1$ $argon2 $scrypt$ $pbkdf2 pbkdf2_sha256$ SCRAM-SHA-256$";
const JWT_PREFIX: &str = "eyJ";
/// These come in the middle: after a Telegram bot's id, a Terraform token's id, and the start of an Entra secret.
const INFIXES: &str = ":AA .atlasv1. 8Q~";
const SHORTEST_BODY_AFTER_INFIX: usize = 30;

pub fn prefixes() -> impl Iterator<Item = &'static str> {
    [PREFIXES, WEAK_PREFIXES, KEY_ID_PREFIXES, HASH_PREFIXES, JWT_PREFIX, INFIXES]
        .into_iter()
        .flat_map(str::split_whitespace)
}

/// Reads the token that starts at the cursor, and returns how far it has read.
pub fn read(start: Cursor, prefix: &str, found: &mut Vec<Span>) -> usize {
    let is_in = |list: &str| list.split(' ').any(|listed| listed == prefix);
    if !start.rest().starts_with(prefix) {
        return start.at;
    }
    let lead = tail(start.before(), |c| c.is_ascii_alphanumeric());
    if !lead.is_empty() && !is_in(INFIXES) {
        return start.at;
    }
    let is_hash = prefix.contains('$');
    let has_dots = prefix.contains(['.', '~']) || prefix == JWT_PREFIX;
    let is_base64 = prefix.starts_with("LS0t") || matches!(prefix, "glc_" | "fm2_" | "sntrys_" | "ATATT" | "eyJrIjoi");
    let fits = |c: char| match c {
        '.' => has_dots || is_hash,
        '~' => has_dots,
        '$' | ',' | ':' => is_hash,
        '+' | '/' | '=' => is_base64 || is_hash,
        _ => is_name_char(c),
    };
    let mut end = start.to(start.at + prefix.len());
    let body = end.limited(LOOKAHEAD).take(fits);
    let is_token = if prefix == JWT_PREFIX {
        body.len() == LOOKAHEAD || body.len() > SHORTEST_BODY && body.matches('.').count() >= 2
    } else if is_in(KEY_ID_PREFIXES) {
        longest_run(body).len() >= SHORTEST_BODY
    } else if is_in(INFIXES) {
        !lead.is_empty() && body.len() >= SHORTEST_BODY_AFTER_INFIX && shape::has_both_cases(body)
    } else if is_in(WEAK_PREFIXES) {
        is_token_after_weak_prefix(start, prefix, body)
    } else {
        is_random(body)
    };
    if !is_token {
        return start.at;
    }
    let length = end.take(fits).trim_end_matches(['.', ',', ':']).len();
    found.push(start.at - lead.len()..start.at + prefix.len() + length);
    end.at
}

fn longest_run(body: &str) -> &str {
    body.split(|c: char| !c.is_ascii_alphanumeric()).max_by_key(|run| run.len()).unwrap_or_default()
}

fn is_random(body: &str) -> bool {
    let run = longest_run(body);
    body.len() >= SHORTEST_BODY
        && (run.len() >= SHORTEST_RANDOM_RUN && !shape::is_wordy(body)
            || shape::has_both_cases(body)
            || shape::is_uuid(body))
}

fn is_token_after_weak_prefix(start: Cursor, prefix: &str, body: &str) -> bool {
    let run = longest_run(body);
    let is_long = run.len() >= SHORTEST_BODY_AFTER_WEAK_PREFIX && !shape::is_word(run);
    !start.before().ends_with(['-', '_', '/']) && (is_long || prefix.starts_with("pat-") && shape::is_uuid(body))
}

/// Reads the private key that starts at the cursor, and returns how far it has read. One that was cut off has no end.
pub fn read_pem(start: Cursor, found: &mut Vec<Span>) -> usize {
    let label = start.to(start.at + PEM_OPENING.len()).limited(LONGEST_PEM_LABEL).take(|c| c != '-' && !is_break(c));
    if !label.contains("PRIVATE KEY") {
        return start.at;
    }
    let mut end = start.to(start.rest().find(PEM_CLOSING).map_or(start.text.len(), |offset| start.at + offset));
    end.eat(PEM_CLOSING);
    end.take(|c| c.is_ascii_uppercase() || c == ' ');
    end.eat(PEM_DASHES);
    found.push(start.at..end.at);
    end.at
}

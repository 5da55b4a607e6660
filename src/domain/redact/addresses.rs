//! What surrounds an `@`: a login, an e-mail address, or one of the many harmless `name@instance` forms.

use super::{
    Span,
    cursor::{Cursor, head, is_name_char, is_quote, tail},
    shape,
    words::Words,
};

const LONGEST_HOST: usize = 255;

/// Endings of systemd units, files and private networks.
static NOT_MAIL_DOMAINS: Words = Words::new(
    "service socket timer mount target slice scope device path swap log js mjs ts css png jpg svg jar json yaml yml \
    conf tgz gz svc local internal localdomain localhost lan cluster consul default prod staging",
);
/// Accounts of servers, and Erlang's and Celery's nodes.
static NOT_PEOPLE: Words = Words::new(
    "git root rabbit rabbitmq celery emqx ejabberd couchdb vernemq riak ubuntu ec2-user centos core postgres",
);
/// SSH names its algorithms like addresses.
static ALGORITHM_DOMAINS: Words = Words::new("openssh.com libssh.org");
static REMOTE_SHELLS: Words = Words::new("ssh scp sftp rsync mosh ssh-copy-id");

/// The secret before or around the `@` at the cursor.
pub fn around(at_sign: Cursor) -> Option<Span> {
    let after = at_sign.to(at_sign.at + 1).limited(LONGEST_HOST).rest();
    if !after.starts_with(|c: char| c.is_ascii_alphanumeric() || c == '/' || c == '(') {
        return None;
    }
    let host = head(after, |c| c.is_ascii_alphanumeric() || matches!(c, '-' | '.')).trim_end_matches(['.', '-']);
    let word = tail(at_sign.before(), |c| !c.is_whitespace() && !is_quote(c));
    if let Some(length) = login_length(word, host, &after[host.len()..]) {
        return Some(at_sign.at - length..at_sign.at);
    }
    let is_in_authority = word.rsplit_once("://").is_some_and(|(_, rest)| !rest.contains(['/', '?', ',']));
    let user = tail(word, |c| c.is_ascii_alphanumeric() || "._+-".contains(c));
    let is_address = !is_in_authority && is_mail_domain(host) && is_person(user, host, at_sign.line_before());
    is_address.then(|| at_sign.at - user.len()..at_sign.at + 1 + host.len())
}

/// Of a login with no scheme: Go's `user:secret@tcp(…)`, Oracle's `user/secret@…`, `user:secret@host:5432`.
fn login_length(word: &str, host: &str, after_host: &str) -> Option<usize> {
    if let Some((_, login)) = word.rsplit_once(":thin:").or_else(|| word.rsplit_once(":oci:")) {
        return login.contains('/').then_some(login.len());
    }
    let (lead, password) = word.split_once(':').filter(|_| !word.contains("://"))?;
    let user = tail(lead, is_name_char);
    let is_go = matches!(host, "tcp" | "unix" | "") && after_host.starts_with('(');
    let has_port = after_host.strip_prefix(':').is_some_and(|port| port.starts_with(|c: char| c.is_ascii_digit()));
    let is_server = !host.starts_with("sha") && !host.is_empty() && (has_port || after_host.starts_with('/'));
    let fits_no_address = host.contains('.') && password.contains(['&', '!', '#', '$', '*', '^']);
    let is_login = is_go || (is_server || fits_no_address) && !password.contains(['/', ',', '=']);
    (is_login && !user.is_empty() && !shape::is_stand_in(password)).then_some(user.len() + 1 + password.len())
}

fn is_mail_domain(host: &str) -> bool {
    let Some((name, ending)) = host.rsplit_once('.') else { return false };
    let (first, others) = name.split_once('.').unwrap_or((name, ""));
    let is_version =
        shape::is_number(first.trim_start_matches('v')) && others.starts_with(|c: char| c.is_ascii_digit());
    let is_machine = !others.is_empty() && first.rsplit_once('-').is_some_and(|(_, number)| shape::is_number(number));
    ending.len() >= 2
        && ending.bytes().all(|byte| byte.is_ascii_alphabetic())
        && !(is_version || is_machine || NOT_MAIL_DOMAINS.has(ending) || ALGORITHM_DOMAINS.has(host))
}

fn is_person(user: &str, host: &str, line_before: &str) -> bool {
    let lead = &line_before[..line_before.len() - user.len()];
    let is_kerberos_service = lead.ends_with('/') && !host.contains(|c: char| c.is_ascii_lowercase());
    let is_argument = |word: &&str| word.starts_with('-') || word.contains(['/', '.']) || shape::is_number(word);
    let program = lead.split_whitespace().rev().find(|word| !is_argument(word));
    let is_remote_login = program.is_some_and(|program| REMOTE_SHELLS.has(tail(program, is_name_char)));
    !(user.is_empty() || NOT_PEOPLE.has(user) || is_kerberos_service || is_remote_login)
}

//! Command lines whose passwords follow a flag, or sit in a place, that means nothing without the program's name.

use super::{
    Span,
    cursor::{Cursor, is_blank, is_break, is_name_char, is_quote},
    judge::{Bond, Claim, PROSE},
    names::Promise,
    shape,
    values::{Extent, Value},
};

pub struct Program {
    /// Each also stands for the longer names that start with it, as `mysql` does for `mysqldump`.
    names: &'static str,
    takes: Takes,
}

enum Takes {
    /// `-p secret` or `-psecret`.
    Flag(&'static str),
    /// Likewise, but only the first: a later one belongs to the command that it runs.
    FirstFlag(&'static str),
    /// Only `-psecret`: with a space, the next word is a database.
    JoinedFlag(&'static str),
    /// `-u user:secret`.
    Login(&'static str),
    /// `-b name=secret`.
    Cookies(&'static str),
    /// After any options, so many arguments and then the secret.
    Argument(usize),
    /// The argument after one of these subcommands.
    Subcommand(&'static [&'static str]),
    /// `create secret … --from-literal=name=secret`.
    Literals,
    /// `echo secret | …`, into a program that reads a password.
    Piped,
    /// `user/secret@service`.
    OracleLogin,
    /// `AUTH secret` or `AUTH user secret`.
    Auth,
}

pub const PROGRAMS: [Program; 18] = [
    Program { names: "mysql mariadb 7z unrar", takes: Takes::JoinedFlag("-p") },
    Program { names: "redis-cli valkey-cli keydb-cli redis-benchmark", takes: Takes::Flag("-a") },
    Program { names: "mongo login cqlsh rabbitmqadmin useradd usermod", takes: Takes::Flag("-p") },
    Program { names: "sshpass", takes: Takes::FirstFlag("-p") },
    Program { names: "ldap", takes: Takes::Flag("-w") },
    Program { names: "sqlcmd bcp ipmitool mosquitto_ zip unzip", takes: Takes::Flag("-P") },
    Program { names: "openssl", takes: Takes::Flag("-k -K -pass -passin -passout") },
    Program { names: "ssh-keygen", takes: Takes::Flag("-N -P") },
    Program { names: "snmp", takes: Takes::Flag("-c -A -X") },
    Program { names: "curl etcdctl smbclient lftp", takes: Takes::Login("-u -U --user --proxy-user") },
    Program { names: "curl", takes: Takes::Cookies("-b") },
    Program { names: "add_user change_password authenticate_user", takes: Takes::Argument(1) },
    Program { names: "htpasswd", takes: Takes::Argument(2) },
    Program { names: "sqlplus expdp impdp rman", takes: Takes::OracleLogin },
    Program { names: "vault", takes: Takes::Subcommand(&["login", "unseal"]) },
    Program { names: "kubectl", takes: Takes::Literals },
    Program { names: "echo printf", takes: Takes::Piped },
    Program { names: "auth", takes: Takes::Auth },
];

/// Each name, with its program's index.
pub fn names() -> impl Iterator<Item = (&'static str, usize)> {
    PROGRAMS.iter().enumerate().flat_map(|(index, program)| program.names.split(' ').map(move |name| (name, index)))
}

/// Reads the command that starts at the cursor, and returns how far it has read.
pub fn read(mut cursor: Cursor, program: usize, found: &mut Vec<Span>) -> usize {
    if cursor.before().ends_with(|c: char| c.is_ascii_alphanumeric()) {
        return cursor.at;
    }
    let (text, name) = (cursor.text, cursor.take(is_name_char));
    let mut arguments = Arguments { cursor };
    match PROGRAMS[program].takes {
        Takes::Flag(flags) => found.extend(std::iter::from_fn(|| arguments.value_of(flags)).filter(is_password(text))),
        Takes::FirstFlag(flags) => found.extend(arguments.value_of(flags).filter(is_password(text))),
        Takes::JoinedFlag(flag) => {
            let joined = arguments.by_ref().filter_map(|argument| joined_value(text, argument, flag));
            found.extend(joined.filter(is_password(text)));
        }
        Takes::Login(flags) => {
            let logins = std::iter::from_fn(|| arguments.value_of(flags));
            found.extend(logins.filter(|login| is_login(&text[login.clone()])));
        }
        Takes::Cookies(flags) => {
            found
                .extend(std::iter::from_fn(|| arguments.value_of(flags)).filter(|jar| text[jar.clone()].contains('=')));
        }
        Takes::Argument(skipped) => {
            let mut plain = arguments.by_ref().filter(|argument| !text[argument.clone()].starts_with('-'));
            found.extend(plain.nth(skipped).filter(|argument| is_unusual(&text[argument.clone()])));
        }
        Takes::Subcommand(names) => {
            arguments.find(|argument| names.contains(&&text[argument.clone()]));
            found.extend(arguments.next().filter(|argument| is_unusual(&text[argument.clone()])));
        }
        Takes::Literals => {
            arguments.find(|argument| &text[argument.clone()] == "secret");
            let literals = std::iter::from_fn(|| arguments.value_of("--from-literal"));
            found.extend(literals.filter_map(|literal| after_equals(text, literal)).filter(is_password(text)));
        }
        Takes::Piped => {
            let last = arguments.by_ref().last().filter(is_password(text));
            found.extend(last.filter(|_| pipes_into_login(arguments.cursor)));
        }
        Takes::OracleLogin => found.extend(arguments.find_map(|argument| oracle_password(text, argument))),
        Takes::Auth if name == "AUTH" || name == "auth" && cursor.rest().starts_with(is_quote) => {
            found.extend(auth_password(&mut arguments));
        }
        Takes::Auth => {}
    }
    arguments.cursor.at
}

/// The arguments of one command, as a shell or a JSON array writes them, without their quotes.
struct Arguments<'a> {
    cursor: Cursor<'a>,
}

impl Iterator for Arguments<'_> {
    type Item = Span;

    fn next(&mut self) -> Option<Span> {
        let cursor = &mut self.cursor;
        cursor.eat_quote();
        let start = cursor.at;
        while cursor.eat_any(&["\\\n", ","]) || cursor.skip_blanks() {}
        if cursor.at == start || cursor.at_line_end() || cursor.rest().starts_with(['|', ';', '&']) {
            return None;
        }
        if let Some(quoted) = Value::quoted(*cursor) {
            let span = quoted.span(cursor.text);
            cursor.at = span.end;
            return Some(span);
        }
        let start = cursor.at;
        if cursor.eat("-") {
            cursor.take(|c| is_name_char(c) || c == '=');
            if let Some(quoted) =
                Value::quoted(*cursor).filter(|value| !cursor.text[value.start..].starts_with(is_blank))
            {
                cursor.at = quoted.span(cursor.text).end;
                return Some(start..cursor.at);
            }
        }
        cursor.at = Value { start: cursor.at, extent: Extent::Bare }.span(cursor.text).end;
        Some(start..cursor.at)
    }
}

impl Arguments<'_> {
    /// The value of the next of these flags.
    fn value_of(&mut self, flags: &str) -> Option<Span> {
        let text = self.cursor.text;
        loop {
            let argument = self.next()?;
            let word = &text[argument.clone()];
            if !word.starts_with('-') {
                continue;
            }
            if flags.split(' ').any(|flag| flag == word || ends_bundle(word, flag)) {
                return self.next();
            }
            if let Some(value) = flags.split(' ').find_map(|flag| joined_value(text, argument.clone(), flag)) {
                return Some(value);
            }
        }
    }
}

/// As in `curl -sSu`.
fn ends_bundle(word: &str, flag: &str) -> bool {
    flag == "-u" && word.strip_suffix('u').is_some_and(|bundle| bundle[1..].chars().all(|c| "sSkLfvi".contains(c)))
}

fn joined_value(text: &str, argument: Span, flag: &str) -> Option<Span> {
    let is_short = flag.len() == "-p".len();
    let mut value = Cursor { text: &text[..argument.end], at: argument.start };
    value.at += value.rest().starts_with(flag).then_some(flag.len())?;
    // OpenSSL's `-key` is no `-k`.
    if !value.eat("=") && (!is_short || flag == "-k") {
        return None;
    }
    value.eat_quote();
    Some(value.at..argument.end)
}

/// `-p` also publishes a container's port.
fn is_password(text: &str) -> impl Fn(&Span) -> bool {
    |span| {
        let value = &text[span.clone()];
        let is_ports = value.contains(':') && shape::is_quantity(value);
        !is_ports && !value.starts_with('-') && !shape::is_stand_in(value) && !shape::is_location(value)
    }
}

fn is_login(login: &str) -> bool {
    match login.split_once([':', '%', ',']) {
        // Stripe and others take the key as the user's name.
        Some((user, "")) => shape::is_generated(user),
        Some((_, password)) => !shape::is_stand_in(password),
        None => false,
    }
}

fn after_equals(text: &str, argument: Span) -> Option<Span> {
    let equals = argument.start + text[argument.clone()].find('=')?;
    let mut value = Cursor { text: &text[..argument.end], at: equals + 1 };
    value.eat_quote();
    Some(value.at..argument.end)
}

fn pipes_into_login(cursor: Cursor) -> bool {
    const LOOKAHEAD: usize = 160;
    const READERS: [&str; 6] = ["-stdin", "chpasswd", "sudo -S", "kinit", "--with-token", "--passphrase-fd"];
    let next = cursor.limited(LOOKAHEAD).take(|c| !is_break(c));
    next.starts_with('|') && READERS.iter().any(|reader| next.contains(reader))
}

fn is_unusual(value: &str) -> bool {
    Claim::new(Promise::Password, Bond::Adjacent).holds_for(value)
}

fn oracle_password(text: &str, argument: Span) -> Option<Span> {
    let (user, rest) = text[argument.clone()].split_once('/')?;
    let password = rest.rsplit_once('@').map_or(rest, |(password, _)| password);
    let start = argument.start + user.len() + 1;
    shape::is_wordy(user).then_some(start..start + password.len())
}

/// Redis, SMTP and IMAP. Their errors speak of `AUTH` too.
fn auth_password(arguments: &mut Arguments) -> Option<Span> {
    let text = arguments.cursor.text;
    let first = arguments.next()?;
    let word = &text[first.clone()];
    if PROSE.has(word.trim_end_matches(':')) || shape::is_stand_in(word) {
        return None;
    }
    let second = arguments.next();
    let is_alone = second.is_none() && word.contains(|c: char| c.is_ascii_lowercase());
    let second = second.filter(|second| is_unusual(&text[second.clone()]));
    second.or((is_alone || is_unusual(word)).then_some(first))
}

//! One log line as it is written: JSON, logfmt or plain text, perhaps with a stack trace.

use std::{borrow::Cow, sync::LazyLock};

use regex::Regex;
use serde_json::Value;

use crate::domain::{Labels, Level, text};

/// A line with one of these is worth reading even from a writer that writes too much to read it all.
pub const NOTABLE: &[&str] = &[
    "error",
    "exception",
    "fatal",
    "panic",
    "warn",
    "fail",
    "timeout",
    "timed out",
    "refused",
    "denied",
    "unable",
    "killed",
    "out of memory",
    "traceback",
    "caused by",
    "critical",
    "\"level\":5",
    "\"level\":6",
    "deadlock",
    "waiting for",
    "starting",
    "shutdown",
    "shutting down",
    "reload",
    "migrat",
    "alter table",
    "drop index",
    "drop table",
];

const LEVELS: [&str; 8] = ["level", "log.level", "severity", "severity_text", "levelname", "lvl", "loglevel", "@l"];
const MESSAGES: [&str; 8] = ["message", "msg", "@m", "@mt", "event", "body", "log", "text"];
const TRACES: [&str; 8] = [
    "error.stack_trace",
    "stack_trace",
    "exception.stacktrace",
    "exc_info",
    "exception",
    "err.stack",
    "stack",
    "traceback",
];
const ERRORS: [&str; 6] = ["error.message", "err.message", "exception.message", "error", "err", "cause"];
const STATUSES: [&str; 5] = ["status", "status_code", "http.response.status_code", "res.statusCode", "response_code"];
/// Fields that are the same on every line, or different on every one.
const UNTELLING: [&str; 16] = [
    "time",
    "ts",
    "timestamp",
    "@timestamp",
    "@t",
    "asctime",
    "pid",
    "hostname",
    "caller",
    "logger",
    "thread",
    "stream",
    "service",
    "name",
    "v",
    "id",
];
const UNTELLING_PREFIXES: [&str; 7] = ["ecs.", "log.", "process.", "service.", "event.", "kubernetes.", "host."];
const MOST_DETAILS: usize = 8;
/// A level stands among a plain line's first words.
const WORDS_BEFORE_LEVEL: usize = 12;

#[derive(Debug, Clone, Default, PartialEq)]
pub struct Read<'a> {
    /// What the line itself says it is.
    pub level: Option<Level>,
    pub message: Cow<'a, str>,
    /// The error's deepest cause.
    pub cause: Option<String>,
    /// The other fields, as `name=value`.
    pub details: String,
}

pub(super) fn pattern(source: &str) -> Regex {
    Regex::new(source).expect("a valid pattern")
}

/// A document's values by their dotted paths. Nulls are left out.
pub fn flatten(document: &Value) -> Labels {
    fn add(path: &str, value: &Value, into: &mut Labels) {
        match value {
            Value::Object(fields) => {
                fields.iter().for_each(|(name, value)| add(&format!("{path}.{name}"), value, into))
            }
            Value::Null => {}
            other => drop(into.insert(
                path.trim_start_matches('.').into(),
                other.as_str().map_or_else(|| other.to_string(), String::from),
            )),
        }
    }
    let mut flat = Labels::new();
    add("", document, &mut flat);
    flat
}

fn json(line: &str) -> Option<Labels> {
    // A container runtime may put its time and the stream's name in front.
    let (lead, object) = line.split_at(line.find('{').filter(|_| line.ends_with('}'))?);
    let is_runtime = lead
        .split_whitespace()
        .all(|word| word.starts_with(|c: char| c.is_ascii_digit()) || ["stdout", "stderr", "F"].contains(&word));
    is_runtime.then(|| serde_json::from_str(object).ok())?.as_ref().map(flatten)
}

fn logfmt(line: &str) -> Option<Labels> {
    static PAIR: LazyLock<Regex> = LazyLock::new(|| pattern(r#"([A-Za-z0-9_.@-]+)=(?:"((?:[^"\\]|\\.)*)"|([^\s"]*))"#));
    let starts_with_a_pair = line.split_whitespace().next().is_some_and(|word| word.contains('='));
    if !starts_with_a_pair || !["msg=", "message=", "level=", "lvl="].iter().any(|key| line.contains(key)) {
        return None;
    }
    let unescaped = |value: &str| value.replace("\\n", "\n").replace("\\t", "\t").replace("\\\"", "\"");
    Some(
        PAIR.captures_iter(line)
            .map(|found| found.extract())
            .map(|(_, [name, value])| (name.into(), unescaped(value)))
            .collect(),
    )
}

/// Whether a line on its own is the end of a stack trace, such as `KeyError: 'x'` or `Caused by: …`.
pub fn is_a_cause(line: &str) -> bool {
    static CAUSE: LazyLock<Regex> = LazyLock::new(|| {
        pattern(
            r"^(Caused by: |([a-z_][A-Za-z0-9_$]*\.)+[A-Z][A-Za-z0-9_$]*(: |$)|[A-Z][A-Za-z0-9]*(Error|Exception|Timeout)(: |$))",
        )
    });
    CAUSE.is_match(line)
}

/// Whether a line on its own is the middle of a stack trace.
pub fn is_a_frame(line: &str) -> bool {
    let joints = ["Traceback (most", "During handling of", "The above exception", "goroutine ", "at "];
    line.trim().is_empty()
        || line.starts_with([' ', '\t']) && !line.trim_start().starts_with(|c: char| c == '{' || c.is_ascii_digit())
        || joints.iter().any(|joint| line.starts_with(joint))
}

/// Java's last `Caused by:`, Python's last line, or else the first that names an error.
fn deepest_cause(trace: &str) -> Option<String> {
    let is_python = trace.contains("Traceback (most");
    let last = trace.lines().rfind(|line| line.starts_with("Caused by: ") || is_python && is_a_cause(line));
    let line = last
        .or_else(|| trace.lines().find(|line| is_a_cause(line)))
        .or_else(|| trace.lines().find(|line| !is_a_frame(line)))?;
    Some(line.trim_start_matches("Caused by: ").trim().into())
}

fn is_telling(name: &str) -> bool {
    let is_id = ["_id", "Id", "ID", ".id"].iter().any(|ending| name.ends_with(ending));
    !is_id && !UNTELLING.contains(&name) && !UNTELLING_PREFIXES.iter().any(|prefix| name.starts_with(prefix))
}

fn from_fields(mut fields: Labels) -> Read<'static> {
    fields.retain(|_, value| !["", "null", "None", "<nil>", "false"].contains(&value.trim()));
    let mut take = |names: &[&str]| names.iter().filter_map(|name| fields.remove(*name)).reduce(|first, _| first);
    let (level, message, trace, error, class) =
        (take(&LEVELS), take(&MESSAGES), take(&TRACES), take(&ERRORS), take(&["error.type", "err.type"]));
    let is_5xx =
        STATUSES.iter().filter_map(|name| fields.get(*name)).any(|status| status.len() == 3 && status.starts_with('5'));
    let details: Vec<_> = fields
        .iter()
        .filter(|(name, _)| is_telling(name))
        .take(MOST_DETAILS)
        .map(|(name, value)| format!("{name}={value}"))
        .collect();
    let inner = message.as_deref().map(plain).unwrap_or_default();
    let error = error
        .as_deref()
        .and_then(deepest_cause)
        .map(|error| class.map_or(error.clone(), |class| format!("{class}: {error}")));
    let cause = trace
        .as_deref()
        .filter(|trace| trace.contains("Caused by: ") || trace.lines().any(is_a_cause))
        .and_then(deepest_cause);
    let cause = cause.or(error).or(inner.cause);
    let level = level.as_deref().and_then(Level::named).or(inner.level).or(cause.as_ref().map(|_| Level::Error));
    Read {
        level: if is_5xx { Some(Level::Error) } else { level },
        message: inner.message.into_owned().into(),
        cause,
        details: details.join(" "),
    }
}

fn plain(line: &str) -> Read<'_> {
    let (first, rest) = line.split_once('\n').unwrap_or((line, ""));
    let mut words =
        first.split(|c: char| !c.is_ascii_alphanumeric()).filter(|word| !word.is_empty()).take(WORDS_BEFORE_LEVEL);
    let is_marked =
        |word: &&str| word.bytes().all(|byte| byte.is_ascii_uppercase()) || first.contains(&format!("[{word}]"));
    let level = words.find_map(|word| {
        Some(word)
            .filter(|word| (3..=8).contains(&word.len()))
            .and_then(|word| Level::named(word).filter(|_| is_marked(&word)))
    });
    // An access log gives the status after the quoted request.
    let is_5xx = first.match_indices("\" 5").any(|(at, _)| {
        first.as_bytes().get(at + 3..at + 6).is_some_and(|it| it[..2].iter().all(u8::is_ascii_digit) && it[2] == b' ')
    });
    let cause = (!rest.trim().is_empty()).then(|| deepest_cause(if is_a_frame(first) { line } else { rest })).flatten();
    Read {
        level: if is_5xx { Some(Level::Error) } else { level },
        message: first.trim_end().into(),
        cause,
        details: String::new(),
    }
}

pub fn read(line: &str) -> Read<'_> {
    let trimmed = line.trim_end();
    match json(trimmed).or_else(|| logfmt(trimmed)) {
        // Docker's JSON wraps the program's own line.
        Some(fields) => match fields.get("log").and_then(|inner| json(inner.trim_end()).or_else(|| logfmt(inner))) {
            Some(inner) => from_fields(inner),
            None => from_fields(fields),
        },
        None => plain(trimmed),
    }
}

/// Without colours, times and ids, which would fill a quote and say nothing.
fn tidy(text: &str) -> String {
    static NOISE: LazyLock<Regex> = LazyLock::new(|| {
        let time = r"\[?([0-9]{4}[-/][0-9]{2}[-/][0-9]{2}[T ]|[0-9]{2}[ /][A-Z][a-z]{2}[ /][0-9]{4}[ :])?[0-9]{2}:[0-9]{2}:[0-9]{2}([.,][0-9]+)?(Z| UTC| ?[+-][0-9]{2}:?[0-9]{2})?\]?";
        let id =
            r"([A-Za-z_.-]*(?i-u:id)[:=] ?)?(?-u:\b)([0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}|[0-9a-f]{16,})(?-u:\b)";
        pattern(&format!(r"\x1b\[[0-9;]*m|{time}|{id}|\[[0-9]{{2,}}\]"))
    });
    text::line(NOISE.replace_all(text, " ").trim_start_matches([' ', ':']), usize::MAX)
}

impl Read<'_> {
    /// The line's own level, or else what its words suggest.
    pub fn gravity(&self) -> Level {
        static SEVERE: LazyLock<Regex> =
            LazyLock::new(|| pattern("(?i-u)error|exception|fatal|panic|refused|killed|out of memory"));
        static TROUBLED: LazyLock<Regex> = LazyLock::new(|| pattern("(?i-u)warn|fail|timeout|timed out|denied|unable"));
        match self.level {
            Some(level) => level,
            None if self.cause.is_some() || SEVERE.is_match(&self.message) => Level::Error,
            None if TROUBLED.is_match(&self.message) => Level::Warning,
            None => Level::Info,
        }
    }

    /// All that it says.
    pub fn whole(&self) -> String {
        format!("{} {} {}", self.message, self.cause.as_deref().unwrap_or_default(), self.details)
    }

    /// At most about `limit` characters. The cause is the last thing to be cut.
    pub fn quote(&self, limit: usize) -> String {
        let message = tidy(&self.message);
        let cause = self.cause.as_deref().map(tidy).filter(|cause| !message.contains(cause));
        let said = match cause.as_deref().map(|cause| text::clip(cause, limit * 2 / 3)) {
            Some(cause) if message.is_empty() || is_a_frame(&message) => cause.into_owned(),
            Some(cause) => {
                format!("{}: {cause}", text::clip(message.trim_end_matches(':'), limit - cause.chars().count()))
            }
            None => message,
        };
        text::clip(format!("{said} {}", tidy(&self.details)).trim(), limit + 2).into_owned()
    }
}

/// From the name of an exception on, as in `ERROR KeyError: 'code'`.
pub fn exception_in(message: &str) -> Option<&str> {
    static NAME: LazyLock<Regex> =
        LazyLock::new(|| pattern(r"(?-u:\b)([a-z_][A-Za-z0-9_]*\.)*[A-Z][A-Za-z0-9]*(Error|Exception): "));
    Some(&message[NAME.find(message)?.start()..])
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::{Level::*, *};

    #[test]
    fn each_format_gives_its_level_and_what_it_says() {
        for (line, gravity, quote) in [
            (r#"{"level":"info","msg":"paid","error":null,"order_id":7}"#, Info, "paid"),
            (r#"{"level":50,"time":1,"msg":"boom","upstream":"orders"}"#, Error, "boom upstream=orders"),
            (r#"{"@timestamp":"x","log.level":"ERROR","ecs.version":"1.6","message":"no stock"}"#, Error, "no stock"),
            (r#"{"log":"{\"level\":\"warn\",\"msg\":\"slow\"}\n","stream":"stderr"}"#, Warning, "slow"),
            (r#"{"msg":"request","status":502}"#, Error, "request status=502"),
            (
                r#"ts=1 level=error msg="can't \"pay\"" err="dial tcp: refused""#,
                Error,
                "can't \"pay\": dial tcp: refused",
            ),
            (r#"level=info msg="0 errors" err=<nil>"#, Info, "0 errors"),
            ("2027-01-02 12:14:10,811 ERROR TraceID: 898fbabdd1894463575af052c4cd7982 no seat", Error, "ERROR no seat"),
            ("2027/01/02 12:14:10 [warn] 7#7: buffered", Warning, "[warn] 7#7: buffered"),
            (r#"10.0.0.1 "GET /a" 503 12ms"#, Error, r#"10.0.0.1 "GET /a" 503 12ms"#),
            (
                "save failed\na.Outer: x\n\tat a\nCaused by: a.Mid: y\n\tat b\nCaused by: a.Deep: z\n\tat c",
                Error,
                "save failed: a.Deep: z",
            ),
            ("Traceback (most recent call last):\n  File \"a\"\n    x()\nKeyError: 'code'", Error, "KeyError: 'code'"),
        ] {
            assert_eq!((read(line).gravity(), read(line).quote(200).as_str()), (gravity, quote), "{line}");
        }
    }

    proptest! {
        #[test]
        fn a_quote_is_one_short_line(line in r#"([{}":,= \n\\é5]|msg|level|log|error|Caused by: |KeyError){0,60}"#) {
            let quote = read(&line).quote(30);
            prop_assert!(!quote.contains('\n') && quote.chars().count() <= 32);
        }
    }
}

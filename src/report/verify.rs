//! Checks a model's evidence and target against what the tools really returned.

use std::sync::LazyLock;

use regex::Regex;
use serde_json::Value;

use crate::domain::{Alert, Evidence, Findings, Message, Proof};

#[derive(Debug, Clone, PartialEq)]
enum Token {
    Word(String),
    /// With the size of its last digit.
    Number(f64, f64),
    /// Stands where the model's own words were taken out. Nothing matches it.
    Blank,
}

/// Spacing, punctuation and letter case don't count. A name such as `db-7` is one word, so its digits are not rounded.
fn tokens(text: &str) -> Vec<Token> {
    static TOKEN: LazyLock<Regex> = LazyLock::new(|| {
        Regex::new(r"[\p{Han}\p{Hiragana}\p{Katakana}]|([0-9]+(?:\.[0-9]+){2,}|[0-9]+(?::[0-9]+)+z?|[\p{L}_--\p{Han}][\w--\p{Han}]*(?:-[\w--\p{Han}]+)*)|([0-9]{1,3}(?:,[0-9]{3})+\b|[0-9]+(?:\.[0-9]+)?)")
            .expect("a valid pattern")
    });
    let token = |found: regex::Captures<'_>| match found.get(2) {
        Some(digits) => {
            let decimals = digits.as_str().split_once('.').map_or(0, |(_, decimals)| decimals.len());
            Token::Number(
                digits.as_str().replace(',', "").parse().unwrap_or(f64::NAN),
                0.1_f64.powi(decimals.min(20) as i32),
            )
        }
        None => Token::Word(found[0].to_owned()),
    };
    TOKEN.captures_iter(&text.to_lowercase()).map(token).collect()
}

impl Token {
    /// Whether `self`, as the model wrote it, is the source's token or a rounding of it.
    fn agrees(&self, source: &Self) -> bool {
        match (self, source) {
            (Self::Word(ours), Self::Word(theirs)) => {
                ours == theirs
                    || theirs.contains(':') && theirs.starts_with(ours.trim_end_matches('z')) && ours.contains(':')
            }
            (Self::Number(ours, digit), Self::Number(theirs, _)) => {
                (ours - theirs).abs() <= (digit / 2.0 + 1e-9).min(0.05 * theirs.abs() + 1e-9)
            }
            _ => false,
        }
    }
}

/// Where `wanted` ends in `source`.
fn find(wanted: &[Token], source: &[Token]) -> Option<usize> {
    let fits = |window: &[Token]| wanted.iter().zip(window).all(|(ours, theirs)| ours.agrees(theirs));
    (!wanted.is_empty()).then(|| source.windows(wanted.len()).position(fits))?.map(|start| start + wanted.len())
}

fn pattern(source: &str) -> Regex {
    Regex::new(source).expect("a valid pattern")
}

/// Names such as `db-7`, which a model can't have worked out.
fn is_name(token: &Token) -> bool {
    static NAME: LazyLock<Regex> = LazyLock::new(|| pattern(r"^[a-z][a-z0-9_-]*[-_][a-z]*[0-9][a-z0-9]*$"));
    const STANDARDS: [&str; 5] = ["http-", "utf-", "sha-", "top-", "step-"];
    matches!(token, Token::Word(word) if NAME.is_match(word) && !STANDARDS.iter().any(|prefix| word.starts_with(prefix)))
}

/// The words with which tools frame a result. Quoting only these says nothing.
const FRAMING: &str = "suspects weak best first onset score since series most changed last flat min max no nothing \
                       line lines trace metric change matched matches was reported stands out such service none";

/// One step's result, line by line. A line keeps the indented lines under it.
struct Step<'a> {
    message: &'a Message,
    lines: Vec<Vec<Token>>,
    /// What may be the model's own words coming back.
    echoes: Vec<Token>,
}

fn argument_values(value: &Value) -> String {
    match value {
        Value::Object(fields) => fields.values().map(argument_values).collect::<Vec<_>>().join(" "),
        Value::Array(items) => items.iter().map(argument_values).collect::<Vec<_>>().join(" "),
        Value::String(text) => text.clone(),
        other => other.to_string(),
    }
}

impl Step<'_> {
    fn is_echo(&self, token: &Token) -> bool {
        self.echoes.iter().any(|own| own.agrees(token) || token.agrees(own))
    }

    fn proven(&self) -> impl Iterator<Item = Token> {
        let tokens = self.lines.iter().flatten();
        tokens.map(|token| if self.is_echo(token) { Token::Blank } else { token.clone() })
    }

    /// A quote may run over several lines, but `…` may not join different ones.
    fn holds(&self, quote: &str) -> bool {
        let pieces: Vec<_> =
            quote.replace("...", "…").split('…').map(tokens).filter(|piece| !piece.is_empty()).collect();
        let is_in = |source: &Vec<Token>| {
            pieces.iter().try_fold(0, |from, piece| Some(from + find(piece, &source[from..])?)).is_some()
        };
        let words = pieces.concat();
        let echoed = words.iter().filter(|token| self.is_echo(token));
        // It may mention what was asked for, such as a pod's name, but must mostly be news.
        let is_news =
            echoed.clone().count() * 2 < words.len() && echoed.into_iter().all(|token| matches!(token, Token::Word(_)));
        let is_framing =
            |token: &Token| matches!(token, Token::Word(word) if FRAMING.split(' ').any(|framing| framing == word));
        let is_telling = !words.iter().all(is_framing) && (words.len() > 1 || quote.chars().count() >= 6);
        is_news
            && is_telling
            && if pieces.len() == 1 { is_in(&self.lines.concat()) } else { self.lines.iter().any(is_in) }
    }
}

/// Everything that the model was really shown.
pub(super) struct Record<'a> {
    steps: Vec<Step<'a>>,
    alert: Vec<Token>,
}

impl<'a> Record<'a> {
    pub fn new(trail: &'a [Message], alert: &Alert) -> Self {
        static OPERAND: LazyLock<Regex> = LazyLock::new(|| pattern(r"(?:\*|[ )}]\+|[ )}]-) *([0-9.]+)"));
        let texts = [&alert.rule, &alert.summary].into_iter().chain(&alert.service).chain(&alert.device_id);
        let texts = texts.chain(alert.labels.values()).chain(alert.annotations.values()).cloned();
        let numbers = alert.value.into_iter().chain(alert.threshold).map(|number| number.to_string());
        let alert = texts.chain(numbers).flat_map(|text| tokens(&text).into_iter().chain([Token::Blank])).collect();
        let mut record = Self { steps: Vec::new(), alert };
        for message in trail.iter().filter(|message| message.step.is_some()) {
            let asked = argument_values(&message.arguments().parse().unwrap_or_default());
            let mut echoes = match message.proof {
                Proof::MayEcho => tokens(&asked),
                // Arithmetic can put any number into a result. A percentage is no such trick.
                _ => OPERAND
                    .captures_iter(&asked)
                    .filter(|found| &found[1] != "100")
                    .flat_map(|found| tokens(&found[1]))
                    .collect(),
            };
            echoes.retain(|token| !matches!(token, Token::Word(_)) || !record.has(std::slice::from_ref(token)));
            let content =
                if message.proof == Proof::None { String::new() } else { message.content.replace("\n ", " ") };
            record.steps.push(Step { message, lines: content.lines().map(tokens).collect(), echoes });
        }
        record
    }

    fn has(&self, wanted: &[Token]) -> bool {
        find(wanted, &self.alert).is_some()
            || self.steps.iter().any(|step| find(wanted, &step.proven().collect::<Vec<_>>()).is_some())
    }

    /// Whether the text names something like `db-7` that no source does.
    pub fn lacks_a_name_in(&self, text: &str) -> bool {
        tokens(text).into_iter().filter(is_name).any(|name| !self.has(&[name]))
    }

    fn supports(&self, evidence: &Evidence, step: &Step<'_>) -> bool {
        static CONTINENTAL: LazyLock<Regex> = LazyLock::new(|| pattern(r"([0-9])[. \u{a0}\u{202f}]([0-9]{3})\b"));
        let known: Vec<_> = step.proven().chain(self.alert.iter().cloned()).collect();
        let is_known = |number: &Token| {
            let Token::Number(value, digit) = *number else { return true };
            // A share may be told as a percentage, and seconds as milliseconds.
            let forms = [1.0, 0.01, 0.001, 1000.0].map(|scale| Token::Number(value * scale, digit * scale));
            Some(value) == step.message.step.map(f64::from)
                || known.iter().any(|source| forms.iter().any(|form| form.agrees(source)))
        };
        // The summary is in the report's language, where 1.200,5 may be 1200.5.
        let readings = [evidence.summary.clone(), CONTINENTAL.replace_all(&evidence.summary, "$1$2").replace(',', ".")];
        step.holds(&evidence.quote)
            && readings.iter().any(|summary| tokens(summary).iter().all(is_known))
            && !self.lacks_a_name_in(&evidence.summary)
    }

    /// Sets every `verified` flag, and each piece of evidence's tool.
    pub fn check(&self, findings: &mut Findings) {
        for evidence in &mut findings.evidence {
            let is_cited = |step: &&Step<'_>| {
                if evidence.step.is_some() { step.message.step == evidence.step } else { self.supports(evidence, step) }
            };
            let cited = self.steps.iter().find(is_cited);
            evidence.verified = cited.is_some_and(|step| self.supports(evidence, step));
            if let Some(Step { message, .. }) = cited {
                (evidence.step, evidence.tool) = (message.step, message.tool_name().into());
            }
        }
        // A name is never rounded.
        let exact = |token| if let Token::Number(value, _) = token { Token::Number(value, 0.0) } else { token };
        let occurs = |name: &str| self.has(&tokens(name).into_iter().map(exact).collect::<Vec<_>>());
        if let Some(pinpoint) = &mut findings.pinpointed_target {
            pinpoint.verified = pinpoint.target.parts().iter().all(|(key, name)| match *key {
                // Any number would match some figure.
                "pid" => ["pid", "process", pinpoint.target.cmd.as_deref().unwrap_or("pid")]
                    .iter()
                    .any(|word| occurs(&format!("{word} {name}"))),
                _ => name == "/" || occurs(name),
            });
        }
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;
    use crate::domain::{Pinpoint, Role, Target, ToolCall};

    fn step(number: u32, proof: Proof, arguments: &str, content: &str) -> Message {
        let call = ToolCall { id: None, name: "tool".into(), arguments: arguments.into() };
        Message { step: Some(number), proof, call: Some(call), ..Message::new(Role::Tool, content) }
    }

    fn trail() -> Vec<Message> {
        vec![
            step(
                1,
                Proof::Observed,
                "{}",
                "cpu{host=\"db-7\"}: last 93.27, went from 0.31 to 1200 at 03:04:05Z\n连接池耗尽了",
            ),
            step(2, Proof::None, r#"{"expr":"ghost-9 is on fire"}"#, "Error: can't parse ghost-9 is on fire"),
            step(
                3,
                Proof::MayEcho,
                r#"{"expr":"label_replace(vector(97),'host','ghost-9','','')"}"#,
                "{host=\"ghost-9\"}: last 97, flat",
            ),
            step(4, Proof::MayEcho, r#"{"pod":"cart-1"}"#, "cart-1 was killed: out of memory"),
            step(
                5,
                Proof::Observed,
                r#"{"expr":"up * 9731"}"#,
                "2 series, most changed first:\n{job=\"db\"}: last 9731\n{pid=\"41\"}: last 12",
            ),
        ]
    }

    fn verified(trail: &[Message], step: Option<u32>, quote: &str, summary: &str) -> bool {
        let evidence =
            Evidence { step, tool: String::new(), quote: quote.into(), summary: summary.into(), verified: true };
        let mut findings = Findings { evidence: vec![evidence], ..Findings::default() };
        Record::new(trail, &Alert::default()).check(&mut findings);
        findings.evidence[0].verified
    }

    #[test]
    fn spacing_and_rounding_pass_and_inventions_do_not() {
        for (step, quote, summary, expected) in [
            (Some(1), "CPU{host = 'db-7'}:  last 93.3", "", true),
            (Some(1), "last 93 … to 1,200", "it was 31% before 03:04", true),
            (None, "连接池耗尽", "", true),
            (Some(4), "cart-1 was killed: out of memory", "", true),
            (Some(4), "cart-1 was killed", "", true),
            (Some(1), "last 93.27", "von 0,31 auf 1.200, zuletzt 93,3 %", true),
            (Some(5), "{job=\"db\"}: last 9731", "", false),
            (Some(5), "job=\"db\" … last 12", "", false),
            (Some(5), "series, most changed first", "", false),
            (Some(1), "last 93.27", "ghost-9 is busy", false),
            (Some(1), "last 95", "", false),
            (Some(1), "host=\"db-8\"", "", false),
            (Some(1), "last 93.27", "CPU reached 99%", false),
            (Some(1), "to 1200 … last 93", "", false),
            (Some(1), "", "a summary alone", false),
            (Some(4), "last 93.27", "", false),
            (Some(9), "last 93.27", "", false),
            (Some(2), "ghost-9 is on fire", "", false),
            (Some(3), "{host=\"ghost-9\"}: last 97", "", false),
        ] {
            assert_eq!(verified(&trail(), step, quote, summary), expected, "{quote}");
        }
    }

    #[test]
    fn a_target_must_be_named_by_a_source() {
        let (named, process) = (Target::service, |pid| Target { pid: Some(pid), ..Target::default() });
        for (target, expected) in [
            (named("db-7"), true),
            (named("cart"), false),
            (named("ghost-9"), false),
            (process(41), true),
            (process(1200), false),
        ] {
            let pinpoint = Pinpoint { target: target.clone(), verified: true };
            let mut findings = Findings { pinpointed_target: Some(pinpoint), ..Findings::default() };
            Record::new(&trail(), &Alert::default()).check(&mut findings);
            assert_eq!(findings.pinpointed_target.unwrap().verified, expected, "{target:?}");
        }
    }

    proptest! {
        #[test]
        fn a_true_quote_passes_and_an_added_word_fails(before in ".{0,20}", quote in "q[a-z]{3} [0-9]{1,4} [a-zé]{3}", noise in ".{0,30}") {
            let trail = [step(1, Proof::Observed, "{}", &format!("{before}; {quote}"))];
            verified(&trail, Some(1), &noise, &noise);
            let padded = format!("{quote} invented");
            prop_assert!(verified(&trail, Some(1), &quote, "") && !verified(&trail, Some(1), &padded, ""));
        }
    }
}

//! Checks a model's evidence and target against what the tools really returned.

use std::sync::LazyLock;

use regex::Regex;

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

/// What a step proves: its result, less anything that may be the model's own words coming back.
fn observed(step: &Message) -> Vec<Token> {
    let result = tokens(&step.content);
    match step.proof {
        Proof::None => Vec::new(),
        Proof::Observed => result,
        Proof::MayEcho => {
            let own = tokens(&step.arguments().replace("\\n", " "));
            let is_own = |token: &Token| own.iter().any(|written| written.agrees(token) || token.agrees(written));
            result.iter().map(|token| if is_own(token) { Token::Blank } else { token.clone() }).collect()
        }
    }
}

fn holds(evidence: &Evidence, step: &Message, alert: &[Token]) -> bool {
    let (result, proven) = (tokens(&step.content), observed(step));
    let pieces: Vec<_> =
        evidence.quote.replace("...", "…").split('…').map(tokens).filter(|piece| !piece.is_empty()).collect();
    let quote = pieces.concat();
    let (mut from, mut own_words, mut new_words) = (0, 0, 0);
    for piece in &pieces {
        let Some(end) = find(piece, &result[from..]).filter(|_| step.proof != Proof::None) else { return false };
        from += end;
        let blanks = proven[from - piece.len()..from].iter().filter(|token| **token == Token::Blank).count();
        (own_words, new_words) = (own_words + blanks, new_words + piece.len() - blanks);
    }
    // A quote may mention what was asked for, such as a pod's name, but must mostly be news.
    let is_news = new_words > 2 * own_words;
    let is_telling = quote.len() > 1 || evidence.quote.chars().count() >= 6;

    let known = |number: &Token| {
        let Token::Number(value, digit) = *number else { return true };
        // A share may be told as a percentage, and seconds as milliseconds.
        let forms = [1.0, 0.01, 0.001, 1000.0].map(|scale| Token::Number(value * scale, digit * scale));
        Some(value) == evidence.step.map(f64::from)
            || proven.iter().chain(alert).any(|source| forms.iter().any(|form| form.agrees(source)))
    };
    is_news && is_telling && tokens(&evidence.summary).iter().all(known)
}

/// Sets every `verified` flag, and each piece of evidence's tool.
pub(super) fn check(findings: &mut Findings, trail: &[Message], alert: &Alert) {
    let texts = [&alert.rule, &alert.summary].into_iter().chain(&alert.service).chain(&alert.device_id);
    let texts = texts.chain(alert.labels.values()).chain(alert.annotations.values()).cloned();
    let numbers = alert.value.into_iter().chain(alert.threshold).map(|number| number.to_string());
    let alert: Vec<_> = texts.chain(numbers).flat_map(|text| tokens(&text).into_iter().chain([Token::Blank])).collect();
    let steps: Vec<_> = trail.iter().filter(|message| message.step.is_some()).collect();

    for evidence in &mut findings.evidence {
        let cited = steps.iter().find(|step| {
            if evidence.step.is_some() { step.step == evidence.step } else { holds(evidence, step, &alert) }
        });
        evidence.verified = cited.is_some_and(|step| holds(evidence, step, &alert));
        if let Some(step) = cited {
            (evidence.step, evidence.tool) = (step.step, step.tool_name().into());
        }
    }
    if let Some(pinpoint) = &mut findings.pinpointed_target {
        let sources: Vec<_> = steps.iter().map(|step| observed(step)).chain([alert]).collect();
        let occurs = |name: &str| {
            // A name is never rounded.
            let exact = |token| if let Token::Number(value, _) = token { Token::Number(value, 0.0) } else { token };
            let wanted: Vec<_> = tokens(name).into_iter().map(exact).collect();
            sources.iter().any(|source| find(&wanted, source).is_some() || wanted.is_empty() && name == "/")
        };
        pinpoint.verified = pinpoint.target.parts().iter().all(|(_, name)| occurs(name));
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
        ]
    }

    fn verified(trail: &[Message], step: Option<u32>, quote: &str, summary: &str) -> bool {
        let evidence =
            Evidence { step, tool: String::new(), quote: quote.into(), summary: summary.into(), verified: true };
        let mut findings = Findings { evidence: vec![evidence], ..Findings::default() };
        check(&mut findings, trail, &Alert::default());
        findings.evidence[0].verified
    }

    #[test]
    fn spacing_and_rounding_pass_and_inventions_do_not() {
        for (step, quote, summary, expected) in [
            (Some(1), "CPU{host = 'db-7'}:  last 93.3", "", true),
            (Some(1), "last 93 … to 1,200", "it was 31% before 03:04", true),
            (None, "连接池耗尽", "", true),
            (Some(4), "cart-1 was killed: out of memory", "", true),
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
        for (name, expected) in [("db-7", true), ("db", false), ("ghost-9", false)] {
            let pinpoint = Pinpoint { target: Target::service(name), verified: true };
            let mut findings = Findings { pinpointed_target: Some(pinpoint), ..Findings::default() };
            check(&mut findings, &trail(), &Alert::default());
            assert_eq!(findings.pinpointed_target.unwrap().verified, expected, "{name}");
        }
    }

    proptest! {
        #[test]
        fn a_true_quote_passes_and_an_added_word_fails(before in ".{0,20}", quote in "[a-z]{3} [0-9]{1,4} [a-zé]{3}", noise in ".{0,30}") {
            let trail = [step(1, Proof::Observed, "{}", &format!("{before}; {quote}"))];
            verified(&trail, Some(1), &noise, &noise);
            let padded = format!("{quote} invented");
            prop_assert!(verified(&trail, Some(1), &quote, "") && !verified(&trail, Some(1), &padded, ""));
        }
    }
}

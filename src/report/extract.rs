//! Pass 2: a cheap model turns the worker's Markdown into fields.

use std::sync::LazyLock;

use regex::Regex;
use serde_json::{Value, json};
use tokio::time::Instant;

use super::{Case, Summarizer};
use crate::{
    domain::{Action, AffectedWindow, Danger, Evidence, Findings, Message, Pinpoint, Role, Target, Time, text},
    llm::{Request, first_json_object},
};

const MAX_ITEMS: usize = 12;

static SCHEMA: LazyLock<Value> = LazyLock::new(|| {
    let (string, integer) = (json!({"type": "string"}), json!({"type": "integer"}));
    let object = |properties: Value| json!({"type": "object", "properties": properties});
    let list = |items: &Value| json!({"type": "array", "items": items, "maxItems": MAX_ITEMS});
    let mut schema = object(json!({
        "root_cause": string,
        "inconclusive": {"type": "boolean"},
        "pinpointed_target": object(json!({"service": string, "device_id": string, "container": string, "pid": integer, "cmd": string, "file": string, "namespace": string, "cluster": string})),
        "affected_window": object(json!({"start": string, "end": string})),
        "causal_chain": list(&string),
        "ruled_out": list(&string),
        "unavailable": list(&string),
        "evidence": list(&object(json!({"step": integer, "quote": string, "summary": string}))),
        "suggested_actions": list(&object(json!({"label": string, "command": string, "danger": string}))),
        "confidence": {"type": "number"},
    }));
    schema["required"] = json!(["root_cause", "evidence"]);
    schema
});

/// The fields, still unchecked, and the model's own confidence.
pub(super) async fn extract(
    case: &Case<'_>,
    markdown: &str,
    summarizer: Summarizer<'_, '_>,
) -> Option<(Findings, Option<f64>)> {
    let steps =
        case.trail.iter().filter(|message| message.step.is_some() && !markdown.contains(message.content.trim_end()));
    let results: String = steps.map(|step| format!("{}\n\n", text::clip(&step.for_model(), 2300))).collect();
    let task = format!(
        "The alert {} fired at {}.\n\n{results}Findings:\n{}\n\nWrite the text in {}.",
        case.incident.alert.rule,
        case.incident.fired_at,
        text::clip(markdown, 16_000),
        case.locale.described()
    );
    let conversation = [Message::new(Role::System, include_str!("extract.md")), Message::new(Role::User, task)];
    for model in summarizer.models {
        let request = Request { conversation: &conversation, tools: &[], schema: Some(&SCHEMA) };
        match summarizer.meter.ask(model, request, Instant::now() + summarizer.timeout).await {
            Ok(reply) => {
                let extracted = read(&reply.content, case.incident.fired_at);
                return extracted.or_else(|| {
                    tracing::warn!("extraction failed: {} sent no JSON with a root_cause", model.name);
                    None
                });
            }
            Err(error) => tracing::warn!("extraction failed: {error}"),
        }
    }
    None
}

/// Any scalar as text. Models write these words for a field that does not apply.
fn written(value: &Value, limit: usize) -> Option<String> {
    let text = match value {
        Value::String(text) => text::line(text, limit),
        Value::Number(number) => number.to_string(),
        _ => return None,
    };
    (!["", "null", "none", "n/a", "unknown", "-"].contains(&text.to_lowercase().as_str())).then_some(text)
}

/// A lone item counts as a list of one.
fn items(value: &Value) -> impl Iterator<Item = &Value> {
    value.as_array().map_or(std::slice::from_ref(value), Vec::as_slice).iter().take(MAX_ITEMS)
}

/// An item's field, or the item itself where the model wrote plain text.
fn main_text(item: &Value, key: &str, limit: usize) -> Option<String> {
    written(item.get(key).unwrap_or(item), limit)
}

fn action(item: &Value) -> Option<Action> {
    static DESTRUCTIVE: LazyLock<Regex> = LazyLock::new(|| {
        Regex::new(r"(?i)\b(rm|p?kill|killall|delete|drop|truncate|flush(all|db)|mkfs|dd|reboot|shutdown|drain|destroy|prune)\b").expect("a valid pattern")
    });
    let command = item["command"]
        .as_str()
        .map(|command| text::clip(command.trim(), 1000).into_owned())
        .filter(|command| !command.is_empty());
    let danger =
        match (written(&item["danger"], 20).map(|word| word.to_lowercase()).as_deref(), item["danger"].as_bool()) {
            _ if command.as_ref().is_some_and(|command| DESTRUCTIVE.is_match(command)) => Danger::High,
            (Some("high" | "critical"), _) | (_, Some(true)) => Danger::High,
            (Some("low" | "safe"), _) | (_, Some(false)) => Danger::Low,
            (None, _) if command.is_none() => Danger::Low,
            _ => Danger::Medium,
        };
    Some(Action { label: main_text(item, "label", 300).or(command.clone())?, command, danger })
}

/// Each field is read on its own, so that one in the wrong shape does not cost the others.
fn read(reply: &str, fired_at: Time) -> Option<(Findings, Option<f64>)> {
    let json = Value::Object(first_json_object(reply, "root_cause")?);
    let sentences = |key: &str| items(&json[key]).filter_map(|item| written(item, 400)).collect();
    let named = &json["pinpointed_target"];
    let part = |key: &str| written(&named[key], 300);
    let target = Target {
        service: main_text(named, "service", 300),
        device_id: part("device_id"),
        pod: part("pod"),
        container: part("container"),
        pid: part("pid").and_then(|pid| pid.parse().ok()).filter(|pid| *pid > 0),
        cmd: part("cmd"),
        file: part("file"),
        namespace: part("namespace"),
        cluster: part("cluster"),
    };
    // A model that has lost track of the date must not move the incident.
    let near = |at: &Time| at.0.abs_diff(fired_at.0) < 7 * 24 * 3_600_000;
    let time = |key: &str| written(&json["affected_window"][key], 60)?.parse().ok().filter(near);
    let evidence = |item: &Value| {
        let (quote, summary) = (main_text(item, "quote", 600), written(&item["summary"], 400));
        (quote.is_some() || summary.is_some()).then(|| Evidence {
            step: written(&item["step"], 20)
                .and_then(|step| step.trim_start_matches(|c: char| !c.is_ascii_digit()).parse().ok()),
            tool: written(&item["tool"], 64).unwrap_or_default(),
            quote: quote.unwrap_or_default(),
            summary: summary.unwrap_or_default(),
            verified: false,
        })
    };
    let findings = Findings {
        root_cause: written(&json["root_cause"], 1500)?.replace("**", ""),
        inconclusive: json["inconclusive"] == true,
        affected_window: time("start")
            .map(|start| AffectedWindow { start, end: time("end").filter(|end| *end >= start) }),
        pinpointed_target: (target != Target::default()).then_some(Pinpoint { target, verified: false }),
        causal_chain: sentences("causal_chain"),
        ruled_out: sentences("ruled_out"),
        unavailable: sentences("unavailable"),
        evidence: items(&json["evidence"]).filter_map(evidence).collect(),
        suggested_actions: items(&json["suggested_actions"]).filter_map(action).collect(),
        ..Findings::default()
    };
    let claimed = written(&json["confidence"], 20)
        .and_then(|figure| figure.trim_end_matches('%').parse::<f64>().ok())
        .filter(|figure| figure.is_finite());
    Some((findings, claimed.map(|figure| if figure > 1.0 { figure / 100.0 } else { figure }.clamp(0.0, 1.0))))
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    const UNTIDY: &str = r#"{"root_cause": "The **pool** is full.", "confidence": "80%", "causal_chain": "pool full",
        "pinpointed_target": {"service": "db", "pid": "41", "file": "N/A"}, "affected_window": {"start": "2020-01-01T00:00:00Z"},
        "evidence": [{"step": "step 2", "quote": "50 of 50"}, 7], "suggested_actions": [{"command": "rm -rf /x", "danger": "low"}]}"#;

    #[test]
    fn an_untidy_reply_is_read_field_by_field() {
        let (findings, claimed) = read(&format!("Sure!\n```json\n{UNTIDY}\n```"), Time::now()).unwrap();
        assert_eq!(
            (findings.root_cause.as_str(), claimed, findings.affected_window),
            ("The pool is full.", Some(0.8), None)
        );
        assert_eq!(findings.pinpointed_target.unwrap().target, Target { pid: Some(41), ..Target::service("db") });
        assert_eq!((findings.evidence[0].step, findings.causal_chain.len()), (Some(2), 1));
        assert_eq!(findings.suggested_actions[0].danger, Danger::High);
    }

    proptest! {
        #[test]
        fn a_confidence_is_always_a_share(reply in crate::mangle::mangled(UNTIDY)) {
            let claimed = read(&String::from_utf8_lossy(&reply), Time(0)).and_then(|(_, claimed)| claimed);
            prop_assert!(claimed.is_none_or(|figure| (0.0..=1.0).contains(&figure)));
        }
    }
}

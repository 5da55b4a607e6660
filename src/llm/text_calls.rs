//! Reads what small models write into their text: thinking, and tool calls.

use std::{borrow::Cow, sync::LazyLock};

use regex::Regex;
use serde_json::{Map, Value};

use super::ToolSpec;
use crate::domain::ToolCall;

pub(super) fn without_thinking(text: &str) -> Cow<'_, str> {
    // A template may open the block itself, and a token limit may cut it off.
    static THINKING: LazyLock<Regex> = LazyLock::new(|| {
        Regex::new(r"(?s)<think(?:ing)?>.*?(?:</think(?:ing)?>|$)|^.*?</think(?:ing)?>").expect("a valid pattern")
    });
    THINKING.replace_all(text, "")
}

/// The JSON objects in a text, each with what precedes it.
fn objects(text: &str) -> impl Iterator<Item = (&str, Map<String, Value>)> {
    let mut done = 0;
    // Each failed start may scan to the end, so their number is bounded.
    text.match_indices('{').take(200).filter_map(move |(start, _)| {
        let before = text.get(done..start)?;
        let mut stream = serde_json::Deserializer::from_str(&text[start..]).into_iter();
        let object = stream.next()?.ok()?;
        done = start + stream.byte_offset();
        Some((before, object))
    })
}

/// The first object with this key, even inside a code fence or between sentences.
pub fn first_json_object(text: &str, key: &str) -> Option<Map<String, Value>> {
    objects(text).map(|(_, object)| object).find(|object| object.contains_key(key))
}

/// Calls written as `{"name": …, "arguments": …}`, as `name({…})`, or in `<function=name>` tags.
pub(super) fn recover(text: &str, tools: &[ToolSpec]) -> Vec<ToolCall> {
    static TAGGED: LazyLock<[Regex; 2]> = LazyLock::new(|| {
        [r"(?s)<function=([\w.-]+)>(.*?)</function>", r"(?s)<parameter=(\w+)>(.*?)</parameter>"]
            .map(|p| Regex::new(p).expect("a valid pattern"))
    });
    // A finished report may quote the calls that it made.
    let titles = |mark: &str| text.lines().filter(|line| line.starts_with(mark)).count();
    if tools.is_empty() || titles("## ") >= 2 || titles("#") + titles("**") >= 3 {
        return Vec::new();
    }
    let call = |name: &str, arguments: &Value| ToolCall {
        id: None,
        name: name.into(),
        arguments: arguments.as_str().map_or_else(|| arguments.to_string(), String::from),
    };
    let from_json = |(before, object): (&str, Map<String, Value>)| {
        let object = Value::Object(object);
        let inner = Some(&object["function"]).filter(|inner| inner.is_object()).unwrap_or(&object);
        let named = ["name", "tool", "action"].iter().find_map(|key| inner[key].as_str());
        let arguments =
            ["arguments", "parameters", "args", "input", "action_input"].iter().find_map(|key| inner.get(key));
        match named {
            Some(name) if tools.iter().any(|tool| tool.name == name) || before.contains("<tool_call>") => {
                Some(call(name, arguments.unwrap_or(&Value::Object(Map::new()))))
            }
            _ => {
                let lead = before.trim_end_matches(['(', '>', ':', ' ', '\n']);
                let lead = lead.trim_end_matches("[ARGS]").trim_end_matches("Action Input").trim_end();
                tools.iter().find(|tool| lead.ends_with(&tool.name)).map(|tool| call(&tool.name, &object))
            }
        }
    };
    let [function, parameter] = &*TAGGED;
    let from_tags = function.captures_iter(text).filter_map(|found| {
        let arguments: Map<_, _> =
            parameter.captures_iter(&found[2]).map(|p| (p[1].to_owned(), p[2].trim().into())).collect();
        (!arguments.is_empty() || found[2].trim().is_empty()).then(|| call(&found[1], &arguments.into()))
    });
    from_tags.chain(objects(text).filter_map(from_json)).collect()
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    fn calls(text: &str) -> Vec<(String, String)> {
        let tools = [ToolSpec { name: "query_promql".into(), description: String::new(), parameters: Value::Null }];
        recover(&without_thinking(text), &tools).into_iter().map(|call| (call.name, call.arguments)).collect()
    }

    #[test]
    fn every_common_spelling_of_a_call_is_recovered() {
        for text in [
            r#"<tool_call>{"name": "query_promql", "arguments": {"expr": "up"}}</tool_call>"#,
            "I will check.\n```json\n{\"name\": \"query_promql\", \"parameters\": {\"expr\": \"up\"}}\n```",
            r#"[TOOL_CALLS][{"function": {"name": "query_promql", "arguments": "{\"expr\":\"up\"}"}}]"#,
            r#"<think>query_promql({"expr": "no"})</think>query_promql({"expr": "up"})"#,
            "Action: query_promql\nAction Input: {\"expr\": \"up\"}",
            "<function=query_promql>\n<parameter=expr>\nup\n</parameter>\n</function>",
            r#"<function=query_promql>{"expr": "up"}</function>"#,
        ] {
            assert_eq!(calls(text), [("query_promql".into(), r#"{"expr":"up"}"#.into())], "{text}");
        }
    }

    #[test]
    fn a_quoted_log_line_or_a_cited_call_is_no_call() {
        assert_eq!(calls("## Cause\nquery_promql({\"expr\": \"up\"})\n## Next"), []);
        assert_eq!(calls("### Cause\n**Evidence**\nquery_promql({\"expr\": \"up\"})\n### Next"), []);
        assert_eq!(calls(r#"query_promql showed up{job="a"}, and the log said {"name": "db", "args": 1}"#), []);
    }

    proptest! {
        #[test]
        fn a_call_is_found_among_any_words(before in "[^{<#]{0,30}", after in "[^{<#]{0,30}", noise in r#"([{}"<>:é]|think|name){0,40}"#) {
            let _ = calls(&noise);
            prop_assert_eq!(calls(&format!(r#"{before}{{"name":"query_promql"}}{after}"#)).len(), 1);
        }
    }
}

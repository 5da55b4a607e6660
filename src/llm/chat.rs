//! OpenAI chat completions, and the servers compatible with it.

use serde_json::{Value, json};

use super::{Counted, Request, Turn, call_id, count, missing, string};
use crate::{
    domain::{Message, ToolCall},
    net::HttpError,
};

pub(super) fn encode(request: Request<'_>) -> Value {
    let turn = |message: &Message| match (&message.raw, call_id(message)) {
        (Some(raw), _) => raw.clone(),
        (None, Some(id)) => json!({"role": "tool", "tool_call_id": id, "content": message.for_model()}),
        (None, None) => json!({"role": "user", "content": message.for_model()}),
    };
    let system = json!({"role": "system", "content": request.system()});
    let mut body = json!({});
    body["messages"] = [system].into_iter().chain(request.turns().map(turn)).collect();
    if !request.tools.is_empty() {
        let function = |tool: &super::ToolSpec| json!({"name": tool.name, "description": tool.description, "parameters": tool.parameters});
        body["tools"] =
            request.tools.iter().map(|tool| json!({"type": "function", "function": function(tool)})).collect();
    }
    if let Some(schema) = request.schema {
        body["response_format"] = json!({"type": "json_schema", "json_schema": {"name": "report", "schema": schema}});
    }
    body
}

pub(super) fn decode(mut reply: Value) -> Result<Turn, HttpError> {
    let Some(mut raw) = reply.pointer_mut("/choices/0/message").map(Value::take).filter(Value::is_object) else {
        return Err(missing("choices", &reply));
    };
    let mut calls = Vec::new();
    let written = raw.get_mut("tool_calls").and_then(Value::as_array_mut).into_iter().flatten();
    for call in written.filter(|call| call["function"].is_object()) {
        let arguments = match &call["function"]["arguments"] {
            Value::String(text) => text.clone(),
            Value::Null => String::new(),
            object => object.to_string(),
        };
        // llama.cpp answers 500 when it is sent back arguments that don't parse.
        let is_valid = serde_json::from_str::<Value>(&arguments).is_ok_and(|parsed| parsed.is_object());
        call["function"]["arguments"] = if is_valid { arguments.as_str() } else { "{}" }.into();
        if string(&call["id"]).is_empty() {
            call["id"] = format!("{:09}", rand::random_range(0..1_000_000_000)).into();
        }
        calls.push(ToolCall { id: Some(string(&call["id"])), name: string(&call["function"]["name"]), arguments });
    }
    if let (true, Some(fields)) = (calls.is_empty(), raw.as_object_mut()) {
        fields.remove("tool_calls");
    }
    let text = match &raw["content"] {
        Value::Array(parts) => parts.iter().map(|part| string(&part["text"])).collect(),
        content => string(content),
    };
    let usage = &reply["usage"];
    let cached = count(&usage["prompt_tokens_details"]["cached_tokens"]).max(count(&usage["prompt_cache_hit_tokens"]));
    // Some servers count hidden reasoning in the total only.
    let prompt = count(&usage["prompt_tokens"]);
    let completion = count(&usage["completion_tokens"]).max(count(&usage["total_tokens"]) - prompt);
    Ok(Turn {
        text,
        calls,
        raw,
        truncated: reply["choices"][0]["finish_reason"] == "length",
        tokens: Counted { prompt, completion, cached },
    })
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    const REPLY: &str = include_str!("../../tests/fixtures/llama-server/tool-call.json");

    #[test]
    fn a_captured_reply_gives_its_call_and_its_tokens() {
        let turn = decode(serde_json::from_str(REPLY).unwrap()).unwrap();
        assert_eq!(
            (turn.calls[0].name.as_str(), turn.tokens),
            ("query_prometheus", Counted { prompt: 132, completion: 69, cached: 116 })
        );
    }

    proptest! {
        #[test]
        fn every_call_that_is_read_has_an_id(reply in crate::mangle::mangled(REPLY)) {
            let calls = decode(serde_json::from_slice(&reply).unwrap_or_default()).unwrap_or_default().calls;
            prop_assert!(calls.iter().all(|call| call.id.as_ref().is_some_and(|id| !id.is_empty())));
        }
    }
}

//! Anthropic Messages, with prompt caching.

use serde_json::{Value, json};

use super::{Counted, Request, ToolSpec, Turn, call_id, count, missing, string};
use crate::{domain::ToolCall, net::HttpError};

pub(super) fn encode(request: Request<'_>) -> Value {
    // All the results of a turn go into the one user message after it.
    let mut turns: Vec<(&str, Vec<Value>)> = Vec::new();
    for message in request.turns() {
        let block = match (&message.raw, call_id(message)) {
            (Some(raw), _) => {
                turns.push(("assistant", raw.as_array().cloned().unwrap_or_default()));
                continue;
            }
            (None, Some(id)) => json!({"type": "tool_result", "tool_use_id": id, "content": message.for_model()}),
            (None, None) => json!({"type": "text", "text": message.for_model()}),
        };
        match turns.last_mut() {
            Some(("user", blocks)) => blocks.push(block),
            _ => turns.push(("user", vec![block])),
        }
    }
    let mut system = json!({"type": "text", "text": request.system()});
    let mut body = json!({});
    // Writing to the cache costs extra, and only a conversation with tools comes back to read it.
    if !request.tools.is_empty() {
        for block in turns.last_mut().and_then(|(_, blocks)| blocks.last_mut()).into_iter().chain([&mut system]) {
            block["cache_control"] = json!({"type": "ephemeral"});
        }
        let tool = |tool: &ToolSpec| json!({"name": tool.name, "description": tool.description, "input_schema": tool.parameters});
        body["tools"] = request.tools.iter().map(tool).collect();
    }
    body["system"] = json!([system]);
    body["messages"] = turns.into_iter().map(|(role, content)| json!({"role": role, "content": content})).collect();
    body
}

pub(super) fn decode(reply: Value) -> Result<Turn, HttpError> {
    let content = reply["content"].as_array().ok_or_else(|| missing("content", &reply))?;
    let of_type = |kind: &'static str| content.iter().filter(move |block| block["type"] == kind);
    let call = |block: &Value| ToolCall {
        id: Some(string(&block["id"])),
        name: string(&block["name"]),
        arguments: block["input"].to_string(),
    };
    let [fresh, read, written, output] =
        ["input_tokens", "cache_read_input_tokens", "cache_creation_input_tokens", "output_tokens"]
            .map(|key| count(&reply["usage"][key]));
    Ok(Turn {
        text: of_type("text").map(|block| string(&block["text"])).collect(),
        calls: of_type("tool_use").map(call).collect(),
        raw: reply["content"].clone(),
        truncated: reply["stop_reason"] == "max_tokens",
        tokens: Counted { prompt: fresh + read + written, completion: output, cached: read },
    })
}

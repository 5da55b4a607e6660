//! OpenAI Responses, with nothing stored at the provider.

use serde_json::{Value, json};

use super::{Counted, Request, ToolSpec, Turn, call_id, count, missing, string};
use crate::{
    domain::{Message, ToolCall},
    net::HttpError,
};

pub(super) fn encode(request: Request<'_>) -> Value {
    let items = |message: &Message| match (&message.raw, call_id(message)) {
        (Some(raw), _) => raw.as_array().cloned().unwrap_or_default(),
        (None, Some(id)) => vec![json!({"type": "function_call_output", "call_id": id, "output": message.for_model()})],
        (None, None) => vec![json!({"role": "user", "content": message.for_model()})],
    };
    let tool = |tool: &ToolSpec| json!({"type": "function", "name": tool.name, "description": tool.description, "parameters": tool.parameters, "strict": false});
    json!({
        "instructions": request.system(),
        "input": request.turns().flat_map(items).collect::<Value>(),
        "tools": request.tools.iter().map(tool).collect::<Value>(),
        "store": false,
        "include": ["reasoning.encrypted_content"],
    })
}

pub(super) fn decode(reply: Value) -> Result<Turn, HttpError> {
    let output =
        reply["output"].as_array().filter(|_| reply["status"] != "failed").ok_or_else(|| missing("output", &reply))?;
    let of_type = |kind: &'static str| output.iter().filter(move |item| item["type"] == kind);
    let call = |item: &Value| ToolCall {
        id: Some(string(&item["call_id"])),
        name: string(&item["name"]),
        arguments: string(&item["arguments"]),
    };
    let usage = &reply["usage"];
    Ok(Turn {
        text: of_type("message")
            .filter_map(|item| item["content"].as_array())
            .flatten()
            .map(|part| string(&part["text"]))
            .collect(),
        calls: of_type("function_call").map(call).collect(),
        raw: reply["output"].clone(),
        truncated: reply["status"] == "incomplete",
        tokens: Counted {
            prompt: count(&usage["input_tokens"]),
            completion: count(&usage["output_tokens"]),
            cached: count(&usage["input_tokens_details"]["cached_tokens"]),
        },
    })
}

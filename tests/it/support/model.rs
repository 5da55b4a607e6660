//! A scripted model that speaks all three wire formats, and refuses what their providers refuse.

use std::{
    collections::HashSet,
    sync::{Arc, atomic::AtomicUsize},
};

use axum::{
    Json, Router,
    extract::State,
    http::{HeaderMap, StatusCode, Uri},
    response::{IntoResponse, Response},
};
use tokio::sync::watch;

use super::*;

pub const KEY: &str = "scripted-key-0001";

#[derive(Clone)]
pub enum Say {
    Text(String),
    /// Names, and arguments as the model writes them.
    Calls(Vec<(String, String)>),
    /// A turn that hit its token limit.
    CutOff(Box<Say>),
    /// A status, a body, and `Retry-After`.
    Error(u16, Value, Option<u32>),
    /// Only after [`Model::release`].
    Held(Box<Say>),
    After(Duration, Box<Say>),
}

pub fn say(text: impl ToString) -> Say {
    Say::Text(text.to_string())
}

pub fn call(name: &str, arguments: Value) -> Say {
    Say::Calls(vec![(name.into(), arguments.to_string())])
}

pub fn fail(status: u16) -> Say {
    Say::Error(status, json!({"error": {"message": "scripted failure"}}), None)
}

impl Say {
    pub fn held(self) -> Self {
        Self::Held(self.into())
    }
}

#[derive(Clone)]
pub struct Asked {
    pub body: Value,
    pub bytes: usize,
    pub at: Instant,
}

impl Asked {
    pub fn model(&self) -> &str {
        text(&self.body["model"])
    }

    pub fn is_extraction(&self) -> bool {
        items(&self.body["tools"]).is_empty()
    }

    pub fn messages(&self) -> &[Value] {
        items(self.body.get("input").unwrap_or(&self.body["messages"]))
    }

    /// How often the model has spoken in this conversation.
    pub fn turn(&self) -> usize {
        self.messages()
            .iter()
            .filter(|message| {
                message["type"] == "reasoning" || message["role"] == "assistant" && message["type"].is_null()
            })
            .count()
    }

    /// The first user message.
    pub fn prompt(&self) -> &str {
        let content = self
            .messages()
            .iter()
            .find(|message| message["role"] == "user")
            .map_or(&Value::Null, |message| &message["content"]);
        content.as_str().unwrap_or_else(|| text(&content[0]["text"]))
    }

    pub fn rule(&self) -> &str {
        self.prompt().lines().find_map(|line| line.strip_prefix("rule: ")).unwrap_or_default()
    }
}

struct Shared {
    script: Box<dyn Fn(&Asked) -> Say + Send + Sync>,
    asked: Log<Asked>,
    refusals: Log<String>,
    held: AtomicUsize,
    released: watch::Sender<bool>,
}

pub struct Model {
    pub url: String,
    shared: Arc<Shared>,
}

impl Model {
    pub async fn new(script: impl Fn(&Asked) -> Say + Send + Sync + 'static) -> Self {
        let (asked, refusals, held, released) = (Log::default(), Log::default(), 0.into(), watch::Sender::new(false));
        let shared = Arc::new(Shared { script: Box::new(script), asked, refusals, held, released });
        Self { url: serve(Router::new().fallback(answer).with_state(shared.clone())).await + "/v1", shared }
    }

    /// Plays `turns`, repeating the last. The summarizer answers with `extraction`.
    pub async fn playing(turns: Vec<Say>, extraction: Value) -> Self {
        Self::new(move |asked| {
            if asked.is_extraction() { say(&extraction) } else { turns[asked.turn().min(turns.len() - 1)].clone() }
        })
        .await
    }

    /// Answers once it is released.
    pub async fn slow() -> Self {
        Self::playing(vec![say("It was the cache.").held()], json!({"root_cause": "It was the cache."})).await
    }

    pub fn config(&self) -> Value {
        self.config_as("openai")
    }

    pub fn config_as(&self, kind: &str) -> Value {
        json!({
            "providers": {"scripted": {"kind": kind, "base_url": self.url, "api_key": KEY}},
            "models": {"investigator": "scripted/worker", "summarizer": "scripted/summarizer"},
        })
    }

    pub fn asked(&self) -> Vec<Asked> {
        assert_eq!(self.shared.refusals.all(), [""; 0], "the provider refused a request");
        self.shared.asked.all()
    }

    /// The requests that wait for [`Self::release`] and whose client has not hung up.
    pub fn held(&self) -> usize {
        self.shared.held.load(Ordering::SeqCst)
    }

    pub async fn until_held(&self, count: usize) {
        wait(&format!("{count} held requests"), async || self.held() == count).await;
    }

    pub fn release(&self) {
        self.shared.released.send_replace(true);
    }
}

/// Reasoning is signed together with everything before it, as the strictest providers do.
fn signature(body: &Value, before: &[Value]) -> String {
    let context = json!([body["system"], body["instructions"], body["tools"], before]).to_string();
    inquest::domain::fingerprint([(context.replace(r#""cache_control":{"type":"ephemeral"},"#, "").as_str(), "")])
}

fn check(path: &str, headers: &HeaderMap, asked: &Asked) -> Result<(), String> {
    let require = |holds: bool, rule: &str| holds.then_some(()).ok_or(rule.to_owned());
    let (body, messages) = (&asked.body, asked.messages());
    let has = |name: &str, value: &str| headers.get(name).is_some_and(|given| given == value);
    match path {
        "/v1/messages" => {
            require(
                has("x-api-key", KEY) && has("anthropic-version", "2023-06-01"),
                "x-api-key and anthropic-version are needed",
            )?;
            require(body["max_tokens"].is_u64(), "max_tokens is needed")?;
            require(body.to_string().matches("cache_control").count() <= 4, "at most four cache markers")?;
        }
        "/v1/responses" | "/v1/chat/completions" => {
            require(has("authorization", &format!("Bearer {KEY}")), "a bearer token is needed")?
        }
        "/openai/deployments/d/chat/completions" => require(has("api-key", KEY), "api-key is needed")?,
        _ => return Err(format!("no such path: {path}")),
    }
    require(body.get("temperature").is_none(), "temperature is not supported")?;

    let mut unanswered = HashSet::new();
    for (place, message) in messages.iter().enumerate() {
        let blocks = items(&message["content"]);
        let results =
            blocks.iter().take_while(|block| block["type"] == "tool_result").map(|block| &block["tool_use_id"]);
        let is_result = message["role"] == "tool" || message["type"] == "function_call_output";
        for id in results.chain(is_result.then(|| message.get("call_id").unwrap_or(&message["tool_call_id"]))) {
            require(unanswered.remove(text(id)), "a result answers no call")?;
        }
        require(
            is_result || message["type"] == "function_call" || unanswered.is_empty(),
            "every call must be answered first",
        )?;
        if message["role"] == "assistant" && message["type"].is_null() || message["type"] == "reasoning" {
            let signed =
                [&message["reasoning_content"], &message["encrypted_content"], &message["content"][0]["signature"]];
            require(
                signed.contains(&&signature(body, &messages[..place]).into()),
                "reasoning must come back untouched, after the same history",
            )?;
        }
        for call in items(&message["tool_calls"]) {
            require(
                serde_json::from_str::<Value>(text(&call["function"]["arguments"])).is_ok(),
                "arguments must be JSON",
            )?;
            require(
                call["extra_content"]["google"]["thought_signature"] == "signed",
                "a call needs its thought signature",
            )?;
        }
        let calls = items(&message["tool_calls"])
            .iter()
            .chain(blocks.iter().filter(|block| block["type"] == "tool_use"))
            .map(|call| &call["id"]);
        unanswered.extend(calls.chain((message["type"] == "function_call").then_some(&message["call_id"])).map(text));
    }
    require(unanswered.is_empty(), "every call must be answered")
}

struct Holding<'a>(&'a AtomicUsize);

impl Drop for Holding<'_> {
    fn drop(&mut self) {
        self.0.fetch_sub(1, Ordering::SeqCst);
    }
}

async fn answer(State(shared): State<Arc<Shared>>, uri: Uri, headers: HeaderMap, raw: String) -> Response {
    let asked = Asked { at: Instant::now(), body: serde_json::from_str(&raw).unwrap(), bytes: raw.len() };
    if let Err(rule) = check(uri.path(), &headers, &asked) {
        shared.refusals.push(rule.clone());
        return (StatusCode::BAD_REQUEST, Json(json!({"error": {"message": rule}}))).into_response();
    }
    shared.asked.push(asked.clone());
    let (mut next, mut is_cut) = ((shared.script)(&asked), false);
    let (said, calls) = loop {
        next = match next {
            Say::Text(text) => break (text, Vec::new()),
            Say::Calls(calls) => break (String::new(), calls),
            Say::Error(status, body, wait) => {
                return (
                    StatusCode::from_u16(status).unwrap(),
                    wait.map(|wait| [("retry-after", wait.to_string())]),
                    Json(body),
                )
                    .into_response();
            }
            Say::CutOff(inner) => {
                is_cut = true;
                *inner
            }
            Say::After(delay, inner) => {
                tokio::time::sleep(delay).await;
                *inner
            }
            Say::Held(inner) => {
                shared.held.fetch_add(1, Ordering::SeqCst);
                let _holding = Holding(&shared.held);
                let _ = shared.released.subscribe().wait_for(|released| *released).await;
                *inner
            }
        }
    };
    let (signed, tokens) = (signature(&asked.body, asked.messages()), asked.bytes / 4);
    let calls = calls.iter().map(|(name, arguments)| (format!("call_{:x}", rand::random::<u64>()), name, arguments));
    let spoken = (!said.is_empty()).then_some(&said);
    Json(match uri.path() {
        "/v1/messages" => {
            let uses = calls.map(|(id, name, input)| json!({"type": "tool_use", "id": id, "name": name, "input": input.parse::<Value>().unwrap()}));
            let content = [json!({"type": "thinking", "thinking": "", "signature": signed})].into_iter();
            let content: Value = content.chain(spoken.map(|text| json!({"type": "text", "text": text}))).chain(uses).collect();
            let usage = json!({"input_tokens": tokens - 100, "cache_read_input_tokens": 100, "output_tokens": 30});
            json!({"content": content, "stop_reason": if is_cut { "max_tokens" } else { "end_turn" }, "usage": usage})
        }
        "/v1/responses" => {
            let calls = calls.map(|(id, name, arguments)| json!({"type": "function_call", "call_id": id, "name": name, "arguments": arguments}));
            let message = spoken.map(|text| json!({"type": "message", "role": "assistant", "content": [{"type": "output_text", "text": text}]}));
            let output: Value = [json!({"type": "reasoning", "summary": [], "encrypted_content": signed})].into_iter().chain(message).chain(calls).collect();
            let usage = json!({"input_tokens": tokens, "output_tokens": 30, "input_tokens_details": {"cached_tokens": 100}});
            json!({"output": output, "status": if is_cut { "incomplete" } else { "completed" }, "usage": usage})
        }
        _ => {
            let extra = json!({"google": {"thought_signature": "signed"}});
            let calls: Value = calls.map(|(id, name, arguments)| json!({"id": id, "type": "function", "function": {"name": name, "arguments": arguments}, "extra_content": extra})).collect();
            let message = json!({"role": "assistant", "content": spoken, "reasoning_content": signed, "tool_calls": calls});
            let usage = json!({"prompt_tokens": tokens, "completion_tokens": 30, "prompt_tokens_details": {"cached_tokens": 100}});
            json!({"choices": [{"message": message, "finish_reason": if is_cut { "length" } else { "stop" }}], "usage": usage})
        }
    })
    .into_response()
}

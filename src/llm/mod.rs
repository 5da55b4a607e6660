//! Models: their wire formats, retries, routing and budget.
//!
//! An assistant turn is kept as the provider sent it and replayed untouched, since several
//! providers sign their reasoning and refuse a history that has changed.

mod anthropic;
mod chat;
mod meter;
mod refusals;
mod responses;
mod text_calls;

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering::Relaxed},
    },
};

use anyhow::Context;
pub use meter::{Meter, Refusal};
use refusals::Failure;
use reqwest::header::HeaderMap;
use serde_json::Value;
pub use text_calls::first_json_object;
use tokio::time::Instant;

use crate::{
    config::{self, Config, ModelName, Price, ProviderKind},
    domain::{Message, Redactor, Role, Severity, Time, ToolCall, Usage, millis},
    metrics::Metrics,
    net::{self, Again, Endpoint, HttpError},
};

const DEFAULT_MAX_OUTPUT: u32 = 4096;

#[derive(Debug, Clone)]
pub struct ToolSpec {
    pub name: String,
    pub description: String,
    pub parameters: Value,
}

#[derive(Clone, Copy)]
pub struct Request<'a> {
    /// Starts with its system message.
    pub conversation: &'a [Message],
    pub tools: &'a [ToolSpec],
    /// For servers that can hold a reply to a JSON schema.
    pub schema: Option<&'a Value>,
}

impl Request<'_> {
    fn system(&self) -> &str {
        self.conversation.first().map_or("", |message| &message.content)
    }

    /// What follows the system message. Providers refuse to be sent an empty turn.
    fn turns(&self) -> impl Iterator<Item = &Message> {
        let is_empty = |message: &Message| {
            message.role == Role::Assistant && message.content.is_empty() && message.tool_calls.is_empty()
        };
        self.conversation.iter().skip(1).filter(move |message| !is_empty(message))
    }

    /// On the high side, since it is used to reserve.
    fn estimated_tokens(&self) -> i64 {
        let turn =
            |message: &Message| message.raw.as_ref().map_or(message.content.len() + 60, |raw| raw.to_string().len());
        let tool = |tool: &ToolSpec| tool.description.len() + tool.parameters.to_string().len() + 60;
        let schema = self.schema.map_or(0, |schema| schema.to_string().len());
        ((self.conversation.iter().map(turn).sum::<usize>() + self.tools.iter().map(tool).sum::<usize>() + schema) / 3)
            as i64
    }
}

/// The id of the call that a message answers. A call written as text has none, and is answered as the user.
fn call_id(message: &Message) -> Option<&str> {
    message.call.as_ref()?.id.as_deref()
}

/// What a wire format reads from a reply.
#[derive(Debug, Default)]
struct Turn {
    text: String,
    calls: Vec<ToolCall>,
    raw: Value,
    truncated: bool,
    tokens: Counted,
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
struct Counted {
    /// With the cached ones.
    prompt: i64,
    completion: i64,
    cached: i64,
}

fn string(value: &Value) -> String {
    value.as_str().unwrap_or_default().to_owned()
}

fn count(value: &Value) -> i64 {
    value.as_i64().unwrap_or(0).clamp(0, 1 << 32)
}

fn missing(part: &str, reply: &Value) -> HttpError {
    let said = reply.pointer("/error/message").and_then(Value::as_str).unwrap_or_default();
    HttpError::Malformed(crate::domain::text::line(&format!("it has no `{part}`. {said}"), 300))
}

struct Provider {
    endpoint: Endpoint,
    settings: config::Provider,
    /// Reasoning models take only `max_completion_tokens`, and many other servers only `max_tokens`.
    wants_completion_tokens: AtomicBool,
}

impl Provider {
    fn new(settings: &config::Provider) -> anyhow::Result<Self> {
        let is_anthropic = settings.kind == ProviderKind::Anthropic;
        let official = if is_anthropic { "https://api.anthropic.com/v1" } else { "https://api.openai.com/v1" };
        let mut url = settings.base_url.as_ref().map_or_else(|| official.parse(), |url| Ok(url.expose().clone()))?;
        if is_anthropic && !url.path().trim_end_matches('/').ends_with("/v1") {
            url.set_path(&format!("{}/v1", url.path().trim_end_matches('/')));
        }
        let is_azure = url.host_str().is_some_and(|host| host.contains(".azure."))
            || url.path().starts_with("/openai/deployments/");
        let mut headers = HeaderMap::new();
        if is_anthropic {
            headers.insert("anthropic-version", "2023-06-01".parse()?);
        }
        match settings.api_key.as_ref().map(|key| key.expose()) {
            Some(key) if is_anthropic => headers.insert("x-api-key", net::secret_header(key)?),
            Some(key) if is_azure => headers.insert("api-key", net::secret_header(key)?),
            Some(key) => headers.insert("authorization", net::secret_header(&format!("Bearer {key}"))?),
            None => None,
        };
        Ok(Self {
            wants_completion_tokens: AtomicBool::new(is_azure || url.host_str() == Some("api.openai.com")),
            endpoint: Endpoint::new(&url, &settings.access(), headers)?,
            settings: settings.clone(),
        })
    }

    async fn send(
        &self,
        model: &str,
        request: Request<'_>,
        max_tokens: i64,
        deadline: Instant,
    ) -> Result<Turn, HttpError> {
        type Decode = fn(Value) -> Result<Turn, HttpError>;
        let limit = if self.wants_completion_tokens.load(Relaxed) { "max_completion_tokens" } else { "max_tokens" };
        let (path, mut body, limit, decode): (&[&str], _, _, Decode) = match self.settings.kind {
            ProviderKind::Openai => (&["chat", "completions"], chat::encode(request), limit, chat::decode),
            ProviderKind::OpenaiResponses => {
                (&["responses"], responses::encode(request), "max_output_tokens", responses::decode)
            }
            ProviderKind::Anthropic => (&["messages"], anthropic::encode(request), "max_tokens", anthropic::decode),
        };
        (body["model"], body[limit]) = (model.into(), max_tokens.into());
        for (key, value) in &self.settings.extra_body {
            body[key] = value.clone();
        }
        let post = self.endpoint.post(path).json(&body).timeout(deadline.saturating_duration_since(Instant::now()));
        drop(body);
        decode(serde_json::from_slice(&net::fetch(post, 4 << 20).await?)?)
    }
}

#[derive(Clone)]
pub struct Model {
    pub name: ModelName,
    provider: Arc<Provider>,
    has_fallback: bool,
    price: Option<Price>,
    redactor: Arc<Redactor>,
    metrics: Arc<Metrics>,
}

impl Model {
    pub fn max_output_tokens(&self) -> i64 {
        self.provider.settings.max_output_tokens.map_or(DEFAULT_MAX_OUTPUT, Into::into).into()
    }

    /// Drops or changes an option that the server refuses, and waits for a server that is busy. The error is redacted.
    async fn send(&self, request: Request<'_>, max_tokens: i64, deadline: Instant) -> Result<Turn, Refusal> {
        let provider = &self.provider;
        let sends_schema = AtomicBool::new(request.schema.is_some() && provider.settings.kind == ProviderKind::Openai);
        let has_renamed_limit = AtomicBool::new(false);
        let again = |error: &HttpError| {
            self.metrics.provider_errors.count(&self.name.provider);
            match Failure::of(error) {
                Failure::WantsCompletionTokens => {
                    provider.wants_completion_tokens.store(true, Relaxed);
                    (!has_renamed_limit.swap(true, Relaxed)).then_some(Again::UNTIL_THE_DEADLINE)
                }
                Failure::BadRequest => sends_schema.swap(false, Relaxed).then_some(Again::UNTIL_THE_DEADLINE),
                failure => failure.again(error, self.has_fallback),
            }
        };
        let send = || {
            let request = Request { schema: request.schema.filter(|_| sends_schema.load(Relaxed)), ..request };
            provider.send(&self.name.model, request, max_tokens, deadline)
        };
        net::retrying(deadline, again, send).await.map_err(|error| {
            let text = self.redactor.clean(&format!("{}: {error}", self.name)).into_owned();
            match Failure::of(&error) {
                Failure::Overflow => Refusal::Overflow(text),
                failure if failure.passes() => Refusal::Unavailable(text),
                _ => Refusal::Failed(text),
            }
        })
    }

    /// One turn.
    pub async fn complete(&self, request: Request<'_>, max_tokens: i64, deadline: Instant) -> Result<Message, Refusal> {
        let started = Instant::now();
        let turn = self.send(request, max_tokens, deadline).await?;
        let usage = self.usage(&turn, request);
        let visible = text_calls::without_thinking(&turn.text);
        let mut tool_calls =
            if turn.calls.is_empty() { text_calls::recover(&visible, request.tools) } else { turn.calls };
        for call in &mut tool_calls {
            for text in [&mut call.name, &mut call.arguments] {
                *text = self.redactor.clean_configured(text).into_owned();
            }
        }
        Ok(Message {
            role: Role::Assistant,
            content: self.redactor.clean_configured(visible.trim()).into_owned(),
            tool_calls,
            model: Some(self.name.to_string()),
            usage: Some(usage),
            truncated: turn.truncated,
            duration_ms: millis(started.elapsed()),
            created_at: Time::now(),
            raw: Some(turn.raw),
            ..Message::default()
        })
    }

    fn usage(&self, turn: &Turn, request: Request<'_>) -> Usage {
        let Counted { prompt, completion, cached } = match turn.tokens {
            // A server that reports nothing must not be free of the budget.
            Counted { prompt: 0, completion: 0, .. } => Counted {
                prompt: request.estimated_tokens(),
                completion: turn.raw.to_string().len() as i64 / 3,
                cached: 0,
            },
            reported => reported,
        };
        let cost = self.price.as_ref().map(|price| {
            let cached_price = price.cached_input.unwrap_or(price.input);
            ((prompt - cached).max(0) as f64 * price.input
                + cached as f64 * cached_price
                + completion as f64 * price.output)
                / 1e6
        });
        for (kind, tokens) in [("prompt", prompt), ("completion", completion), ("cached", cached)] {
            self.metrics.tokens.add(kind, tokens.unsigned_abs());
        }
        self.metrics.cost.inc_by(cost.unwrap_or(0.0));
        Usage {
            prompt_tokens: prompt,
            completion_tokens: completion,
            cached_tokens: cached,
            total_tokens: prompt + completion,
            cost,
        }
    }
}

/// Every model that the settings name.
pub struct Models {
    all: BTreeMap<ModelName, Model>,
    settings: config::Models,
}

impl Models {
    pub fn new(config: &Config, redactor: &Arc<Redactor>, metrics: &Arc<Metrics>) -> anyhow::Result<Self> {
        let mut all = BTreeMap::new();
        for (key, settings) in &config.providers {
            metrics.provider_errors.add(key, 0);
            let provider = Arc::new(Provider::new(settings).with_context(|| format!("bad setting `providers.{key}`"))?);
            for (_, name) in config.models.named().filter(|(_, name)| name.provider == *key) {
                let price = config.models.prices.get(name).cloned();
                let model = Model {
                    name: name.clone(),
                    provider: provider.clone(),
                    has_fallback: config.models.fallback.as_ref().is_some_and(|fallback| fallback != name),
                    price,
                    redactor: redactor.clone(),
                    metrics: metrics.clone(),
                };
                all.insert(name.clone(), model);
            }
        }
        Ok(Self { all, settings: config.models.clone() })
    }

    pub fn all(&self) -> impl Iterator<Item = &Model> {
        self.all.values()
    }

    /// Those that may write a report.
    pub fn all_investigators(&self) -> impl Iterator<Item = &Model> {
        let names: BTreeSet<_> =
            self.settings.named().filter(|(role, _)| *role != "summarizer").map(|it| it.1).collect();
        names.into_iter().filter_map(|name| self.all.get(name))
    }

    fn with_fallback(&self, first: Option<&ModelName>) -> Vec<&Model> {
        let fallback = self.settings.fallback.as_ref().filter(|fallback| Some(*fallback) != first);
        first.into_iter().chain(fallback).filter_map(|name| self.all.get(name)).collect()
    }

    /// The models to try, in order. Empty when none is configured.
    pub fn investigators(&self, severity: Severity) -> Vec<&Model> {
        self.with_fallback(self.settings.by_severity.get(&severity).or(self.settings.investigator.as_ref()))
    }

    pub fn summarizers(&self) -> Vec<&Model> {
        self.with_fallback(self.settings.summarizer.as_ref().or(self.settings.investigator.as_ref()))
    }
}

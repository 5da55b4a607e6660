//! Outgoing HTTP and retries. A request can only go to an address from the settings.

use std::{future::Future, time::Duration};

use anyhow::Context;
use axum_extra::headers::{Authorization, HeaderMapExt};
use backoff::{ExponentialBackoffBuilder, backoff::Backoff};
use reqwest::{
    Certificate, Client, RequestBuilder, StatusCode,
    header::{HeaderMap, HeaderName, HeaderValue, RETRY_AFTER},
};
use tokio::time::Instant;
use url::Url;

use crate::{
    config::Access,
    domain::{Time, text},
};

const CONNECT_TIMEOUT: Duration = Duration::from_secs(5);
/// Below every request's timeout: by the time that one silent connection is given up, the idle ones are gone too.
const IDLE: Duration = Duration::from_secs(5);
const FIRST_WAIT: Duration = Duration::from_millis(250);
const LONGEST_ASKED: Duration = Duration::from_secs(24 * 3600);
const LONGEST_WAIT: Duration = Duration::from_secs(10);

#[derive(Debug, Clone, thiserror::Error)]
pub enum HttpError {
    #[error("{0}")]
    Transport(String),
    #[error("no answer in time")]
    TimedOut,
    #[error("HTTP {}: {}", status.as_u16(), explanation(body))]
    Status { status: StatusCode, retry_after: Option<Duration>, body: String },
    #[error("the reply is larger than {} MiB", .0 >> 20)]
    TooLarge(usize),
    #[error("the reply is not what this API sends: {0}")]
    Malformed(String),
}

/// The sentence in an error body, wherever the server keeps it.
fn explanation(body: &str) -> String {
    let json: serde_json::Value = serde_json::from_str(body).unwrap_or_default();
    let places = ["/error/message", "/error/root_cause/0/reason", "/error", "/errors/0/msg", "/message"];
    text::line(places.iter().find_map(|place| json.pointer(place)?.as_str()).unwrap_or(body), 400)
}

impl HttpError {
    pub fn has_status(&self, code: u16) -> bool {
        matches!(self, Self::Status { status, .. } if *status == code)
    }

    /// `Some` when trying again may help, holding the wait that the server asked for.
    pub fn retry(&self) -> Option<Duration> {
        match self {
            Self::Transport(_) | Self::TimedOut => Some(Duration::ZERO),
            Self::Status { status, retry_after, .. } if matches!(status.as_u16(), 408 | 409 | 429 | 500 | 502..) => {
                Some(retry_after.unwrap_or_default())
            }
            _ => None,
        }
    }
}

impl From<reqwest::Error> for HttpError {
    fn from(error: reqwest::Error) -> Self {
        if error.is_timeout() && !error.is_connect() {
            return Self::TimedOut;
        }
        // The address may hold a secret.
        let error = anyhow::Error::from(error.without_url());
        Self::Transport(format!("no answer: {}", error.root_cause()))
    }
}

impl From<serde_json::Error> for HttpError {
    fn from(error: serde_json::Error) -> Self {
        Self::Malformed(text::line(&error.to_string(), 200))
    }
}

/// A configured server, with its headers, credentials and CA.
#[derive(Clone)]
pub struct Endpoint {
    pub client: Client,
    base: Url,
}

pub fn secret_header(value: &str) -> anyhow::Result<HeaderValue> {
    let mut value =
        HeaderValue::from_str(value).context("a key or header holds a character that HTTP does not allow")?;
    value.set_sensitive(true);
    Ok(value)
}

impl Endpoint {
    pub fn new(base: &Url, access: &Access<'_>, mut headers: HeaderMap) -> anyhow::Result<Self> {
        anyhow::ensure!(access.username.is_some() || access.password.is_none(), "a password needs a username");
        if let Some(username) = access.username {
            headers.typed_insert(Authorization::basic(username, access.password.map_or("", |secret| secret.expose())));
        }
        if let Some(token) = access.bearer_token {
            headers.insert("authorization", secret_header(&format!("Bearer {}", token.expose()))?);
        }
        for (name, value) in access.headers {
            let name: HeaderName = name.parse().with_context(|| format!("`{name}` is not a header name"))?;
            headers.insert(name, secret_header(value.expose())?);
        }
        let mut builder = Client::builder()
            .user_agent(concat!("inquest/", env!("CARGO_PKG_VERSION")))
            .default_headers(headers)
            .redirect(reqwest::redirect::Policy::none())
            .pool_idle_timeout(IDLE)
            .connect_timeout(CONNECT_TIMEOUT);
        if let Some(path) = access.ca_file {
            let pem = std::fs::read(path).with_context(|| format!("can't read {}", path.display()))?;
            let certificates = Certificate::from_pem_bundle(&pem)?;
            anyhow::ensure!(!certificates.is_empty(), "{} holds no PEM certificate", path.display());
            builder = builder.tls_certs_merge(certificates);
        } else if base.scheme() == "http" {
            builder = builder.tls_certs_only([]);
        }
        Ok(Self { client: builder.build()?, base: base.clone() })
    }

    /// The segments go after the base's own path, each escaped.
    fn url(&self, segments: &[&str]) -> Url {
        let mut url = self.base.clone();
        if let (false, Ok(mut path)) = (segments.is_empty(), url.path_segments_mut()) {
            path.pop_if_empty().extend(segments);
        }
        url
    }

    pub fn get(&self, segments: &[&str]) -> RequestBuilder {
        self.client.get(self.url(segments))
    }

    pub fn post(&self, segments: &[&str]) -> RequestBuilder {
        self.client.post(self.url(segments))
    }
}

/// Sends a request and reads at most `limit` bytes of its reply.
pub async fn fetch(request: RequestBuilder, limit: usize) -> Result<Vec<u8>, HttpError> {
    let mut response = request.send().await?;
    let status = response.status();
    if !status.is_success() {
        let retry_after = retry_after(response.headers());
        let mut body = Vec::new();
        while let (true, Ok(Some(chunk))) = (body.len() < 16 << 10, response.chunk().await) {
            body.extend_from_slice(&chunk);
        }
        let retry_after = retry_after.or_else(|| retry_delay(&body));
        return Err(HttpError::Status { status, retry_after, body: String::from_utf8_lossy(&body).into() });
    }
    let mut body = Vec::new();
    while let Some(chunk) = response.chunk().await? {
        if body.len() + chunk.len() > limit {
            return Err(HttpError::TooLarge(limit));
        }
        body.extend_from_slice(&chunk);
    }
    Ok(body)
}

/// Google's APIs name the wait in the body.
fn retry_delay(body: &[u8]) -> Option<Duration> {
    let json: serde_json::Value = serde_json::from_slice(body).ok()?;
    let details = json.get(0).unwrap_or(&json).pointer("/error/details")?.as_array()?;
    let seconds = details.iter().find_map(|detail| detail["retryDelay"].as_str())?.strip_suffix('s')?;
    Duration::try_from_secs_f64(seconds.parse::<f64>().ok()?.min(LONGEST_ASKED.as_secs_f64())).ok()
}

fn retry_after(headers: &HeaderMap) -> Option<Duration> {
    let header = |name| headers.get(name)?.to_str().ok();
    let seconds = |text: &str, unit: f64| Duration::try_from_secs_f64(text.parse::<f64>().ok()? * unit).ok();
    let date =
        |text| jiff::fmt::rfc2822::parse(text).ok().map(|at| Time(at.timestamp().as_millisecond()).since(Time::now()));
    let precise = header("retry-after-ms").and_then(|text| seconds(text, 1e-3));
    let asked =
        precise.or_else(|| header(RETRY_AFTER.as_str()).and_then(|text| seconds(text, 1.0).or_else(|| date(text))));
    asked.map(|wait| wait.min(LONGEST_ASKED))
}

/// Growing, jittered waits that never run out.
pub fn waits(first: Duration, longest: Duration) -> impl Iterator<Item = Duration> + Send {
    let mut backoff = ExponentialBackoffBuilder::new()
        .with_initial_interval(first)
        .with_multiplier(2.0)
        .with_max_interval(longest)
        .with_max_elapsed_time(None)
        .build();
    std::iter::from_fn(move || backoff.next_backoff())
}

/// That an error is worth another try.
#[derive(Debug, Clone, Copy)]
pub struct Again {
    /// What the server asked for. Our own growing wait applies if it is longer.
    pub after: Duration,
    /// How long after the first try such errors are borne.
    pub patience: Duration,
}

impl Again {
    pub const UNTIL_THE_DEADLINE: Self = Self { after: Duration::ZERO, patience: Duration::MAX };
}

/// Tries while `again` allows it, and never waits past the deadline.
pub async fn retrying<T, E, F: Future<Output = Result<T, E>>>(
    deadline: Instant,
    again: impl Fn(&E) -> Option<Again>,
    mut attempt: impl FnMut() -> F,
) -> Result<T, E> {
    let (started, mut waits) = (Instant::now(), waits(FIRST_WAIT, LONGEST_WAIT));
    loop {
        let error = match attempt().await {
            Ok(value) => return Ok(value),
            Err(error) => error,
        };
        let Some(Again { after, patience }) = again(&error) else { return Err(error) };
        let next = Instant::now() + after.max(waits.next().unwrap_or(LONGEST_WAIT));
        if next >= deadline || next - started > patience {
            return Err(error);
        }
        tokio::time::sleep_until(next).await;
    }
}

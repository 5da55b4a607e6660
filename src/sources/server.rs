//! What every source's client stands on: turns, retries, a bound on replies, and redaction.

use std::{sync::Arc, time::Duration};

use reqwest::RequestBuilder;
use tokio::{sync::Semaphore, time::Instant};

use super::Result;
use crate::{
    domain::{LabelNames, Labels, Redactor},
    net::{self, Again, Endpoint, HttpError},
};

const REPLY_LIMIT: usize = 24 << 20;
/// A larger reply is parsed off the async threads.
const QUICK_REPLY: usize = 64 << 10;
/// Requests in flight per source and pod: it may be struggling already.
const IN_FLIGHT: usize = 3;
const TIMEOUT: Duration = Duration::from_secs(20);

/// How long each kind of failure is borne. A source that is plainly down must not hold back the report.
const WHEN_UNREACHABLE: Duration = Duration::from_secs(1);
const WHEN_BROKEN: Duration = Duration::from_secs(5);
const WHEN_BUSY: Duration = Duration::from_secs(15);
/// One more try, on a new connection.
const WHEN_SILENT: Duration = Duration::from_secs(22);

/// What turns a reply into our types.
pub struct Lens {
    pub redactor: Arc<Redactor>,
    pub names: LabelNames,
    /// The source's own `labels`.
    pub marks: Labels,
}

impl Lens {
    pub fn clean(&self, text: &str) -> String {
        self.redactor.clean(text).into_owned()
    }

    /// Redacts the labels, and adds the source's own where they are missing.
    pub fn mark(&self, labels: &mut Labels) {
        self.redactor.clean_labels(labels);
        for (name, value) in &self.marks {
            labels.entry(name.clone()).or_insert_with(|| value.clone());
        }
    }
}

pub struct Server {
    pub endpoint: Endpoint,
    pub lens: Arc<Lens>,
    turns: Semaphore,
}

pub(super) fn again(error: &HttpError) -> Option<Again> {
    let patience = match error {
        HttpError::Transport(_) => WHEN_UNREACHABLE,
        HttpError::TimedOut => WHEN_SILENT,
        HttpError::Status { retry_after: Some(_), .. } => WHEN_BUSY,
        _ if error.has_status(429) => WHEN_BUSY,
        _ => WHEN_BROKEN,
    };
    Some(Again { after: error.retry()?, patience })
}

impl Server {
    pub fn new(endpoint: Endpoint, lens: Lens) -> Self {
        Self { endpoint, lens: Arc::new(lens), turns: Semaphore::new(IN_FLIGHT) }
    }

    /// Sends a request until it is answered, and parses the reply. A request's own timeout wins over the usual one.
    pub async fn read<T: Send + 'static>(
        &self,
        request: RequestBuilder,
        parse: impl FnOnce(&[u8], &Lens) -> Result<T> + Send + 'static,
    ) -> Result<T> {
        let (client, request) = request.build_split();
        let mut request = request?;
        request.timeout_mut().get_or_insert(TIMEOUT);
        let _turn = self.turns.acquire().await;
        let send = || {
            let copy = request.try_clone().expect("a body in memory");
            net::fetch(RequestBuilder::from_parts(client.clone(), copy), REPLY_LIMIT)
        };
        let body = net::retrying(Instant::now() + WHEN_SILENT, again, send).await?;
        if body.len() < QUICK_REPLY {
            return parse(&body, &self.lens);
        }
        let lens = self.lens.clone();
        let parsed = tokio::task::spawn_blocking(move || parse(&body, &lens)).await;
        parsed.map_err(|error| HttpError::Malformed(error.to_string()))?
    }

    pub async fn json<T: serde::de::DeserializeOwned + Send + 'static>(&self, request: RequestBuilder) -> Result<T> {
        self.read(request, |body, _| Ok(serde_json::from_slice(body)?)).await
    }

    /// The `data` of a reply that lists names. Servers leave it out, or null, when there are none.
    pub async fn list(&self, request: RequestBuilder) -> Result<Vec<String>> {
        #[derive(serde::Deserialize)]
        struct Listed {
            data: Option<Vec<String>>,
        }
        Ok(self.json::<Listed>(request).await?.data.unwrap_or_default())
    }
}

#[cfg(test)]
impl Default for Lens {
    fn default() -> Self {
        Self { redactor: Arc::new(Redactor::new("", &[], &[])), names: LabelNames::default(), marks: Labels::new() }
    }
}

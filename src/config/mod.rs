//! Settings: defaults, then the file, then the environment.

mod endpoints;
mod load;
mod secret;

use std::{collections::BTreeMap, net::SocketAddr, num::NonZeroUsize, path::PathBuf, time::Duration};

pub use endpoints::*;
use regex::Regex;
pub use secret::{Secret, SecretUrl};
use serde::Deserialize;
use url::Url;

use crate::domain::{Edge, IncidentId, LabelNames, Locale, Matcher, Redactor, Severity};

/// Declares a section: each setting with its type and its default.
macro_rules! section {
    ($name:ident { $($(#[$attribute:meta])* $field:ident: $type:ty $(= $default:expr)?),* $(,)? }) => {
        #[derive(Debug, Clone, Deserialize)]
        #[serde(default, deny_unknown_fields)]
        pub struct $name { $($(#[$attribute])* pub $field: $type,)* }

        impl Default for $name {
            fn default() -> Self {
                Self { $($field: section!(@default $($default)?),)* }
            }
        }
    };
    (@default) => { Default::default() };
    (@default $default:expr) => { $default };
}

const fn count(value: usize) -> NonZeroUsize {
    NonZeroUsize::new(value).expect("a positive default")
}

section!(Config {
    server: Server,
    auth: Auth,
    database: Database,
    queue: Queue,
    investigator: Investigator,
    providers: BTreeMap<String, Provider>,
    models: Models,
    budget: Budget,
    sources: BTreeMap<String, Source>,
    knowledge: Knowledge,
    correlate: Correlate,
    topology: Topology,
    labels: LabelNames,
    intake: Intake,
    redact: Redact,
    runbooks: Runbooks,
    mcp: BTreeMap<String, McpServer>,
    notify: Vec<Channel>,
    log: Log,
});

section!(Server {
    #[serde(deserialize_with = "load::address")]
    listen: SocketAddr = ([127, 0, 0, 1], 8750).into(),
    public_url: Option<Url>,
});

section!(Auth {
    token: Option<Secret>,
    ingest_token: Option<Secret>,
    grafana_hmac_secret: Option<Secret>,
    grafana_timestamp_header: Option<String>,
});

section!(Database {
    url: Secret = Secret::new("sqlite://inquest.db"),
    max_connections: NonZeroUsize = count(10),
    #[serde(deserialize_with = "load::some_duration")]
    retention: Option<Duration>,
    #[serde(deserialize_with = "load::duration_or_zero")]
    scene_retention: Duration = Duration::from_secs(30 * 24 * 3600),
});

section!(Queue {
    name: String = "inquest".into(),
    redis_url: Option<Secret>,
    ca_file: Option<PathBuf>,
});

section!(Investigator {
    #[serde(deserialize_with = "load::address")]
    listen: SocketAddr = ([127, 0, 0, 1], 8751).into(),
    min_severity: Severity,
    max_concurrent: NonZeroUsize = count(5),
    fleet_max_concurrent: Option<NonZeroUsize>,
    max_tool_calls: NonZeroUsize = count(10),
    #[serde(deserialize_with = "load::duration")]
    timeout: Duration = Duration::from_secs(300),
    #[serde(deserialize_with = "load::duration")]
    lease: Duration = Duration::from_secs(15),
    #[serde(with = "humantime_serde")]
    shutdown_grace: Duration = Duration::from_secs(5),
    #[serde(with = "humantime_serde")]
    backfill_window: Duration = Duration::from_secs(24 * 3600),
    backfill_limit: u32 = 100,
    catch_up: bool,
    locale: Locale,
    persona_file: Option<PathBuf>,
});

section!(Models {
    investigator: Option<ModelName>,
    summarizer: Option<ModelName>,
    fallback: Option<ModelName>,
    by_severity: BTreeMap<Severity, ModelName>,
    #[serde(deserialize_with = "load::duration")]
    summarizer_timeout: Duration = Duration::from_secs(30),
    prices: BTreeMap<ModelName, Price>,
});

section!(Price {
    input: f64,
    output: f64,
    cached_input: Option<f64>,
});

section!(Budget { daily_tokens: u32 = 5_000_000, run_tokens: u32 = 150_000 });

section!(Knowledge {
    folder: Option<PathBuf>,
    ignore: Vec<String>,
});

section!(Correlate { series_budget: NonZeroUsize = count(10_000) });

section!(Topology {
    edges: Vec<Edge>,
});

section!(Intake {
    ignore: Vec<Vec<Matcher>>,
});

section!(Redact {
    #[serde(deserialize_with = "load::patterns")]
    patterns: Vec<Regex>,
});

section!(Runbooks {
    folder: Option<PathBuf>,
});

section!(Log {
    format: LogFormat,
    #[serde(deserialize_with = "load::level")]
    level: tracing::Level = tracing::Level::INFO,
});

#[derive(Debug, Clone, Copy, Default, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum LogFormat {
    #[default]
    Text,
    Json,
}

/// `PROVIDER/MODEL`. The model's part may hold slashes of its own.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord, Deserialize)]
#[serde(try_from = "String")]
pub struct ModelName {
    pub provider: String,
    pub model: String,
}

impl TryFrom<String> for ModelName {
    type Error = String;

    fn try_from(text: String) -> Result<Self, String> {
        match text.trim().split_once('/') {
            Some((provider, model)) if !model.is_empty() => Ok(Self { provider: provider.into(), model: model.into() }),
            _ => Err(format!("expected PROVIDER/MODEL, such as openai/gpt-5, but found `{text}`")),
        }
    }
}

impl std::fmt::Display for ModelName {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "{}/{}", self.provider, self.model)
    }
}

impl Models {
    /// Every model that is named, with its setting.
    pub fn named(&self) -> impl Iterator<Item = (&'static str, &ModelName)> {
        [("investigator", &self.investigator), ("summarizer", &self.summarizer), ("fallback", &self.fallback)]
            .into_iter()
            .filter_map(|(key, name)| Some((key, name.as_ref()?)))
            .chain(self.by_severity.values().map(|name| ("by_severity", name)))
    }
}

impl Config {
    pub fn ignores(&self, alert: &crate::domain::Alert) -> bool {
        self.intake.ignore.iter().any(|matchers| Matcher::all_match(matchers, alert))
    }

    /// Where users reach the manager, with no closing slash.
    pub fn public_url(&self) -> String {
        match &self.server.public_url {
            Some(url) => url.as_str().trim_end_matches('/').to_owned(),
            None => format!("http://{}", self.server.listen),
        }
    }

    pub fn incident_url(&self, id: IncidentId) -> String {
        format!("{}/alerts/incidents/{id}", self.public_url())
    }

    /// A redactor that also knows every configured secret.
    pub fn redactor(&self, salt: &str) -> Redactor {
        let Auth { token, ingest_token, grafana_hmac_secret, .. } = &self.auth;
        let plain = [token, ingest_token, grafana_hmac_secret].into_iter().flatten();
        let plain = plain.chain(self.providers.values().filter_map(|provider| provider.api_key.as_ref()));
        let plain = plain.chain(self.notify.iter().filter_map(|channel| channel.secret.as_ref()));
        let server_env = self.mcp.values().flat_map(|server| &server.env);
        let mut secrets: Vec<String> =
            plain.chain(secret::confidential(server_env)).map(|s| s.expose().into()).collect();

        let mut urls: Vec<Url> = self
            .queue
            .redis_url
            .iter()
            .chain([&self.database.url])
            .filter_map(|url| url.expose().parse().ok())
            .collect();
        let endpoints = self.sources.values().map(|source| (source.url.as_ref(), source.access()));
        let endpoints = endpoints.chain(self.providers.values().map(|p| (p.base_url.as_ref(), p.access())));
        let endpoints = endpoints.chain(self.notify.iter().map(|channel| (Some(&channel.url), channel.access())));
        for (url, access) in endpoints.chain(self.mcp.values().map(|server| (server.url.as_ref(), server.access()))) {
            urls.extend(url.map(|url| url.expose().clone()));
            let credentials = access.password.into_iter().chain(access.bearer_token);
            for secret in credentials.chain(secret::confidential(access.headers)) {
                secrets.extend(secret.expose().rsplit(' ').next().map(String::from));
            }
        }
        secrets.extend(urls.iter().filter_map(|url| url.password().map(String::from)));
        secrets.extend(self.notify.iter().map(|channel| channel.url.expose().to_string()));
        // A short word as a password, such as `postgres`, would blank that word in every report.
        secrets.retain(|secret| secret.len() >= 12 || secret.len() >= 6 && !secret.chars().all(char::is_alphabetic));
        Redactor::new(salt, &secrets, &self.redact.patterns)
    }
}

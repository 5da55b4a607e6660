//! Settings of the servers that inquest calls. All take the same headers, credentials and CA.

use std::{
    collections::BTreeMap,
    path::{Path, PathBuf},
};

use serde::Deserialize;

use super::{Secret, SecretUrl};
use crate::domain::{Labels, Matcher, Severity, hmac_sha256};

pub struct Access<'a> {
    pub headers: &'a BTreeMap<String, Secret>,
    pub username: Option<&'a str>,
    pub password: Option<&'a Secret>,
    pub bearer_token: Option<&'a Secret>,
    pub ca_file: Option<&'a Path>,
}

// A macro, because serde can't refuse unknown keys beside a flattened struct.
macro_rules! endpoint {
    ($name:ident { $($(#[$attribute:meta])* $field:ident: $type:ty),* $(,)? }) => {
        #[derive(Debug, Clone, Deserialize)]
        #[serde(deny_unknown_fields)]
        pub struct $name {
            $($(#[$attribute])* pub $field: $type,)*
            #[serde(default)]
            headers: BTreeMap<String, Secret>,
            username: Option<String>,
            password: Option<Secret>,
            bearer_token: Option<Secret>,
            ca_file: Option<PathBuf>,
        }

        impl $name {
            pub fn access(&self) -> Access<'_> {
                Access {
                    headers: &self.headers,
                    username: self.username.as_deref(),
                    password: self.password.as_ref(),
                    bearer_token: self.bearer_token.as_ref(),
                    ca_file: self.ca_file.as_deref(),
                }
            }
        }
    };
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum SourceKind {
    Prometheus,
    Loki,
    #[serde(alias = "elasticsearch")]
    Opensearch,
    Jaeger,
    Tempo,
    Kubernetes,
    Host,
}

endpoint!(Source {
    /// Default: the source's name.
    kind: Option<SourceKind>,
    url: Option<SecretUrl>,
    /// Marks all that it holds.
    #[serde(default, deserialize_with = "super::load::labels")]
    labels: Labels,
    /// For `opensearch`.
    index: Option<String>,
    #[serde(default)]
    fields: Fields,
    /// For `host`.
    #[serde(default)]
    names: Vec<String>,
});

/// Where documents keep their parts, if not where the usual shippers put them.
#[derive(Debug, Clone, Default, PartialEq, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Fields {
    pub time: Option<String>,
    pub message: Option<String>,
    pub level: Option<String>,
    pub service: Option<String>,
}

impl Source {
    pub fn at(url: Option<SecretUrl>) -> Self {
        Self { url, ..serde_json::from_str("{}").expect("every key has a default") }
    }

    pub fn kind(&self, name: &str) -> Option<SourceKind> {
        let by_name = SourceKind::deserialize(serde::de::value::StrDeserializer::<serde::de::value::Error>::new(name));
        self.kind.or(by_name.ok())
    }

    /// The key that is wrong, and why.
    pub(super) fn mistake(&self, name: &str) -> Option<(&'static str, &'static str)> {
        let Some(kind) = self.kind(name) else {
            return Some((
                "",
                "set its kind: prometheus, loki, opensearch, elasticsearch, jaeger, tempo, kubernetes or host",
            ));
        };
        let (is_host, has_documents) = (kind == SourceKind::Host, kind == SourceKind::Opensearch);
        let mistakes = [
            (!is_host && kind != SourceKind::Kubernetes && self.url.is_none(), "", "it needs a url"),
            (is_host && self.url.is_some(), ".url", "a host source reads this machine, and takes none"),
            (!is_host && !self.names.is_empty(), ".names", "only a host source takes them"),
            (!has_documents && self.index.is_some(), ".index", "only opensearch and elasticsearch take one"),
            (
                !has_documents && self.fields != Fields::default(),
                ".fields",
                "only opensearch and elasticsearch take them",
            ),
        ];
        mistakes.into_iter().find(|(applies, ..)| *applies).map(|(_, key, problem)| (key, problem))
    }
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum ProviderKind {
    #[default]
    Openai,
    OpenaiResponses,
    Anthropic,
}

endpoint!(Provider {
    #[serde(default)]
    kind: ProviderKind,
    base_url: Option<SecretUrl>,
    api_key: Option<Secret>,
    max_output_tokens: Option<std::num::NonZeroU32>,
    /// Merged into every request, for options such as `reasoning_effort`.
    #[serde(default)]
    extra_body: serde_json::Map<String, serde_json::Value>,
});

#[derive(Debug, Clone, Copy, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum ChannelKind {
    Webhook,
    Slack,
}

endpoint!(Channel {
    kind: ChannelKind,
    url: SecretUrl,
    /// Signs a webhook's deliveries.
    secret: Option<Secret>,
    min_severity: Option<Severity>,
    #[serde(default)]
    matchers: Vec<Matcher>,
});

impl Channel {
    /// Names the channel in the outbox without giving it away. Two with other credentials are two channels.
    pub fn key(&self) -> String {
        let secrets =
            [&self.secret, &self.password, &self.bearer_token].map(|secret| secret.as_ref().map(Secret::expose));
        let headers: Vec<_> = self.headers.iter().map(|(name, value)| (name, value.expose())).collect();
        let identity = format!("{:?}", (self.kind, self.url.expose().as_str(), &self.username, secrets, headers));
        short_hash(&identity) + &self.address_key()
    }

    /// How [`Self::key`] ends for every channel at this address.
    pub fn address_key(&self) -> String {
        short_hash(self.url.expose().as_str())
    }
}

fn short_hash(text: &str) -> String {
    hmac_sha256(b"channel", &[text.as_bytes()])[..16].to_owned()
}

endpoint!(McpServer {
    url: Option<SecretUrl>,
    #[serde(default)]
    command: Vec<String>,
    #[serde(default)]
    env: BTreeMap<String, Secret>,
    /// The only tools that are offered or called.
    read_only_tools: Vec<String>,
});

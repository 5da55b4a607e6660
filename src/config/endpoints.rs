//! Settings of the servers that inquest calls. All take the same headers, credentials and CA.

use std::{
    collections::BTreeMap,
    path::{Path, PathBuf},
};

use serde::Deserialize;

use super::{Secret, SecretUrl};
use crate::domain::{Matcher, Severity, hmac_sha256};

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

endpoint!(Source { url: SecretUrl });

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

use std::{fmt, path::PathBuf};

use secrecy::{ExposeSecret, SecretString};
use serde::{Deserialize, Deserializer, de::Error};
use url::Url;

use crate::domain::lenient::Scalar;

/// Written as the value itself, as `{ file = "PATH" }` or as `{ env = "NAME" }`. Never printed.
#[derive(Debug, Clone)]
pub struct Secret(SecretString);

impl Secret {
    pub fn new(value: &str) -> Self {
        Self(value.into())
    }

    pub fn expose(&self) -> &str {
        self.0.expose_secret()
    }
}

impl<'de> Deserialize<'de> for Secret {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        #[derive(Deserialize)]
        #[serde(untagged, deny_unknown_fields, expecting = "expected text, { file = \"PATH\" } or { env = \"NAME\" }")]
        enum Written {
            File { file: PathBuf },
            Env { env: String },
            Value(Scalar),
        }
        let value = match Written::deserialize(deserializer)? {
            Written::Value(Scalar(value)) => value,
            Written::File { file } => std::fs::read_to_string(&file)
                .map_err(|error| D::Error::custom(format!("can't read {}: {error}", file.display())))?,
            Written::Env { env } => {
                std::env::var(&env).map_err(|_| D::Error::custom(format!("the variable {env} is not set")))?
            }
        };
        match value.trim_start_matches('\u{feff}').trim() {
            "" => Err(D::Error::custom("the value is empty")),
            value => Ok(Self::new(value)),
        }
    }
}

/// The values, among headers or variables, whose names say that they are credentials.
pub(super) fn confidential<'a>(
    entries: impl IntoIterator<Item = (&'a String, &'a Secret)>,
) -> impl Iterator<Item = &'a Secret> {
    let words = ["auth", "key", "token", "secret", "pass", "cookie", "credential"];
    let is_secret = move |name: &str| words.iter().any(|word| name.to_lowercase().contains(word));
    entries.into_iter().filter(move |(name, _)| is_secret(name)).map(|(_, value)| value)
}

/// An HTTP address that may hold credentials. It prints as its origin only.
#[derive(Clone, Deserialize)]
#[serde(try_from = "Secret")]
pub struct SecretUrl(Url);

impl SecretUrl {
    pub fn expose(&self) -> &Url {
        &self.0
    }
}

impl TryFrom<Secret> for SecretUrl {
    type Error = &'static str;

    fn try_from(secret: Secret) -> Result<Self, Self::Error> {
        let url = Url::parse(secret.expose()).ok().filter(|url| matches!(url.scheme(), "http" | "https"));
        url.map(Self).ok_or("expected an address that starts with http:// or https://")
    }
}

impl fmt::Debug for SecretUrl {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0.origin().ascii_serialization())
    }
}

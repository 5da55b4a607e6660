//! Reads the layers, and turns a mistake into a message with the setting's name and origin.

use std::{
    net::{SocketAddr, ToSocketAddrs},
    path::Path,
    time::Duration,
};

use anyhow::{Context, Result, anyhow, bail, ensure};
use figment::{
    Figment, Metadata, Profile,
    error::Kind,
    providers::{Format, Serialized, Toml},
    value::{Dict, Map, Value},
};
use regex::Regex;
use serde::{Deserialize, Deserializer, de::Error};

use super::Config;
use crate::domain::{Labels, lenient};

const DEFAULT_FILE: &str = "inquest.toml";

/// A layer with the name that its errors show.
struct Layer<P>(String, P);

impl<P: figment::Provider> figment::Provider for Layer<P> {
    fn metadata(&self) -> Metadata {
        Metadata::named(self.0.clone())
    }

    fn data(&self) -> figment::Result<Map<Profile, Dict>> {
        self.1.data()
    }
}

impl Config {
    pub fn load(file: Option<&Path>) -> Result<Self> {
        let file = file.or_else(|| Some(Path::new(DEFAULT_FILE)).filter(|path| path.exists()));
        let text =
            file.map(|path| std::fs::read_to_string(path).with_context(|| format!("can't read {}", path.display())));
        let origin = file.map(|path| path.display().to_string()).unwrap_or_default();
        let variables = std::env::vars_os().map(|(k, v)| (k.to_string_lossy().into(), v.to_string_lossy().into()));
        Self::from_layers(&origin, &text.transpose()?.unwrap_or_default(), variables)
    }

    pub fn from_layers(
        origin: &str,
        toml: &str,
        variables: impl IntoIterator<Item = (String, String)>,
    ) -> Result<Self> {
        let mut layers = Figment::from(Layer(origin.into(), Toml::string(toml)));
        for (name, text) in variables {
            let Some(key) = key_of_variable(&name)? else { continue };
            // Only lists and tables are parsed here: a token such as 007 must stay as it is typed.
            let table = text
                .starts_with(['[', '{'])
                .then(|| Figment::from(Toml::string(&format!("value = {text}"))).find_value("value").ok());
            let value = table.flatten().unwrap_or_else(|| Value::from(text));
            let origin = format!("the variable {name}");
            // `{ file }` must replace the file's `{ env }`, and not be merged with it.
            if let Some(secret) = key.strip_suffix(".file") {
                layers = layers.merge(Layer(origin.clone(), Serialized::default(secret, "")));
            }
            layers = layers.merge(Layer(origin, Serialized::default(&key, value)));
        }
        let config: Self = layers.extract_lossy().map_err(describe)?;
        config.check().map_err(|(key, problem)| {
            let origin = layers.find_metadata(&key).map(|layer| format!(" in {}", layer.name)).unwrap_or_default();
            anyhow!("bad setting `{key}`{origin}: {problem}")
        })?;
        Ok(config)
    }

    fn check(&self) -> Result<(), (String, String)> {
        let require = |holds: bool, key: &str, problem: &str| holds.then_some(()).ok_or((key.into(), problem.into()));
        let starts = |url: &str, schemes: &[&str]| schemes.iter().any(|scheme| url.starts_with(scheme));
        let database = self.database.url.expose();
        require(
            starts(database, &["sqlite:", "postgres://", "postgresql://"]),
            "database.url",
            "expected sqlite://PATH or postgres://…",
        )?;
        require(
            !database.contains(":memory:"),
            "database.url",
            "a database in memory would lose incidents; name a file",
        )?;
        let redis = self.queue.redis_url.as_ref();
        let is_redis = redis.is_none_or(|url| starts(url.expose(), &["redis://", "rediss://", "unix:"]));
        require(is_redis, "queue.redis_url", "expected redis://… or rediss://…")?;
        require(!self.queue.name.trim().is_empty(), "queue.name", "the value is empty")?;
        require(self.investigator.lease >= Duration::from_secs(1), "investigator.lease", "must be at least 1s")?;
        let is_web = self.server.public_url.as_ref().is_none_or(|url| matches!(url.scheme(), "http" | "https"));
        require(is_web, "server.public_url", "expected an address that starts with http:// or https://")?;
        for (key, name) in self.models.named() {
            let key = format!("models.{key}");
            require(
                self.providers.contains_key(&name.provider),
                &key,
                &format!("there is no [providers.{}]", name.provider),
            )?;
            require(self.models.investigator.is_some(), &key, "set models.investigator too")?;
        }
        if let Some((name, (key, problem))) = self.sources.iter().find_map(|(name, it)| Some((name, it.mistake(name)?)))
        {
            return Err((format!("sources.{name}{key}"), problem.into()));
        }
        for (name, server) in &self.mcp {
            require(
                server.url.is_some() == server.command.is_empty(),
                &format!("mcp.{name}"),
                "set either url or command",
            )?;
        }
        require(
            self.intake.ignore.iter().all(|matchers| !matchers.is_empty()),
            "intake.ignore",
            "an empty list would ignore every alert",
        )
    }

    /// Refuses to offer incidents to a network without a token.
    pub fn check_exposure(&self) -> Result<()> {
        let listen = self.server.listen;
        ensure!(
            listen.ip().is_loopback() || self.auth.token.is_some(),
            "server.listen is {listen}, which is beyond loopback: set auth.token (or INQUEST_AUTH__TOKEN) first"
        );
        Ok(())
    }
}

/// `INQUEST_A__B` is `a.b`. Kubernetes sets names such as `INQUEST_PORT` for a service called inquest.
fn key_of_variable(name: &str) -> Result<Option<String>> {
    let Some(rest) = name.strip_prefix("INQUEST_") else { return Ok(None) };
    if rest.contains("__") || rest == "NOTIFY" {
        // A server's variable keeps its case, and a header has hyphens.
        let parts: Vec<_> = rest.split("__").collect();
        let spelled = |(parent, part): (&&str, &&str)| match *parent {
            "ENV" => part.to_string(),
            "HEADERS" => part.to_lowercase().replace('_', "-"),
            _ => part.to_lowercase(),
        };
        return Ok(Some([""].iter().chain(&parts).zip(&parts).map(spelled).collect::<Vec<_>>().join(".")));
    }
    if !rest.split('_').any(|word| word == "PORT" || word == "SERVICE") {
        bail!("unknown variable {name}: two underscores part a section from its setting, as in INQUEST_AUTH__TOKEN");
    }
    Ok(None)
}

/// Leaves out values and source lines, which may be secrets.
fn describe(error: figment::Error) -> anyhow::Error {
    let origin = error.metadata.as_ref().map_or("the settings", |layer| &layer.name);
    let problem = match &error.kind {
        Kind::InvalidType(_, expected) | Kind::InvalidValue(_, expected) => match expected.as_str() {
            "u32" => "expected a whole number, such as 5000".into(),
            "a sequence" => "expected a list in TOML, such as [\"a\", \"b\"]".into(),
            nonzero if nonzero.contains("nonzero") => "expected a whole number above zero".into(),
            other => format!("expected {other}"),
        },
        Kind::Message(text) if error.path.is_empty() => {
            text.lines().filter(|line| !line.contains(" |")).collect::<Vec<_>>().join(": ")
        }
        other => other.to_string(),
    };
    match error.path.join(".").as_str() {
        "" => anyhow!("can't read {origin}: {problem}"),
        key => anyhow!("bad setting `{key}` in {origin}: {problem}"),
    }
}

pub(super) fn duration<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Duration, D::Error> {
    let parsed = humantime::parse_duration(lenient::text(deserializer)?.trim()).ok();
    let century = Duration::from_secs(100 * 366 * 24 * 3600);
    let sane = parsed.filter(|duration| !duration.is_zero() && *duration <= century);
    sane.ok_or_else(|| D::Error::custom("expected a duration above zero with its unit, such as \"30s\" or \"5m\""))
}

pub(super) fn duration_or_zero<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Duration, D::Error> {
    let written = lenient::text(deserializer)?;
    let is_zero = humantime::parse_duration(written.trim()).is_ok_and(|duration| duration.is_zero());
    if is_zero { Ok(Duration::ZERO) } else { duration(serde::de::value::StringDeserializer::new(written)) }
}

pub(super) fn some_duration<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Option<Duration>, D::Error> {
    duration(deserializer).map(Some)
}

pub(super) fn address<'de, D: Deserializer<'de>>(deserializer: D) -> Result<SocketAddr, D::Error> {
    let found = lenient::text(deserializer)?.trim().to_socket_addrs().ok().and_then(Iterator::min);
    found.ok_or_else(|| D::Error::custom("expected HOST:PORT, such as 127.0.0.1:8750"))
}

pub(super) fn level<'de, D: Deserializer<'de>>(deserializer: D) -> Result<tracing::Level, D::Error> {
    String::deserialize(deserializer)?.parse().map_err(D::Error::custom)
}

pub(super) fn labels<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Labels, D::Error> {
    let written = std::collections::BTreeMap::<String, lenient::Scalar>::deserialize(deserializer)?;
    Ok(written.into_iter().map(|(name, value)| (name, value.0)).collect())
}

pub(super) fn patterns<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Vec<Regex>, D::Error> {
    Vec::<String>::deserialize(deserializer)?
        .iter()
        .map(|pattern| Regex::new(pattern).map_err(D::Error::custom))
        .collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    fn load(toml: &str, variables: &[(&str, &str)]) -> Result<Config> {
        Config::from_layers("my.toml", toml, variables.iter().map(|(k, v)| (k.to_string(), v.to_string())))
    }

    #[test]
    fn the_environment_wins_and_keeps_text_as_typed() {
        let variables = [
            ("INQUEST_INVESTIGATOR__MAX_CONCURRENT", "8"),
            ("INQUEST_AUTH__TOKEN", "007"),
            ("INQUEST_PORT", "tcp://x"),
        ];
        let config = load("\u{feff}[investigator]\r\nmax_concurrent = 2\r\nmin_severity = 'P1'", &variables).unwrap();
        assert_eq!(config.investigator.max_concurrent.get(), 8);
        assert_eq!(config.investigator.min_severity.name(), "critical");
        assert_eq!(config.auth.token.unwrap().expose(), "007");
    }

    #[test]
    fn variables_spell_lists_headers_and_a_servers_environment() {
        let variables = [
            ("INQUEST_INTAKE__IGNORE", "[['env=\"dev\"']]"),
            ("INQUEST_MCP__K__ENV__KUBECONFIG", "/k"),
            ("INQUEST_MCP__K__HEADERS__X_SCOPE_ORGID", "007"),
        ];
        let config = load("[mcp.k]\ncommand = ['k']\nread_only_tools = []", &variables).unwrap();
        let server = &config.mcp["k"];
        assert_eq!(
            (
                config.intake.ignore.len(),
                server.env["KUBECONFIG"].expose(),
                server.access().headers["x-scope-orgid"].expose()
            ),
            (1, "/k", "007")
        );
    }

    #[test]
    fn a_secret_can_come_from_a_file() {
        let file = tempfile::NamedTempFile::new().unwrap();
        std::fs::write(&file, "from-a-file\n").unwrap();
        let config =
            load("auth.token = { env = 'UNSET' }", &[("INQUEST_AUTH__TOKEN__FILE", file.path().to_str().unwrap())])
                .unwrap();
        assert_eq!(config.auth.token.as_ref().unwrap().expose(), "from-a-file");
        assert!(!format!("{config:?}").contains("from-a-file"));
    }

    #[test]
    fn a_mistake_names_the_setting_and_its_origin_but_no_secret() {
        for (toml, variable, expected) in [
            ("[investigator]\nmax_concurent = 1", None, "`investigator.max_concurent` in my.toml"),
            ("", Some(("INQUEST_INVESTIGATOR__TIMEOUT", "5")), "in the variable INQUEST_INVESTIGATOR__TIMEOUT"),
            ("", Some(("INQUEST_AUTH_TOKEN", "hunter2")), "two underscores"),
            ("[models]\ninvestigator = 'a/b'", None, "in my.toml: there is no [providers.a]"),
            ("[auth]\ntoken = hunter2", None, "line 2"),
            ("[sources.promtheus]\nurl = 'http://a'", None, "`sources.promtheus` in my.toml: set its kind"),
            ("[sources.eu]\nkind = 'loki'", None, "it needs a url"),
            ("[sources.loki]\nurl = 'http://a'\nindex = 'a'", None, "`sources.loki.index`"),
            ("auth = 'hunter2'", None, "`auth`"),
            ("[sources.loki]\nurl = 'me:hunter2@host'", None, "`sources.loki.url`"),
        ] {
            let message = load(toml, variable.as_slice()).unwrap_err().to_string();
            assert!(message.contains(expected) && !message.contains("hunter2"), "{message}");
        }
    }
}

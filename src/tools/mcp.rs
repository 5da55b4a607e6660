//! The tools of an MCP server. Only those that the operator lists as read-only are offered or called.

use std::{sync::Arc, time::Duration};

use anyhow::{Context, Result, anyhow};
use rmcp::{
    RoleClient, ServiceExt,
    model::CallToolRequestParams,
    service::RunningService,
    transport::{
        StreamableHttpClientTransport, TokioChildProcess, streamable_http_client::StreamableHttpClientTransportConfig,
    },
};
use serde_json::{Map, Value};
use tokio::{sync::Mutex, time::Instant};

use super::{Output, ToolError, ToolSpec};
use crate::{
    config,
    domain::{Proof, text},
    net::Endpoint,
};

const CONNECT_TIMEOUT: Duration = Duration::from_secs(15);
const CALL_TIMEOUT: Duration = Duration::from_secs(40);
/// After a failure, runs go without the server for this long rather than each waiting for it.
const REST: Duration = Duration::from_secs(10);
const REPLY_LIMIT: usize = 8 << 20;

struct Session {
    client: RunningService<RoleClient, ()>,
    specs: Vec<ToolSpec>,
}

/// The last attempt to connect: a session, or when and why it failed.
type Attempt = Result<Arc<Session>, (Instant, String)>;

pub struct McpServer {
    pub name: String,
    settings: config::McpServer,
    endpoint: Option<Endpoint>,
    state: Mutex<Option<Attempt>>,
}

impl McpServer {
    pub fn new(name: &str, settings: &config::McpServer) -> Result<Self> {
        let endpoint =
            settings.url.as_ref().map(|url| Endpoint::new(url.expose(), &settings.access(), Default::default()));
        let endpoint = endpoint.transpose().with_context(|| format!("bad setting `mcp.{name}`"))?;
        Ok(Self { name: name.into(), settings: settings.clone(), endpoint, state: Mutex::default() })
    }

    /// `SERVER_TOOL`, in the characters and the length that every provider takes.
    fn offered_name(&self, tool: &str) -> String {
        format!("{}_{tool}", self.name)
            .chars()
            .map(|c| if c.is_ascii_alphanumeric() || c == '-' { c } else { '_' })
            .take(64)
            .collect()
    }

    fn listed_tool(&self, offered_name: &str) -> Option<&String> {
        self.settings.read_only_tools.iter().find(|tool| self.offered_name(tool) == offered_name)
    }

    pub(super) fn offers(&self, name: &str) -> bool {
        self.listed_tool(name).is_some()
    }

    async fn connect(&self) -> Result<Session> {
        let client = match (self.endpoint.as_ref().zip(self.settings.url.as_ref()), self.settings.command.split_first())
        {
            (Some((endpoint, url)), _) => {
                let options = StreamableHttpClientTransportConfig::with_uri(url.expose().as_str());
                let options = options.max_sse_event_size(REPLY_LIMIT).max_json_response_size(REPLY_LIMIT);
                ().serve(StreamableHttpClientTransport::with_client(endpoint.client.clone(), options)).await?
            }
            (None, command) => {
                let (program, arguments) = command.context("no command")?;
                let mut command = tokio::process::Command::new(program);
                // The server has no business with inquest's own keys.
                let inherited = ["PATH", "HOME", "LANG", "TMPDIR"]
                    .into_iter()
                    .filter_map(|name| Some((name, std::env::var_os(name)?)));
                command.args(arguments).env_clear().envs(inherited).kill_on_drop(true);
                command.envs(self.settings.env.iter().map(|(name, value)| (name, value.expose())));
                let child = TokioChildProcess::builder(command)
                    .stderr(std::process::Stdio::null())
                    .max_line_length(REPLY_LIMIT)
                    .spawn();
                ().serve(child.with_context(|| format!("can't start {program}"))?.0).await?
            }
        };
        let tools = client
            .list_all_tools()
            .await?
            .into_iter()
            .filter(|tool| self.settings.read_only_tools.iter().any(|name| *name == tool.name));
        let specs = tools.map(|tool| ToolSpec {
            name: self.offered_name(&tool.name),
            description: text::line(tool.description.as_deref().unwrap_or_default(), 400),
            parameters: Value::Object((*tool.input_schema).clone()),
        });
        Ok(Session { specs: specs.collect(), client })
    }

    async fn session(&self) -> Result<Arc<Session>> {
        let mut state = self.state.lock().await;
        let stands = |attempt: &Attempt| {
            attempt.as_ref().map_or_else(|(at, _)| at.elapsed() < REST, |session| !session.client.is_transport_closed())
        };
        let attempt = match state.take().filter(stands) {
            Some(attempt) => attempt,
            None => {
                let connected = tokio::time::timeout(CONNECT_TIMEOUT, self.connect())
                    .await
                    .unwrap_or_else(|_| Err(anyhow!("no answer")));
                connected.map(Arc::new).map_err(|error| (Instant::now(), self.describe(&error)))
            }
        };
        state.insert(attempt).clone().map_err(|(_, error)| anyhow!("MCP server {}: {error}", self.name))
    }

    /// Without the address, which may hold a secret.
    fn describe(&self, error: &dyn std::fmt::Display) -> String {
        let text = format!("{error:#}");
        text::line(
            &self
                .settings
                .url
                .as_ref()
                .map_or(text.clone(), |url| text.replace(url.expose().as_str(), &format!("{url:?}"))),
            300,
        )
    }

    pub async fn specs(&self) -> Result<Vec<ToolSpec>> {
        Ok(self.session().await?.specs.clone())
    }

    /// All of the server's tools, listed or not.
    pub async fn tool_names(&self) -> Result<Vec<String>> {
        Ok(self.session().await?.client.list_all_tools().await?.into_iter().map(|tool| tool.name.into()).collect())
    }

    pub(super) async fn call(&self, name: &str, arguments: Map<String, Value>) -> Result<Output, ToolError> {
        let tool = self.listed_tool(name).cloned().unwrap_or_default();
        let session = self.session().await.map_err(|error| ToolError::Other(error.to_string()))?;
        let call = session.client.call_tool(CallToolRequestParams::new(tool).with_arguments(arguments));
        let Ok(result) = tokio::time::timeout(CALL_TIMEOUT, call).await else {
            // The next call starts afresh, in case it is the server that hangs.
            self.state.lock().await.take();
            return Err(ToolError::Other("it took too long".into()));
        };
        let result = result.map_err(|error| ToolError::Other(self.describe(&error)))?;
        let texts: Vec<_> =
            result.content.iter().filter_map(|part| part.as_text()).map(|part| part.text.as_str()).collect();
        let text = match result.structured_content {
            Some(structured) if texts.is_empty() => structured.to_string(),
            _ => texts.join("\n"),
        };
        if result.is_error == Some(true) { Err(ToolError::Other(text)) } else { Ok((text, Proof::MayEcho)) }
    }
}

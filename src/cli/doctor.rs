//! A real call to everything that the settings name, and what to do about each failure.

use std::{sync::Arc, time::Duration};

use anyhow::{Result, anyhow, ensure};
use serde_json::json;
use tokio::time::{Instant, timeout};

use super::{survey, terminal};
use crate::{
    config::Config,
    domain::{Message, Redactor, Role, text},
    gather::Gatherer,
    llm::{Model, Models, Request, ToolSpec},
    metrics::Metrics,
    queue::Queue,
    store::{self, Store},
    tools::{McpServer, Runbooks},
};

const PATIENCE: Duration = Duration::from_secs(60);

/// The first phrase that a failure holds picks its advice.
const ADVICE: [(&[&str], &str); 8] = [
    (&["connection closed"], "The server ended at once: run its command by hand to see why."),
    (&["no org id"], "Add the tenant: headers = { X-Scope-OrgID = \"…\" }."),
    (&["insufficient_quota", "quota", "credit balance"], "The account has no credit left."),
    (
        &["http 401", "http 403", "password", "noauth", "wrongpass"],
        "The credentials were refused: check the key, token or password.",
    ),
    (
        &["certificate", "unknownissuer"],
        "The certificate is not trusted: name its CA in ca_file (sslrootcert for PostgreSQL), and check the host name.",
    ),
    (
        &["http 404", "http 30", "not what this api sends"],
        "Something answers there, but not this API: check the address, its path prefix and any model's name.",
    ),
    (
        &["refused", "lookup", "timed out", "did not answer", "no answer in time"],
        "Nothing answers at that address: check the host and the port, and that the server runs.",
    ),
    (&["reasoning_effort"], "This model calls tools only through kind = \"openai-responses\"."),
];

struct Doctor {
    redactor: Arc<Redactor>,
    failures: usize,
}

impl Doctor {
    async fn check_sources(&mut self, config: &Arc<Config>) -> Result<()> {
        let (gatherer, failures) = (Gatherer::new(config.clone(), self.redactor.clone())?, self.failures);
        for source in &gatherer.sources.0 {
            self.check(&source.name, &format!("sources.{}", source.name), source.probe()).await?;
        }
        if config.knowledge.folder.is_some() {
            terminal::print(&format!("ok    knowledge: {} files", gatherer.knowledge.own_files()))?;
        }
        match gatherer.sources.0.len() {
            0 => terminal::print("note  no source is set, so there will be no suspects. Add [sources.prometheus]."),
            all if all == self.failures - failures => Ok(()),
            _ => terminal::print(&survey::describe(&gatherer, config).await),
        }
    }

    async fn check(&mut self, name: &str, setting: &str, attempt: impl Future<Output = Result<String>>) -> Result<()> {
        match timeout(PATIENCE, attempt).await.unwrap_or_else(|_| Err(anyhow!("it did not answer"))) {
            Ok(found) => terminal::print(&format!("ok    {name}: {found}")),
            Err(error) => {
                self.failures += 1;
                let cause = text::line(&self.redactor.clean(&terminal::explain(&error)), 600);
                let advice = ADVICE
                    .iter()
                    .find(|(phrases, _)| phrases.iter().any(|phrase| cause.to_lowercase().contains(phrase)));
                terminal::print(&format!(
                    "FAIL  {name}: {cause}\n      {}See `{setting}`.",
                    advice.map_or(String::new(), |(_, advice)| format!("{advice} "))
                ))
            }
        }
    }
}

pub async fn run(config: Config) -> Result<()> {
    let (redactor, metrics) = (Arc::new(config.redactor("doctor")), Arc::new(Metrics::default()));
    let mut doctor = Doctor { redactor: redactor.clone(), failures: 0 };
    doctor
        .check("listener", "server.listen", async {
            config.check_exposure().map(|()| format!("may use {}", config.server.listen))
        })
        .await?;

    let mut installation = None;
    doctor.check("database", "database.url", database(&config, &mut installation)).await?;
    if config.queue.redis_url.is_some() {
        doctor
            .check("redis", "queue.redis_url", async {
                Queue::probe(&config.queue, installation.as_deref()).await.map(|()| "answers".into())
            })
            .await?;
    }

    let config = Arc::new(config);
    doctor.check_sources(&config).await?;

    for model in Models::new(&config, &redactor, &metrics)?.all() {
        let only_summarizes = config.models.named().all(|(role, name)| *name != model.name || role == "summarizer");
        doctor
            .check(
                &format!("model {}", model.name),
                &format!("providers.{}", model.name.provider),
                converse(model, !only_summarizes),
            )
            .await?;
    }
    if config.models.investigator.is_none() {
        terminal::print("note  no model is set, so reports will be computed. Name one in models.investigator.")?;
    }
    for (name, settings) in &config.mcp {
        let list = async {
            let server = McpServer::new(name, settings)?;
            let present = server.tool_names().await?;
            if let Some(missing) = settings.read_only_tools.iter().find(|tool| !present.contains(tool)) {
                anyhow::bail!("it has no tool called {missing}, but has {}", present.join(", "));
            }
            Ok(format!("offers {}", settings.read_only_tools.join(", ")))
        };
        doctor.check(&format!("mcp {name}"), &format!("mcp.{name}"), list).await?;
    }
    if let Some(folder) = &config.runbooks.folder {
        doctor
            .check("runbooks", "runbooks.folder", async { Ok(format!("{} files", Runbooks::new(folder)?.count())) })
            .await?;
    }
    if let Some(file) = &config.investigator.persona_file {
        doctor
            .check("persona", "investigator.persona_file", async {
                Ok(format!("{} bytes", std::fs::read_to_string(file)?.len()))
            })
            .await?;
    }
    if !config.notify.is_empty() {
        terminal::print(
            "note  channels are not tried, since that would post to them. To try them, post {\"rule\": \"Test\", \"severity\": \"critical\"} to /v1/alerts.",
        )?;
    }
    ensure!(doctor.failures == 0, "{} of the checks failed", doctor.failures);
    Ok(())
}

async fn database(config: &Config, installation: &mut Option<String>) -> Result<String> {
    if let Some(file) = store::sqlite_file(&config.database).filter(|file| !file.exists()) {
        let folder = std::path::absolute(&file)?.with_file_name("");
        tempfile::tempfile_in(&folder).map_err(|error| anyhow!("can't write in {}: {error}", folder.display()))?;
        return Ok(format!("{} will be created at the first start", file.display()));
    }
    let store = Store::open(&config.database).await?;
    *installation = Some(store.installation.id.clone());
    Ok(format!("answers; live investigators: {}", store.fleet().await?.pods))
}

/// Asks for a tool call and sends its result back, which is where providers differ.
async fn converse(model: &Model, needs_tools: bool) -> Result<String> {
    let tools = [ToolSpec {
        name: "ping".into(),
        description: "Checks the connection.".into(),
        parameters: json!({"type": "object", "properties": {}}),
    }];
    let (tools, task) =
        if needs_tools { (&tools[..], "Call the ping tool, then say done.") } else { (&[][..], "Say done.") };
    let mut conversation =
        vec![Message::new(Role::System, "This is a connection test."), Message::new(Role::User, task)];
    let (started, limit) = (Instant::now(), model.max_output_tokens().min(1024));
    let turn =
        model.complete(Request { conversation: &conversation, tools, schema: None }, limit, started + PATIENCE).await?;
    let took = started.elapsed().as_secs_f32();
    if !needs_tools {
        return Ok(format!("answered in {took:.1} s"));
    }
    ensure!(
        !turn.tool_calls.is_empty(),
        "it answers, but did not call a tool. Choose a model that can, and turn tool calling on in its server (--jinja for llama.cpp, --enable-auto-tool-choice for vLLM)"
    );
    let results: Vec<_> = turn
        .tool_calls
        .iter()
        .map(|call| Message { call: Some(call.clone()), ..Message::new(Role::Tool, "pong") })
        .collect();
    conversation.extend([turn].into_iter().chain(results));
    model.complete(Request { conversation: &conversation, tools, schema: None }, limit, started + PATIENCE).await?;
    Ok(format!("called a tool in {took:.1} s"))
}

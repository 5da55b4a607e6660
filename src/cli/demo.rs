//! `serve` in a scratch folder, a real fault, and its alert through the real webhook.

use std::{process::Stdio, time::Duration};

use anyhow::{Context, Result, bail};
use clap::Args;
use serde_json::{Value, json};
use tokio::{net::TcpListener, process::Command, time::sleep};

use super::{
    daemon::{self, Role},
    fault::Fault,
    retrigger::wait,
    scratch::Scratch,
    terminal,
};
use crate::{
    app::App,
    config::{Config, Source},
    domain::{IncidentId, Time},
    net,
    sources::Host,
};

const BASELINE: Duration = Duration::from_secs(9);
const FAULT: Duration = Duration::from_secs(7);

#[derive(Args)]
pub struct Arguments {
    /// What the child process does
    #[arg(long, value_enum, default_value_t = Fault::Cpu)]
    fault: Fault,
    /// Exit after the report, instead of keeping its page up until Ctrl-C
    #[arg(long)]
    once: bool,
    /// Print the report as one line of JSON
    #[arg(long)]
    json: bool,
}

pub async fn run(given: Config, arguments: Arguments) -> Result<()> {
    let shutdown = daemon::shutdown_signal()?;

    let mut config = Config {
        providers: given.providers,
        models: given.models,
        budget: given.budget,
        redact: given.redact,
        ..Config::default()
    };
    let listener = match TcpListener::bind(config.server.listen).await {
        Ok(listener) => listener,
        Err(_) => TcpListener::bind("127.0.0.1:0").await?,
    };
    config.server.listen = listener.local_addr()?;
    config.sources.insert("host".into(), Source::at(None));

    let scratch = Scratch::open(config).await?;
    let app = scratch.app.clone();
    let mut server = tokio::spawn(daemon::serve(app.clone(), Role::Both, listener, shutdown.clone()));
    tokio::select! {
        shown = show(&app, &arguments) => shown?,
        ended = &mut server => return ended?.and_then(|()| bail!("stopped before the report")),
    }
    if arguments.once {
        shutdown.cancel();
    } else {
        eprintln!("\nThe page stays up until Ctrl-C.");
    }
    server.await?
}

async fn show(app: &App, arguments: &Arguments) -> Result<()> {
    eprintln!("1/4 Watching this machine's processes for {} s, to learn what is normal.", BASELINE.as_secs());
    sleep(BASELINE).await;

    let (name, rule, summary) = match arguments.fault {
        Fault::Cpu => ("cpu", "HostCpuBusy", "CPU use has risen"),
        Fault::Memory => ("memory", "HostMemoryFilling", "Memory use has risen"),
    };
    let mut command = Command::new(std::env::current_exe()?);
    command.arg0("inquest").args(["misbehave", name]).stdin(Stdio::piped()).stdout(Stdio::null()).kill_on_drop(true);
    let mut child = command.spawn().context("can't start the misbehaving process")?;
    eprintln!(
        "2/4 Started a misbehaving process ({name}), pid {}. The alert will not name it.",
        child.id().unwrap_or(0)
    );
    sleep(FAULT).await;

    let labels = json!({"alertname": rule, "severity": "critical", "host": Host::name()});
    let alert =
        json!({"status": "firing", "labels": labels, "annotations": {"summary": summary}, "startsAt": Time::now()});
    let client = reqwest::Client::builder().no_proxy().tls_certs_only([]).build()?;
    let request = client
        .post(format!("{}/v1/alerts/webhook", app.config.public_url()))
        .json(&json!({"version": "4", "alerts": [alert]}));
    let receipt: Value = serde_json::from_slice(&net::fetch(request, 4096).await?)?;
    let id = IncidentId(receipt["incidents"][0].as_i64().context("the webhook opened no incident")?);
    eprintln!("3/4 Fired {rule}. Investigating: {}", app.config.incident_url(id));

    let (incident, report) = wait(app, id, true).await?;
    child.kill().await?;
    eprintln!("4/4 The report is {}, and the process has been stopped.\n", report.status.name());
    terminal::print(&if arguments.json {
        serde_json::to_string(&report)?
    } else {
        terminal::report(&app.config, &incident, &report)
    })
}

//! Arguments and wiring.

mod daemon;
mod demo;
mod doctor;
mod fault;
mod firing;
mod investigate;
mod replay;
mod retrigger;
mod scratch;
mod survey;
mod terminal;

use std::{io::IsTerminal, path::PathBuf, process::ExitCode};

use anyhow::{Context, Result};
use clap::{Args, Parser, Subcommand};
use daemon::Role;
use serde::de::{DeserializeOwned, IntoDeserializer, value};
use tracing::Level;
use tracing_subscriber::{filter::Targets, prelude::*};

use crate::{
    config::{Config, LogFormat},
    domain::{IncidentId, IncidentStatus, ReportStatus, Severity},
    store::{self, Filter, Store},
};

/// Investigates alerts and names their patient zero.
#[derive(Parser)]
#[command(
    name = "inquest",
    version,
    after_help = "Start with `inquest demo`.\n\nExit codes: 0 done, 1 failed, 2 bad arguments."
)]
struct Cli {
    /// The settings file [default: inquest.toml, if present]. Variables such as INQUEST_AUTH__TOKEN override it
    #[arg(long, global = true, value_name = "FILE")]
    config: Option<PathBuf>,
    #[command(subcommand)]
    command: Command,
}

#[derive(Subcommand)]
enum Command {
    /// Cause a harmless fault on this machine, and investigate it
    Demo(demo::Arguments),
    /// Investigate an outage, past or present, with no daemon and no database
    Investigate(Box<investigate::Arguments>),
    /// Run the manager and an investigator in one process; needs no Redis
    Serve,
    /// Take alerts, and serve the API and the pages
    Manager,
    /// Investigate the jobs in Redis; any number may run
    Investigator,
    /// List incidents, newest first
    List(ListArguments),
    /// Show an incident's report
    Show {
        id: IncidentId,
        /// Print the report as the API gives it
        #[arg(long)]
        json: bool,
    },
    /// Investigate incidents again
    Retrigger(retrigger::Arguments),
    /// Write an incident's scene and verdict to one file
    Export(replay::Export),
    /// Diagnose a stored scene again, with no source
    Replay(replay::Replay),
    /// Replay judged scenes, and count how often the diagnosis is right
    Eval(replay::Eval),
    /// Try every configured connection, and say how to mend what fails
    Doctor,
    /// The demo's child process
    #[command(hide = true)]
    Misbehave { fault: fault::Fault },
}

#[derive(Args)]
struct ListArguments {
    /// Words that must occur in the alert or its root cause
    words: Vec<String>,
    /// open or resolved
    #[arg(long, value_parser = named::<IncidentStatus>)]
    status: Option<IncidentStatus>,
    /// Exactly this severity
    #[arg(long)]
    severity: Option<Severity>,
    /// The investigation's state: not_started, pending, running, ready, skipped or failed
    #[arg(long, value_parser = named::<ReportStatus>)]
    state: Option<ReportStatus>,
    /// Exactly this rule
    #[arg(long)]
    rule: Option<String>,
    /// Exactly this service
    #[arg(long)]
    service: Option<String>,
    /// How many to show
    #[arg(long, default_value_t = 30, value_parser = clap::value_parser!(u16).range(1..=1000))]
    limit: u16,
    /// Only incidents with a lower id
    #[arg(long, value_name = "ID")]
    before: Option<i64>,
    /// Print the page as the API gives it
    #[arg(long)]
    json: bool,
}

fn named<T: DeserializeOwned>(name: &str) -> Result<T, value::Error> {
    T::deserialize(name.to_lowercase().into_deserializer())
}

pub fn main() -> ExitCode {
    let Cli { config, command } = Cli::parse();
    if let Command::Misbehave { fault } = command {
        fault.misbehave();
    }
    #[allow(deprecated, reason = "apalis-sqlite turns on ring, and a second provider would only add size")]
    let _ = rustls::crypto::ring::default_provider().install_default();
    let outcome = Config::load(config.as_deref()).and_then(|config| {
        start_logging(&config, matches!(command, Command::Serve | Command::Manager | Command::Investigator));
        let runtime = tokio::runtime::Runtime::new()?;
        let outcome = runtime.block_on(run(config, command));
        runtime.shutdown_timeout(std::time::Duration::from_millis(500));
        outcome
    });
    match outcome {
        Err(error)
            if error
                .downcast_ref::<std::io::Error>()
                .is_none_or(|error| error.kind() != std::io::ErrorKind::BrokenPipe) =>
        {
            eprintln!("error: {}", terminal::explain(&error));
            ExitCode::FAILURE
        }
        _ => ExitCode::SUCCESS,
    }
}

/// Other crates stay silent: some log addresses and queries, and their failures reach us as errors.
fn start_logging(config: &Config, is_daemon: bool) {
    let filter = Targets::new().with_target("inquest", if is_daemon { config.log.level } else { Level::WARN });
    let layer = tracing_subscriber::fmt::layer().with_writer(std::io::stderr).with_target(false);
    let layer = match config.log.format {
        LogFormat::Text => layer.with_ansi(std::io::stderr().is_terminal()).boxed(),
        LogFormat::Json => layer.json().flatten_event(true).with_span_list(false).boxed(),
    };
    tracing_subscriber::registry().with(layer).with(filter).init();
}

/// A command run in the wrong folder must not leave an empty database there.
fn require_database(config: &Config) -> Result<()> {
    match store::sqlite_file(&config.database) {
        Some(file) if !file.exists() => {
            anyhow::bail!(
                "there is no database at {}: run this in the folder where inquest runs, with its settings",
                file.display()
            )
        }
        _ => Ok(()),
    }
}

async fn open_store(config: &Config) -> Result<Store> {
    require_database(config)?;
    Store::open(&config.database).await
}

async fn run(config: Config, command: Command) -> Result<()> {
    match command {
        Command::Serve => daemon::run(config, Role::Both).await,
        Command::Manager => daemon::run(config, Role::Manager).await,
        Command::Investigator => daemon::run(config, Role::Investigator).await,
        Command::Demo(arguments) => demo::run(config, arguments).await,
        Command::Investigate(arguments) => investigate::run(config, *arguments).await,
        Command::Export(arguments) => replay::export(&config, arguments).await,
        Command::Replay(arguments) => replay::replay(&config, arguments).await,
        Command::Eval(arguments) => replay::eval(&config, arguments).await,
        Command::Doctor => doctor::run(config).await,
        Command::Retrigger(arguments) => retrigger::run(config, arguments).await,
        Command::List(arguments) => list(&config, arguments).await,
        Command::Show { id, json } => {
            let store = open_store(&config).await?;
            let incident = store.incident(id).await?.with_context(|| format!("there is no incident {id}"))?;
            let report = store.report(&incident, None).await?.unwrap_or_default();
            terminal::print(&if json {
                serde_json::to_string(&report)?
            } else {
                terminal::report(&config, &incident, &report)
            })
        }
        Command::Misbehave { fault } => fault.misbehave(),
    }
}

async fn list(config: &Config, arguments: ListArguments) -> Result<()> {
    let store = open_store(config).await?;
    let ListArguments { words, status, severity, state, rule, service, limit, before, json } = arguments;
    let mut filter =
        Filter { status, severity, state, rule, service, q: Some(words.join(" ")), cursor: before, limit: Some(limit) };
    let mut page = store.incidents(&filter).await?;
    // A search reads a stretch of history at a time.
    while page.next.is_some() && page.incidents.len() < limit.into() {
        (filter.cursor, filter.limit) = (page.next, Some(limit - page.incidents.len() as u16));
        let older = store.incidents(&filter).await?;
        page.incidents.extend(older.incidents);
        page.next = older.next;
    }
    terminal::print(&if json { serde_json::to_string(&page)? } else { terminal::list(&page)? })
}

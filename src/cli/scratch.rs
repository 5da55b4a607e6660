//! An installation that lasts as long as one command, and touches nothing of the real one.

use anyhow::Result;
use tempfile::TempDir;

use crate::{
    app::App,
    config::{Config, Secret},
    domain::Severity,
};

pub struct Scratch {
    pub app: App,
    _folder: TempDir,
}

impl Scratch {
    pub async fn open(given: Config) -> Result<Self> {
        let (folder, usual) = (tempfile::Builder::new().prefix("inquest-").tempdir()?, Config::default());
        let mut config = Config { database: usual.database, queue: usual.queue, notify: usual.notify, ..given };
        config.database.url = Secret::new(&format!("sqlite://{}", folder.path().join("inquest.db").display()));
        config.investigator.min_severity = Severity::Info;
        config.investigator.shutdown_grace = std::time::Duration::ZERO;
        Ok(Self { app: App::open(config).await?, _folder: folder })
    }
}

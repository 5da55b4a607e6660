//! All SQL, as one set of queries for SQLite and PostgreSQL.
//!
//! A transaction takes its locks in one order: `installation`, then the incident, then its report.

mod backfill;
mod budget;
mod changes;
mod columns;
mod connection;
mod dialect;
mod fleet;
mod incidents;
mod intake;
mod outbox;
mod related;
mod reports;
mod requests;
mod runs;
mod scenes;
mod sessions;
mod trail;
mod upkeep;
mod verdicts;

use std::{path::PathBuf, sync::Arc, time::Duration};

use anyhow::Context;
pub use backfill::Backfill;
pub use budget::Tokens;
use connection::{Pool, Server, Statement, Tx};
pub use fleet::{Backlog, Fleet, PodRecord};
pub use incidents::{Filter, Page};
pub use intake::Accepted;
pub use outbox::{Delivery, Stray};
pub use requests::{Bulk, Retriggered};
pub use runs::{Claim, Claimant, Lease, Outcome, Release, Written};
pub use scenes::PackedScene;
use sqlx::{AnyConnection, Connection, Executor, FromRow};
pub use verdicts::Judged;

use crate::{
    config,
    domain::{Job, Time},
};

/// More would only contend for the file.
const SQLITE_READERS: usize = 4;
/// Enough to need pages of its own, as an incident does.
const PROBE_BYTES: usize = 8 << 10;
/// A nearly full disk may take the probe and still refuse incidents, so a refusal counts for this long.
const OUT_OF_SPACE_FOR: Duration = Duration::from_secs(10);

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("the database did not answer in time")]
    Silent,
    #[error("every connection to the database is busy")]
    Busy,
    #[error("the database's disk is full")]
    OutOfSpace,
    #[error(transparent)]
    Database(#[from] sqlx::Error),
}

pub type Result<T> = std::result::Result<T, Error>;

/// What makes this database one installation among others.
#[derive(Default, FromRow)]
pub struct Installation {
    pub id: String,
    pub redaction_salt: String,
}

/// What the holder of the installation's lock knows.
#[derive(FromRow)]
struct Locked {
    now: Time,
    last_incident_id: i64,
}

#[derive(Clone)]
pub struct Store {
    server: Arc<Server>,
    reader: Pool,
    /// On SQLite a single connection, so that writers queue here and not in its busy handler.
    writer: Pool,
    /// Kept for heartbeats, which must not queue behind the runs that they keep alive.
    urgent: Pool,
    pub installation: Arc<Installation>,
}

/// The file of a `sqlite:` address.
pub fn sqlite_file(database: &config::Database) -> Option<PathBuf> {
    let url = database.url.expose();
    let options: sqlx::sqlite::SqliteConnectOptions = url.starts_with("sqlite:").then(|| url.parse().ok())??;
    Some(options.get_filename().into())
}

/// Takes as long as it needs: it may wait for another process to do the same.
async fn migrate(mut connection: AnyConnection, is_sqlite: bool) -> anyhow::Result<()> {
    let migrator = sqlx::migrate!();
    if is_sqlite {
        // sqlx takes a lock only on PostgreSQL.
        connection.execute("PRAGMA busy_timeout = 600000").await?;
        let mut tx = connection.begin_with(dialect::SQLITE.begin).await?;
        migrator.run_direct(None, &mut *tx, false).await?;
        Ok(tx.commit().await?)
    } else {
        connection.execute("SET statement_timeout = 0").await?;
        Ok(migrator.run_direct(None, &mut connection, false).await?)
    }
}

impl Store {
    /// Connects, and migrates the schema. Several processes may do so together.
    pub async fn open(database: &config::Database) -> anyhow::Result<Self> {
        sqlx::any::install_default_drivers();
        let (file, size) = (sqlite_file(database), database.max_connections.get());
        let mut store = match &file {
            Some(file) => Self::on_sqlite(file, size)?,
            None => Self::on_postgres(database.url.expose(), size),
        };
        let first = store.server.connect().await.context("can't open the database")?;
        migrate(first, file.is_some()).await.context("can't migrate the database")?;
        store.installation = Arc::new(store.identify().await?);
        Ok(store)
    }

    fn on_sqlite(file: &std::path::Path, size: usize) -> anyhow::Result<Self> {
        let url = url::Url::from_file_path(std::path::absolute(file)?).ok().context("database.url names no file")?;
        let server = Server::new(format!("sqlite://{}?mode=rwc", url.path()), &dialect::SQLITE);
        let (reader, writer) = (Pool::new(&server, size.min(SQLITE_READERS)), Pool::new(&server, 1));
        Ok(Self { server, reader, urgent: writer.clone(), writer, installation: Arc::default() })
    }

    fn on_postgres(url: &str, size: usize) -> Self {
        let server = Server::new(url.into(), &dialect::POSTGRES);
        let (shared, urgent) = (Pool::new(&server, size), Pool::new(&server, 1));
        Self { server, reader: shared.clone(), writer: shared, urgent, installation: Arc::default() }
    }

    async fn identify(&self) -> Result<Installation> {
        let read = "SELECT id, redaction_salt FROM installation";
        if let Some(known) = self.sql(read).optional(&self.writer).await? {
            return Ok(known);
        }
        let random = || hex::encode(rand::random::<[u8; 16]>());
        let create =
            "INSERT INTO installation (singleton, id, redaction_salt) VALUES (1, $1, $2) ON CONFLICT DO NOTHING";
        self.sql(create).bind(random()).bind(random()).execute(&self.writer).await?;
        self.sql(read).one(&self.writer).await
    }

    /// Makes a real write, which a full disk or a read-only replica refuses while it still answers reads.
    pub async fn check_writable(&self) -> Result<()> {
        let probe = "
            INSERT INTO probes (singleton, padding) VALUES (1, $1)
            ON CONFLICT (singleton) DO UPDATE SET padding = excluded.padding";
        let padding: Vec<u8> = rand::random_iter().take(PROBE_BYTES).collect();
        self.sql(probe).bind(padding).execute(&self.writer).await?;
        if self.server.was_out_of_space_within(OUT_OF_SPACE_FOR) { Err(Error::OutOfSpace) } else { Ok(()) }
    }

    fn sql(&self, text: &str) -> Statement {
        Statement::new(self.server.dialect.translate(text))
    }

    /// A statement whose `$1` and `$2` are a job's incident and generation.
    fn job_sql(&self, text: &str, job: Job) -> Statement {
        self.sql(text).bind(job.incident_id).bind(job.generation)
    }

    /// Serialises the transactions that decide for the whole installation.
    async fn lock_installation(&self, tx: &mut Tx) -> Result<Locked> {
        self.sql("SELECT @now AS now, last_incident_id FROM installation @for_update").one(tx).await
    }
}

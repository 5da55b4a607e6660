//! All SQL, as one set of queries for SQLite and PostgreSQL.
//!
//! A transaction takes its locks in one order: `installation`, then the incident, then its report.

mod backfill;
mod budget;
mod changes;
mod fleet;
mod incidents;
mod intake;
mod outbox;
mod related;
mod reports;
mod requests;
mod runs;
mod trail;
mod upkeep;

use std::{path::PathBuf, sync::Arc, time::Duration};

use anyhow::Context;
pub use backfill::Backfill;
pub use fleet::{Fleet, PodRecord};
pub use incidents::{Filter, Page};
pub use intake::Accepted;
pub use outbox::Delivery;
pub use requests::{Bulk, Retriggered};
pub use runs::{Claim, Claimant, Lease, Outcome, Written};
use serde::{Serialize, de::DeserializeOwned};
use sqlx::{
    Any, AnyPool, AssertSqlSafe, Executor, Row, Transaction,
    any::{AnyArguments, AnyPoolOptions, AnyRow},
};

use crate::{
    config,
    domain::{IncidentId, Job, Time},
};

pub type Error = sqlx::Error;
pub type Result<T> = std::result::Result<T, Error>;
type Query = sqlx::query::Query<'static, Any, AnyArguments>;
type Tx = Transaction<'static, Any>;

/// The few phrases that differ between the two databases.
struct Dialect {
    begin: &'static str,
    setup: &'static str,
    phrases: [(&'static str, &'static str); 6],
}

const SQLITE: Dialect = Dialect {
    begin: "BEGIN IMMEDIATE",
    setup: "PRAGMA journal_mode = WAL; PRAGMA synchronous = FULL; PRAGMA foreign_keys = ON",
    phrases: [
        ("@now", "CAST(unixepoch('subsec') * 1000 AS INTEGER)"),
        ("@rows_in_4", "jsonb_each($4)"),
        ("@rows", "jsonb_each($1)"),
        ("@for_update", ""),
        ("@for_share", ""),
        ("@skip_locked", ""),
    ],
};

const POSTGRES: Dialect = Dialect {
    begin: "BEGIN",
    // A paused pod must not keep its locks. Every query has an index, and plans that were cached
    // while a table was tiny must keep using it.
    setup: "SET idle_in_transaction_session_timeout = '3s'; SET statement_timeout = '30s'; \
            SET enable_seqscan = off; SET jit = off; SET client_min_messages = warning",
    phrases: [
        ("@now", "CAST(extract(epoch FROM statement_timestamp()) * 1000 AS BIGINT)"),
        ("@rows_in_4", "jsonb_array_elements(CAST($4 AS jsonb))"),
        ("@rows", "jsonb_array_elements(CAST($1 AS jsonb))"),
        ("@for_update", "FOR NO KEY UPDATE"),
        ("@for_share", "FOR SHARE"),
        ("@skip_locked", "FOR NO KEY UPDATE SKIP LOCKED"),
    ],
};

/// What makes this database one installation among others.
#[derive(Default)]
pub struct Installation {
    pub id: String,
    pub redaction_salt: String,
}

#[derive(Clone)]
pub struct Store {
    reader: AnyPool,
    /// On SQLite a single connection, so that writers queue here and not in its busy handler.
    writer: AnyPool,
    /// Kept for heartbeats, which must not queue behind the runs that they keep alive.
    urgent: AnyPool,
    dialect: &'static Dialect,
    pub installation: Arc<Installation>,
}

/// The file of a `sqlite:` address.
pub fn sqlite_file(database: &config::Database) -> Option<PathBuf> {
    let url = database.url.expose();
    let options: sqlx::sqlite::SqliteConnectOptions = url.starts_with("sqlite:").then(|| url.parse().ok())??;
    Some(options.get_filename().into())
}

impl Store {
    /// Connects, and migrates the schema. Several processes may do so together.
    pub async fn open(database: &config::Database) -> anyhow::Result<Self> {
        sqlx::any::install_default_drivers();
        let file = sqlite_file(database);
        let dialect = if file.is_some() { &SQLITE } else { &POSTGRES };
        let url = match &file {
            Some(file) => {
                let url =
                    url::Url::from_file_path(std::path::absolute(file)?).ok().context("database.url names no file")?;
                format!("sqlite://{}?mode=rwc", url.path())
            }
            None => database.url.expose().to_owned(),
        };
        let pool = |size: usize| {
            AnyPoolOptions::new()
                .max_connections(u32::try_from(size).unwrap_or(u32::MAX))
                .acquire_timeout(Duration::from_secs(4))
                .test_before_acquire(false)
                .before_acquire(|connection, idle| {
                    Box::pin(async move {
                        if idle.idle_for > Duration::from_secs(1) {
                            sqlx::Connection::ping(connection).await?;
                        }
                        Ok(true)
                    })
                })
                .after_connect(|connection, _| Box::pin(async { connection.execute(dialect.setup).await.map(drop) }))
                .connect_lazy(&url)
                .context("database.url is not a valid address")
        };
        let size = database.max_connections.get();
        let (reader, writer, urgent) = if file.is_some() {
            let writer = pool(1)?;
            (pool(size.min(4))?, writer.clone(), writer)
        } else {
            let shared = pool(size)?;
            (shared.clone(), shared, pool(1)?)
        };
        // The pool would hide the cause behind its own timeout.
        let first =
            tokio::time::timeout(Duration::from_secs(10), <sqlx::AnyConnection as sqlx::Connection>::connect(&url));
        drop(first.await.context("the database did not answer")?.context("can't open the database")?);

        let mut store = Self { reader, writer, urgent, dialect, installation: Arc::default() };
        store.migrate(file.is_some()).await.context("can't migrate the database")?;
        store.installation = Arc::new(store.identify().await?);
        Ok(store)
    }

    async fn migrate(&self, is_sqlite: bool) -> anyhow::Result<()> {
        let migrator = sqlx::migrate!();
        if is_sqlite {
            // sqlx takes a lock only on PostgreSQL.
            let mut tx = self.begin().await?;
            migrator.run_direct(None, &mut *tx, false).await?;
            Ok(tx.commit().await?)
        } else {
            Ok(migrator.run_direct(None, &mut *self.writer.acquire().await?, false).await?)
        }
    }

    async fn identify(&self) -> Result<Installation> {
        let random = || hex::encode(rand::random::<[u8; 16]>());
        let create =
            "INSERT INTO installation (singleton, id, redaction_salt) VALUES (1, $1, $2) ON CONFLICT DO NOTHING";
        self.sql(create).bind(random()).bind(random()).execute(&self.writer).await?;
        let row = self.sql("SELECT id, redaction_salt FROM installation").fetch_one(&self.writer).await?;
        Ok(Installation { id: row.try_get(0)?, redaction_salt: row.try_get(1)? })
    }

    pub async fn ping(&self) -> Result<()> {
        self.sql("SELECT id FROM installation").fetch_one(&self.reader).await.map(drop)
    }

    /// `@now` is the database's clock. `@rows` is the JSON array in `$1`, one `value` per element.
    fn sql(&self, text: &str) -> Query {
        let phrases = self.dialect.phrases.iter().filter(|(mark, _)| text.contains(mark));
        sqlx::query(AssertSqlSafe(phrases.fold(text.to_owned(), |text, (mark, phrase)| text.replace(mark, phrase))))
    }

    /// A query whose `$1` and `$2` are a job's incident and generation.
    fn job_sql(&self, text: &str, job: Job) -> Query {
        self.sql(text).bind(job.incident_id.0).bind(job.generation)
    }

    async fn begin(&self) -> Result<Tx> {
        // A task of its own: sqlx leaves a transaction open on a connection that is dropped mid-BEGIN.
        let (writer, begin) = (self.writer.clone(), self.dialect.begin);
        tokio::spawn(async move { writer.begin_with(begin).await }).await.map_err(|_| Error::WorkerCrashed)?
    }

    /// Serialises the transactions that decide for the whole installation. Returns the time and the last id.
    async fn lock_installation(&self, tx: &mut Tx) -> Result<(Time, i64)> {
        let row = self.sql("SELECT @now, last_incident_id FROM installation @for_update").fetch_one(&mut **tx).await?;
        Ok((Time(row.try_get(0)?), row.try_get(1)?))
    }
}

fn to_json(value: &impl Serialize) -> String {
    serde_json::to_string(value).expect("our types have string keys")
}

/// Typed reading of the columns that `Any` has no type for.
trait Columns {
    fn time(&self, column: &str) -> Result<Option<Time>>;
    fn json<T: DeserializeOwned>(&self, column: &str) -> Result<Option<T>>;
    /// The first two columns.
    fn job(&self) -> Result<Job>;
    /// The variant stored as its position.
    fn variant<T: Copy>(&self, column: &str, all: &[T]) -> Result<T>;
}

impl Columns for AnyRow {
    fn time(&self, column: &str) -> Result<Option<Time>> {
        Ok(self.try_get::<Option<i64>, _>(column)?.map(Time))
    }

    fn json<T: DeserializeOwned>(&self, column: &str) -> Result<Option<T>> {
        let text: Option<String> = self.try_get(column)?;
        text.map(|text| serde_json::from_str(&text)).transpose().map_err(Error::decode)
    }

    fn job(&self) -> Result<Job> {
        Ok(Job { incident_id: IncidentId(self.try_get(0)?), generation: self.try_get(1)? })
    }

    fn variant<T: Copy>(&self, column: &str, all: &[T]) -> Result<T> {
        let position = usize::try_from(self.try_get::<i64, _>(column)?).ok();
        position
            .and_then(|at| all.get(at).copied())
            .ok_or_else(|| Error::Decode(format!("{column} is out of range").into()))
    }
}

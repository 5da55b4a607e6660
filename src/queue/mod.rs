//! Delivery of jobs and of short messages between pods. SQL is the record: whatever is lost here,
//! or delivered twice, does no harm.

mod inbox;
mod link;
mod redis_queue;
mod worker;

use std::time::Duration;

use anyhow::{Context, Result};
use apalis_core::task::{Task, builder::TaskBuilder};
use apalis_sqlite::{SqliteConnectOptions, SqlitePool, SqlitePoolOptions, SqliteStorage};
use futures::{Sink, SinkExt};
pub use inbox::{Entry, Inbox};
use redis_queue::RedisQueue;
use serde::{Deserialize, Serialize};
use tokio::sync::broadcast;

use crate::{config, domain::Job, metrics::Tally};

/// A hint to other pods. Heartbeats and the reconciler reach the same end without it, only later.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Event {
    /// There are jobs in the queue.
    Pushed,
    /// There is owed work in SQL for pods with a free slot.
    Owed,
    /// This generation replaces any run of its incident.
    Superseded(Job),
    /// A full pod leaves this job to a peer.
    Offered(Job),
}

#[derive(Clone)]
enum Backend {
    Redis(Box<RedisQueue>),
    Embedded(SqlitePool),
}

#[derive(Clone)]
pub struct Queue {
    backend: Backend,
    name: String,
    events: broadcast::Sender<Event>,
    rejected: Tally,
}

/// The queue is in use by another database's installation.
#[derive(Debug, thiserror::Error)]
#[error(
    "the Redis queue `{0}` belongs to another database. Point every process at the same database.url, or give this \
     installation its own queue.name. If that database is gone for good, run: redis-cli DEL {0}:installation"
)]
pub struct ForeignQueue(String);

async fn send<S: Sink<Task<Vec<u8>>> + Unpin>(mut storage: S, tasks: Vec<Task<Vec<u8>>>) -> Result<(), S::Error> {
    for task in tasks {
        storage.feed(task).await?;
    }
    storage.flush().await
}

impl Queue {
    /// Redis if it is configured, which need not be up yet; otherwise apalis on `embedded_file`.
    pub async fn open(
        settings: &config::Queue,
        embedded_file: &std::path::Path,
        installation: &str,
        rejected: Tally,
    ) -> Result<Self> {
        let backend = match &settings.redis_url {
            Some(url) => Backend::Redis(Box::new(RedisQueue::new(url, settings, installation)?)),
            None => {
                let options = SqliteConnectOptions::new().filename(embedded_file).create_if_missing(true);
                let options = options.synchronous(sqlx::sqlite::SqliteSynchronous::Off);
                let pool = SqlitePoolOptions::new().max_connections(1).connect_with(options).await;
                let pool = pool.with_context(|| format!("can't open the queue file {}", embedded_file.display()))?;
                SqliteStorage::setup(&pool).await.context("can't set up the queue file")?;
                Backend::Embedded(pool)
            }
        };
        Ok(Self { backend, name: settings.name.clone(), events: broadcast::channel(1024).0, rejected })
    }

    /// Checks that the queue answers and is ours. The error may be a [`ForeignQueue`].
    pub async fn check(&self) -> Result<()> {
        match &self.backend {
            Backend::Redis(redis) => {
                tokio::time::timeout(Duration::from_secs(2), redis.check()).await.context("Redis did not answer")?
            }
            Backend::Embedded(pool) => Ok(pool.acquire().await.map(drop)?),
        }
    }

    /// Like [`Self::check`] for Redis, but claims nothing.
    pub async fn probe(settings: &config::Queue, installation: Option<&str>) -> Result<()> {
        let url = settings.redis_url.as_ref().context("queue.redis_url is not set")?;
        let owner = RedisQueue::new(url, settings, "")?.owner().await?;
        anyhow::ensure!(
            owner.is_none() || owner.as_deref() == installation || installation.is_none(),
            ForeignQueue(settings.name.clone())
        );
        Ok(())
    }

    /// A job that can't be pushed stays owed in SQL, where the reconciler finds it.
    pub async fn push(&self, jobs: &[Job]) {
        if let Err(error) = self.try_push(jobs).await {
            tracing::warn!("can't push {} jobs, which the reconciler will take instead: {error:#}", jobs.len());
        }
    }

    async fn try_push(&self, jobs: &[Job]) -> Result<()> {
        let task = |job| Ok(TaskBuilder::new(serde_json::to_vec(job)?).build());
        let mut tasks = jobs.iter().map(task).collect::<Result<Vec<_>>>()?;
        match &self.backend {
            Backend::Redis(redis) => {
                tasks.truncate(redis.room().await?);
                send(redis.storage(), tasks).await?;
            }
            Backend::Embedded(pool) => send(self.embedded_storage(pool), tasks).await?,
        }
        self.announce(Event::Pushed).await;
        Ok(())
    }

    fn embedded_storage(&self, pool: &SqlitePool) -> SqliteStorage<Vec<u8>> {
        SqliteStorage::new(pool).with_config(apalis_sqlite::Config::default().queue(&self.name).batch_size(1))
    }

    /// Tells every pod, this one included. Returns whether the message left.
    pub async fn announce(&self, event: Event) -> bool {
        match &self.backend {
            Backend::Redis(redis) => redis.publish(event).await.is_ok(),
            Backend::Embedded(_) => self.events.send(event).is_ok(),
        }
    }

    /// Receives events while [`Self::consume`] runs.
    pub fn events(&self) -> broadcast::Receiver<Event> {
        self.events.subscribe()
    }

    pub fn inbox(&self) -> Option<Inbox> {
        match &self.backend {
            Backend::Redis(redis) => Some(Inbox::new((**redis).clone(), self.rejected.clone())),
            Backend::Embedded(_) => None,
        }
    }
}

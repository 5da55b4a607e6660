//! The Redis side of the queue: the connection, its keys, and cleaning up after apalis.

use std::{sync::LazyLock, time::Duration};

use anyhow::{Context, Result, ensure};
use apalis_redis::RedisStorage;
use futures::StreamExt;
use redis::{AsyncCommands, Client, RedisResult, Script, TlsCertificates};
use tokio::sync::broadcast;

use super::{Event, ForeignQueue, link::Link};
use crate::config::{self, Secret};

/// apalis fails every fetch once about 8,000 jobs are due. The rest stays owed in SQL.
const MAX_BACKLOG: usize = 2000;

/// For each step of a subscription, and between its pings.
const PATIENCE: Duration = Duration::from_secs(5);

static JANITOR: LazyLock<Script> = LazyLock::new(|| script(include_str!("janitor.lua")));

/// A script that may call `set_aside` and `expect_type`.
pub(super) fn script(body: &str) -> Script {
    Script::new(&format!("{}\n{body}", include_str!("set_aside.lua")))
}

#[derive(Clone)]
pub(super) struct RedisQueue {
    client: Client,
    pub(super) connection: Link,
    pub(super) name: String,
    installation: String,
}

impl RedisQueue {
    pub(super) fn new(url: &Secret, settings: &config::Queue, installation: &str) -> Result<Self> {
        let client = match &settings.ca_file {
            Some(path) => {
                let root = std::fs::read(path).with_context(|| format!("can't read {}", path.display()))?;
                Client::build_with_tls(url.expose(), TlsCertificates { client_tls: None, root_cert: Some(root) })
            }
            None => Client::open(url.expose()),
        };
        let client = client.context("queue.redis_url is not usable")?;
        let connection = Link::new(client.clone())?;
        Ok(Self { client, connection, name: settings.name.clone(), installation: installation.into() })
    }

    fn key(&self, suffix: &str) -> String {
        format!("{}:{suffix}", self.name)
    }

    pub(super) fn storage(&self) -> RedisStorage<Vec<u8>, Link> {
        // A larger batch hoards jobs and stops apalis's heartbeats. The SQL lease does the locking.
        let config =
            apalis_redis::Config::default().queue(&self.name).batch_size(1).lock_tasks(false).emit_events(false);
        RedisStorage::new(self.connection.clone())
            .with_config(config.heartbeat_interval(Duration::from_secs(5)).missed_heartbeats(6))
    }

    /// Also claims the queue, if it is new or was flushed.
    pub(super) async fn check(&self) -> Result<()> {
        let key = self.key("installation");
        let claim = redis::pipe().set_nx(&key, &self.installation).ignore().get(&key).clone();
        let (owner,): (String,) = claim.query_async(&mut self.connection.clone()).await?;
        ensure!(owner == self.installation, ForeignQueue(self.name.clone()));
        Ok(())
    }

    pub(super) async fn owner(&self) -> RedisResult<Option<String>> {
        self.connection.clone().get(self.key("installation")).await
    }

    /// How many more jobs may be pushed.
    pub(super) async fn room(&self) -> RedisResult<usize> {
        let depth = redis::pipe().llen(self.key("active")).zcard(self.key("scheduled")).clone();
        let (active, scheduled): (usize, usize) = depth.query_async(&mut self.connection.clone()).await?;
        Ok(MAX_BACKLOG.saturating_sub(active + scheduled))
    }

    pub(super) async fn publish(&self, event: Event) -> Result<()> {
        let (mut connection, message) = (self.connection.clone(), serde_json::to_string(&event)?);
        Ok(tokio::time::timeout(Duration::from_secs(1), connection.publish(self.key("events"), message)).await??)
    }

    /// Passes published events on until the connection ends.
    pub(super) async fn relay(&self, to: &broadcast::Sender<Event>) -> Result<()> {
        let (mut sink, mut messages) = tokio::time::timeout(PATIENCE, self.client.get_async_pubsub()).await??.split();
        tokio::time::timeout(PATIENCE, sink.subscribe(self.key("events"))).await??;
        let _ = to.send(Event::Pushed);
        loop {
            match tokio::time::timeout(PATIENCE, messages.next()).await {
                Ok(Some(message)) => {
                    if let Ok(event) = serde_json::from_slice(message.get_payload_bytes()) {
                        let _ = to.send(event);
                    }
                }
                Ok(None) => return Ok(()),
                // A connection that died silently would otherwise be waited on for ever.
                Err(_) => drop(tokio::time::timeout(PATIENCE, sink.ping::<redis::Value>()).await??),
            }
        }
    }

    /// Deletes finished jobs and sets garbage aside. With `ended`, also clears up after the worker.
    /// Returns how much was set aside.
    pub(super) async fn sweep(&self, worker: &str, ended: bool) -> RedisResult<u64> {
        JANITOR.arg(&self.name).arg(worker).arg(ended).invoke_async(&mut self.connection.clone()).await
    }

    pub(super) async fn set_aside(&self, source: &str, reason: &str, body: &[u8]) -> RedisResult<()> {
        let mut connection = self.connection.clone();
        script("set_aside(ARGV[2], ARGV[3], ARGV[4])")
            .arg(&self.name)
            .arg(source)
            .arg(reason)
            .arg(body)
            .invoke_async(&mut connection)
            .await
    }
}

//! A connection to Redis that is replaced when it falls silent.
//!
//! The client reconnects only after an error from the socket, and a proxy that has stopped forwarding gives none.

use std::{
    sync::{Arc, Mutex, MutexGuard, PoisonError},
    time::{Duration, Instant},
};

use futures::FutureExt;
use redis::{
    Client, Cmd, Pipeline, RedisFuture, RedisResult, Value,
    aio::{ConnectionLike, ConnectionManager, ConnectionManagerConfig},
};

/// The client's default of 500 ms would end the worker on a short stall.
const RESPONSE_TIMEOUT: Duration = Duration::from_secs(10);
const CONNECT_TIMEOUT: Duration = Duration::from_secs(2);
const SILENCE: Duration = Duration::from_secs(5);

struct Current {
    connection: ConnectionManager,
    /// When the oldest request since the last answer was sent. Callers may give up on theirs, so it is kept here.
    unanswered_since: Option<Instant>,
}

#[derive(Clone)]
pub(super) struct Link {
    client: Client,
    current: Arc<Mutex<Current>>,
}

fn lazily(client: &Client) -> RedisResult<Current> {
    let options = ConnectionManagerConfig::new()
        .set_response_timeout(Some(RESPONSE_TIMEOUT))
        .set_connection_timeout(Some(CONNECT_TIMEOUT))
        .set_number_of_retries(0);
    Ok(Current {
        connection: ConnectionManager::new_lazy_with_config(client.clone(), options)?,
        unanswered_since: None,
    })
}

impl Link {
    pub fn new(client: Client) -> RedisResult<Self> {
        Ok(Self { current: Arc::new(Mutex::new(lazily(&client)?)), client })
    }

    fn current(&self) -> MutexGuard<'_, Current> {
        self.current.lock().unwrap_or_else(PoisonError::into_inner)
    }

    fn connection(&self) -> RedisResult<ConnectionManager> {
        let mut current = self.current();
        if current.unanswered_since.is_some_and(|since| since.elapsed() > SILENCE) {
            *current = lazily(&self.client)?;
        }
        current.unanswered_since.get_or_insert_with(Instant::now);
        Ok(current.connection.clone())
    }

    fn noted<T>(&self, answer: RedisResult<T>) -> RedisResult<T> {
        if !answer.as_ref().is_err_and(redis::RedisError::is_timeout) {
            self.current().unanswered_since = None;
        }
        answer
    }
}

impl ConnectionLike for Link {
    fn req_packed_command<'a>(&'a mut self, command: &'a Cmd) -> RedisFuture<'a, Value> {
        async move { self.noted(self.connection()?.req_packed_command(command).await) }.boxed()
    }

    fn req_packed_commands<'a>(
        &'a mut self,
        all: &'a Pipeline,
        offset: usize,
        count: usize,
    ) -> RedisFuture<'a, Vec<Value>> {
        async move { self.noted(self.connection()?.req_packed_commands(all, offset, count).await) }.boxed()
    }

    fn get_db(&self) -> i64 {
        self.current().connection.get_db()
    }
}

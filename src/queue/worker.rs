//! The apalis worker, and the supervision that it needs.
//!
//! Any error from its back end ends a worker, and its name can't be used again. Its own poller
//! sleeps until the next heartbeat. A payload that does not decode would end it too.

use std::{convert::Infallible, sync::Arc, task::Poll, time::Duration};

use apalis::{layers::WorkerBuilderExt, prelude::WorkerBuilder};
use apalis_core::backend::{codec::Codec, ext::BackendExt};
use futures::{FutureExt, Stream, future::BoxFuture, task::AtomicWaker};
use tokio::time::{sleep, timeout};

use super::{Backend, Event, Queue};
use crate::{
    complaint::Complaint,
    domain::{Job, lenient},
    net,
};

/// Jobs that a pod holds at its gates at once. Runs are tasks of their own, and don't count.
const AT_THE_GATES: usize = 64;
const POLL: Duration = Duration::from_millis(500);
const SWEEP: Duration = Duration::from_secs(2);

#[derive(Clone)]
struct Handler(Arc<dyn Fn(Job) -> BoxFuture<'static, ()> + Send + Sync>);

#[derive(Clone)]
struct RawBytes;

impl Codec<Vec<u8>> for RawBytes {
    type Error = Infallible;
    type Compact = Vec<u8>;

    fn encode(&self, bytes: &Vec<u8>) -> Result<Vec<u8>, Infallible> {
        Ok(bytes.clone())
    }

    fn decode(&self, bytes: &Vec<u8>) -> Result<Vec<u8>, Infallible> {
        Ok(bytes.clone())
    }
}

/// Never yields: it only hands over the worker's waker.
fn lend_waker(waker: Arc<AtomicWaker>) -> impl Stream<Item = ()> + Unpin + Send {
    futures::stream::poll_fn(move |context| {
        waker.register(context.waker());
        Poll::Pending
    })
}

impl Queue {
    /// Hands each job to `handler`, through outages, until the future is dropped.
    pub async fn consume(&self, pod: &str, handler: impl Fn(Job) -> BoxFuture<'static, ()> + Send + Sync + 'static) {
        let (handler, waker): (Handler, _) = (Handler(Arc::new(handler)), Arc::new(AtomicWaker::new()));
        tokio::join!(self.supervise(pod, handler, waker.clone()), self.wake(&waker), self.listen());
    }

    async fn supervise(&self, pod: &str, handler: Handler, waker: Arc<AtomicWaker>) {
        let fresh_waits = || net::waits(Duration::from_millis(50), Duration::from_secs(1));
        let (mut waits, mut quiet) = (fresh_waits(), false);
        for life in 1_u64.. {
            let name = format!("{pod}-{life}");
            let sweeping = async {
                loop {
                    sleep(SWEEP).await;
                    self.sweep(&name, false).await;
                }
            };
            let error = tokio::select! {
                error = self.work(&name, handler.clone(), waker.clone()) => error,
                never = sweeping => never,
            };
            if !std::mem::replace(&mut quiet, true) {
                tracing::warn!("the queue worker stopped and will start again: {error}");
            }
            if self.sweep(&name, true).await {
                (waits, quiet) = (fresh_waits(), false);
            }
            sleep(waits.next().unwrap_or(POLL)).await;
        }
    }

    /// Runs one worker to its end, and says why it ended.
    fn work(&self, name: &str, handler: Handler, waker: Arc<AtomicWaker>) -> BoxFuture<'static, String> {
        let queue = self.clone();
        let handle = move |payload: Vec<u8>| {
            let (queue, handler) = (queue.clone(), handler.clone());
            async move {
                match lenient::json(&payload) {
                    // A task of its own, so that neither a panic nor the worker's end cuts the other short.
                    Ok(job) => drop(tokio::spawn(handler.0(job)).await),
                    Err(reason) => queue.reject(&reason, &payload).await,
                }
            }
        };
        macro_rules! run {
            ($storage:expr) => {{
                let backend = $storage.with_codec(RawBytes).poll_with_stream(lend_waker(waker));
                let worker = WorkerBuilder::new(name).backend(backend).concurrency(AT_THE_GATES).build(handle);
                worker
                    .run()
                    .map(|ended| ended.err().map_or_else(|| "its back end closed".into(), |error| error.to_string()))
                    .boxed()
            }};
        }
        match &self.backend {
            Backend::Redis(redis) => run!(redis.storage()),
            Backend::Embedded(pool) => run!(self.embedded_storage(pool)),
        }
    }

    async fn reject(&self, reason: &str, payload: &[u8]) {
        tracing::warn!("set aside a job that does not parse: {reason}");
        self.rejected.count("queue");
        if let Backend::Redis(redis) = &self.backend {
            let _ = redis.set_aside(&format!("{}:data", self.name), reason, payload).await;
        }
    }

    /// Returns whether the back end answered.
    async fn sweep(&self, worker: &str, ended: bool) -> bool {
        match &self.backend {
            Backend::Redis(redis) => {
                let swept = redis.sweep(worker, ended).await.map(|garbage| self.rejected.add("queue", garbage));
                swept.is_ok() && redis.check().await.inspect_err(|error| tracing::error!("{error}")).is_ok()
            }
            Backend::Embedded(pool) => {
                let finished = "DELETE FROM Jobs WHERE status IN ('Done', 'Killed') OR run_at < unixepoch() - 3600";
                sqlx::query(finished).execute(pool).await.is_ok()
            }
        }
    }

    async fn wake(&self, waker: &AtomicWaker) {
        let mut events = self.events();
        let mut wait = POLL;
        loop {
            let pushed =
                timeout(wait, async { while !matches!(events.recv().await, Ok(Event::Pushed) | Err(_)) {} }).await;
            waker.wake();
            // A wake-up that meets a fetch in flight is lost, so a second one follows it.
            wait = if pushed.is_ok() { Duration::from_millis(10) } else { POLL };
        }
    }

    async fn listen(&self) {
        let mut complaint = Complaint::new("not subscribed to Redis");
        while let Backend::Redis(redis) = &self.backend {
            complaint.check(redis.relay(&self.events).await);
            sleep(Duration::from_millis(200)).await;
        }
    }
}

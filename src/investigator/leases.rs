//! The leases that a pod holds: renewed by the heartbeat, watched by the pod's own clock, and given back at the end.

use std::{
    collections::{HashMap, HashSet},
    panic::AssertUnwindSafe,
    sync::{Mutex, MutexGuard, PoisonError},
    time::Duration,
};

use futures::FutureExt;
use tokio::{
    sync::watch,
    time::{Instant, timeout, timeout_at},
};
use tokio_util::sync::CancellationToken;

use crate::{
    agent::{Stale, patiently},
    app::App,
    domain::{Engine, Job},
    store::{self, Lease, Outcome, Release},
};

/// How far a run may go past all its timeouts before it counts as stuck.
const STUCK_MARGIN: Duration = Duration::from_secs(60);

/// Why a run stopped without an outcome.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Stop {
    /// A re-trigger or another pod has taken over.
    Replaced,
    /// The lease could not be renewed in time.
    Lapsed,
    HandedOver,
    Panicked,
    /// It ran far past every timeout, or its report could not be stored.
    Stuck,
}

pub struct Leases {
    app: App,
    /// Until when each run may go on. Removing an entry stops its run.
    held: Mutex<HashMap<Lease, watch::Sender<Instant>>>,
    leaving: CancellationToken,
}

async fn until_lost(mut clock: watch::Receiver<Instant>) -> Stop {
    loop {
        let until = *clock.borrow_and_update();
        match timeout_at(until, clock.changed()).await {
            Ok(Ok(())) => {}
            Ok(Err(_)) => return Stop::Replaced,
            Err(_) => return Stop::Lapsed,
        }
    }
}

impl Leases {
    pub fn new(app: App) -> Self {
        Self { app, held: Mutex::default(), leaving: CancellationToken::new() }
    }

    fn length(&self) -> Duration {
        self.app.config.investigator.lease
    }

    fn held(&self) -> MutexGuard<'_, HashMap<Lease, watch::Sender<Instant>>> {
        self.held.lock().unwrap_or_else(PoisonError::into_inner)
    }

    pub(super) fn stop_runs_before(&self, job: Job) {
        self.held()
            .retain(|lease, _| lease.job.incident_id != job.incident_id || lease.job.generation >= job.generation);
    }

    /// Stops every run, for other pods to resume.
    pub(super) fn hand_over(&self) {
        self.leaving.cancel();
    }

    pub(super) async fn renew(&self) -> store::Result<()> {
        // Counted from before the request, our clock runs out no later than the database's.
        let until = Instant::now() + self.length();
        let asked: Vec<_> = self.held().keys().copied().collect();
        if asked.is_empty() {
            return Ok(());
        }
        let renewed: HashSet<_> = self.app.store.renew(&asked, self.length()).await?.into_iter().collect();
        let mut held = self.held();
        for lease in &asked {
            match held.get(lease).filter(|_| renewed.contains(lease)) {
                Some(valid_until) => drop(valid_until.send(until)),
                None => drop(held.remove(lease)),
            }
        }
        Ok(())
    }

    /// Drives `run` for as long as the lease holds, and commits its outcome or gives the lease back.
    pub async fn hold(
        &self,
        lease: Lease,
        asked_at: Instant,
        run: impl Future<Output = Result<Outcome, Stale>>,
    ) -> Result<(), Stop> {
        let (valid_until, clock) = watch::channel(asked_at + self.length());
        self.held().insert(lease, valid_until);
        let config = &self.app.config;
        let longest = config.investigator.timeout + 2 * config.models.summarizer_timeout + STUCK_MARGIN;
        let ended = tokio::select! {
            biased;
            stop = until_lost(clock) => Err(stop),
            () = self.leaving.cancelled() => Err(Stop::HandedOver),
            () = tokio::time::sleep(longest) => Err(Stop::Stuck),
            ended = AssertUnwindSafe(run).catch_unwind() => match ended {
                Ok(ended) => ended.map_err(|Stale| Stop::Replaced),
                Err(_) => Err(Stop::Panicked),
            },
        };
        let finished = match ended {
            Ok(outcome) => self.finish(lease, &outcome).await,
            Err(stop) => Err(stop),
        };
        self.held().remove(&lease);
        if let Err(stop) = finished {
            tracing::info!("the run stopped: {stop:?}");
            self.give_back(lease, stop).await;
        }
        finished
    }

    async fn give_back(&self, lease: Lease, stop: Stop) {
        let release = match stop {
            Stop::Replaced => return,
            Stop::Lapsed | Stop::HandedOver => Release::HandedOver,
            Stop::Panicked | Stop::Stuck => Release::Crashed,
        };
        let _ = timeout(self.length(), patiently(|| self.app.store.release_if_still_owner(lease, release))).await;
    }

    async fn finish(&self, lease: Lease, outcome: &Outcome) -> Result<(), Stop> {
        let commit = patiently(|| self.app.store.finish_if_still_owner(lease, outcome));
        let took = timeout(self.length(), commit).await.map_err(|_| Stop::Stuck)?.ok_or(Stop::Replaced)?;
        let kind = match &outcome.findings {
            None => "failed",
            Some(findings) if findings.salvaged => "salvaged",
            Some(findings) if findings.engine == Some(Engine::Model) => "model",
            Some(_) => "computed",
        };
        self.app.metrics.reports.count(kind);
        self.app.metrics.time_to_report.observe(took.as_secs_f64());
        let reason = outcome.reason.as_ref().map(tracing::field::display);
        tracing::info!(kind, seconds = took.as_secs_f64(), reason, "report written");
        Ok(())
    }
}

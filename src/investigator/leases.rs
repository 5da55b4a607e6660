//! A run's lease: renewed by the heartbeat, watched by the pod's own clock, and given back at the end.

use std::{
    collections::{HashMap, HashSet},
    panic::AssertUnwindSafe,
    sync::{Arc, MutexGuard, PoisonError},
    time::Duration,
};

use futures::FutureExt;
use tokio::{
    sync::{OwnedSemaphorePermit, watch},
    time::{Instant, MissedTickBehavior, timeout, timeout_at},
};
use tracing::Instrument;

use super::Pod;
use crate::{
    agent::{Stale, patiently},
    domain::{Engine, Incident, Job, Lane, Reason, Time},
    store::{self, Claim, Lease, Outcome, PodRecord, Release},
};

/// Why a run stopped without an outcome.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
enum Stop {
    /// A re-trigger or another pod has taken over.
    Replaced,
    /// The lease could not be renewed in time.
    Lapsed,
    HandedOver,
    Panicked,
    /// It ran far past every timeout, or its report could not be stored.
    Stuck,
}

impl Pod {
    fn leases(&self) -> MutexGuard<'_, HashMap<Lease, watch::Sender<Instant>>> {
        self.leases.lock().unwrap_or_else(PoisonError::into_inner)
    }

    pub(super) fn stop_runs_before(&self, job: Job) {
        self.leases()
            .retain(|lease, _| lease.job.incident_id != job.incident_id || lease.job.generation >= job.generation);
    }

    pub(super) async fn record(&self, alive_for: Duration) -> store::Result<Time> {
        let slots = if self.draining.is_cancelled() { 0 } else { self.cap() };
        let min_severity = self.app.config.investigator.min_severity;
        self.app
            .store
            .record_pod(PodRecord {
                id: &self.claimant.worker_id,
                slots,
                min_severity,
                has_model: self.claimant.has_model,
                alive_for,
            })
            .await
    }

    pub(super) async fn heartbeat(self: Arc<Self>) {
        let lease = self.claimant.lease;
        let period = (lease / 5).min(Duration::from_secs(3));
        let mut ticks = tokio::time::interval(period);
        ticks.set_missed_tick_behavior(MissedTickBehavior::Delay);
        loop {
            let due = ticks.tick().await;
            let renewed = timeout(lease / 2, self.renew()).await;
            if !matches!(renewed, Ok(Ok(()))) || due.elapsed() > period {
                self.app.metrics.missed_heartbeats.inc();
                tracing::warn!("a heartbeat failed or came late: {renewed:?}");
            }
        }
    }

    async fn renew(&self) -> store::Result<()> {
        // Counted from before the request, our clock runs out no later than the database's.
        let until = Instant::now() + self.claimant.lease;
        let held: Vec<_> = self.leases().keys().copied().collect();
        if !held.is_empty() {
            let renewed: HashSet<_> = self.app.store.renew(&held, self.claimant.lease).await?.into_iter().collect();
            let mut leases = self.leases();
            for lease in &held {
                match leases.get(lease).filter(|_| renewed.contains(lease)) {
                    Some(valid_until) => drop(valid_until.send(until)),
                    None => drop(leases.remove(lease)),
                }
            }
        }
        self.record(self.claimant.lease).await.map(drop)
    }

    /// Keeps a slot for a run, and then for each re-trigger that supersedes it.
    pub(super) async fn hold_slot(
        self: Arc<Self>,
        slot: OwnedSemaphorePermit,
        claim: Claim,
        asked_at: Instant,
        incident: Incident,
    ) {
        self.app.metrics.slots_busy.inc();
        let mut next = Some((claim, asked_at, incident));
        while let Some((claim @ (Claim::Won(lease) | Claim::Poisoned(lease)), asked_at, incident)) = next {
            let span = tracing::info_span!(parent: None, "incident", incident_id = incident.id.0, generation = lease.job.generation);
            let run = async {
                match claim {
                    Claim::Won(_) => self.run(lease, &incident).await,
                    _ => Ok(Outcome {
                        reason: Some(Reason::Crashed),
                        channels: self.notifier.route(&incident.alert),
                        ..Outcome::default()
                    }),
                }
            };
            let was_replaced = self.under_lease(lease, asked_at, run).instrument(span).await;
            next = if was_replaced { self.claim_heir(lease.job).await.ok().flatten() } else { None };
        }
        self.app.metrics.slots_busy.dec();
        drop(slot);
        self.stirred.notify_one();
    }

    async fn claim_heir(&self, job: Job) -> store::Result<Option<(Claim, Instant, Incident)>> {
        let is_heir =
            |incident: &Incident| incident.work.requested > job.generation && incident.work.lane == Lane::Admitted;
        let heir = self
            .app
            .store
            .incident(job.incident_id)
            .await?
            .filter(|incident| is_heir(incident) && !self.draining.is_cancelled());
        let Some(incident) = heir else { return Ok(None) };
        let (job, asked_at) = (Job { generation: incident.work.requested, ..job }, Instant::now());
        Ok(Some((self.app.store.claim(job, &self.locale_of(&incident), &self.claimant).await?, asked_at, incident)))
    }

    /// Drives `run` for as long as the lease holds, and commits its outcome or gives the lease back.
    /// Returns whether another run has taken its place.
    pub async fn under_lease(
        &self,
        lease: Lease,
        asked_at: Instant,
        run: impl Future<Output = Result<Outcome, Stale>>,
    ) -> bool {
        let (valid_until, mut clock) = watch::channel(asked_at + self.claimant.lease);
        self.leases().insert(lease, valid_until);
        let lost = async {
            loop {
                let until = *clock.borrow_and_update();
                match timeout_at(until, clock.changed()).await {
                    Ok(Ok(())) => {}
                    Ok(Err(_)) => return Stop::Replaced,
                    Err(_) => return Stop::Lapsed,
                }
            }
        };
        let config = &self.app.config;
        let longest = config.investigator.timeout + 2 * config.models.summarizer_timeout + Duration::from_secs(60);
        let ended = tokio::select! {
            biased;
            stop = lost => Err(stop),
            () = self.leaving.cancelled() => Err(Stop::HandedOver),
            () = tokio::time::sleep(longest) => Err(Stop::Stuck),
            ended = AssertUnwindSafe(run).catch_unwind() => ended.map_err(|_| Stop::Panicked).and_then(|ended| ended.map_err(|Stale| Stop::Replaced)),
        };
        let stop = match ended {
            Ok(outcome) => self.finish(lease, &outcome).await.err(),
            Err(stop) => Some(stop),
        };
        self.leases().remove(&lease);
        if let Some(stop) = stop {
            tracing::info!("the run stopped: {stop:?}");
            if stop != Stop::Replaced {
                let why =
                    if matches!(stop, Stop::Panicked | Stop::Stuck) { Release::Crashed } else { Release::HandedOver };
                let release = patiently(|| self.app.store.release_if_still_owner(lease, why));
                let _ = timeout(self.claimant.lease, release).await;
            }
        }
        stop == Some(Stop::Replaced)
    }

    async fn finish(&self, lease: Lease, outcome: &Outcome) -> Result<(), Stop> {
        let commit = patiently(|| self.app.store.finish_if_still_owner(lease, outcome));
        let took = timeout(self.claimant.lease, commit).await.map_err(|_| Stop::Stuck)?.ok_or(Stop::Replaced)?;
        let kind = match &outcome.findings {
            None => "failed",
            Some(findings) if findings.salvaged => "salvaged",
            Some(findings) if findings.engine == Some(Engine::Model) => "model",
            Some(_) => "computed",
        };
        self.app.metrics.reports.count(kind);
        self.app.metrics.time_to_report.observe(took.as_secs_f64());
        self.notifier.wake();
        tracing::info!(
            kind,
            seconds = took.as_secs_f64(),
            reason = outcome.reason.as_ref().map(tracing::field::display),
            "report written"
        );
        Ok(())
    }
}

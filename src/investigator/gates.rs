//! The three gates at dequeue: the severity floor, in flight, and the concurrency cap.

use std::{sync::Arc, time::Duration};

use tokio::{sync::OwnedSemaphorePermit, time::Instant};
use tracing::Instrument;

use super::Pod;
use crate::{
    domain::{Incident, Job, Lane, Locale, ReportStatus},
    queue::Event,
    store::{self, Claim},
};

/// How long a job is left to a peer that has a free slot, and how often the peer is reminded.
const PEER_PATIENCE: Duration = Duration::from_millis(1200);
const REMIND: Duration = Duration::from_millis(40);

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Origin {
    Queue,
    /// From a full peer, which decides what becomes of the job if nobody takes it.
    Offer,
    /// From SQL, where it is owed and has no live lease.
    Reconciler,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Gate {
    Run,
    BelowFloor,
    Coalesced,
    Skipped,
    /// Still owed: a reconciler comes back to it.
    Deferred,
}

impl Pod {
    pub(super) fn locale_of(&self, incident: &Incident) -> Locale {
        incident.work.locale.clone().unwrap_or_else(|| self.app.config.investigator.locale.clone())
    }

    /// Slots that work in this lane may take now.
    pub(super) fn room_for(&self, lane: Lane) -> usize {
        self.slots.available_permits().saturating_sub(lane.reserve(self.cap()))
    }

    fn try_slot(&self, lane: Lane) -> Option<OwnedSemaphorePermit> {
        let slot = self.slots.clone().try_acquire_owned().ok()?;
        (self.slots.available_permits() >= lane.reserve(self.cap())).then_some(slot)
    }

    pub(super) async fn admit(self: Arc<Self>, job: Job, origin: Origin) -> Gate {
        // A task of its own: a shutdown that dropped it between the claim and the run would look like a crash.
        let pod = self.clone();
        let span =
            tracing::info_span!(parent: None, "incident", incident_id = job.incident_id.0, generation = job.generation);
        let decide = async move {
            pod.pass_gates(job, origin).await.inspect_err(|error| tracing::warn!("the job stays owed: {error}"))
        };
        let gate = self.tasks.spawn(decide.instrument(span)).await.ok().and_then(Result::ok).unwrap_or(Gate::Deferred);
        let outcome = match gate {
            Gate::Run => "run",
            Gate::BelowFloor => "below_floor",
            Gate::Skipped => "skipped",
            _ if origin != Origin::Queue => return gate,
            Gate::Coalesced => "coalesced",
            Gate::Deferred => "deferred",
        };
        self.app.metrics.gates.count(outcome);
        gate
    }

    async fn pass_gates(self: &Arc<Self>, job: Job, origin: Origin) -> store::Result<Gate> {
        let (store, floor) = (&self.app.store, self.app.config.investigator.min_severity);
        let give_up = Instant::now() + PEER_PATIENCE;
        loop {
            let is_owed = |incident: &Incident| incident.work.requested == job.generation && incident.work.is_owed();
            let Some(incident) = store.incident(job.incident_id).await?.filter(is_owed) else {
                return Ok(Gate::Coalesced);
            };
            let (lane, has_started) = (incident.work.lane, incident.investigation == ReportStatus::Running);
            // Work that can wait is left to a pod with a model, as long as there is one.
            let is_for_others = lane != Lane::Live && !self.claimant.has_model && store.any_pod_has_model().await?;
            if self.draining.is_cancelled() || is_for_others {
                return Ok(Gate::Deferred);
            }
            if incident.alert.severity < floor && !has_started {
                store.settle_if_below_floor(job, floor).await?;
                return Ok(Gate::BelowFloor);
            }
            if has_started && origin != Origin::Reconciler {
                return Ok(Gate::Coalesced);
            }
            self.stop_runs_before(job);
            if let Some(slot) = self.try_slot(lane) {
                let asked_at = Instant::now();
                match store.claim(job, &self.locale_of(&incident), &self.claimant).await? {
                    Claim::Coalesced => return Ok(Gate::Coalesced),
                    Claim::FleetFull => {}
                    claim => {
                        self.tasks.spawn(self.clone().hold_slot(slot, claim, asked_at, incident));
                        return Ok(Gate::Run);
                    }
                }
            }
            if lane != Lane::Live || origin == Origin::Offer {
                return Ok(Gate::Deferred);
            }

            let fleet = store.fleet().await?;
            let has_room = fleet.free > 0 && self.claimant.fleet_cap.is_none_or(|cap| fleet.running < cap as i64);
            if !has_room || Instant::now() >= give_up {
                return self.skip(job, &incident, fleet.running).await;
            }
            // With Redis down no peer hears the offer, but each one's reconciler finds the job.
            if !self.app.queue.announce(Event::Offered(job)).await {
                return Ok(Gate::Deferred);
            }
            tokio::time::sleep(REMIND).await;
        }
    }

    async fn skip(&self, job: Job, incident: &Incident, running: i64) -> store::Result<Gate> {
        if !self.app.store.skip_if_unclaimed(job, running, &self.locale_of(incident), &self.claimant).await? {
            return Ok(Gate::Coalesced);
        }
        tracing::info!(running, "skipped: concurrency limit reached");
        if self.toolbox.has_sources() {
            let _ = self.skipped.try_send(job);
        }
        Ok(Gate::Skipped)
    }
}

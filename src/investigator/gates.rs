//! The three gates at dequeue: the severity floor, in flight, and the concurrency cap.

use std::{sync::Arc, time::Duration};

use tokio::{sync::OwnedSemaphorePermit, time::Instant};
use tracing::Instrument;

use super::{Pod, Stop};
use crate::{
    agent::Stale,
    domain::{Incident, Job, Lane, Reason, ReportStatus},
    queue::Event,
    store::{self, Claim, Lease, Outcome},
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

/// A generation that this pod has won.
struct Won {
    lease: Lease,
    /// It has taken down its pod too often, and is only to be marked as failed.
    is_poisoned: bool,
    asked_at: Instant,
    incident: Incident,
}

enum Attempt {
    Won(Box<Won>),
    Coalesced,
    FleetFull,
}

fn span_of(job: Job) -> tracing::Span {
    tracing::info_span!(parent: None, "incident", incident_id = job.incident_id.0, generation = job.generation)
}

impl Pod {
    pub(super) async fn admit(self: Arc<Self>, job: Job, origin: Origin) -> Gate {
        // A task of its own: a shutdown that dropped it between the claim and the run would look like a crash.
        let pod = self.clone();
        let decide = async move {
            pod.pass_gates(job, origin).await.inspect_err(|error| tracing::warn!("the job stays owed: {error}"))
        };
        let gate =
            self.tasks.spawn(decide.instrument(span_of(job))).await.ok().and_then(Result::ok).unwrap_or(Gate::Deferred);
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
            self.leases.stop_runs_before(job);
            if let Some(slot) = self.slots.try_take(lane) {
                match self.claim(incident.clone()).await? {
                    Attempt::Won(won) => {
                        self.tasks.spawn(self.clone().hold_slot(slot, *won));
                        return Ok(Gate::Run);
                    }
                    Attempt::Coalesced => return Ok(Gate::Coalesced),
                    Attempt::FleetFull => {}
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

    async fn claim(&self, incident: Incident) -> store::Result<Attempt> {
        let (job, asked_at) = (Job { incident_id: incident.id, generation: incident.work.requested }, Instant::now());
        let claim = self.app.store.claim(job, &self.investigator.locale_of(&incident), &self.claimant).await?;
        let won = |lease, is_poisoned| Attempt::Won(Box::new(Won { lease, is_poisoned, asked_at, incident }));
        Ok(match claim {
            Claim::Won(lease) => won(lease, false),
            Claim::Poisoned(lease) => won(lease, true),
            Claim::Coalesced => Attempt::Coalesced,
            Claim::FleetFull => Attempt::FleetFull,
        })
    }

    /// Keeps a slot for a run, and then for each re-trigger that supersedes it.
    async fn hold_slot(self: Arc<Self>, slot: OwnedSemaphorePermit, first: Won) {
        self.app.metrics.slots_busy.inc();
        let mut next = Some(first);
        while let Some(won) = next.take() {
            let held = self.leases.hold(won.lease, won.asked_at, self.outcome(&won));
            match held.instrument(span_of(won.lease.job)).await {
                Ok(()) => self.notifier.wake(),
                Err(Stop::Replaced) => next = self.claim_heir(won.lease.job).await,
                Err(_) => {}
            }
        }
        self.app.metrics.slots_busy.dec();
        drop(slot);
        self.stirred.notify_one();
    }

    async fn outcome(&self, Won { lease, is_poisoned, incident, .. }: &Won) -> Result<Outcome, Stale> {
        let outcome = match is_poisoned {
            true => Outcome { reason: Some(Reason::Crashed), ..Outcome::default() },
            false => self.investigator.run(*lease, incident).await?,
        };
        let paced = incident.work.lane.is_paced();
        // Nobody waits for it, and it says nothing new.
        let is_old_news = paced && outcome.is_unserved && incident.root_cause.is_some();
        let channels = if is_old_news { Vec::new() } else { self.notifier.route(&incident.alert) };
        Ok(Outcome { channels, paced, ..outcome })
    }

    /// Should this fail, the heir stays owed.
    async fn claim_heir(&self, job: Job) -> Option<Won> {
        let incident = self.app.store.incident(job.incident_id).await.ok()??;
        let is_heir = incident.work.requested > job.generation && incident.work.lane == Lane::Admitted;
        if !is_heir || self.draining.is_cancelled() {
            return None;
        }
        match self.claim(incident).await.ok()? {
            Attempt::Won(won) => Some(*won),
            Attempt::Coalesced | Attempt::FleetFull => None,
        }
    }

    async fn skip(&self, job: Job, incident: &Incident, running: i64) -> store::Result<Gate> {
        if !self
            .app
            .store
            .skip_if_unclaimed(job, running, &self.investigator.locale_of(incident), &self.claimant)
            .await?
        {
            return Ok(Gate::Coalesced);
        }
        tracing::info!(running, "skipped: concurrency limit reached");
        if self.investigator.toolbox.has_sources() {
            let _ = self.skipped.try_send(job);
        }
        Ok(Gate::Skipped)
    }
}

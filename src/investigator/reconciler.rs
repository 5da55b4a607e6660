//! The loops that take work from anywhere but the queue. Each is safe to run on every pod at once.
//!
//! Owed work goes from SQL straight to this pod's gates, so that recovery does not depend on Redis,
//! and paced work is only ever taken by a pod that has a slot for it.

use std::{sync::Arc, time::Duration};

use futures::{StreamExt, stream};
use rand::seq::SliceRandom;
use tokio::{
    sync::mpsc,
    time::{Instant, sleep, timeout},
};

use super::{
    Pod,
    gates::{Gate, Origin},
};
use crate::{
    complaint::Complaint,
    domain::{Job, Lane, Retrigger, Time},
    gather::Effort,
    queue::Inbox,
    store::{self, Backfill, Bulk, Retriggered},
};

const TICK: Duration = Duration::from_millis(500);
/// A live job that no pod has taken after this long was lost on its way.
const LOST_AFTER: Duration = Duration::from_secs(2);
const BATCH: usize = 256;
const AT_THE_GATES: usize = 16;
/// Peers go for the same first few jobs, so this many are read for each free slot.
const CANDIDATES: usize = 3;
/// Keeps a stream of finishing runs from asking for owed work each time.
const BREATH: Duration = Duration::from_millis(50);
const BACKFILL_TICK: Duration = Duration::from_secs(2);
const INBOX_TICK: Duration = Duration::from_millis(100);

impl Pod {
    fn backfill_terms(&self) -> Backfill {
        let settings = &self.app.config.investigator;
        let since = Time::now() - settings.backfill_window;
        Backfill {
            since,
            limit: settings.backfill_limit,
            floor: settings.min_severity,
            has_model: self.claimant.has_model,
        }
    }

    pub(super) async fn backfill(&self) -> store::Result<()> {
        let (requested, left_out) = self.app.store.backfill(self.backfill_terms()).await?;
        tracing::info!(requested, left_out, "backfill of incidents without a report");
        Ok(())
    }

    /// Starts resumed and paced work as slots come free.
    pub(super) async fn fill_slots(self: &Arc<Self>, booted: Time) {
        let (mut next_backfill, mut complaint) = (Instant::now(), Complaint::new("can't look for owed work"));
        loop {
            if self.claimant.has_model && Instant::now() >= next_backfill {
                next_backfill = Instant::now() + BACKFILL_TICK;
                complaint.check(self.app.store.backfill_settled_since(self.backfill_terms(), booted).await);
            }
            if complaint.check(self.fill_once().await) == Some(0) {
                sleep(BREATH).await;
            }
            let _ = timeout(TICK, self.stirred.notified()).await;
        }
    }

    /// Returns how many jobs it found.
    async fn fill_once(self: &Arc<Self>) -> store::Result<usize> {
        let (store, settings) = (&self.app.store, &self.app.config.investigator);
        let mut found = 0;
        for lane in [Lane::Admitted, Lane::Backfill, Lane::Paced] {
            let room = self.slots.room_for(lane);
            if room == 0 {
                continue;
            }
            let mut jobs = store.owed(lane, Duration::ZERO, room.min(BATCH) * CANDIDATES).await?;
            if lane == Lane::Paced && jobs.is_empty() && settings.catch_up {
                jobs = store
                    .retrigger_in_bulk(Bulk::SkippedAndOpen, &Retrigger::default(), settings.min_severity, room as i64)
                    .await?;
            }
            found += jobs.len();
            for job in jobs {
                if self.slots.room_for(lane) == 0 || self.clone().admit(job, Origin::Reconciler).await == Gate::Deferred
                {
                    break;
                }
            }
        }
        Ok(found)
    }

    /// Takes the live jobs that were never pushed, or that the queue lost.
    pub(super) async fn recover_lost_jobs(self: &Arc<Self>) {
        let mut complaint = Complaint::new("can't look for lost jobs");
        loop {
            let mut jobs =
                complaint.check(self.app.store.owed(Lane::Live, LOST_AFTER, BATCH).await).unwrap_or_default();
            if jobs.len() == BATCH {
                // Every pod reads the same batch of a backlog.
                jobs.shuffle(&mut rand::rng());
            }
            let gates = stream::iter(jobs)
                .map(|job| self.clone().admit(job, Origin::Reconciler))
                .buffer_unordered(AT_THE_GATES);
            if gates.filter(|gate| std::future::ready(*gate != Gate::Deferred)).count().await < BATCH {
                sleep(TICK).await;
            }
        }
    }

    pub(super) async fn drain_inbox(&self) {
        let Some(inbox) = self.app.queue.inbox() else { return };
        let mut complaint = Complaint::new("can't work through the inbox");
        loop {
            if complaint.check(self.take_from(&inbox).await) != Some(true) {
                sleep(INBOX_TICK).await;
            }
        }
    }

    /// Returns whether there was an entry.
    async fn take_from(&self, inbox: &Inbox) -> anyhow::Result<bool> {
        let Some(entry) = inbox.peek().await? else { return Ok(false) };
        let rejection = match &entry.request {
            Err(reason) => Some(self.app.redactor.clean(reason).into_owned()),
            Ok((id, request)) => match self.app.retrigger(*id, request.clone(), Some(&entry.request_id)).await? {
                Retriggered::Requested(_) => None,
                Retriggered::BelowFloor => Some("severity below floor".into()),
                Retriggered::NotFound => Some(format!("there is no incident {id}")),
            },
        };
        if let Some(reason) = &rejection {
            tracing::warn!("set aside an inbox entry: {reason}");
        }
        inbox.remove(&entry, rejection.as_deref()).await?;
        Ok(true)
    }

    /// A skipped incident gets no run, but it does get its suspects, from what the storm has fetched anyway.
    pub(super) async fn add_suspects_to_skipped(&self, mut skipped: mpsc::Receiver<Job>) {
        while let Some(job) = skipped.recv().await {
            if let Ok(Err(error)) =
                futures::FutureExt::catch_unwind(std::panic::AssertUnwindSafe(self.add_suspects(job))).await
            {
                tracing::warn!(incident_id = job.incident_id.0, "no suspects for a skipped incident: {error}");
            }
        }
    }

    async fn add_suspects(&self, job: Job) -> store::Result<()> {
        let Some(incident) = self.app.store.incident(job.incident_id).await? else { return Ok(()) };
        let gathered = self.investigator.toolbox.gather(&incident, Effort::SharedOnly).await?;
        let (correlation, ()) = tokio::join!(gathered.diagnose(), crate::archive::keep(&self.app, job, &gathered));
        self.app.store.add_suspects_to_skipped(job, &correlation).await
    }
}

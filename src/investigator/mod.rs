//! An investigator pod: it takes jobs through the gates, runs them under leases, and recovers
//! whatever the queue or another pod has dropped.

mod comeback;
mod gates;
mod investigation;
mod leases;
mod reconciler;
mod slots;

use std::{sync::Arc, time::Duration};

use futures::FutureExt;
use gates::Origin;
use investigation::Investigator;
pub use leases::{Leases, Stop};
use slots::Slots;
use tokio::{
    sync::{Notify, broadcast::error::RecvError, mpsc},
    time::{MissedTickBehavior, timeout},
};
use tokio_util::{sync::CancellationToken, task::TaskTracker};

use crate::{
    app::App,
    domain::{Job, Lane, Time, text},
    notify::Notifier,
    queue::Event,
    sources::Host,
    store::{self, Claimant, PodRecord},
};

/// Skipped incidents that may wait for their suspects. Beyond that they go without.
const SKIPPED_BACKLOG: usize = 2000;
const WAITING_OFFERS: usize = 64;
const HEARTBEATS_PER_LEASE: u32 = 5;
const SLOWEST_HEARTBEAT: Duration = Duration::from_secs(3);
const HAND_OVER: Duration = Duration::from_secs(5);
const FAREWELL: Duration = Duration::from_secs(1);

pub struct Pod {
    app: App,
    claimant: Claimant,
    investigator: Investigator,
    notifier: Notifier,
    slots: Slots,
    leases: Leases,
    /// A slot has come free, or work has come up for one.
    stirred: Notify,
    skipped: mpsc::Sender<Job>,
    tasks: TaskTracker,
    /// No new work is taken.
    draining: CancellationToken,
}

/// A pod that has joined the fleet and run its backfill, and is about to take work.
pub struct Booted {
    pod: Arc<Pod>,
    at: Time,
    skipped: mpsc::Receiver<Job>,
}

impl Pod {
    pub async fn boot(app: App, shutdown: CancellationToken) -> anyhow::Result<Booted> {
        let settings = &app.config.investigator;
        let worker_id =
            format!("{}-{}-{:04x}", text::line(&Host::name(), 64), std::process::id(), rand::random::<u16>());
        let (skipped, receiver) = mpsc::channel(SKIPPED_BACKLOG);
        let pod = Arc::new(Self {
            claimant: Claimant {
                worker_id,
                lease: settings.lease,
                fleet_cap: settings.fleet_max_concurrent.map(Into::into),
                has_model: app.config.models.investigator.is_some(),
            },
            investigator: Investigator::new(app.clone())?,
            notifier: Notifier::new(app.config.clone(), app.store.clone(), app.metrics.clone())?,
            slots: Slots::new(settings.max_concurrent.get()),
            leases: Leases::new(app.clone()),
            stirred: Notify::new(),
            skipped,
            tasks: TaskTracker::new(),
            draining: shutdown,
            app,
        });
        pod.app.metrics.slots.set(pod.slots.cap as i64);
        let at = pod.record(pod.claimant.lease).await?;
        pod.backfill().await?;
        Ok(Booted { pod, at, skipped: receiver })
    }

    async fn record(&self, alive_for: Duration) -> store::Result<Time> {
        let record = PodRecord {
            id: &self.claimant.worker_id,
            slots: if self.draining.is_cancelled() { 0 } else { self.slots.cap },
            min_severity: self.app.config.investigator.min_severity,
            has_model: self.claimant.has_model,
            channels: &self.notifier.keys(),
            alive_for,
        };
        self.app.store.record_pod(record).await
    }

    async fn heartbeat(self: Arc<Self>) {
        let lease = self.claimant.lease;
        let period = (lease / HEARTBEATS_PER_LEASE).min(SLOWEST_HEARTBEAT);
        let mut ticks = tokio::time::interval(period);
        ticks.set_missed_tick_behavior(MissedTickBehavior::Delay);
        loop {
            let due = ticks.tick().await;
            let beat = async {
                self.leases.renew().await?;
                self.record(lease).await
            };
            let renewed = timeout(lease / 2, beat).await;
            if !matches!(renewed, Ok(Ok(_))) || due.elapsed() > period {
                self.app.metrics.missed_heartbeats.inc();
                tracing::warn!("a heartbeat failed or came late: {renewed:?}");
            }
        }
    }

    async fn listen(self: &Arc<Self>) {
        // Offers are taken one by one, so that no slot is held for a job that a peer wins.
        let (offer, mut offers) = mpsc::channel(WAITING_OFFERS);
        let take_offers = async {
            while let Some(job) = offers.recv().await {
                self.clone().admit(job, Origin::Offer).await;
            }
        };
        let mut events = self.app.queue.events();
        let dispatch = async {
            loop {
                match events.recv().await {
                    Ok(Event::Superseded(job)) => self.leases.stop_runs_before(job),
                    Ok(Event::Offered(job)) if self.slots.room_for(Lane::Live) > 0 => drop(offer.try_send(job)),
                    Ok(Event::Owed) => self.stirred.notify_one(),
                    Ok(_) | Err(RecvError::Lagged(_)) => {}
                    Err(RecvError::Closed) => return,
                }
            }
        };
        tokio::join!(take_offers, dispatch);
    }

    /// Gives runs their grace, then hands over the rest.
    async fn drain(&self) {
        tracing::info!(running = self.slots.busy(), "shutting down");
        self.tasks.close();
        let grace = timeout(self.app.config.investigator.shutdown_grace, self.tasks.wait());
        let _ = tokio::join!(self.record(self.claimant.lease), grace);
        self.leases.hand_over();
        let hand_over = async {
            self.tasks.wait().await;
            self.app.queue.announce(Event::Owed).await;
        };
        let _ = timeout(HAND_OVER, hand_over).await;
    }
}

impl Booted {
    /// Works until shutdown.
    pub async fn work(self) {
        let Self { pod, at, skipped } = self;
        tracing::info!(
            worker_id = pod.claimant.worker_id,
            slots = pod.slots.cap,
            has_model = pod.claimant.has_model,
            "investigator started"
        );
        let heartbeat = tokio::spawn(pod.clone().heartbeat());
        let handler = {
            let pod = pod.clone();
            move |job| pod.clone().admit(job, Origin::Queue).map(drop).boxed()
        };
        let intake = async {
            tokio::join!(
                pod.app.queue.consume(&pod.claimant.worker_id, handler).boxed(),
                pod.listen().boxed(),
                pod.fill_slots(at).boxed(),
                pod.recover_lost_jobs().boxed(),
                pod.drain_inbox().boxed(),
                comeback::watch(&pod.app, &pod.investigator.models).boxed(),
                pod.add_suspects_to_skipped(skipped).boxed(),
                pod.investigator.toolbox.gatherer.tidy_forever().boxed(),
            )
        };
        let life = async {
            pod.draining.run_until_cancelled(intake).await;
            pod.drain().await;
        };
        tokio::select! {
            () = life => {}
            () = pod.notifier.deliver_forever() => {}
        }
        heartbeat.abort();
        let _ = timeout(FAREWELL, pod.record(Duration::ZERO)).await;
    }
}

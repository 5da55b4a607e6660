//! An investigator pod: it takes jobs through the gates, runs them under leases, and recovers
//! whatever the queue or another pod has dropped.

mod gates;
mod leases;
mod reconciler;
mod run;

use std::{
    collections::HashMap,
    sync::{Arc, Mutex},
    time::Duration,
};

use anyhow::Context;
use futures::FutureExt;
use gates::Origin;
use tokio::{
    sync::{Notify, Semaphore, broadcast::error::RecvError, mpsc, watch},
    time::Instant,
};
use tokio_util::{sync::CancellationToken, task::TaskTracker};

use crate::{
    agent::PERSONA,
    app::App,
    domain::{Job, Time, text},
    llm::Models,
    notify::Notifier,
    queue::Event,
    sources::Host,
    store::{Claimant, Lease},
    tools::Toolbox,
};

/// Skipped incidents that may wait for their suspects. Beyond that they go without.
const SKIPPED_BACKLOG: usize = 2000;

pub struct Pod {
    app: App,
    claimant: Claimant,
    persona: String,
    toolbox: Toolbox,
    models: Models,
    notifier: Notifier,
    slots: Arc<Semaphore>,
    /// Until when each run may go on. Removing an entry stops its run.
    leases: Mutex<HashMap<Lease, watch::Sender<Instant>>>,
    /// A slot has come free, or work has come up for one.
    stirred: Notify,
    skipped: mpsc::Sender<Job>,
    tasks: TaskTracker,
    /// No new work is taken.
    draining: CancellationToken,
    /// The grace is over: runs are handed to other pods.
    leaving: CancellationToken,
}

/// A pod that has joined the fleet and run its backfill, and is about to take work.
pub struct Booted {
    pub pod: Arc<Pod>,
    at: Time,
    skipped: mpsc::Receiver<Job>,
}

impl Pod {
    pub async fn boot(app: App, shutdown: CancellationToken) -> anyhow::Result<Booted> {
        let App { config, store, redactor, metrics, .. } = app.clone();
        let settings = &config.investigator;
        let persona = match &settings.persona_file {
            Some(path) => std::fs::read_to_string(path)
                .with_context(|| format!("bad setting `investigator.persona_file`: can't read {}", path.display()))?,
            None => PERSONA.into(),
        };
        anyhow::ensure!(!persona.trim().is_empty(), "bad setting `investigator.persona_file`: the file is empty");
        let (skipped, receiver) = mpsc::channel(SKIPPED_BACKLOG);
        let pod = Arc::new(Self {
            claimant: Claimant {
                worker_id: format!(
                    "{}-{}-{:04x}",
                    text::line(&Host::name(), 64),
                    std::process::id(),
                    rand::random::<u16>()
                ),
                lease: settings.lease,
                fleet_cap: settings.fleet_max_concurrent.map(Into::into),
                has_model: config.models.investigator.is_some(),
            },
            persona: persona.replace('\0', ""),
            toolbox: Toolbox::new(config.clone(), store.clone(), redactor.clone(), metrics.clone())?,
            models: Models::new(&config, &redactor, &metrics)?,
            notifier: Notifier::new(config.clone(), store, metrics.clone())?,
            slots: Arc::new(Semaphore::new(settings.max_concurrent.get().min(Semaphore::MAX_PERMITS))),
            leases: Mutex::default(),
            stirred: Notify::new(),
            skipped,
            tasks: TaskTracker::new(),
            draining: shutdown,
            leaving: CancellationToken::new(),
            app,
        });
        metrics.slots.set(pod.cap() as i64);
        let at = pod.record(pod.claimant.lease).await?;
        pod.backfill().await?;
        Ok(Booted { pod, at, skipped: receiver })
    }

    fn cap(&self) -> usize {
        self.app.config.investigator.max_concurrent.get()
    }

    async fn listen(self: &Arc<Self>) {
        // Offers are taken one by one, so that no slot is held for a job that a peer wins.
        let (offer, mut offers) = mpsc::channel(64);
        let take_offers = async {
            while let Some(job) = offers.recv().await {
                self.clone().admit(job, Origin::Offer).await;
            }
        };
        let mut events = self.app.queue.events();
        let dispatch = async {
            loop {
                match events.recv().await {
                    Ok(Event::Superseded(job)) => self.stop_runs_before(job),
                    Ok(Event::Offered(job)) if self.slots.available_permits() > 0 => drop(offer.try_send(job)),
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
        tracing::info!(running = self.cap() - self.slots.available_permits(), "shutting down");
        self.tasks.close();
        let grace = tokio::time::timeout(self.app.config.investigator.shutdown_grace, self.tasks.wait());
        let _ = tokio::join!(self.record(self.claimant.lease), grace);
        self.leaving.cancel();
        let hand_over = async {
            self.tasks.wait().await;
            self.app.queue.announce(Event::Owed).await;
        };
        let _ = tokio::time::timeout(Duration::from_secs(5), hand_over).await;
    }
}

impl Booted {
    /// Works until shutdown.
    pub async fn work(self) {
        let Self { pod, at, skipped } = self;
        tracing::info!(
            worker_id = pod.claimant.worker_id,
            slots = pod.cap(),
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
                pod.add_suspects_to_skipped(skipped).boxed(),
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
        let _ = tokio::time::timeout(Duration::from_secs(1), pod.record(Duration::ZERO)).await;
    }
}

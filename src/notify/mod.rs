//! Delivers the outbox: at least once, with retries, and without flooding a chat channel.

mod slack;

use std::{sync::Arc, time::Duration};

use anyhow::Context;
use serde_json::{Value, json};
use tokio::sync::Notify;

use crate::{
    config::{self, ChannelKind, Config},
    domain::{Alert, Incident, Matcher, Report, Time, hmac_sha256},
    metrics::Metrics,
    net::{self, Endpoint, HttpError},
    store::{self, Delivery, Store},
};

const TIMEOUT: Duration = Duration::from_secs(10);
/// A delivery whose pod dies is due again after this.
const LEASE: Duration = Duration::from_secs(30);
/// Slack gets this many messages at once, then one per interval that sums up whatever has come since.
const BURST: u32 = 3;
const INTERVAL: Duration = Duration::from_secs(60);
/// About a day of trying for an outage, and about ten minutes for a refusal.
const ATTEMPTS: (i64, i64) = (300, 10);

struct Channel {
    /// In the settings, from 1.
    place: usize,
    key: String,
    settings: config::Channel,
    endpoint: Endpoint,
}

pub struct Notifier {
    config: Arc<Config>,
    store: Store,
    metrics: Arc<Metrics>,
    channels: Vec<Channel>,
    posted: Notify,
}

impl Notifier {
    pub fn new(config: Arc<Config>, store: Store, metrics: Arc<Metrics>) -> anyhow::Result<Self> {
        let channel = |(place, settings): (usize, &config::Channel)| {
            let endpoint = Endpoint::new(settings.url.expose(), &settings.access(), Default::default())
                .context("bad setting `notify`")?;
            anyhow::Ok(Channel { place, key: settings.key(), settings: settings.clone(), endpoint })
        };
        let channels = (1..).zip(&config.notify).map(channel).collect::<anyhow::Result<_>>()?;
        Ok(Self { config, store, metrics, channels, posted: Notify::new() })
    }

    /// The channels that an alert's report goes to.
    pub fn route(&self, alert: &Alert) -> Vec<String> {
        let wants = |settings: &config::Channel| {
            Some(alert.severity) >= settings.min_severity && Matcher::all_match(&settings.matchers, alert)
        };
        let keys: std::collections::BTreeSet<_> =
            self.channels.iter().filter(|channel| wants(&channel.settings)).map(|channel| &channel.key).collect();
        keys.into_iter().cloned().collect()
    }

    pub fn wake(&self) {
        self.posted.notify_waiters();
    }

    pub async fn deliver_forever(&self) {
        let served: Vec<_> = self.channels.iter().map(|channel| self.serve(channel)).collect();
        futures::future::join_all(served).await;
        std::future::pending().await
    }

    async fn serve(&self, channel: &Channel) {
        loop {
            let posted = self.posted.notified();
            match self.deliver(channel).await {
                Ok(true) => continue,
                Ok(false) => {}
                Err(error) => tracing::debug!("can't read the outbox: {error}"),
            }
            let _ = tokio::time::timeout(Duration::from_secs(1), posted).await;
        }
    }

    /// Sends what is due. Returns whether there was anything.
    async fn deliver(&self, channel: &Channel) -> store::Result<bool> {
        let (store, key, is_chat) = (&self.store, &channel.key, channel.settings.kind == ChannelKind::Slack);
        if !store.has_due_deliveries(key, is_chat).await? || is_chat && !store.take_turn(key, INTERVAL, BURST).await? {
            return Ok(false);
        }
        let deliveries = store.take_deliveries(key, is_chat, if is_chat { 10_000 } else { 1 }, LEASE).await?;
        let mut reports = Vec::new();
        for Delivery { job, .. } in deliveries.iter().take(slack::LISTED) {
            if let Some(incident) = store.incident(job.incident_id).await? {
                reports.extend(store.report(&incident, Some(job.generation)).await?.map(|report| (incident, report)));
            }
        }
        let sent = match (&reports[..], is_chat) {
            ([], _) => Ok(()),
            ([(incident, report)], true) => {
                self.post(channel, report, &slack::message(&self.config, incident, report)).await
            }
            ([(_, first), ..], true) => {
                self.post(channel, first, &slack::digest(&self.config, &reports, deliveries.len())).await
            }
            ([(incident, report), ..], false) => {
                self.post(channel, report, &self.event(channel, incident, report)).await
            }
        };
        let attempts = deliveries.iter().map(|delivery| delivery.attempts).min().unwrap_or(0);
        let retry_in = sent.as_ref().err().and_then(|error| {
            let ours = Duration::from_secs(1 << (attempts - 1).clamp(0, 9)).min(Duration::from_secs(300));
            let allowed = if error.retry().is_some() { ATTEMPTS.0 } else { ATTEMPTS.1 };
            (attempts < allowed).then(|| ours.max(error.retry().unwrap_or_default()))
        });
        self.metrics.notifications.count(match (&sent, retry_in) {
            (Ok(()), _) => "delivered",
            (Err(_), Some(_)) => "retried",
            (Err(_), None) => "dropped",
        });
        if let Err(error) = sent {
            // A reply's body may repeat the address or the credentials.
            let cause =
                if let HttpError::Status { status, .. } = error { status.to_string() } else { error.to_string() };
            let (place, incident_id) = (channel.place, deliveries[0].job.incident_id.0);
            tracing::warn!(
                incident_id,
                will_retry = retry_in.is_some(),
                "can't notify channel {place}, at {:?}: {cause}",
                channel.settings.url
            );
        }
        store.settle_deliveries(key, &deliveries, retry_in).await?;
        Ok(!deliveries.is_empty())
    }

    /// The same for every attempt.
    fn delivery_id(&self, channel: &Channel, report: &Report) -> String {
        format!(
            "{}-{}-{}-{}",
            &self.store.installation.id[..8],
            &channel.key[..8],
            report.incident_id,
            report.generation
        )
    }

    fn event(&self, channel: &Channel, incident: &Incident, report: &Report) -> Value {
        json!({
            "event": format!("report.{}", report.status.name()),
            "delivery_id": self.delivery_id(channel, report),
            "url": self.config.incident_url(incident.id),
            "incident": incident,
            "report": report,
        })
    }

    async fn post(&self, channel: &Channel, report: &Report, body: &Value) -> Result<(), HttpError> {
        let (body, now) = (body.to_string(), Time::now().secs().to_string());
        let mut request = channel.endpoint.post(&[]).timeout(TIMEOUT).header("content-type", "application/json");
        request = request.header("x-inquest-delivery", self.delivery_id(channel, report));
        if let Some(secret) = &channel.settings.secret {
            let signature = hmac_sha256(secret.expose().as_bytes(), &[now.as_bytes(), b".", body.as_bytes()]);
            request = request
                .header("x-inquest-timestamp", &now)
                .header("x-inquest-signature", format!("sha256={signature}"));
        }
        match net::fetch(request.body(body), 64 << 10).await {
            Ok(_) | Err(HttpError::TooLarge(_)) => Ok(()),
            Err(error) => Err(error),
        }
    }
}

//! Delivers the outbox: at least once, with retries, and without flooding a chat channel.

mod slack;
mod strays;

use std::{sync::Arc, time::Duration};

use anyhow::Context;
use serde_json::{Value, json};
use tokio::sync::Notify;

use crate::{
    complaint::Complaint,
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
/// About a day of trying.
const ATTEMPTS_IN_AN_OUTAGE: i64 = 300;
/// About ten minutes.
const ATTEMPTS_WHEN_REFUSED: i64 = 10;
const LONGEST_WAIT: Duration = Duration::from_secs(300);
const LOOK_EVERY: Duration = Duration::from_secs(1);
/// The deliveries that one chat message may sum up.
const DIGEST: i64 = 10_000;

struct Channel {
    /// In the settings, from 1.
    place: usize,
    key: String,
    settings: config::Channel,
    endpoint: Endpoint,
}

impl Channel {
    fn wants(&self, alert: &Alert) -> bool {
        Some(alert.severity) >= self.settings.min_severity && Matcher::all_match(&self.settings.matchers, alert)
    }
}

/// When to try again after this many attempts, unless they were enough.
fn retry_in(error: &HttpError, attempts: i64) -> Option<Duration> {
    let ours = Duration::from_secs(2_u64.saturating_pow(attempts.max(1) as u32 - 1)).min(LONGEST_WAIT);
    let allowed = if error.retry().is_some() { ATTEMPTS_IN_AN_OUTAGE } else { ATTEMPTS_WHEN_REFUSED };
    (attempts < allowed).then(|| ours.max(error.retry().unwrap_or_default()))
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
        let wanting = self.channels.iter().filter(|channel| channel.wants(alert));
        let keys: std::collections::BTreeSet<_> = wanting.map(|channel| channel.key.clone()).collect();
        keys.into_iter().collect()
    }

    pub fn keys(&self) -> Vec<String> {
        self.channels.iter().map(|channel| channel.key.clone()).collect()
    }

    pub fn wake(&self) {
        self.posted.notify_waiters();
    }

    pub async fn deliver_forever(&self) {
        let served = futures::future::join_all(self.channels.iter().map(|channel| self.serve(channel)));
        tokio::join!(served, self.adopt_strays_forever());
    }

    async fn serve(&self, channel: &Channel) {
        let mut complaint = Complaint::new("can't read the outbox");
        loop {
            let posted = self.posted.notified();
            if complaint.check(self.deliver(channel).await) != Some(true) {
                let _ = tokio::time::timeout(LOOK_EVERY, posted).await;
            }
        }
    }

    /// Sends what is due. Returns whether there was anything.
    async fn deliver(&self, channel: &Channel) -> store::Result<bool> {
        let (store, key, is_chat) = (&self.store, &channel.key, channel.settings.kind == ChannelKind::Slack);
        if !store.has_due_deliveries(key, is_chat).await? || is_chat && !store.take_turn(key, INTERVAL, BURST).await? {
            return Ok(false);
        }
        let deliveries = store.take_deliveries(key, is_chat, if is_chat { DIGEST } else { 1 }, LEASE).await?;
        let Some(first) = deliveries.first() else { return Ok(false) };
        let sent = match self.body(channel, &deliveries).await? {
            Some(body) => self.post(channel, first, &body).await,
            None => Ok(()),
        };
        let attempts = deliveries.iter().map(|delivery| delivery.attempts).min().unwrap_or(0);
        let retry_in = sent.as_ref().err().and_then(|error| retry_in(error, attempts));
        self.metrics.notifications.count(match (&sent, retry_in) {
            (Ok(()), _) => "delivered",
            (Err(_), Some(_)) => "retried",
            (Err(_), None) => "dropped",
        });
        if let Err(error) = sent {
            // A reply's body may repeat the address or the credentials.
            let cause =
                if let HttpError::Status { status, .. } = error { status.to_string() } else { error.to_string() };
            let (place, url, incident_id) = (channel.place, &channel.settings.url, first.job.incident_id.0);
            tracing::warn!(
                incident_id,
                will_retry = retry_in.is_some(),
                "can't notify channel {place}, at {url:?}: {cause}"
            );
        }
        store.settle_deliveries(key, &deliveries, retry_in).await?;
        Ok(true)
    }

    /// `None` when the incidents have been deleted meanwhile.
    async fn body(&self, channel: &Channel, deliveries: &[Delivery]) -> store::Result<Option<Value>> {
        let mut reports = Vec::new();
        for Delivery { job, .. } in deliveries.iter().take(slack::LISTED) {
            if let Some(incident) = self.store.incident(job.incident_id).await? {
                reports
                    .extend(self.store.report(&incident, Some(job.generation)).await?.map(|report| (incident, report)));
            }
        }
        Ok(match (&reports[..], channel.settings.kind) {
            ([], _) => None,
            ([(incident, report)], ChannelKind::Slack) => Some(slack::message(&self.config, incident, report)),
            (_, ChannelKind::Slack) => Some(slack::digest(&self.config, &reports, deliveries.len())),
            ([(incident, report), ..], ChannelKind::Webhook) => Some(self.event(&deliveries[0], incident, report)),
        })
    }

    /// The same for every attempt, also after the channel has changed.
    fn delivery_id(&self, Delivery { job, first_channel, .. }: &Delivery) -> String {
        format!("{:.8}-{first_channel:.8}-{}-{}", self.store.installation.id, job.incident_id, job.generation)
    }

    fn event(&self, delivery: &Delivery, incident: &Incident, report: &Report) -> Value {
        json!({
            "event": format!("report.{}", report.status.name()),
            "delivery_id": self.delivery_id(delivery),
            "url": self.config.incident_url(incident.id),
            "incident": incident,
            "report": report,
        })
    }

    async fn post(&self, channel: &Channel, delivery: &Delivery, body: &Value) -> Result<(), HttpError> {
        let (body, now) = (body.to_string(), Time::now().secs().to_string());
        let mut request = channel.endpoint.post(&[]).timeout(TIMEOUT).header("content-type", "application/json");
        request = request.header("x-inquest-delivery", self.delivery_id(delivery));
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

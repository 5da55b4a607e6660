//! Deliveries that were pending when their channel's address or credentials changed.

use std::time::Duration;

use super::{Channel, Notifier};
use crate::{
    complaint::Complaint,
    domain::Alert,
    store::{self, Stray},
};

const LOOK_EVERY: Duration = Duration::from_secs(3);
const BATCH: i64 = 500;
/// As long as an outage of the channel would be borne.
const KEPT_FOR: Duration = Duration::from_secs(24 * 3600);

impl Notifier {
    pub(super) async fn adopt_strays_forever(&self) {
        let mut complaint = Complaint::new("can't look for deliveries to changed channels");
        loop {
            complaint.check(self.adopt_strays().await);
            tokio::time::sleep(LOOK_EVERY).await;
        }
    }

    async fn adopt_strays(&self) -> store::Result<()> {
        if self.channels.is_empty() {
            return Ok(());
        }
        for stray in self.store.stray_deliveries(BATCH).await? {
            let Some(incident) = self.store.incident(stray.job.incident_id).await? else { continue };
            let heirs = self.heirs(&stray, &incident.alert);
            if heirs.is_empty() && stray.age < KEPT_FOR || self.keys().contains(&stray.channel) {
                continue;
            }
            self.store.move_delivery(&stray, &heirs).await?;
            if heirs.is_empty() {
                self.metrics.notifications.count("dropped");
                tracing::warn!(incident_id = incident.id.0, "dropped a notification whose channel is gone");
            }
            self.wake();
        }
        Ok(())
    }

    /// The channels that want the alert and were not there for its report: those at the same address, if any are.
    fn heirs(&self, stray: &Stray, alert: &Alert) -> Vec<String> {
        let is_new = |channel: &&Channel| channel.wants(alert) && !stray.recipients.contains(&channel.key);
        let (same_address, others): (Vec<_>, Vec<_>) = self
            .channels
            .iter()
            .filter(is_new)
            .partition(|channel| stray.channel.ends_with(&channel.settings.address_key()));
        let heirs = if same_address.is_empty() { others } else { same_address };
        heirs.into_iter().map(|channel| channel.key.clone()).collect()
    }
}

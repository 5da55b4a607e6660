//! An incident's identity: whether a notification repeats an incident, closes it or opens the next.

use std::time::Duration;

use super::{Alert, Time};

/// A flapping alert shows the last report for this long before it buys a new run.
pub const REUSE: Duration = Duration::from_secs(600);

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Sender {
    /// Alertmanager or Grafana.
    Webhook,
    /// Prometheus or vmalert, posting as to an Alertmanager.
    Direct,
    Plain,
}

/// One alert as it arrived.
#[derive(Debug, Clone, PartialEq)]
pub struct Notification {
    pub sender: Sender,
    pub fingerprint: String,
    pub resolved: bool,
    pub starts_at: Option<Time>,
    pub ends_at: Option<Time>,
    pub alert: Alert,
}

/// The newest incident with a notification's fingerprint.
#[derive(Debug, Clone, Copy, PartialEq)]
pub struct Episode {
    pub starts_at: Time,
    pub expires_at: Time,
    /// When its sender said that it had ended. Silence does not set this.
    pub ended_at: Option<Time>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Step {
    /// A new incident, which closes any open one.
    Open,
    /// The same incident, still firing.
    Repeat,
    Resolve,
    /// A resolution whose firing was never seen. It is kept, so that the late firing opens nothing.
    Record,
    /// News of something that is over.
    Nothing,
}

impl Notification {
    /// When the incident closes if nothing more is heard.
    pub fn expires_at(&self, now: Time) -> Time {
        match self.sender {
            Sender::Webhook => now + Duration::from_secs(2 * 24 * 3600),
            Sender::Direct => self.ends_at.unwrap_or(now + Duration::from_secs(300)),
            Sender::Plain => now + Duration::from_secs(3600),
        }
    }

    pub fn step(&self, last: Option<Episode>, now: Time) -> Step {
        let fresh = match (self.resolved, self.starts_at) {
            (false, _) => Step::Open,
            (true, Some(_)) => Step::Record,
            (true, None) => Step::Nothing,
        };
        let Some(last) = last else { return fresh };
        let same = if self.resolved { Step::Resolve } else { Step::Repeat };
        let open = last.ended_at.is_none() && now < last.expires_at;
        match (self.sender, self.starts_at) {
            (Sender::Webhook, Some(start)) if start > last.starts_at => fresh,
            (Sender::Webhook, Some(start)) if start == last.starts_at && last.ended_at.is_none() => same,
            (Sender::Webhook, Some(_)) if open && !self.resolved => Step::Repeat,
            (Sender::Webhook, Some(_)) => Step::Nothing,
            _ if self.resolved && self.ends_at.is_some_and(|end| end < last.starts_at) => Step::Nothing,
            _ if open => same,
            (_, Some(start)) if start <= last.starts_at && (self.resolved || last.ended_at.is_some()) => Step::Nothing,
            (Sender::Direct, Some(start)) if last.ended_at.is_some_and(|end| start < end) => Step::Nothing,
            _ => fresh,
        }
    }
}

#[cfg(test)]
mod tests {
    use super::{Sender::*, Step::*, *};

    #[test]
    fn each_sender_has_its_own_rule_for_the_same_incident() {
        let open = Episode { starts_at: Time(100), expires_at: Time(900), ended_at: None };
        let silent = Episode { expires_at: Time(400), ..open };
        let ended = Episode { ended_at: Some(Time(300)), ..open };
        for (sender, resolved, start, end, last, expected) in [
            (Webhook, false, Some(100), None, Some(open), Repeat),
            (Webhook, false, Some(100), None, Some(silent), Repeat),
            (Webhook, false, Some(100), None, Some(ended), Nothing),
            (Webhook, false, Some(200), None, Some(open), Open),
            (Webhook, true, Some(100), Some(450), Some(open), Resolve),
            (Webhook, true, Some(50), Some(80), Some(open), Nothing),
            (Webhook, true, Some(100), Some(200), None, Record),
            (Direct, false, Some(200), Some(950), Some(open), Repeat),
            (Direct, false, Some(100), Some(950), Some(silent), Open),
            (Direct, false, Some(200), Some(950), Some(ended), Nothing),
            (Direct, false, Some(350), Some(950), Some(ended), Open),
            (Direct, true, Some(50), Some(80), Some(open), Nothing),
            (Plain, false, None, None, Some(open), Repeat),
            (Plain, false, None, None, Some(silent), Open),
            (Plain, false, None, None, Some(ended), Open),
            (Plain, true, None, None, Some(open), Resolve),
            (Plain, true, None, None, None, Nothing),
        ] {
            let (starts_at, ends_at) = (start.map(Time), end.map(Time));
            let notification = Notification {
                sender,
                fingerprint: String::new(),
                resolved,
                starts_at,
                ends_at,
                alert: Alert::default(),
            };
            assert_eq!(notification.step(last, Time(500)), expected, "{notification:?} after {last:?}");
        }
    }
}

//! An incident's identity: whether a notice repeats an incident, closes it or opens the next.
//!
//! One rule comes before all others: a firing alert leaves an open incident. A late copy of a firing looks exactly like
//! an alert that fires again with its old start, as it does when Alertmanager has lost Prometheus for a while.

use std::time::Duration;

use super::{Alert, Time, replicas::Replicas};

/// A flapping alert shows the last report for this long before it buys a new run.
pub const REUSE: Duration = Duration::from_secs(600);
/// Well above the longest `repeat_interval` in common use.
const WEBHOOK_SILENCE: Duration = Duration::from_secs(2 * 24 * 3600);
const PLAIN_SILENCE: Duration = Duration::from_secs(3600);

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Sender {
    /// Alertmanager or Grafana.
    Webhook,
    /// Prometheus or vmalert, posting as to an Alertmanager. They name no status, so it is read from their times.
    Direct,
    Plain,
}

/// One alert as it arrived.
#[derive(Debug, Clone, PartialEq)]
pub struct Notice {
    pub sender: Sender,
    pub fingerprint: String,
    /// Whether the sender says so in words.
    pub resolved: bool,
    pub starts_at: Option<Time>,
    pub ends_at: Option<Time>,
    pub alert: Alert,
}

/// What a notice says of its alert.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum News {
    Firing {
        until: Time,
    },
    Resolved,
    /// A resolution that is known to be of the newest episode, whatever its times say.
    ResolvedForCertain,
    Old,
}

/// The life of one incident.
#[derive(Debug, Clone, PartialEq)]
pub struct Episode {
    /// By the sender's clock.
    pub starts_at: Time,
    /// The same, but never later than we first heard of it.
    pub fired_at: Time,
    pub expires_at: Time,
    /// When its sender said that it had ended. Silence does not set this.
    pub ended_at: Option<Time>,
    pub replicas: Replicas,
}

/// What a notice has done to the newest episode of its fingerprint.
#[derive(Debug, Clone, PartialEq)]
pub enum Step {
    /// It has ended, and this one follows. A resolution whose firing was never seen gives one that is over already.
    Next(Episode),
    /// It fires, still or again.
    Firing,
    Resolved,
    /// The notice is about something else, which is over.
    Nothing,
}

impl Notice {
    /// Updates `last`, the newest episode with this fingerprint.
    pub fn apply(&self, mut last: Option<&mut Episode>, now: Time) -> Step {
        let mut replicas = last.as_ref().map(|last| last.replicas.clone()).unwrap_or_default();
        let news = match self.sender {
            Sender::Direct => replicas.hear(self, last.as_deref(), now),
            _ if self.resolved => News::Resolved,
            Sender::Webhook => News::Firing { until: now + WEBHOOK_SILENCE },
            Sender::Plain => News::Firing { until: now + PLAIN_SILENCE },
        };
        if let Some(last) = &mut last {
            if let Some(step) = self.continue_episode(last, news, now) {
                last.replicas = replicas;
                return step;
            }
            last.ended_at = last.ended_at.or(Some(self.starts_at.unwrap_or(now).min(last.expires_at).min(now)));
        }
        let starts_at = self.starts_at.unwrap_or(now);
        let mut next = Episode { starts_at, fired_at: starts_at.min(now), expires_at: now, ended_at: None, replicas };
        match news {
            News::Firing { until } => next.expires_at = until,
            _ if self.starts_at.is_some() => next.end(self.ends_at, now),
            _ => return Step::Nothing,
        }
        Step::Next(next)
    }

    /// `None` when the notice begins the next episode.
    fn continue_episode(&self, last: &mut Episode, news: News, now: Time) -> Option<Step> {
        match news {
            News::Firing { until } if self.repeats(last, now) => {
                (last.expires_at, last.ended_at) = (until, None);
                Some(Step::Firing)
            }
            News::Firing { .. } => None,
            News::Resolved if self.follows(last, now) => None,
            News::Resolved if !self.can_end(last, now) => Some(Step::Nothing),
            News::Resolved | News::ResolvedForCertain => {
                if last.ended_at.is_none() {
                    last.end(self.ends_at, now);
                }
                Some(Step::Resolved)
            }
            News::Old => Some(Step::Nothing),
        }
    }

    fn repeats(&self, last: &Episode, now: Time) -> bool {
        let (is_open, is_same_start) = (last.is_open(now), self.starts_at == Some(last.starts_at));
        match (self.sender, self.starts_at) {
            (Sender::Webhook, Some(start)) => is_same_start || is_open && start < last.starts_at,
            _ if is_open => true,
            // Another replica has resolved it, while this one still sees it.
            (Sender::Direct, Some(start)) => last.ended_at.is_some_and(|end| is_same_start || start < end),
            _ => is_same_start && last.ended_at.is_some(),
        }
    }

    /// Whether a resolution is of a later episode than `last`.
    fn follows(&self, last: &Episode, now: Time) -> bool {
        let Some(start) = self.starts_at.filter(|start| *start > last.starts_at) else { return false };
        match last.ended_at {
            Some(end) => start > end,
            None => self.sender == Sender::Webhook || !last.is_open(now),
        }
    }

    /// A resolution may name another start than the firing did, since replicas each have their own. It is of an
    /// earlier episode only if it ends before `last` began.
    fn can_end(&self, last: &Episode, now: Time) -> bool {
        let overlaps = |end: Time| end >= last.starts_at || (last.fired_at..=now).contains(&end);
        self.starts_at == Some(last.starts_at) || self.ends_at.map_or(last.is_open(now), overlaps)
    }
}

impl Episode {
    pub(super) fn is_open(&self, now: Time) -> bool {
        self.ended_at.is_none() && now < self.expires_at
    }

    fn end(&mut self, at: Option<Time>, now: Time) {
        self.ended_at = Some(at.unwrap_or(now).min(now).max(self.fired_at));
    }
}

#[cfg(test)]
mod tests;

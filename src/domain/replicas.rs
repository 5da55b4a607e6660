//! What the direct senders of one alert last said.
//!
//! Prometheus names no status. It moves a firing alert's end a few minutes ahead with every post, and sets a resolved
//! one's to its present, for good. By our clock the two look alike when the sender's is wrong, so we watch how each
//! sender's end moves. Replicas and restarts are told apart by their starts.

use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::{
    Time,
    episode::{Episode, News, Notice},
};

/// How long an alert counts as firing when its own end can't be used. Alertmanager's default too.
const LEASE: Duration = Duration::from_secs(300);
/// How far ahead Prometheus puts the end of a firing alert, by default.
const PROMETHEUS_LEASE: Duration = Duration::from_secs(240);
/// Clocks that agree this well agree.
const IN_STEP: Duration = Duration::from_secs(10);
/// The first word of a sender that is further behind is taken for a resolution. Its second puts that right.
const FURTHEST_BEHIND: Duration = Duration::from_secs(3600);
const REMEMBERED: usize = 8;

#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize)]
struct Replica {
    start: Time,
    /// By its own clock.
    end: Time,
    /// By ours. `None` once it has resolved the alert.
    firing_until: Option<Time>,
    /// How far its clock is known to be ahead.
    ahead: Duration,
}

impl Replica {
    fn is_behind(&self) -> bool {
        self.firing_until.is_some_and(|until| until != self.end)
    }

    /// A clock that is a little behind gives ends that pass before the next post comes.
    fn outlasting_its_next_post(&self, end: Time, now: Time) -> Time {
        let interval = end.since(self.end);
        let is_regular = interval > IN_STEP && end.since(self.start) > PROMETHEUS_LEASE;
        if is_regular { end.max(now + (2 * interval).min(LEASE)) } else { end }
    }

    /// What it means that this replica now gives `end`.
    fn means(&self, end: Time, now: Time) -> News {
        let is_ahead = self.ahead > IN_STEP;
        match self.firing_until {
            Some(_) if is_ahead && end < self.end => News::ResolvedForCertain,
            None if end <= self.end + IN_STEP && (end <= now || is_ahead) => News::Old,
            _ if end > now => News::Firing { until: self.outlasting_its_next_post(end, now) },
            Some(_) if !self.is_behind() || end < self.end => News::ResolvedForCertain,
            Some(_) if end == self.end => News::Old,
            _ => News::Firing { until: now + LEASE },
        }
    }
}

/// What an end means from a sender that we have not heard before. In doubt, the alert fires.
fn first_word(start: Time, end: Time, last: Option<&Episode>, now: Time) -> News {
    let is_known_to_be_over =
        |last: &Episode| end >= last.starts_at && start <= last.ended_at.unwrap_or(last.expires_at);
    let may_be_behind = (IN_STEP..FURTHEST_BEHIND).contains(&now.since(end)) && end > start;
    let is_first_post = end.since(start) == PROMETHEUS_LEASE;
    if end > now {
        News::Firing { until: if is_first_post && now.since(start) > IN_STEP { now + LEASE } else { end } }
    } else if last.is_some_and(is_known_to_be_over) {
        News::Resolved
    } else if may_be_behind || is_first_post && now.since(end) < IN_STEP {
        News::Firing { until: now + LEASE }
    } else {
        News::Resolved
    }
}

/// The last heard first.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct Replicas(Vec<Replica>);

impl Replicas {
    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub(super) fn hear(&mut self, notice: &Notice, last: Option<&Episode>, now: Time) -> News {
        let end = notice.ends_at.unwrap_or(now + LEASE);
        let Some(start) = notice.starts_at else {
            return if end > now { News::Firing { until: end } } else { News::Resolved };
        };
        let known = self.0.iter().find(|replica| replica.start == start).copied();
        let news = known.map_or_else(|| first_word(start, end, last, now), |replica| replica.means(end, now));
        let firing_until = match news {
            News::Firing { until } => Some(until),
            News::Resolved | News::ResolvedForCertain => None,
            News::Old => return news,
        };
        let ahead = known.map_or(start.since(now), |replica| replica.ahead);
        self.0.retain(|replica| replica.start != start);
        self.0.insert(0, Replica { start, end, firing_until, ahead });
        self.0.truncate(REMEMBERED);
        firing_until.map_or(news, |until| News::Firing { until: self.latest_lease(last).unwrap_or(until).max(until) })
    }

    /// While the episode lasts, one replica's short lease does not cut another's short.
    fn latest_lease(&self, last: Option<&Episode>) -> Option<Time> {
        last.filter(|last| last.ended_at.is_none())?;
        self.0.iter().filter_map(|replica| replica.firing_until).max()
    }
}

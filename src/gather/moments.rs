//! Which stretch of time is read for an incident, so that as many as can share it.

use std::{
    sync::{Mutex, PoisonError},
    time::{Duration, Instant},
};

use super::Effort;
use crate::domain::{AFTERMATH, Time, USUAL_WINDOW, Window};

pub(super) const KEPT_FOR: Duration = Duration::from_secs(60);
/// An operator who asks again gets only what was read just now.
const FRESH: Duration = Duration::from_millis(500);
/// A moment may end this long before the firing: the fault is older than its alert.
const SLACK: Duration = Duration::from_secs(20);
/// An alert that fired this recently is read up to now, since a storm's later alerts need that.
const STORM: Duration = Duration::from_secs(16 * 60);
/// What an incident needs before its firing, at least.
const LEAD: Duration = Duration::from_secs(13 * 60);
/// Incidents whose aftermaths end within the same such stretch look at the same data.
const GRAIN: Duration = Duration::from_secs(60);
const MOST: usize = 64;

#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub(super) struct Moment {
    pub window: Window,
    taken: Instant,
}

impl Moment {
    /// The part that bears on an incident.
    pub fn window_for(self, fired_at: Time) -> Window {
        let grains = self.window.end.since(fired_at + AFTERMATH).as_secs() / GRAIN.as_secs();
        Window { end: self.window.end - GRAIN * grains as u32, ..self.window }
    }
}

#[derive(Default)]
pub(super) struct Moments(Mutex<Vec<Moment>>);

impl Moments {
    /// A moment of the usual length, or one that goes back to `since`.
    pub fn around(&self, fired_at: Time, since: Option<Time>, effort: Effort) -> Moment {
        let now = Time::now();
        let wanted_end = (fired_at + AFTERMATH).min(now);
        let end = if now.since(fired_at) < STORM { now } else { wanted_end };
        let start = since.unwrap_or(fired_at).min(fired_at - LEAD);
        let mut length = USUAL_WINDOW;
        while length < end.since(start) {
            length *= 2;
        }

        let max_age = if effort == Effort::Fresh { FRESH } else { KEPT_FOR };
        let earliest_end = (fired_at - SLACK).max(wanted_end - KEPT_FOR);
        let serves = |Moment { window, taken }: &&Moment| {
            taken.elapsed() < max_age
                && window.length() == length
                && window.start <= start
                && window.end >= earliest_end
        };
        let mut recent = self.0.lock().unwrap_or_else(PoisonError::into_inner);
        if let Some(shared) = recent.iter().rfind(serves) {
            return *shared;
        }
        let moment = Moment { window: Window::ending(end, length), taken: Instant::now() };
        if recent.len() == MOST {
            recent.remove(0);
        }
        recent.push(moment);
        moment
    }
}

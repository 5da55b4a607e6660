//! When the trouble began, and how well a clue's timing fits that.

use super::candidate::{Family, Weighed, nature};
use crate::domain::{Alert, Kind, Signal, Time};

/// How clues are set against the onset.
#[derive(Clone, Copy)]
pub struct Timing {
    pub onset: Time,
    /// Sampling and propagation blur an onset by about this many seconds.
    pub blur: f32,
}

impl Timing {
    pub fn fit(self, signal: &Signal) -> f32 {
        let early = (self.onset.0 - signal.onset.0) as f32 / 1000.0;
        let fade = |by: f32, over: f32| 1.0 / (1.0 + (by / over).powi(2));
        match nature(signal.kind).0 {
            Family::Changed if early >= 0.0 => fade(early, 600.0 + self.blur),
            Family::Changed => fade(early, self.blur),
            // What fills up slowly does so long before anything breaks.
            _ if early > 0.0 && matches!(signal.kind, Kind::Memory | Kind::DiskSpace) => 0.8 + 0.2 * fade(early, 600.0),
            Family::Death if early > 0.0 => 0.2 + 0.8 * fade(early, 120.0 + self.blur),
            _ if early > 0.0 => 0.2 + 0.8 * fade(early, 60.0 + 0.5 * self.blur),
            _ => 0.6 + 0.4 * fade(early, self.blur),
        }
    }
}

/// The moment at which the strongest few targets went wrong together, shortly before the alert.
pub fn find_onset(clues: &[Weighed<'_>], alert: &Alert, fired_at: Time, blur: f32) -> Option<Time> {
    let vote = |weighed: &Weighed<'_>| {
        let age = (fired_at.0 - weighed.clue.signal.onset.0) as f32 / 1000.0;
        let patience = if age < 0.0 { 60.0 + blur } else { 900.0 };
        // Trouble that left the alerting service untouched is less likely to be this incident.
        let is_alerting = alert.service.is_some() && weighed.clue.target.service == alert.service;
        weighed.weight.powf(0.7) * if is_alerting { 1.2 } else { 1.0 } / (1.0 + (age / patience).powi(2))
    };
    let mut votes: Vec<_> =
        clues.iter().filter(|clue| clue.family() != Family::Changed).map(|clue| (vote(clue), &clue.clue)).collect();
    votes.sort_by(|a, b| b.0.total_cmp(&a.0));
    votes.truncate(200);
    let backing = |at: Time| {
        let mut counted = Vec::new();
        let near =
            votes.iter().filter(|(_, clue)| (0.0..=blur).contains(&((clue.signal.onset.0 - at.0) as f32 / 1000.0)));
        let mut total = 0.0;
        for (vote, clue) in near {
            let voter = (clue.target.name(), nature(clue.signal.kind).0);
            if counted.len() < 5 && !counted.contains(&voter) {
                counted.push(voter);
                total += vote * vote * if clue.signal.onset == at { 1.0 } else { 0.7 };
            }
        }
        total
    };
    let backed = votes.iter().take(40).map(|(_, clue)| (backing(clue.signal.onset), clue.signal.onset));
    backed.max_by(|a, b| a.0.total_cmp(&b.0).then(b.1.cmp(&a.1))).map(|(_, at)| at)
}

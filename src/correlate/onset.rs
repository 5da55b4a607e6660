//! When the trouble began, and how well a clue's timing fits that.

use super::{
    candidate::Weighed,
    map::Links,
    weights::{self, Family},
};
use crate::domain::{Kind, Time};

/// In seconds: the lead at which a sign counts by about half.
const CHANGE_LEAD: f32 = 420.0;
const BUILD_UP: f32 = 600.0;
const DEATH_LEAD: f32 = 120.0;
const USUAL_LEAD: f32 = 60.0;
/// What is left of a sign that came far too early, of one that builds up slowly, of a late one, and of one that is over.
const TOO_EARLY: f32 = 0.2;
const BUILT_UP: f32 = 0.8;
const TOO_LATE: f32 = 0.6;
const OVER: f32 = 0.1;
/// In seconds before the alert, and before its symptom, at which a vote counts by half.
const PATIENCE: f32 = 900.0;
const PATIENCE_WITH_SYMPTOM: f32 = 300.0;
/// Keeps one very strong clue from outvoting several others.
const DAMPING: f32 = 0.7;
/// Trouble that left the alerting service untouched is less likely to be this incident.
const SUBJECTS_VOTE: f32 = 1.2;
const NEARBY_VOTE: f32 = 0.7;
const MOST_VOTES: usize = 200;
const MOST_MOMENTS: usize = 40;
const MOST_VOTERS: usize = 5;

fn seconds(from: Time, to: Time) -> f32 {
    (to.0 - from.0) as f32 / 1000.0
}

/// From 1 down to `least`, and half way there when `by` is `over`.
fn fade(by: f32, over: f32, least: f32) -> f32 {
    least + (1.0 - least) / (1.0 + (by / over).powi(2))
}

/// How clues are set against the onset.
#[derive(Clone, Copy)]
pub struct Timing {
    pub onset: Time,
    /// A cause must have lasted until then.
    pub ongoing_at: Time,
    /// Sampling and propagation blur a moment by about this many seconds.
    pub blur: f32,
}

impl Timing {
    pub fn fit(self, weighed: &Weighed<'_>) -> f32 {
        let over_for =
            weighed.clue.held_until.map_or(0.0, |until| seconds(until, self.ongoing_at) - self.blur).max(0.0);
        fade(over_for, USUAL_LEAD + self.blur, OVER) * if weighed.is_undated { 1.0 } else { self.fit_of_onset(weighed) }
    }

    fn fit_of_onset(self, weighed: &Weighed<'_>) -> f32 {
        let early = seconds(weighed.clue.signal.onset, self.onset);
        // What fills up slowly does so long before anything breaks.
        let builds_up = matches!(weighed.kind(), Kind::Memory | Kind::DiskSpace);
        match (weighed.family, early >= 0.0) {
            (Family::Changed, true) => fade(early, CHANGE_LEAD + self.blur, 0.0),
            (Family::Changed, false) => fade(early, self.blur, 0.0),
            // A check may ask that a state has lasted for a while.
            (Family::Broken, false) => fade(early, DEATH_LEAD + self.blur, TOO_LATE),
            (_, false) => fade(early, self.blur, TOO_LATE),
            _ if builds_up => fade(early, BUILD_UP, BUILT_UP),
            (Family::Broken, true) => fade(early, BUILD_UP / 2.0, 2.0 * TOO_EARLY),
            (Family::Death, true) => fade(early, DEATH_LEAD + self.blur, TOO_EARLY),
            _ => fade(early, USUAL_LEAD + self.blur / 2.0, TOO_EARLY),
        }
    }
}

/// What a vote on the onset goes by.
pub struct Ballot<'a> {
    pub links: &'a Links<'a>,
    pub fired_at: Time,
    /// When the alert's own series crossed its threshold.
    pub began: Option<Time>,
    pub blur: f32,
}

impl Ballot<'_> {
    fn vote(&self, weighed: &Weighed<'_>) -> f32 {
        let age = seconds(weighed.clue.signal.onset, self.began.unwrap_or(self.fired_at));
        let patience = match self.began {
            _ if age < 0.0 => USUAL_LEAD + self.blur,
            Some(_) => PATIENCE_WITH_SYMPTOM,
            None => PATIENCE,
        };
        let standing = match self.links.of(&weighed.entity) {
            _ if self.links.subject() == Some(&weighed.entity) => SUBJECTS_VOTE,
            link => weights::relevance(link).powi(2),
        };
        weighed.weight.powf(DAMPING) * standing * fade(age, patience, 0.0)
    }

    /// The moment at which the strongest few entities went wrong together, shortly before the alert's symptom.
    pub fn onset<'a>(&self, clues: impl Iterator<Item = &'a Weighed<'a>>) -> Option<Time> {
        let dated = clues.filter(|clue| clue.family != Family::Changed && !clue.is_undated);
        let mut votes: Vec<_> = dated.map(|clue| (self.vote(clue), clue)).collect();
        votes.sort_by(|a, b| b.0.total_cmp(&a.0));
        votes.truncate(MOST_VOTES);
        let backing = |at: Time| {
            let (mut voters, mut total) = (Vec::new(), 0.0);
            for (vote, weighed) in
                votes.iter().filter(|(_, it)| (0.0..=self.blur).contains(&seconds(at, it.clue.signal.onset)))
            {
                let voter = (&weighed.entity, weighed.family);
                if voters.len() < MOST_VOTERS && !voters.contains(&voter) {
                    voters.push(voter);
                    total += vote * vote * if weighed.clue.signal.onset == at { 1.0 } else { NEARBY_VOTE };
                }
            }
            total
        };
        let moments = votes.iter().take(MOST_MOMENTS).map(|(_, weighed)| weighed.clue.signal.onset);
        moments.map(|at| (backing(at), at)).max_by(|a, b| a.0.total_cmp(&b.0).then(b.1.cmp(&a.1))).map(|(_, at)| at)
    }
}

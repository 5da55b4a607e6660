//! How an entity's clues add up.

use std::collections::BTreeMap;

use super::{
    Clue,
    tracks::Track,
    weights::{self, Family, Nature},
};
use crate::domain::{Kind, Mechanism, Target};

/// What the strongest three families count for.
const FAMILY_SHARES: [f32; 3] = [1.0, 0.3, 0.1];
/// A change doubles its service's trouble at this weight. It counts for itself once the trouble has this weight too.
const DOUBLING_CHANGE: f32 = 2.0;
const PLAIN_TROUBLE: f32 = 2.0;
/// What is left of a change whose service is only a victim.
const HARMLESS: f32 = 0.3;
/// What the trouble that it explains adds, and the most that it may add as a part of its own.
const SUPPORT: f32 = 0.25;
const MOST_SUPPORT: f32 = 0.8;

#[derive(Clone)]
pub struct Weighed<'a> {
    pub(super) clue: Clue,
    /// The clue's target on the map.
    pub entity: Target,
    pub track: Option<&'a Track>,
    pub family: Family,
    /// The strength, after its kind, its timing and what explains it.
    pub weight: f32,
    /// Whether its onset is only where the data begins.
    pub is_undated: bool,
    /// Whether it has been shared with a service that it names.
    pub is_shared: bool,
    /// Whether no dependency can be to blame for it.
    pub is_its_own: bool,
    /// Whether it is a check of what the alert itself watches.
    pub restates_the_alert: bool,
}

impl Weighed<'_> {
    pub fn kind(&self) -> Kind {
        self.clue.signal.kind
    }

    pub fn mechanism(&self) -> Option<Mechanism> {
        self.clue.signal.mechanism
    }

    pub fn take_nature(&mut self, nature: &Nature) {
        (self.family, self.weight) = (nature.family, self.clue.strength * nature.weight);
    }

    /// Whether a dependency's trouble can bring it about.
    pub fn can_be_caught(&self) -> bool {
        match (self.family, self.kind()) {
            _ if self.is_its_own => false,
            // Traces have already told a service's own time and failures from its callees'.
            (_, Kind::SelfTime | Kind::FailedSpan) => false,
            (Family::Failing | Family::Slow, _) | (_, Kind::Saturation) => true,
            (Family::Broken, kind) => {
                kind == Kind::Logs || self.clue.caller.is_some() || self.mechanism().is_some_and(weights::is_an_outcome)
            }
            _ => false,
        }
    }
}

#[derive(Default)]
pub struct Candidate<'a> {
    /// The strongest of each sort.
    pub clues: Vec<Weighed<'a>>,
    /// The trouble of others that this one explains.
    pub support: f32,
    pub explained_by: Option<Target>,
}

pub type Candidates<'a> = BTreeMap<Target, Candidate<'a>>;

impl<'a> Candidate<'a> {
    pub fn add(&mut self, clue: Weighed<'a>) {
        let sort = |it: &Weighed<'_>| (it.family, it.kind(), it.mechanism(), it.clue.caller.is_some());
        match self.clues.iter_mut().find(|known| sort(known) == sort(&clue)) {
            Some(known) if clue.weight > known.weight => *known = clue,
            Some(_) => {}
            None => self.clues.push(clue),
        }
    }

    pub fn strongest(&self, family: Family) -> f32 {
        self.clues.iter().filter(|clue| clue.family == family).map(|clue| clue.weight).fold(0.0, f32::max)
    }

    /// The weight of what is plainly broken or dead.
    pub fn hard_evidence(&self) -> f32 {
        self.strongest(Family::Broken).max(self.strongest(Family::Death))
    }

    pub fn trouble(&self) -> f32 {
        use Family::*;
        let mut families = [Broken, Death, Resource, Failing, Slow, Background].map(|family| self.strongest(family));
        families.sort_by(|a, b| b.total_cmp(a));
        families.iter().zip(FAMILY_SHARES).map(|(weight, share)| weight * share).sum()
    }

    /// A change alone is weak, but a change on something in trouble is the likeliest story there is.
    pub fn score(&self, is_observed: bool) -> f32 {
        let trouble = self.trouble();
        let changed = self.strongest(Family::Changed) * if self.explained_by.is_some() { HARMLESS } else { 1.0 };
        let for_itself = if is_observed { (trouble / PLAIN_TROUBLE).clamp(HARMLESS, 1.0) } else { 1.0 };
        let own = trouble * (1.0 + changed / DOUBLING_CHANGE) + changed * for_itself;
        own + (SUPPORT * self.support).min(MOST_SUPPORT * own)
    }
}

//! What each kind of signal says about being the cause, and how a target's clues add up.

use std::collections::BTreeMap;

use super::{Clue, tracks::Track};
use crate::domain::{Kind, Target};

/// Kinds in one family tell the same story, so they don't add up.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Family {
    Death,
    Resource,
    Failing,
    Slow,
    Changed,
    Background,
}

/// A kind's family, and how much it says about being the cause.
pub fn nature(kind: Kind) -> (Family, f32) {
    match kind {
        Kind::Oom => (Family::Death, 1.6),
        Kind::Down => (Family::Death, 1.4),
        Kind::Restart | Kind::Vanished => (Family::Death, 1.0),
        Kind::Cpu => (Family::Resource, 1.4),
        Kind::Memory | Kind::DiskSpace => (Family::Resource, 1.4),
        Kind::DiskIo | Kind::Saturation => (Family::Resource, 1.0),
        Kind::Errors => (Family::Failing, 0.9),
        Kind::Success => (Family::Failing, 0.9),
        Kind::Logs => (Family::Failing, 1.0),
        Kind::FailedSpan => (Family::Failing, 1.3),
        Kind::Latency => (Family::Slow, 1.0),
        Kind::SelfTime => (Family::Slow, 1.2),
        Kind::ClientLatency => (Family::Slow, 0.2),
        Kind::Change | Kind::Rollout => (Family::Changed, 0.4),
        Kind::Appeared => (Family::Changed, 0.3),
        Kind::Other => (Family::Background, 0.4),
        Kind::Traffic | Kind::Network => (Family::Background, 0.2),
    }
}

pub struct Weighed<'a> {
    pub(super) clue: Clue,
    pub track: Option<&'a Track>,
    /// The strength, after its kind, its timing and what explains it.
    pub weight: f32,
}

impl Weighed<'_> {
    pub fn family(&self) -> Family {
        nature(self.clue.signal.kind).0
    }
}

#[derive(Default)]
pub struct Candidate<'a> {
    /// The strongest of each kind.
    pub clues: BTreeMap<Kind, Weighed<'a>>,
    /// The trouble of others that this one explains.
    pub support: f32,
    pub explained_by: Option<String>,
}

impl Candidate<'_> {
    pub fn strongest(&self, families: &[Family]) -> f32 {
        self.clues.values().filter(|clue| families.contains(&clue.family())).map(|clue| clue.weight).fold(0.0, f32::max)
    }

    pub fn own_score(&self) -> f32 {
        use Family::*;
        let mut families = [Death, Resource, Failing, Slow, Background].map(|family| self.strongest(&[family]));
        families.sort_by(|a, b| b.total_cmp(a));
        let trouble = families[0] + 0.3 * families[1] + 0.1 * families[2];
        // A change alone is weak, but a change on something in trouble is the likeliest story there is.
        let changed = self.strongest(&[Changed]);
        trouble * (1.0 + changed / 2.0) + changed
    }
}

/// Replicas of a service are one candidate, while a host's processes and mount points are each their own.
pub fn identity(target: &Target) -> Target {
    target.service.as_deref().map_or_else(|| target.clone(), Target::service)
}

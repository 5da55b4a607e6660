//! What each kind of signal says about being the cause, and how much a link to the alert is worth.

use super::map::Link;
use crate::domain::{Kind, Mechanism};

/// The raw score from which a suspect is named, and the one that is shown as a half.
pub(super) const NAMED: f32 = 2.1;
const HALF: f32 = 3.0;
/// The shown score from which a suspect is named.
pub const STANDS_OUT: f32 = NAMED / (NAMED + HALF);

/// Kinds in one family tell the same story, so they don't add up.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Family {
    /// A state that is wrong in itself: a check that holds, a known log line, a surge.
    Broken,
    Death,
    Resource,
    Failing,
    Slow,
    Changed,
    Background,
}

pub struct Nature {
    pub family: Family,
    pub weight: f32,
}

pub const BROKEN: Nature = Nature { family: Family::Broken, weight: 1.5 };
pub const CHANGED: Nature = Nature { family: Family::Changed, weight: 0.4 };

pub fn of_kind(kind: Kind) -> Nature {
    let (family, weight) = match kind {
        Kind::Surge => return BROKEN,
        Kind::Change | Kind::Rollout => return CHANGED,
        Kind::Oom => (Family::Death, 1.6),
        Kind::Down => (Family::Death, 1.4),
        Kind::Restart | Kind::Vanished => (Family::Death, 1.0),
        Kind::Cpu | Kind::Memory | Kind::DiskSpace => (Family::Resource, 1.4),
        Kind::DiskIo | Kind::Saturation => (Family::Resource, 1.0),
        Kind::Errors | Kind::Success => (Family::Failing, 0.9),
        Kind::Logs => (Family::Failing, 1.0),
        Kind::FailedSpan => (Family::Failing, 1.3),
        Kind::Latency => (Family::Slow, 1.0),
        Kind::SelfTime => (Family::Slow, 1.2),
        Kind::ClientLatency => (Family::Slow, 0.2),
        Kind::Appeared => (Family::Changed, 0.3),
        Kind::Other | Kind::NewLogs | Kind::StoppedLogs => (Family::Background, 0.4),
        Kind::Traffic | Kind::Network => (Family::Background, 0.2),
    };
    Nature { family, weight }
}

/// The mechanism that a kind of signal implies when nothing names one.
pub fn implied_by(kind: Kind) -> Option<Mechanism> {
    Some(match kind {
        Kind::Oom => Mechanism::OutOfMemory,
        Kind::Down | Kind::Vanished => Mechanism::Down,
        Kind::Restart => Mechanism::Restart,
        Kind::Cpu => Mechanism::Cpu,
        Kind::Memory => Mechanism::MemoryGrowth,
        Kind::DiskSpace => Mechanism::DiskFull,
        Kind::DiskIo => Mechanism::DiskIo,
        Kind::Latency | Kind::SelfTime | Kind::ClientLatency => Mechanism::Slow,
        Kind::Change | Kind::Rollout => Mechanism::BadChange,
        Kind::Surge => Mechanism::TrafficSurge,
        _ => return None,
    })
}

/// Whether it tells that something fails, and leaves open why.
pub fn is_an_outcome(mechanism: Mechanism) -> bool {
    use Mechanism::*;
    matches!(mechanism, Probe | NoReplicas | JobFailed | CrashLoop | Backlog | Slow)
}

/// How likely a candidate is to bear on the alert at all.
pub fn relevance(link: Link) -> f32 {
    match link {
        Link::Path | Link::Host | Link::Possible => 1.0,
        Link::SharedHost => 0.7,
        Link::Caller | Link::Unrelated => 0.6,
        Link::OtherNamespace => 0.35,
        Link::OtherCluster => 0.0,
    }
}

pub fn hundredths(value: f32) -> f64 {
    (f64::from(value) * 100.0).round() / 100.0
}

/// A raw score as 0 to 1.
pub fn shown(score: f32) -> f64 {
    hundredths(score / (score + HALF))
}

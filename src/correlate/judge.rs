//! Whether the first suspect is named, and how sure that is.

use super::{
    candidate::{Candidate, Weighed},
    map::Link,
    weights::{self, Family, NAMED},
};
use crate::domain::{Kind, Target};

/// The weight of the evidence on which a suspect is named without a link.
const NAMED_WITHOUT_LINK: f32 = 2.5;
/// On the alert's path, this score is enough for a suspect that leads by this much.
const NAMED_ALONE: f32 = 1.8;
const ALONE: f32 = 0.6;
/// The confidence of a tie, what a clear lead adds, and the most that a ranking can know.
const TIED: f32 = 0.6;
const CLEAR_LEAD: f32 = 0.6;
const SUREST: f32 = 0.9;
/// The most where nothing links the suspect to the alert: if a call was inferred, if both went wrong together,
/// and otherwise.
const INFERRED: f32 = 0.7;
const COINCIDING: f32 = 0.65;
const UNLINKED: f32 = 0.45;
/// Below the threshold: for each point of raw score, and for a clear lead.
const WEAK: f32 = 0.15;
const WEAK_LEAD: f32 = 0.2;
const WEAKEST_NAMED: f32 = 0.4;

pub struct Scored<'a> {
    pub entity: Target,
    pub candidate: Candidate<'a>,
    pub link: Link,
    pub is_unlinked: bool,
    pub score: f32,
}

pub struct Judgement<'a> {
    pub is_named: bool,
    /// The chance that the first suspect is the cause.
    pub confidence: f32,
    /// What explains the alert, with nobody to blame.
    pub notice: Option<Scored<'a>>,
}

/// What is known of the alert, beside its suspects.
pub struct Circumstances {
    /// Whether the alert's own trouble has a beginning, which a suspect's can coincide with.
    pub is_dated: bool,
    /// Whether it would have fired with time alone, as on the age of a backup.
    pub is_by_the_clock: bool,

    /// Whether only an inferred call leads to the first suspect.
    pub is_inferred: bool,
}

impl Circumstances {
    /// The most confidence that a suspect's link allows, or `None` if it can't be named.
    fn ceiling(&self, Scored { candidate, link, .. }: &Scored<'_>) -> Option<f32> {
        let load = candidate.clues.iter().filter(|clue| clue.kind() == Kind::Cpu).map(|clue| clue.weight);
        match link {
            Link::Path if self.is_inferred => Some(INFERRED),
            Link::Path | Link::Host => Some(SUREST),
            _ if self.is_by_the_clock => None,
            Link::Possible | Link::SharedHost | Link::Caller if self.is_dated => Some(COINCIDING),
            _ => (load.fold(candidate.hard_evidence(), f32::max) >= NAMED_WITHOUT_LINK).then_some(UNLINKED),
        }
    }

    pub fn judge<'a>(&self, scored: &[Scored<'_>], notice: Option<Weighed<'a>>) -> Judgement<'a> {
        let [first, second] = [0, 1].map(|place| scored.get(place).map_or(0.0, |it| it.score));
        let lead = if first > 0.0 { 1.0 - second / first } else { 0.0 };
        let ceiling = scored.first().and_then(|suspect| match suspect.link {
            _ if first >= NAMED => self.ceiling(suspect),
            Link::Path if first >= NAMED_ALONE && lead >= ALONE => Some(TIED),
            _ => None,
        });
        // A disk that is only nearly full may still have somebody filling it.
        let has_a_culprit = |notice: &Weighed<'_>| {
            ceiling.is_some() && weights::of_kind(notice.kind()).family == Family::Resource && scored[0].link.is_known()
        };
        let notice = notice.filter(|notice| !has_a_culprit(notice)).map(|notice| Scored {
            entity: notice.entity.clone(),
            link: Link::Path,
            is_unlinked: false,
            score: notice.weight,
            candidate: Candidate { clues: vec![notice], ..Candidate::default() },
        });
        match ceiling.filter(|_| notice.is_none()) {
            Some(most) => Judgement { is_named: true, confidence: (TIED + CLEAR_LEAD * lead).min(most), notice },
            None => {
                Judgement { is_named: false, confidence: (WEAK * first + WEAK_LEAD * lead).min(WEAKEST_NAMED), notice }
            }
        }
    }
}

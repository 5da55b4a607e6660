//! A candidate as a report shows it: which of its clues lead, and what they say of the mechanism.

use super::{
    candidate::Weighed,
    judge::Scored,
    map::Map,
    tracks::chart_samples,
    weights::{self, Family},
};
use crate::domain::{Chart, Kind, Mechanism, Suspect};

const MOST_SIGNALS: usize = 5;
/// As parts of the strongest clue's weight: from which a clue of each sort leads, and from which any is shown.
const FAULT_LEADS: f32 = 0.3;
const RESOURCE_LEADS: f32 = 0.6;
const SHOWN: f32 = 0.2;
/// From this weight on, a change is part of the story.
const TIMELY_CHANGE: f32 = 0.6;

/// How much a clue explains. Lower leads.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
enum Standing {
    Check,
    KnownLine,
    /// That it is down, which a line may say more about.
    Silence,
    /// Between a resource and the slowness that it brings, the resource is the news.
    Resource,
    Exception,
    Outcome,
    Change,
    Other,
}

fn standing(clue: &Weighed<'_>, strongest: f32, raises: bool) -> Standing {
    let part = clue.weight / strongest;
    match (clue.family, clue.mechanism()) {
        (Family::Changed, _) if clue.weight >= TIMELY_CHANGE => Standing::Change,
        _ if part < FAULT_LEADS => Standing::Other,
        (Family::Broken, _)
            if clue.kind() == Kind::Logs && clue.clue.signal.says.is_none() && part < RESOURCE_LEADS =>
        {
            Standing::Outcome
        }
        (Family::Broken, _) if clue.kind() == Kind::Logs => Standing::KnownLine,
        (Family::Broken, Some(mechanism)) if weights::is_an_outcome(mechanism) => Standing::Outcome,
        (Family::Broken, Some(Mechanism::Down)) => Standing::Silence,
        (Family::Broken, _) => Standing::Check,
        (Family::Death, _) if clue.kind() == Kind::Restart && raises => Standing::Change,
        (Family::Death | Family::Resource, _) if part >= RESOURCE_LEADS && clue.kind() != Kind::Saturation => {
            Standing::Resource
        }
        (_, Some(Mechanism::Exception | Mechanism::Network)) => Standing::Exception,
        (Family::Resource, _) | (_, Some(_)) if part >= RESOURCE_LEADS => Standing::Outcome,
        _ if part >= 1.0 => Standing::Outcome,
        _ => Standing::Other,
    }
}

pub fn describe(Scored { candidate, score, is_unlinked, .. }: Scored<'_>, map: &Map) -> Option<Suspect> {
    let mut clues = candidate.clues;
    clues.sort_by(|a, b| b.weight.total_cmp(&a.weight));
    let strongest = clues.first()?.weight;
    // What fails after a restart says more than the restart.
    let raises = clues
        .iter()
        .any(|clue| clue.mechanism() == Some(Mechanism::Exception) && clue.weight >= FAULT_LEADS * strongest);
    let standing = |clue: &Weighed<'_>| standing(clue, strongest, raises);
    clues.retain(|clue| clue.weight >= SHOWN * strongest || standing(clue) == Standing::Change);
    clues.sort_by_key(standing);
    let lead = clues.first()?;
    let is_after_a_change = clues.iter().any(|clue| standing(clue) == Standing::Change && clue.kind().is_change());
    let blames_the_change = is_after_a_change && lead.family != Family::Broken;
    // A check may hold only once its state has lasted.
    let tells_the_same =
        |clue: &&Weighed<'_>| lead.family == Family::Broken && clue.mechanism() == lead.mechanism() && !clue.is_undated;
    let chart = clues.iter().find_map(|clue| clue.track);
    // A caller's view names no replica, and an entity's own clue may.
    let own = clues.iter().find(|clue| clue.clue.caller.is_none()).unwrap_or(lead);
    Some(Suspect {
        target: own.clue.target.clone(),
        score: weights::shown(score),
        onset: clues
            .iter()
            .filter(tells_the_same)
            .map(|clue| clue.clue.signal.onset)
            .fold(lead.clue.signal.onset, Ord::min),
        explained_by: candidate.explained_by.map(|cause| map.label(&cause)),
        chart: chart.map(|track| Chart {
            name: track.name.to_string(),
            unit: track.unit,
            samples: chart_samples(&track.points),
        }),
        mechanism: blames_the_change
            .then_some(Mechanism::BadChange)
            .or(lead.mechanism())
            .or(weights::implied_by(lead.kind())),
        unlinked: is_unlinked,
        signals: clues.into_iter().take(MOST_SIGNALS).map(|clue| clue.clue.signal).collect(),
    })
}

//! A scene in, suspects out. Pure: no I/O and no clock.
//!
//! Each reading is boiled down to [`Observations`]: who was seen, and *clues* that something is wrong. The [`Map`] says
//! who is who, and every clue is hung on it. `rank` finds the onset that the clues agree on, takes from each candidate
//! what another explains, and orders what is left. docs/ranking.md gives the reasoning and the measured accuracy.

mod attribute;
mod candidate;
mod checks;
mod explain;
mod graph;
mod host_network;
mod judge;
mod kube;
pub mod lines;
mod logs;
mod map;
mod observations;
mod onset;
mod owner;
mod patterns;
mod presence;
mod rank;
mod rule;
mod screen;

mod shift;
mod states;
mod suspect;
mod topic;
mod traces;
mod tracks;
mod traffic;
mod units;
mod unseen_calls;
mod weights;

use std::sync::Arc;

pub use graph::Graph;
pub use map::{Map, Survey};
pub use observations::Observations;
pub use owner::CALL_LABELS;
pub use patterns::{Pattern, group_lines};
pub use rule::{Began, Rule};
pub use screen::{Screened, screen};
pub use shift::step_in;
pub use traces::{SelfTime, deepest_failures, self_times};
pub use tracks::{is_counter, is_named_as_counter, rates};
pub use weights::{STANDS_OUT, is_an_outcome};

use crate::{
    domain::{Correlation, Coverage, Gap, Signal, Target, Time, Window},
    knowledge::Knowledge,
    scene::{Question, Scene},
};

#[derive(Debug, Clone)]
struct Clue {
    target: Target,
    signal: Signal,
    /// About 1 at the edge of noise, and 3 or more for a plain fault.
    strength: f32,
    /// When it was last seen to hold. `None` for an event, which does not pass.
    held_until: Option<Time>,
    /// Whose view it is, if not the target's own.
    caller: Option<Target>,
}

impl Clue {
    fn event(target: Target, signal: Signal, strength: f32) -> Self {
        Self { target, signal, strength, held_until: None, caller: None }
    }
}

pub fn diagnose(scene: &Scene, knowledge: &Knowledge) -> Correlation {
    let Question { window, names, .. } = &scene.question;
    let observe = |reading: &Arc<_>| Arc::new(Observations::of(reading, window.end, names, knowledge));
    conclude(&scene.question, &scene.readings.iter().map(observe).collect::<Vec<_>>(), knowledge)
}

/// The second half of [`diagnose`], for readings that are boiled down already.
pub fn conclude(question: &Question, observed: &[Arc<Observations>], knowledge: &Knowledge) -> Correlation {
    let rule = question.alert.expr.as_deref().map(Rule::parse);
    let firing = rule.as_ref().map(|rule| rule.firing(question));
    let map = Map::draw(question, observed, knowledge);
    let began = firing.as_ref().and_then(|firing| firing.since);
    let ranked = rank::Inquiry { question, observed, knowledge, map: &map, rule: rule.as_ref(), began }.rank();

    let origins = || observed.iter().map(|observations| &observations.origin);
    let start = origins().map(|origin| origin.window.start).next().unwrap_or(question.window.start);
    let gap = |origin: &observations::Origin| {
        Some(Gap { source: origin.source.clone(), detail: origin.gap.clone()?, partial: !origin.is_empty })
    };
    let coverage = origins().fold(Coverage::default(), |all, origin| all.with(&origin.coverage));
    let has_seen_all = coverage.left_out == 0 && origins().any(|origin| !origin.is_empty);
    Correlation {
        examined: Some(Window { start, ..question.window }),
        firing: firing.filter(|_| question.symptom.is_some() || coverage.series > 0),
        sources: origins().map(|origin| origin.source.clone()).collect(),
        gaps: origins().filter_map(gap).collect(),
        unknown_service: has_seen_all && question.symptom.is_none() && map.lacks_the_alerts_service(),
        coverage,
        ..ranked
    }
}

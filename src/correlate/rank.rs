//! From clues to ordered suspects.

use std::{collections::BTreeSet, sync::Arc, time::Duration};

use super::{
    Graph, Map, Observations, Rule,
    attribute::Scales,
    candidate::{Candidate, Candidates, Weighed},
    explain, host_network,
    judge::{Circumstances, Scored},
    map::{Link, Links},
    onset::{Ballot, Timing},
    shift, suspect, topic,
    tracks::Track,
    unseen_calls,
    weights::{self, CHANGED, Family},
};
use crate::{
    domain::{Correlation, Edge, Kind, Target, Time},
    knowledge::Knowledge,
    scene::Question,
};

const SUSPECTS: usize = 8;
const CHANGES: usize = 20;
/// Calls are shown towards so many suspects, and from so many of the first one's callers.
const WITH_CALLS: usize = 4;
/// In seconds.
const LEAST_BLUR: f32 = 30.0;
const TOGETHER: f32 = 5.0;
const GAPS_MEASURED: usize = 4;
/// Raw scores: of a suspect that is listed at all, and of a symptom that counts.
const LISTED: f32 = 0.1;
const SYMPTOM: f32 = 1.0;

/// That the alerting service is slow or failing is the alert itself, and no news.
const THE_ALERT_ITSELF: f32 = 0.75;
/// For a service with no link to the alert, whose only trouble is a queue or a pool of its own.
const KEEPS_TO_ITSELF: f32 = 0.3;
const ROUTINE: f32 = 0.25;

pub struct Inquiry<'a> {
    pub question: &'a Question,
    pub observed: &'a [Arc<Observations>],
    pub knowledge: &'a Knowledge,
    pub map: &'a Map,
    pub rule: Option<&'a Rule>,
    /// When the alert's own series crossed its threshold.
    pub began: Option<Time>,
}

/// The subject's own errors and slowness.
fn symptoms<'a, 'b>(clues: &'b [Weighed<'a>], links: &Links<'_>) -> Vec<&'b Weighed<'a>> {
    let is_symptom =
        |clue: &&Weighed<'_>| matches!(clue.family, Family::Failing | Family::Slow) && clue.weight >= SYMPTOM;
    clues.iter().filter(|clue| Some(&clue.entity) == links.subject()).filter(is_symptom).collect()
}

impl Inquiry<'_> {
    pub(super) fn tracks(&self) -> impl Iterator<Item = (&Observations, &Track)> {
        self.observed.iter().flat_map(|from| from.tracks.iter().map(move |track| (&**from, track)))
    }

    /// The usual seconds between samples.
    fn sampling(&self) -> f32 {
        let gap = |track: &Track| {
            track.points.windows(2).rev().take(GAPS_MEASURED).map(|pair| pair[1].0.saturating_sub(pair[0].0)).min()
        };
        shift::median(self.tracks().filter_map(|(_, track)| gap(track)).map(|gap| gap as f32))
    }

    /// An alert on an average outlasts its symptom by up to the rule's range.
    fn ongoing_at(&self, symptoms: &[&Weighed<'_>]) -> Time {
        let (fired_at, range) = (self.question.fired_at, self.rule.map(|rule| rule.range).unwrap_or_default());
        let last_seen = symptoms.iter().map(|clue| clue.clue.held_until.unwrap_or(fired_at)).max();
        last_seen
            .map_or(fired_at - range / 2, |seen| seen.clamp(fired_at - range, fired_at))
            .min(self.question.window.end)
    }

    /// The entities that measure their own latency.
    fn timing_themselves(&self) -> BTreeSet<Target> {
        let own = self.tracks().filter(|(_, track)| track.gauge.kind == Kind::Latency && !track.owner.is_callers_view);
        let targets: BTreeSet<_> = own.map(|(from, track)| from.placed(&track.owner.target)).collect();
        targets.iter().map(|target| self.map.entity(target)).collect()
    }

    fn candidates<'a>(&self, clues: Vec<Weighed<'a>>, timing: Timing, is_routine: bool) -> Candidates<'a> {
        let changes = clues.iter().filter(|clue| clue.kind().is_change());
        let changes: Vec<_> = changes.map(|change| (change.entity.clone(), change.clue.signal.onset)).collect();
        let around = Duration::from_secs_f32(2.0 * timing.blur);
        let mut candidates = Candidates::new();
        for mut clue in clues {
            let at = clue.clue.signal.onset;
            let is_near = |(entity, changed): &(Target, Time)| {
                *entity == clue.entity && at.since(*changed).max(changed.since(at)) <= around
            };
            // A deploy restarts its service, and that alone is no trouble.
            let has_passed =
                clue.clue.held_until.is_none_or(|until| until < timing.ongoing_at && until.since(at) <= around);
            if (clue.kind() == Kind::Down || clue.kind() == Kind::Restart && clue.clue.signal.after.is_none())
                && clue.family == Family::Death
                && has_passed
                && changes.iter().any(is_near)
            {
                clue.take_nature(&CHANGED);
                clue.weight /= 2.0;
            }
            clue.weight *= timing.fit(&clue)
                * if !is_routine && clue.track.is_some_and(|track| track.is_routine) { ROUTINE } else { 1.0 };
            candidates.entry(clue.entity.clone()).or_default().add(clue);
        }
        candidates
    }

    fn explain(&self, candidates: &mut Candidates<'_>, graph: &Graph<Target>, subject: Option<&Target>) {
        explain::by_network(candidates, &self.timing_themselves());
        explain::by_surges(candidates, graph);
        explain::by_dependencies(candidates, graph);
        explain::by_neighbours(candidates, self.map);
        explain::by_tenants(candidates);
        let alerting = subject
            .and_then(|subject| candidates.get_mut(subject))
            .into_iter()
            .flat_map(|candidate| &mut candidate.clues);
        let measured = alerting.filter(|clue| {
            clue.family != Family::Broken && matches!(clue.kind(), Kind::Latency | Kind::Errors | Kind::Success)
        });
        measured.for_each(|clue| clue.weight *= THE_ALERT_ITSELF);
    }

    fn score<'a>(&self, candidates: Candidates<'a>, links: &Links<'_>) -> Vec<Scored<'a>> {
        let score = |(entity, candidate): (Target, Candidate<'a>)| {
            let link = links.of(&entity);
            let reaches_out = |clue: &Weighed<'_>| {
                clue.weight >= SYMPTOM
                    && !matches!(clue.family, Family::Changed | Family::Background)
                    && (clue.kind() != Kind::Saturation || clue.family == Family::Broken)
            };
            let relevance = match link {
                Link::Possible if !links.has_subject() => 1.0,
                Link::Possible | Link::Unrelated if !candidate.clues.iter().any(reaches_out) => KEEPS_TO_ITSELF,
                link => weights::relevance(link),
            };
            Scored {
                score: candidate.score(self.map.is_observed(&entity)) * relevance,
                is_unlinked: !link.is_known() && links.has_subject(),
                entity,
                candidate,
                link,
            }
        };
        let mut scored: Vec<_> = candidates.into_iter().map(score).filter(|it| it.score >= LISTED).collect();
        scored.sort_by(|a, b| b.score.total_cmp(&a.score));
        scored.truncate(SUSPECTS);
        scored
    }

    /// The calls that lead to the first suspects, from the alert's service and from their direct callers.
    fn affected_calls(&self, graph: &Graph<Target>, subject: Option<&Target>, scored: &[Scored<'_>]) -> Vec<Edge> {
        let from_alert = scored
            .iter()
            .take(WITH_CALLS)
            .zip(std::iter::repeat(subject))
            .flat_map(|(to, from)| from.map(|from| graph.path(from, &to.entity)))
            .flatten();
        let callers = scored
            .first()
            .into_iter()
            .flat_map(|first| graph.callers(&first.entity).map(|caller| (caller, &first.entity)));
        let mut edges = Vec::new();
        for (caller, callee) in from_alert.chain(callers.take(WITH_CALLS)) {
            let edge = (self.map.label(caller), self.map.label(callee));
            edges.extend((!edges.contains(&edge)).then_some(edge));
        }
        edges
    }
}

impl<'a> Inquiry<'a> {
    /// Adds the calls that only the clues show. Returns the links as they were without them.
    fn infer_calls(&self, clues: &[Weighed<'a>], graph: &mut Graph<Target>) -> Links<'a> {
        let (known, together) = (self.map.links(graph), Duration::from_secs_f32(TOGETHER + 2.0 * self.sampling()));
        unseen_calls::infer(clues, self.map, &known, together)
            .into_iter()
            .for_each(|(caller, callee)| graph.add(caller, callee));
        known
    }

    /// Finds the onset, and adds what a second look from there shows.
    fn date(&self, scales: &Scales<'a>, clues: &mut Vec<Weighed<'a>>, links: &Links<'_>) -> (Option<Time>, Timing) {
        let (step, fired_at) = (self.sampling(), self.question.fired_at);
        let blur = step.max(LEAST_BLUR);
        let onset = Ballot { links, fired_at, began: self.began, blur }.onset(clues.iter());
        clues.extend(
            onset
                .into_iter()
                .flat_map(|onset| scales.clues_from(onset, onset - Duration::from_secs_f32(step.max(1.0)))),
        );
        let ongoing_at = self.ongoing_at(&symptoms(clues, links));
        (onset, Timing { onset: onset.or(self.began).unwrap_or(fired_at), ongoing_at, blur })
    }

    pub fn rank(&'a self) -> Correlation {
        let (map, scales, mut graph) = (self.map, Scales::new(self), self.map.graph.clone());
        let mut clues = scales.own_clues();
        let states = self.states(&scales, &clues, &mut graph);
        let surges = self.surges(&scales, &clues);
        clues.extend(states.faults.into_iter().chain(surges));
        let known = self.infer_calls(&clues, &mut graph);
        let links = map.links(&graph);
        let (onset, timing) = self.date(&scales, &mut clues, &links);
        let symptoms = symptoms(&clues, &links);
        let is_routine = symptoms.iter().any(|clue| clue.track.is_some_and(|track| track.is_routine));
        let is_dated = self.began.is_some() || !symptoms.is_empty() || !links.has_subject();

        let mut candidates = self.candidates(clues, timing, is_routine);
        host_network::explain(self, &mut candidates, &mut graph);
        let links = map.links(&graph);
        self.explain(&mut candidates, &graph, links.subject());
        let scored = self.score(candidates, &links);
        let circumstances = Circumstances {
            is_dated,
            is_by_the_clock: topic::is_about_age(&self.question.alert, self.rule),

            is_inferred: scored.first().is_some_and(|first| known.of(&first.entity) != Link::Path),
        };
        let judgement = circumstances.judge(&scored, states.notice);
        Correlation {
            stands_out: judgement.is_named,
            suspect_confidence: weights::hundredths(judgement.confidence),
            notice: judgement.notice.and_then(|notice| suspect::describe(notice, map)),
            onset: onset.filter(|_| judgement.is_named),
            changes: self.question.changes.iter().take(CHANGES).cloned().collect(),
            edges: self.affected_calls(&graph, links.subject(), &scored),
            suspects: scored.into_iter().filter_map(|it| suspect::describe(it, map)).collect(),
            ..Correlation::default()
        }
    }
}

//! From clues to ordered suspects.

use std::{collections::BTreeSet, sync::Arc, time::Duration};

use super::{
    Graph, Map, Observations, Rule,
    attribute::Scales,
    candidate::{Candidate, Candidates, Weighed},
    explain,
    map::{Link, Links},
    onset::{Ballot, Timing},
    shift, suspect,
    tracks::Track,
    weights::{self, CHANGED, Family, NAMED},
};
use crate::{
    domain::{Correlation, Edge, Kind, Suspect, Target, Time},
    knowledge::Knowledge,
    scene::Question,
};

const SUSPECTS: usize = 8;
const CHANGES: usize = 20;
/// Calls are shown towards so many suspects, and from so many of the first one's callers.
const WITH_CALLS: usize = 4;
/// In seconds.
const LEAST_BLUR: f32 = 30.0;
const GAPS_MEASURED: usize = 4;
/// Raw scores: of a suspect that is listed at all, of a symptom that counts, and of what is named without a link.
const LISTED: f32 = 0.1;
const SYMPTOM: f32 = 1.0;
const NAMED_WITHOUT_LINK: f32 = 3.5;
/// That the alerting service is slow or failing is the alert itself, and no news.
const THE_ALERT_ITSELF: f32 = 0.75;
const ROUTINE: f32 = 0.25;
/// The confidence of a tie, what a clear lead adds, and the most that a ranking can know.
const TIED: f32 = 0.6;
const CLEAR_LEAD: f32 = 0.6;
const SUREST: f32 = 0.9;
/// The most where nothing links the suspect to the alert: if both went wrong together, and otherwise.
const COINCIDING: f32 = 0.65;
const UNLINKED: f32 = 0.45;
/// Below the threshold: for each point of raw score, and for a clear lead.
const WEAK: f32 = 0.15;
const WEAK_LEAD: f32 = 0.2;
const WEAKEST_NAMED: f32 = 0.4;

pub struct Inquiry<'a> {
    pub question: &'a Question,
    pub observed: &'a [Arc<Observations>],
    pub knowledge: &'a Knowledge,
    pub map: &'a Map,
    pub rule: Option<&'a Rule>,
    /// When the alert's own series crossed its threshold.
    pub began: Option<Time>,
}

struct Scored<'a> {
    entity: Target,
    candidate: Candidate<'a>,
    link: Link,
    score: f32,
}

fn is_symptom(clue: &Weighed<'_>) -> bool {
    matches!(clue.family, Family::Failing | Family::Slow) && clue.weight >= SYMPTOM
}

impl Inquiry<'_> {
    fn tracks(&self) -> impl Iterator<Item = (&Observations, &Track)> {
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
        let changes = clues.iter().filter(|clue| matches!(clue.kind(), Kind::Change | Kind::Rollout));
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
            if matches!(clue.kind(), Kind::Restart | Kind::Down)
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
            let relevance = if link == Link::Possible && !links.has_subject() { 1.0 } else { weights::relevance(link) };
            Scored { score: candidate.score(self.map.is_observed(&entity)) * relevance, entity, candidate, link }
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

/// Whether the first suspect is named, and the chance that it is the cause.
fn judge(scored: &[Scored<'_>], coincides: bool) -> (bool, f32) {
    let Some(first) = scored.first() else { return (false, 0.0) };
    let lead = 1.0 - scored.get(1).map_or(0.0, |second| second.score) / first.score;
    let (needed, most) = match first.link {
        Link::Path | Link::Host => (NAMED, SUREST),
        Link::Possible | Link::SharedHost | Link::Caller if coincides => (NAMED, COINCIDING),
        _ => (NAMED_WITHOUT_LINK, UNLINKED),
    };
    match first.score >= needed {
        true => (true, (TIED + CLEAR_LEAD * lead).min(most)),
        false => (false, (WEAK * first.score + WEAK_LEAD * lead).min(WEAKEST_NAMED)),
    }
}

pub fn rank(inquiry: &Inquiry<'_>) -> Correlation {
    let Inquiry { question, map, began, .. } = *inquiry;
    let (scales, mut graph) = (Scales::new(inquiry), map.graph.clone());
    let mut clues = scales.own_clues();
    let states = inquiry.states(&scales, &clues, &mut graph);
    clues.extend(states.faults.into_iter().chain(inquiry.surges(&scales)));
    let links = map.links(&graph);
    let (subject, step) = (links.subject(), inquiry.sampling());
    let blur = step.max(LEAST_BLUR);
    let nearby =
        clues.iter().filter(|clue| !matches!(links.of(&clue.entity), Link::OtherCluster | Link::OtherNamespace));
    let onset = Ballot { subject, fired_at: question.fired_at, began, blur }.onset(nearby);
    if let Some(onset) = onset {
        clues.extend(scales.clues_from(onset, onset - Duration::from_secs_f32(step.max(1.0))));
    }

    let symptoms: Vec<_> = clues.iter().filter(|clue| Some(&clue.entity) == subject && is_symptom(clue)).collect();
    let is_routine = symptoms.iter().any(|clue| clue.track.is_some_and(|track| track.is_routine));
    let timing =
        Timing { onset: onset.or(began).unwrap_or(question.fired_at), ongoing_at: inquiry.ongoing_at(&symptoms), blur };
    // Without a sign of when the alert's own trouble began, any other trouble is as likely to be chance.
    let is_by_the_clock = inquiry.rule.is_some_and(|rule| rule.counts_time);
    let coincides = !is_by_the_clock && (began.is_some() || !symptoms.is_empty() || !links.has_subject());
    let mut candidates = inquiry.candidates(clues, timing, is_routine);
    inquiry.explain(&mut candidates, &graph, subject);
    let scored = inquiry.score(candidates, &links);

    let notice = states.notice.and_then(|notice| {
        let (weight, candidate) = (notice.weight, Candidate { clues: vec![notice], ..Candidate::default() });
        suspect::describe(candidate, weight, map)
    });
    let (is_named, confidence) = judge(&scored, coincides);
    let stands_out = is_named
        && notice.is_none()
        && !(is_by_the_clock && scored.first().is_some_and(|first| !first.link.is_known()));
    let edges = inquiry.affected_calls(&graph, subject, &scored);
    let describe = |it: Scored<'_>| {
        Some(Suspect {
            unlinked: !it.link.is_known() && links.has_subject(),
            ..suspect::describe(it.candidate, it.score, map)?
        })
    };
    Correlation {
        stands_out,
        suspect_confidence: weights::hundredths(if stands_out { confidence } else { confidence.min(WEAKEST_NAMED) }),
        onset: onset.filter(|_| stands_out),
        changes: question.changes.iter().take(CHANGES).cloned().collect(),
        suspects: scored.into_iter().filter_map(describe).collect(),
        edges,
        notice,
        ..Correlation::default()
    }
}

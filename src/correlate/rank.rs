//! From clues to ordered suspects.

use std::{collections::BTreeMap, time::Duration};

use super::{
    Clue, Graph, Observations,
    candidate::{Candidate, Family, Weighed, identity, nature},
    explain::{explain_by_dependencies, explain_by_tenants, share_with_callees, share_with_named_dependencies},
    knowledge::Rows,
    onset::{Timing, find_onset},
    shift,
    tracks::{Track, chart_samples},
};
use crate::domain::{Alert, Change, Chart, Correlation, Edge, Kind, Signal, Suspect, Target, Time, Unit, text};

const SUSPECTS: usize = 8;

pub struct Question<'a> {
    pub alert: &'a Alert,
    pub fired_at: Time,
    /// From the settings.
    pub edges: &'a [Edge],
    pub changes: &'a [Change],
}

/// Below 1 for a service that is hardly called: its latency and errors are mostly chance, and move no alert.
fn busyness<'a>(tracks: &[&'a Track]) -> BTreeMap<&'a str, f32> {
    let mut traffic: BTreeMap<&str, BTreeMap<&str, f32>> = BTreeMap::new();
    for track in tracks.iter().filter(|track| track.meaning.kind == Kind::Traffic && !track.points.is_empty()) {
        let Some(service) = &track.target.service else { continue };
        let mean = track.points.iter().map(|point| point.1).sum::<f32>() / track.points.len() as f32;
        *traffic.entry(&track.name).or_default().entry(service).or_default() += mean;
    }
    let traffic = traffic.into_values().max_by_key(BTreeMap::len).unwrap_or_default();
    let busy = shift::quantile(&mut traffic.values().copied().collect::<Vec<_>>(), 0.9);
    let factor = |calls: f32| 1.0 - 0.6 / (1.0 + calls.max(0.0) / (0.05 * busy));
    traffic.into_iter().filter(|_| busy > 0.0).map(|(service, calls)| (service, factor(calls))).collect()
}

/// How likely a candidate is to bear on this alert at all.
fn relevance(alert: &Alert, graph: &Graph<'_>) -> impl Fn(&Target, &Candidate<'_>) -> f32 {
    let service = alert.service.as_deref().unwrap_or_default();
    let dependencies: Vec<_> =
        graph.dependencies(service, usize::MAX).iter().map(|reached| reached.service.to_owned()).collect();
    let known: Vec<_> = graph.services().into_iter().map(String::from).collect();
    move |target, candidate| {
        let on_host = |clue: &Weighed<'_>| alert.device_id.is_some() && clue.clue.target.device_id == alert.device_id;
        match &target.service {
            Some(name) if name == service || dependencies.contains(name) => 1.0,
            Some(name) if !dependencies.is_empty() && known.binary_search(name).is_ok() => 0.6,
            _ if candidate.clues.values().any(on_host) => 1.0,
            _ if alert.device_id.is_some() || !dependencies.is_empty() => 0.7,
            _ => 1.0,
        }
    }
}

/// The resource that an alert is about, if its expression or its name says so.
fn resource_of(alert: &Alert) -> Option<Kind> {
    let name = alert.rule.to_lowercase();
    let named = [("cpu", Kind::Cpu), ("mem", Kind::Memory), ("space", Kind::DiskSpace), ("disk", Kind::DiskIo)];
    let metrics = alert
        .expr
        .iter()
        .flat_map(|expr| expr.split(|c: char| !c.is_alphanumeric() && c != '_'))
        .filter(|word| word.contains('_'));
    let measured =
        metrics.take(20).filter_map(|metric| Rows::of(metric).meaning(&Default::default())).map(|meaning| meaning.kind);
    let named = named.into_iter().filter(|(word, _)| name.contains(word)).map(|(_, kind)| kind);
    named.chain(measured).find(|kind| nature(*kind).0 == Family::Resource)
}

fn change_clue(change: &Change) -> Clue {
    let quote = Some(text::line(&change.summary, 200));
    let signal = Signal {
        kind: Kind::Change,
        name: String::new(),
        before: None,
        after: None,
        unit: Unit::None,
        onset: change.at,
        quote,
    };
    Clue { target: Target::service(&change.service), signal, strength: 4.0 }
}

fn suspect(candidate: Candidate<'_>, score: f32) -> Option<Suspect> {
    let mut clues: Vec<_> = candidate.clues.into_values().collect();
    clues.sort_by(|a, b| b.weight.total_cmp(&a.weight));
    // Between a resource and the slowness that it brings, the resource is the news.
    let strongest = clues.first()?.weight;
    let is_cause = |clue: &Weighed<'_>| {
        matches!(clue.family(), Family::Death | Family::Resource) && clue.weight >= 0.6 * strongest
    };
    clues.sort_by_key(|clue| !is_cause(clue));
    let lead = clues.first()?;
    let chart = clues.iter().find_map(|clue| clue.track);
    let chart = chart.map(|track| Chart {
        name: track.name.to_string(),
        unit: track.unit,
        samples: chart_samples(&track.points),
    });
    let least = lead.weight / 5.0;
    Some(Suspect {
        target: lead.clue.target.clone(),
        score: hundredths(score / (score + 3.0)),
        onset: lead.clue.signal.onset,
        explained_by: candidate.explained_by,
        chart,
        signals: clues.into_iter().filter(|clue| clue.weight >= least).take(4).map(|clue| clue.clue.signal).collect(),
    })
}

fn hundredths(value: f32) -> f64 {
    (f64::from(value) * 100.0).round() / 100.0
}

/// The usual seconds between samples.
fn sampling(tracks: &[&Track]) -> f32 {
    let gap =
        |track: &&Track| track.points.windows(2).rev().take(4).map(|pair| pair[1].0.saturating_sub(pair[0].0)).min();
    shift::quantile(&mut tracks.iter().filter_map(gap).map(|gap| gap as f32).collect::<Vec<_>>(), 0.5)
}

pub fn rank(observed: &[&Observations], question: &Question<'_>) -> Correlation {
    let tracks: Vec<_> = observed.iter().flat_map(|observations| &observations.tracks).collect();
    let resource = resource_of(question.alert);
    let busyness = busyness(&tracks);
    let weigh = |clue: Clue, track: Option<_>| {
        let (family, weight) = nature(clue.signal.kind);
        let is_disk = |kind| matches!(kind, Kind::DiskIo | Kind::DiskSpace);
        let topical = match resource {
            Some(kind) if kind == clue.signal.kind || is_disk(kind) && is_disk(clue.signal.kind) => 1.3,
            Some(_) if family != Family::Death && family != Family::Changed => 0.6,
            _ => 1.0,
        };
        let is_measured_symptom = track.is_some() && matches!(family, Family::Failing | Family::Slow);
        let busy =
            clue.target.service.as_deref().and_then(|service| busyness.get(service)).filter(|_| is_measured_symptom);
        Weighed { weight: clue.strength * weight * topical * busy.unwrap_or(&1.0), clue, track }
    };
    let notable = |shift: &shift::Shift| shift.strength > 0.1;

    let mut clues: Vec<_> =
        tracks.iter().filter_map(|track| Some(weigh(track.clue(track.own.filter(notable)?), Some(*track)))).collect();
    let unmeasured =
        observed.iter().flat_map(|o| o.events.iter().cloned().chain(o.logs.own_clues()).chain(o.failures.clues(None)));
    clues.extend(unmeasured.chain(question.changes.iter().map(change_clue)).map(|clue| weigh(clue, None)));

    let step = sampling(&tracks);
    let blur = step.max(30.0);

    let onset = find_onset(&clues, question.alert, question.fired_at, blur);
    let timing = Timing { onset: onset.unwrap_or(question.fired_at), blur };
    if let Some(onset) = onset {
        // A weak signal gets a second look now that the moment is known.
        let mut scratch = Vec::new();
        for track in &tracks {
            let shift = shift::from(&track.points, onset.secs(), track.meaning, &mut scratch);
            let was_off_already = |shift: &shift::Shift| {
                track.own.is_some_and(|own| own.at < shift.at && own.strength > 0.8 * shift.strength)
            };
            clues.extend(
                shift
                    .filter(|shift| notable(shift) && !was_off_already(shift))
                    .map(|shift| weigh(track.clue(shift), Some(*track))),
            );
        }
        let since = onset - Duration::from_secs_f32(step.max(1.0));
        let counted = observed.iter().flat_map(|o| o.logs.clues_from(since).chain(o.failures.clues(Some(since))));
        clues.extend(counted.map(|clue| weigh(clue, None)));
    }

    let graph = Graph::new(question.edges.iter().chain(observed.iter().flat_map(|observations| &observations.edges)));
    share_with_named_dependencies(&mut clues, &graph);
    share_with_callees(&mut clues, &graph);

    let mut candidates: BTreeMap<Target, Candidate<'_>> = BTreeMap::new();
    for mut clue in clues {
        clue.weight *= timing.fit(&clue.clue.signal);
        let known = &mut candidates.entry(identity(&clue.clue.target)).or_default().clues;
        if known.get(&clue.clue.signal.kind).is_none_or(|best| clue.weight > best.weight) {
            known.insert(clue.clue.signal.kind, clue);
        }
    }
    explain_by_dependencies(&mut candidates, &graph);
    explain_by_tenants(&mut candidates);
    // That the alerting service is slow or failing is the alert itself, and no news.
    let alerting = question.alert.service.as_deref().and_then(|service| candidates.get_mut(&Target::service(service)));
    for clue in alerting.into_iter().flat_map(|candidate| candidate.clues.values_mut()) {
        if matches!(clue.clue.signal.kind, Kind::Latency | Kind::Errors | Kind::Success) {
            clue.weight *= 0.75;
        }
    }

    let relevance = relevance(question.alert, &graph);
    let score = |target: &Target, candidate: &Candidate<'_>| {
        let own = candidate.own_score();
        (own + (0.25 * candidate.support).min(0.8 * own)) * relevance(target, candidate)
    };
    let mut scored: Vec<_> =
        candidates.into_iter().map(|(target, candidate)| (score(&target, &candidate), candidate)).collect();
    scored.retain(|(score, _)| *score >= 0.1);
    scored.sort_by(|a, b| b.0.total_cmp(&a.0));
    let [first, second] = [0, 1].map(|place| scored.get(place).map_or(0.0, |(score, _)| *score));
    let suspects: Vec<_> =
        scored.into_iter().take(SUSPECTS).filter_map(|(score, candidate)| suspect(candidate, score)).collect();

    let stands_out = first >= 2.1;
    let lead = if first > 0.0 { 1.0 - second / first } else { 0.0 };
    Correlation {
        stands_out,
        suspect_confidence: hundredths(if stands_out {
            (0.6 + 0.6 * lead).min(0.9)
        } else {
            0.15 * first + 0.2 * lead
        }),
        onset: onset.filter(|_| stands_out),
        edges: affected_calls(&graph, question.alert, &suspects),
        changes: question.changes.iter().take(20).cloned().collect(),
        suspects,
        ..Correlation::default()
    }
}

/// The calls that lead to the first suspects, from the alert's service and from their direct callers.
fn affected_calls(graph: &Graph<'_>, alert: &Alert, suspects: &[Suspect]) -> Vec<Edge> {
    let services: Vec<_> = suspects.iter().take(4).filter_map(|suspect| suspect.target.service.as_deref()).collect();
    let mut edges: Vec<Edge> = Vec::new();
    let from_alert = services.iter().flat_map(|to| graph.path(alert.service.as_deref().unwrap_or_default(), to));
    let callers = services.iter().take(1).flat_map(|first| graph.dependents(first, 1)).take(4);
    for edge in from_alert.chain(callers.map(|reached| (reached.service.into(), reached.via.into()))) {
        if !edges.contains(&edge) {
            edges.push(edge);
        }
    }
    edges
}

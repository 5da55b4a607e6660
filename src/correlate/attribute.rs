//! Hangs each clue on the entity that it speaks of, with a first weight.

use std::collections::BTreeMap;

use super::{
    Clue, Observations,
    candidate::Weighed,
    checks::Finding,
    logs::Trend,
    map::Map,
    shift::{self, Shift},
    topic,
    tracks::Track,
    weights::{self, BROKEN, CHANGED, Family},
};
use crate::{
    correlate::rank::Inquiry,
    domain::{Change, Kind, Level, Signal, Target, Time, text},
    knowledge::{Explained, Role},
};

/// A shift below this is not worth a thought.
const NOTABLE: f32 = 0.1;
/// A second look finds nothing new where the series was this far off before the onset.
const OFF_ALREADY: f32 = 0.8;
const RECORDED_CHANGE: f32 = 4.0;
/// In characters.
const SUMMARY: usize = 200;
/// For the resource that the alert is about, and for other signs then.
const ON_TOPIC: f32 = 1.3;
const OFF_TOPIC: f32 = 0.6;
const A_GIVEN: f32 = 0.4;
/// What is left of the errors and latency of a service that is hardly called, and the part of a busy one's traffic at
/// which it has got half of the rest back.
const IDLE: f32 = 0.4;
const HARDLY_CALLED: f32 = 0.05;
const BUSY_QUANTILE: f32 = 0.9;
/// What is left of what a proxy reports of its backends, and of anything about a collector.
const PROXY: f32 = 0.4;
const OBSERVER: f32 = 0.3;
/// How a line that tells of another service is shared with it.
const NAMED_SHARE: f32 = 0.6;
const WRITERS_SHARE: f32 = 0.5;
/// A known line is never surer than a check.
const SUREST_LINE: f32 = 3.5;
const MERE_WARNING: f32 = 0.5;
/// A slow call that names its callee, and one that could have gone to any.
const NAMED_CALL: f32 = 0.9;
const UNNAMED_CALL: f32 = 0.5;

pub struct Scales<'a> {
    inquiry: &'a Inquiry<'a>,
    map: &'a Map,
    subject: Target,
    resource: Option<Kind>,
    busyness: BTreeMap<&'a str, f32>,
}

/// Below 1 for a service that is hardly called: its latency and errors are mostly chance, and move no alert.
fn busyness<'a>(tracks: impl Iterator<Item = &'a Track>) -> BTreeMap<&'a str, f32> {
    let mut traffic: BTreeMap<&str, BTreeMap<&str, f32>> = BTreeMap::new();
    for track in tracks.filter(|track| track.gauge.kind == Kind::Traffic) {
        let Some(service) = &track.owner.target.service else { continue };
        *traffic.entry(&track.name).or_default().entry(service).or_default() += track.mean(0, u32::MAX);
    }
    let traffic = traffic.into_values().max_by_key(BTreeMap::len).unwrap_or_default();
    let busy = shift::quantile(&mut traffic.values().copied().collect::<Vec<_>>(), BUSY_QUANTILE);
    let factor = |calls: f32| IDLE + (1.0 - IDLE) * shift::saturating(calls.max(0.0), HARDLY_CALLED * busy);
    traffic.into_iter().filter(|_| busy > 0.0).map(|(service, calls)| (service, factor(calls))).collect()
}

fn is_disk(kind: Kind) -> bool {
    matches!(kind, Kind::DiskIo | Kind::DiskSpace)
}

impl<'a> Scales<'a> {
    pub fn new(inquiry: &'a Inquiry<'a>) -> Self {
        let Inquiry { question, map, rule, knowledge, observed, .. } = *inquiry;
        Self {
            resource: topic::resource(&question.alert, rule, knowledge),
            busyness: busyness(observed.iter().flat_map(|it| &it.tracks)),
            subject: map.entity(&map.subject),
            inquiry,
            map,
        }
    }

    /// What the alert's topic and the entity's role leave of a clue.
    fn discount(&self, weighed: &Weighed<'_>) -> f32 {
        let (kind, family) = (weighed.kind(), weighed.family);
        let is_a_symptom = matches!(family, Family::Failing | Family::Slow);
        let topical = match self.resource {
            Some(resource) if resource == kind || is_disk(resource) && is_disk(kind) => ON_TOPIC,
            Some(_) if family != Family::Death && family != Family::Changed => OFF_TOPIC,
            _ => 1.0,
        };
        let role = match self.map.role(&weighed.entity) {
            Some(Role::Observer) if weighed.entity != self.subject => OBSERVER,
            Some(Role::Proxy) if is_a_symptom => PROXY,
            _ => 1.0,
        };
        // Any process that starts takes memory and opens files.
        let is_a_given = weighed.clue.signal.before == Some(0.0)
            && matches!(kind, Kind::Memory | Kind::Saturation)
            && weighed.track.is_some_and(|track| track.owner.target.cmd.is_some());
        let topical = if is_a_given && self.resource != Some(kind) { topical * A_GIVEN } else { topical };
        let measured = weighed.track.filter(|_| is_a_symptom).and_then(|track| track.owner.target.service.as_deref());
        topical * role * measured.and_then(|service| self.busyness.get(service)).unwrap_or(&1.0)
    }

    /// With the weight of its kind alone.
    fn place(&self, from: &Observations, mut clue: Clue, track: Option<&'a Track>) -> Weighed<'a> {
        let target = from.placed(&clue.target);
        clue.caller = clue.caller.map(|caller| self.map.entity(&from.placed(&caller)));
        clue.signal.seen_by = clue.caller.as_ref().map(|caller| self.map.label(caller));
        clue.target = if clue.caller.is_some() { self.map.callee(&target) } else { self.map.place(&target) };
        let nature = weights::of_kind(clue.signal.kind);
        let is_a_named_call = clue.caller.is_some() && nature.family == Family::Slow;
        let weight = clue.strength * if is_a_named_call { NAMED_CALL } else { nature.weight };
        Weighed {
            entity: self.map.entity(&clue.target),
            track,
            family: nature.family,
            weight,
            is_undated: false,
            is_shared: false,
            is_its_own: false,
            restates_the_alert: false,
            clue,
        }
    }

    fn finish(&self, mut weighed: Weighed<'a>) -> Weighed<'a> {
        weighed.weight *= self.discount(&weighed);
        weighed
    }

    pub fn weigh(&self, from: &Observations, clue: Clue, track: Option<&'a Track>) -> Weighed<'a> {
        self.finish(self.place(from, clue, track))
    }

    /// The same clue as another entity's, seen by its first.
    fn lend(&self, weighed: &Weighed<'a>, entity: Target, weight: f32) -> Weighed<'a> {
        let signal = Signal { seen_by: Some(self.map.label(&weighed.entity)), ..weighed.clue.signal.clone() };
        let clue = Clue { target: entity.clone(), signal, caller: Some(weighed.entity.clone()), ..weighed.clue };
        Weighed { clue, entity, weight, ..*weighed }
    }

    /// A slow network, or a dependency with no metrics, shows only in the latency of its callers' calls.
    fn shift(&self, from: &Observations, track: &'a Track, shift: Shift) -> Vec<Weighed<'a>> {
        let own = self.weigh(from, track.clue(shift), Some(track));
        let is_unnamed = own.kind() == Kind::ClientLatency && own.clue.caller.is_none();
        let callees = if is_unnamed { self.map.callees_measured_by(&track.name, &own.entity) } else { Vec::new() };
        let weight = UNNAMED_CALL * own.clue.strength / (callees.len() as f32).sqrt();
        let lent: Vec<_> = callees.into_iter().map(|callee| self.lend(&own, callee.clone(), weight)).collect();
        lent.into_iter().chain([own]).collect()
    }

    fn explain_line(weighed: &mut Weighed<'_>, explained: &Explained) {
        let (rule, signal) = (explained.rule(), &mut weighed.clue.signal);
        signal.says = rule.says.as_ref().and_then(|says| explained.blanks.words(says));
        signal.advice = explained.blanks.advice(&rule.actions);
        if rule.mechanism.is_some() {
            (signal.mechanism, weighed.clue.strength) = (rule.mechanism, weighed.clue.strength.min(SUREST_LINE));
            weighed.take_nature(&BROKEN);
        }
    }

    /// A line is about the system whose words it has, or else half about a service that it names.
    fn line(&self, from: &Observations, trend: &Trend, clue: Clue) -> Vec<Weighed<'a>> {
        let mut own = self.place(from, clue, None);
        if own.kind() != Kind::Logs {
            if own.clue.held_until.is_none() && own.kind() == Kind::NewLogs {
                own.take_nature(&CHANGED);
            }
            return vec![self.finish(own)];
        }
        let (blamed, explained) = self.map.blamed_by(trend, &own.entity).unzip();
        let other = blamed.or_else(|| self.map.named_in(&trend.said, &own.entity)).filter(|other| *other != own.entity);
        // A callee that turns a request down works as it should.
        let is_turned_down = explained.is_none() && other.is_some() && trend.is_turned_down();
        own.is_its_own = is_turned_down;
        let mut lent = other.filter(|_| !is_turned_down).map(|other| self.lend(&own, other, own.weight * NAMED_SHARE));
        if let Some(lent) = &mut lent {
            (own.weight, own.is_shared) = (own.weight * WRITERS_SHARE, true);
            // The exception is the writer's way of saying so.
            (own.clue.signal.mechanism, lent.clue.signal.mechanism) = (None, None);
        }
        if let Some(explained) = explained {
            let line = lent.as_mut().unwrap_or(&mut own);
            Self::explain_line(line, explained);
            line.weight *=
                if trend.level == Level::Warning && explained.rule().says.is_none() { MERE_WARNING } else { 1.0 };
        }
        lent.into_iter().chain([own]).map(|weighed| self.finish(weighed)).collect()
    }

    pub fn finding(&self, from: &Observations, finding: &Finding) -> Weighed<'a> {
        let mut weighed = Weighed { is_undated: finding.is_old, ..self.place(from, finding.clue.clone(), None) };
        weighed.take_nature(&BROKEN);
        self.finish(weighed)
    }

    fn change(&self, change: &Change) -> Weighed<'a> {
        let signal =
            Signal { quote: Some(text::line(&change.summary, SUMMARY)), ..Signal::new(Kind::Change, change.at) };
        self.weigh(
            &Observations::default(),
            Clue::event(Target::service(&change.service), signal, RECORDED_CHANGE),
            None,
        )
    }

    /// Every clue but the checks', each from the onset that suits it best.
    pub fn own_clues(&self) -> Vec<Weighed<'a>> {
        let mut clues: Vec<_> = self.inquiry.question.changes.iter().map(|change| self.change(change)).collect();
        for from in self.inquiry.observed {
            let shifts = from.tracks.iter().chain(&from.leaks).filter_map(|track| Some((track, track.own?)));
            let notable = shifts.filter(|(_, shift)| shift.strength > NOTABLE);
            clues.extend(notable.flat_map(|(track, shift)| self.shift(from, track, shift)));
            clues.extend(
                from.events.iter().cloned().chain(from.failures.clues(None)).map(|clue| self.weigh(from, clue, None)),
            );
            clues.extend(
                from.trends.iter().flat_map(|trend| trend.own_clues().flat_map(|clue| self.line(from, trend, clue))),
            );
        }
        clues
    }

    /// A weak signal gets a second look now that the moment is known. Lines and spans are counted from `since`.
    pub fn clues_from(&self, onset: Time, since: Time) -> Vec<Weighed<'a>> {
        let (mut clues, mut scratch) = (Vec::new(), Vec::new());
        for from in self.inquiry.observed {
            for track in &from.tracks {
                let was_off = |shift: &Shift| {
                    track.own.is_some_and(|own| own.at < shift.at && own.strength > OFF_ALREADY * shift.strength)
                };
                let shift = shift::from(&track.points, onset.secs(), track.gauge, &mut scratch);
                let news = shift.filter(|shift| shift.strength > NOTABLE && !was_off(shift));
                clues.extend(news.into_iter().flat_map(|shift| self.shift(from, track, shift)));
            }
            clues.extend(from.failures.clues(Some(since)).map(|clue| self.weigh(from, clue, None)));
            let lines = from.trends.iter().filter_map(|trend| Some((trend, trend.clue_from(since)?)));
            clues.extend(lines.flat_map(|(trend, clue)| self.line(from, trend, clue)));
        }
        clues
    }
}

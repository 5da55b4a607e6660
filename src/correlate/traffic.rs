//! Surges: a service gets several times its usual requests, and not because one of its callers does.

use std::collections::BTreeMap;

use super::{Observations, attribute::Scales, candidate::Weighed, logs, rank::Inquiry, shift::Shift, tracks::Track};
use crate::{
    domain::{Kind, Mechanism, Target, Time},
    knowledge::Role,
};

/// Times the usual requests.
const SURGE: f32 = 2.5;
const JUST_BEFORE: std::time::Duration = std::time::Duration::from_secs(300);
const CLEAR_SHIFT: f32 = 1.0;
const STRONGEST: f32 = 3.0;
/// What is left where the requests come from a service of our own, as retries do, or go to a database.
const FROM_WITHIN: f32 = 0.35;

struct Surge<'a> {
    from: &'a Observations,
    /// The series that grew the most, such as one route.
    track: &'a Track,
    shift: Shift,
    /// Of the whole service.
    times: f32,
}

impl<'a> Surge<'a> {
    /// Among the series of one metric of one service.
    fn among(from: &'a Observations, tracks: &[&'a Track]) -> Option<Self> {
        let risen =
            tracks.iter().filter_map(|track| Some((*track, track.own.filter(|shift| shift.strength >= CLEAR_SHIFT)?)));
        let (track, shift) = risen.max_by(|a, b| (a.1.after - a.1.before).total_cmp(&(b.1.after - b.1.before)))?;
        let total = |start, end| tracks.iter().map(|track| track.mean(start, end)).sum::<f32>();
        let (before, after) = (total(0, shift.at), total(shift.at, shift.until + 1));
        (before > 0.0 && after >= SURGE * before && shift.after > shift.before).then_some(Self {
            from,
            track,
            shift,
            times: after / before,
        })
    }
}

impl<'a> Inquiry<'a> {
    fn all_surges(&self) -> BTreeMap<Target, Surge<'a>> {
        let mut surges: BTreeMap<Target, Surge<'a>> = BTreeMap::new();
        for from in self.observed {
            let mut metrics: BTreeMap<(&Target, &str), Vec<&Track>> = BTreeMap::new();
            let served =
                from.tracks.iter().filter(|track| track.gauge.kind == Kind::Traffic && !track.owner.is_callers_view);
            served.for_each(|track| metrics.entry((&track.owner.target, &track.name)).or_default().push(track));
            let mut services: BTreeMap<(Target, &str), Vec<&Track>> = BTreeMap::new();
            for ((target, name), tracks) in metrics.into_iter().filter(|((target, _), _)| target.service.is_some()) {
                services.entry((self.map.entity(&from.placed(target)), name)).or_default().extend(tracks);
            }
            for (entity, surge) in
                services.into_iter().filter_map(|((entity, _), tracks)| Some((entity, Surge::among(from, &tracks)?)))
            {
                // The metric with more labels can say which route it is.
                if surges.get(&entity).is_none_or(|known| surge.track.details.len() > known.track.details.len()) {
                    surges.insert(entity, surge);
                }
            }
        }
        surges
    }

    fn client_of(&self, entity: &Target, since: Time) -> Option<String> {
        let is_in_front = |writer: &Target| writer == entity || self.map.role(writer) == Some(Role::Proxy);
        let lines = self.observed.iter().flat_map(|from| {
            from.trends.iter().filter(|trend| is_in_front(&self.map.entity(&from.placed(&trend.writer))))
        });
        logs::new_client(lines, since).map(|address| address.to_string())
    }

    pub(super) fn surges(&self, scales: &Scales<'a>, clues: &[Weighed<'a>]) -> Vec<Weighed<'a>> {
        let (surges, graph) = (self.all_surges(), &self.map.graph);
        let is_proxy = |entity: &Target| self.map.role(entity) == Some(Role::Proxy);
        let has_service_in_surge = surges.keys().any(|entity| !is_proxy(entity) && !self.map.is_store(entity));
        let weigh = |(entity, surge): (&Target, &Surge<'a>)| {
            let callers: Vec<_> = graph
                .callers(entity)
                .filter(|caller| !is_proxy(caller) && caller.service.as_ref().is_some_and(|name| !name.contains(':')))
                .collect();
            let is_passed_on = callers.iter().any(|caller| surges.contains_key(*caller));
            if is_passed_on || has_service_in_surge && (is_proxy(entity) || self.map.is_store(entity)) {
                return None;
            }
            let mut clue = surge.track.clue(surge.shift);
            // A caller that multiplies its calls just after it was changed is at fault itself.
            let was_just_changed = |caller: &&Target| {
                let is_before = |it: &Weighed<'_>| {
                    it.clue.signal.onset <= clue.signal.onset
                        && clue.signal.onset.since(it.clue.signal.onset) <= JUST_BEFORE
                };
                clues.iter().any(|it| it.entity == **caller && it.kind().is_change() && is_before(it))
            };
            let sender = callers.iter().copied().find(was_just_changed);
            let is_from_outside = sender.is_some() || callers.is_empty() && !self.map.is_store(entity);
            if let Some(sender) = sender {
                (clue.target, clue.signal.mechanism) = (sender.clone(), Some(Mechanism::BadChange));
                clue.signal.labels = [("callee".into(), self.map.label(entity))].into();
            }
            clue.strength = (1.0 + surge.times.ln()).min(STRONGEST) * if is_from_outside { 1.0 } else { FROM_WITHIN };
            (clue.signal.kind, clue.signal.title) = (Kind::Surge, None);
            clue.signal
                .labels
                .extend(self.client_of(entity, clue.signal.onset).map(|client| ("client".into(), client)));
            Some(scales.weigh(surge.from, clue, Some(surge.track)))
        };
        surges.iter().filter_map(weigh).collect()
    }
}

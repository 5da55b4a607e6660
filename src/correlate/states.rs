//! Which of the checks that hold bear on this alert.

use super::{Graph, attribute::Scales, candidate::Weighed, checks::Finding, rank::Inquiry, topic, weights::Family};
use crate::domain::{Kind, Mechanism, Target, text};

/// What is left of a state that was there before the window: on the alert's own subject, and elsewhere.
const OLD_ON_SUBJECT: f32 = 0.6;
const OLD: f32 = 0.2;
/// For a state that somebody's errors tell of.
const CONFIRMED: f32 = 1.2;
const CONFIRMING: f32 = 1.0;
/// So many letters of a mechanism's name in a rule's name are a mention, as in `TLSCertExpiring`.
const STEM: usize = 4;

pub struct States<'a> {
    pub faults: Vec<Weighed<'a>>,
    /// What the alert warns of, where nothing is broken yet.
    pub notice: Option<Weighed<'a>>,
}

impl Inquiry<'_> {
    fn is_watching(&self, finding: &Finding) -> bool {
        let mentions = |mechanism: Mechanism| {
            let name = text::variant(&mechanism);
            topic::words(&self.question.alert.rule)
                .iter()
                .any(|word| word.len() >= STEM && name.starts_with(word.as_str()))
        };
        match self.rule.filter(|rule| !rule.metrics.is_empty()) {
            Some(rule) => rule.metrics.iter().any(|metric| finding.metrics.contains(metric)),
            None => finding.clue.signal.mechanism.is_some_and(mentions),
        }
    }

    /// Whether the alert is about this very entity, or names none.
    fn may_be_about(&self, weighed: &Weighed<'_>) -> bool {
        let (name, subject) = (weighed.entity.name(), &self.map.subject);
        self.question.alert.labels.values().any(|value| *value == name)
            || weighed.entity == self.map.entity(subject)
            || subject.service.is_none() && crate::domain::may_agree(&subject.device_id, &weighed.clue.target.device_id)
    }

    /// Whether a line tells of a state: `No space left on device` of a full volume on its writer's host.
    fn confirms(&self, line: &Weighed<'_>, state: &Weighed<'_>) -> bool {
        let Target { file, device_id, .. } = &state.entity;
        let is_named =
            file.iter().zip(&line.clue.signal.quote).any(|(file, quote)| file.len() > 1 && quote.contains(file));
        let mut hosts = self.map.hosts_of(&line.entity).peekable();
        let is_near = hosts.peek().is_none() || device_id.as_ref().is_none_or(|host| hosts.any(|own| own == host));
        let is_its_volume = file.is_some() && line.entity.may_share_scope_with(&state.entity) && (is_named || is_near);
        line.mechanism() == state.mechanism() && (line.entity == state.entity || is_its_volume)
    }

    /// Adds a call from each writer to the volume that its lines confirm.
    pub(super) fn states<'a>(
        &self,
        scales: &Scales<'a>,
        clues: &[Weighed<'a>],
        graph: &mut Graph<Target>,
    ) -> States<'a> {
        let is_known_line = |clue: &&Weighed<'_>| {
            clue.family == Family::Broken && clue.kind() == Kind::Logs && clue.weight >= CONFIRMING
        };
        let lines: Vec<_> = clues.iter().filter(is_known_line).collect();
        let mut states = States { faults: Vec::new(), notice: None };
        for (from, finding) in
            self.observed.iter().flat_map(|from| from.findings.iter().map(move |finding| (from, finding)))
        {
            let mut state = scales.finding(from, finding);
            let (is_watched, is_subject) = (self.is_watching(finding), self.may_be_about(&state));
            state.restates_the_alert = is_watched && is_subject;
            if finding.is_notice {
                let is_better =
                    states.notice.as_ref().is_none_or(|known| known.entity != self.map.entity(&self.map.subject));
                states.notice = (state.restates_the_alert && is_better).then_some(state).or(states.notice);
                continue;
            }
            let writers: Vec<_> = lines.iter().filter(|line| self.confirms(line, &state)).collect();
            // Where the full volume is the alert, whoever writes to it is no mere victim.
            writers
                .iter()
                .filter(|_| !state.restates_the_alert)
                .for_each(|line| graph.add(line.entity.clone(), state.entity.clone()));
            state.weight *= match finding.is_old {
                _ if state.restates_the_alert => 1.0,
                _ if !writers.is_empty() => CONFIRMED,
                true if self.began.is_none() && state.entity == self.map.entity(&self.map.subject) => OLD_ON_SUBJECT,
                true => OLD,
                false => 1.0,
            };
            states.faults.push(state);
        }
        states
    }
}

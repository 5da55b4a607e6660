//! Confidence as a sum of named factors. docs/reports.md lists them.

use crate::domain::{Correlation, Coverage, Factor, Findings, Reason, Target};

const SALVAGED: f64 = 0.5;
const UNPROVEN: f64 = 0.3;
const NOTICE: f64 = 0.9;
/// For each source that could not be read, up to two.
const MISSING_SOURCE: f64 = -0.1;
/// If no series was read or screened, and if any that moved was not read.
const ALL_UNSEEN: f64 = -0.5;
const MOVED_BUT_UNREAD: f64 = -0.15;

#[derive(Default)]
struct Tally {
    total: f64,
    factors: Vec<Factor>,
}

impl Tally {
    fn add(&mut self, name: &str, effect: f64) {
        let effect = (effect.max(-self.total) * 100.0).round() / 100.0;
        if effect != 0.0 {
            self.total = ((self.total + effect) * 100.0).round() / 100.0;
            self.factors.push(Factor { name: name.into(), effect });
        }
    }

    fn cap(&mut self, name: &str, applies: bool, most: f64) {
        if applies {
            self.add(name, (most - self.total).min(0.0));
        }
    }

    fn missing_sources(&mut self, correlation: &Correlation) {
        self.add("missing_sources", MISSING_SOURCE * correlation.gaps.len().min(2) as f64);
        let Coverage { series, left_out, unscreened, moved_but_unread, .. } = correlation.coverage;
        let unseen = ALL_UNSEEN * unscreened as f64 / (series + left_out).max(1) as f64;
        self.add("unread_series", unseen + if moved_but_unread > 0 { MOVED_BUT_UNREAD } else { 0.0 });
    }

    fn apply(self, findings: &mut Findings) {
        (findings.confidence, findings.confidence_factors) = (self.total, self.factors);
    }
}

pub(super) fn of_computed(findings: &mut Findings, correlation: &Correlation, reason: &Reason) {
    let mut tally = Tally::default();
    match correlation.notice {
        Some(_) => tally.add("explains_the_alert", NOTICE),
        None => tally.add("suspect_lead", correlation.suspect_confidence),
    }
    tally.missing_sources(correlation);
    tally.cap("salvaged", findings.salvaged || matches!(reason, Reason::Provider(_)), SALVAGED);
    tally.apply(findings);
}

/// The most telling part that both name decides: two processes on one host are not the same target.
pub(super) fn is_same(ours: &Target, theirs: &Target) -> bool {
    if !ours.may_share_scope_with(theirs) {
        return false;
    }
    let [ours, theirs] =
        [ours, theirs].map(|target| Target { namespace: None, cluster: None, ..target.clone() }.parts());
    let names = |parts: &[(&str, String)]| {
        parts.iter().filter(|(key, _)| *key != "device_id").map(|(_, name)| name.to_lowercase()).collect::<Vec<_>>()
    };
    match (names(&ours), names(&theirs)) {
        (a, b) if a.is_empty() || b.is_empty() => ours.last() == theirs.last(),
        (a, b) => a.iter().any(|name| b.contains(name)),
    }
}

pub(super) fn of_model(
    findings: &mut Findings,
    correlation: &Correlation,
    claimed: Option<f64>,
    names_the_unknown: bool,
) {
    let verified = findings.evidence.iter().filter(|evidence| evidence.verified).count() as f64;
    let share = verified / findings.evidence.len().max(1) as f64;
    let pinpoint = findings.pinpointed_target.as_ref();
    let place = pinpoint.and_then(|pinpoint| {
        correlation.suspects.iter().position(|suspect| is_same(&pinpoint.target, &suspect.target))
    });

    let mut tally = Tally::default();
    tally.add("base", UNPROVEN);
    tally.add("verified_evidence", 0.3 * share);
    tally.add("unverified_evidence", if findings.evidence.is_empty() { 0.0 } else { -0.1 * (1.0 - share) });
    tally.add("verified_target", if pinpoint.is_some_and(|pinpoint| pinpoint.verified) { 0.15 } else { 0.0 });
    match (place, correlation.stands_out) {
        (Some(0), true) => tally.add("agrees_with_suspects", 0.2),
        (Some(0..=2), _) => tally.add("agrees_with_suspects", 0.05),
        (_, true) if pinpoint.is_some() => tally.add("disagrees_with_suspects", -0.1),
        _ => {}
    }
    tally.missing_sources(correlation);
    tally.cap("no_verified_evidence", verified == 0.0, UNPROVEN);
    tally.cap("unverified_target", pinpoint.is_some_and(|pinpoint| !pinpoint.verified), UNPROVEN);
    tally.cap("unknown_name", names_the_unknown, UNPROVEN);
    tally.cap("inconclusive", findings.inconclusive, 0.4);
    tally.cap("salvaged", findings.salvaged, SALVAGED);
    tally.cap("model_estimate", true, claimed.unwrap_or(1.0));
    tally.apply(findings);
}

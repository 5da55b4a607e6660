//! States that are wrong in themselves, as the knowledge files define them.

use std::collections::{BTreeMap, BTreeSet};

use super::{Clue, owner::Naming, shift::saturating, tracks::Table};
use crate::{
    domain::{Labels, Signal, Time},
    knowledge::{Blanks, Check, Grid, Line, System},
};

const PLAIN_FAULT: f32 = 4.0;
/// A state may lapse for this many samples and still be the same one.
const LAPSE: usize = 3;
/// A state that has held for so many samples counts by half.
const BRIEF: f32 = 0.7;
/// One that was seen before this one began is an old acquaintance. It counts by half at this share of the time.
const FAMILIAR: f32 = 0.15;
/// One that began in the first such part of the samples may be of any age.
const OLD_PART: usize = 10;
const MOST_TIMES: u32 = 1000;
/// Per check. A broken node can break every pod on it.
const MOST_FOUND: usize = 200;

pub struct Finding {
    pub clue: Clue,
    /// It held from the first sample on, so nothing says that it is news.
    pub is_old: bool,
    /// Nothing is broken yet.
    pub is_notice: bool,
    /// What the check looks at.
    pub metrics: Vec<String>,
}

/// The last stretch in which a line has values.
struct Run {
    first: usize,
    last: usize,
    held: usize,
    /// The share of the earlier samples in which it held too.
    held_before: f32,
}

impl Run {
    fn of(values: &[f64]) -> Option<Self> {
        let holds = |value: &f64| !value.is_nan();
        let last = values.iter().rposition(holds)?;
        let mut first = last;
        while let Some(earlier) = values[..first].iter().rposition(holds).filter(|earlier| first - earlier <= LAPSE) {
            first = earlier;
        }
        let count = |values: &[f64]| values.iter().filter(|value| holds(value)).count();
        let held_before = count(&values[..first]) as f32 / first.max(1) as f32;
        Some(Self { first, last, held: count(&values[first..]), held_before })
    }
}

/// The value at `place`, or the last before it, of the line that agrees best with these labels.
fn value_for(lines: &[Line], labels: &Labels, place: usize) -> Option<f64> {
    let agreement = |line: &&Line| {
        let shared = line.labels.iter().filter_map(|(name, value)| Some(labels.get(name)? == value));
        shared.fold(0_i64, |score, agrees| if agrees { score + 1 } else { score - labels.len() as i64 })
    };
    let last = |line: &Line| line.values[..=place].iter().copied().rfind(|value| value.is_finite());
    last(lines.iter().filter(|line| last(line).is_some()).max_by_key(agreement)?)
}

struct Examination<'a> {
    table: &'a Table<'a>,
    grid: Grid<'a>,
}

impl Examination<'_> {
    fn findings(&self, system: &System, check: &Check) -> Vec<Finding> {
        let is_read = |word: &&str| !self.grid.named(word).is_empty();
        let metrics: BTreeSet<_> = check.when.words().filter(is_read).collect();
        if metrics.is_empty() || metrics.iter().any(|metric| self.table.knowledge.is_ignored(metric)) {
            return Vec::new();
        }
        let lines = check.when.evaluate(&self.grid).unwrap_or_default();
        let mut runs: Vec<_> = lines.iter().filter_map(|line| Some((line, Run::of(&line.values)?))).collect();
        runs.sort_by_key(|(_, run)| std::cmp::Reverse((run.last, run.first)));
        runs.truncate(MOST_FOUND);
        let wanted = check.values.iter().filter(|_| !runs.is_empty());
        let values: Vec<_> = wanted
            .map(|(name, value)| (name, value.unit, value.expr.evaluate(&self.grid).unwrap_or_default()))
            .collect();
        let naming = Naming {
            about: check.about.unwrap_or(system.about),
            named_by: check.named_by.as_ref().unwrap_or(&system.named_by),
            names: self.table.names,
        };
        let metric = check.when.words().find(is_read).unwrap_or_default();

        let finding = |(line, run): (&Line, Run)| {
            let mut blanks = Blanks(line.labels.clone());
            for (name, unit, lines) in &values {
                blanks
                    .0
                    .extend(value_for(lines, &line.labels, run.last).map(|value| ((*name).clone(), unit.show(value))));
            }
            let (owner, began) = (naming.owner(metric, &line.labels)?, self.grid.times[run.first]);
            let signal = Signal {
                name: metric.into(),
                mechanism: Some(check.mechanism),
                says: blanks.words(&check.says),
                advice: blanks.advice(&check.actions),
                ..Signal::new(check.kind, Time::from_secs(began))
            };
            let certainty = saturating(run.held as f32, BRIEF) * (1.0 - saturating(run.held_before, FAMILIAR));
            let clue = Clue {
                held_until: Some(Time::from_secs(self.grid.times[run.last])),
                caller: owner.caller.filter(|_| owner.is_callers_view),
                ..Clue::event(owner.target, signal, check.strength.unwrap_or(PLAIN_FAULT) * certainty)
            };
            let is_old = run.first <= self.grid.times.len() / OLD_PART;
            Some(Finding {
                clue,
                is_old,
                is_notice: check.notice,
                metrics: metrics.iter().map(|&it| it.into()).collect(),
            })
        };
        runs.into_iter().filter_map(finding).collect()
    }
}

pub fn findings(table: &Table<'_>, step: u32) -> Vec<Finding> {
    let lives = table.series.iter().map(|series| series.samples_until(table.end));
    let bounds = lives.filter_map(|samples| Some((samples.first()?.0, samples.last()?.0)));
    let Some((first, last)) = bounds.reduce(|a, b| (a.0.min(b.0), a.1.max(b.1))) else { return Vec::new() };
    // A stored scene may name any step.
    let step = step.max((last - first) / MOST_TIMES).max(1);
    let mut times: Vec<_> = (first..=last).rev().step_by(step as usize).collect();
    times.reverse();
    let examination = Examination { table, grid: Grid { series: table.series, times, step } };
    let checks = table.knowledge.systems().flat_map(|system| system.checks.iter().map(move |check| (system, check)));
    let mut findings: Vec<_> = checks.flat_map(|(system, check)| examination.findings(system, check)).collect();
    let limits = table.knowledge.limit_checks(&table.series.iter().map(|series| series.name.as_str()).collect());
    let generic = table.knowledge.systems().last();
    findings.extend(
        generic.into_iter().flat_map(|generic| limits.iter().flat_map(|check| examination.findings(generic, check))),
    );
    use_the_first_words(&mut findings);
    findings
}

/// A file lists its most telling check first. It speaks for all that find the same fault at the same time.
fn use_the_first_words(findings: &mut [Finding]) {
    let mut first = BTreeMap::new();
    for Finding { clue: Clue { target, signal, held_until, .. }, is_notice, .. } in findings {
        let fault = (target.clone(), signal.kind, signal.mechanism, *held_until, *is_notice);
        (signal.says, signal.advice) =
            first.entry(fault).or_insert_with(|| (signal.says.clone(), signal.advice.clone())).clone();
    }
}

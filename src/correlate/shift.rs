//! Whether, when and how far one series left its baseline.

use crate::{
    domain::{Kind, Point},
    knowledge::{Shape, Worse},
};

/// In samples, and as a part of the series.
const LEAST_BASELINE: usize = 4;
const LEAST_BASELINE_PART: usize = 10;
/// The strength of a flag that flips, which has no noise to be measured against.
const STATE_CHANGE: f32 = 3.0;
/// A step of less than this part of the floor is not worth judging.
const NEGLIGIBLE: f32 = 0.25;
/// A baseline of zero counts as this part of the change, so that any rise from nothing is a hundredfold.
const LEAST_SCALE: f32 = 0.01;
/// A level counts as held if a third of the samples reach it.
const HELD: f32 = 2.0 / 3.0;
/// Noise is how far this quantile of the baseline lies from its median, and at least this part of its level.
const NOISE_QUANTILE: f32 = 0.85;
const LEAST_NOISE: f32 = 0.05;
/// A change of this many times the noise counts by half.
const DOUBTFUL: f32 = 3.0;
/// A sample is off when it has come this far towards the new level.
const OFF: f32 = 0.6;
const STILL_OFF: f32 = 0.3;
/// How fast trust goes with the share of the baseline that was off too.
const FAMILIARITY: f32 = 20.0;
/// A shift counts by half when it has lasted this part of the series, or these seconds if that is less.
const BRIEF_PART: f32 = 0.05;
const BRIEF_SECONDS: f32 = 20.0;
/// So many samples after the split, and before it, count by half.
const FEW_AFTER: f32 = 0.5;
const FEW_BEFORE: f32 = 2.0;
/// A fall towards zero is measured against what is left, plus this part of the old level.
const REMAINDER: f32 = 0.1;
/// A leak starts where the series last stood within this part of its growth, and rises in each of several stretches.
const LEAK_START: f32 = 0.03;
const LEAK_STRETCHES: usize = 6;
const LEAK_EVENNESS: f32 = 0.25;
/// The strength that no size passes, and the logarithm of the size that gets half of it.
const STRONGEST: f32 = 5.0;
const HALF_WAY: f32 = 3.0;

/// How a series is judged.
#[derive(Debug, Clone, Copy)]
pub struct Gauge {
    pub kind: Kind,
    pub worse: Worse,
    pub shape: Shape,
    /// A change smaller than this never matters, where the unit is known.
    pub floor: f32,
    /// The share of its level by which the metric must move to count as doubling.
    pub headroom: f32,
}

impl Gauge {
    /// For a series whose meaning is not known.
    pub const ANY: Self =
        Self { kind: Kind::Other, worse: Worse::Either, shape: Shape::Flow, floor: 0.0, headroom: 0.2 };

    fn is_worse(self, change: f32) -> bool {
        match self.worse {
            Worse::Higher => change > 0.0,
            Worse::Lower => change < 0.0,
            Worse::Either => change != 0.0,
        }
    }

    /// What a change from this level is measured against.
    fn scale(self, before: f32, change: f32) -> f32 {
        (before.abs() * self.headroom + self.floor).max(change * LEAST_SCALE)
    }
}

#[derive(Debug, Clone, Copy, PartialEq)]
pub struct Shift {
    /// The first sample that is off, and the last, in epoch seconds.
    pub at: u32,
    pub until: u32,
    pub before: f32,
    pub after: f32,
    pub strength: f32,
}

/// Reorders `values`. Zero when there are none.
pub fn quantile(values: &mut [f32], q: f32) -> f32 {
    match values.len().checked_sub(1) {
        Some(last) => *values.select_nth_unstable_by((last as f32 * q).round() as usize, f32::total_cmp).1,
        None => 0.0,
    }
}

pub fn median(values: impl Iterator<Item = f32>) -> f32 {
    quantile(&mut values.collect::<Vec<_>>(), 0.5)
}

/// Nears 1 as `value` outgrows `half`.
pub fn saturating(value: f32, half: f32) -> f32 {
    value / (value + half)
}

/// The clearest lasting step in any series, in either direction.
pub fn step_in(points: &[Point]) -> Option<Shift> {
    best(points, Gauge::ANY, &mut Vec::new()).filter(|shift| shift.strength >= 1.0)
}

struct Split {
    place: usize,
    step: f64,
    fit: f64,
}

/// The split with the largest squared cumulative sum, scaled so that every split has the same noise.
fn best_split(points: &[Point], gauge: Gauge) -> Option<Split> {
    let (count, total) = (points.len(), points.iter().map(|point| f64::from(point.1)).sum::<f64>());
    let (mut head, mut best) = (0.0, None::<Split>);
    for (place, point) in points.iter().enumerate().take(count.saturating_sub(1)) {
        if place >= LEAST_BASELINE.max(count / LEAST_BASELINE_PART) {
            let pairs = (place * (count - place)) as f64;
            let excess = total * place as f64 - head * count as f64;
            let fit = excess * excess / pairs;
            if best.as_ref().is_none_or(|best| fit > best.fit) && gauge.is_worse(excess as f32) {
                best = Some(Split { place, step: excess / pairs, fit });
            }
        }
        head += f64::from(point.1);
    }
    best
}

/// The shift at the time that fits this series best.
pub fn best(points: &[Point], gauge: Gauge, scratch: &mut Vec<f32>) -> Option<Shift> {
    if gauge.shape == Shape::State {
        return state_change(points, gauge);
    }
    let split = best_split(points, gauge).filter(|split| split.step.abs() as f32 > gauge.floor * NEGLIGIBLE)?;
    let sudden = judge(points, split.place, gauge, scratch);
    let gradual =
        (gauge.shape == Shape::Level || gauge.kind == Kind::Saturation).then(|| leak(points, gauge)).flatten();
    match (sudden, gradual) {
        (Some(sudden), Some(gradual)) => Some(Shift { strength: sudden.strength.max(gradual.strength), ..gradual }),
        (sudden, gradual) => sudden.or(gradual),
    }
}

/// The shift from a given moment on.
pub fn from(points: &[Point], onset: u32, gauge: Gauge, scratch: &mut Vec<f32>) -> Option<Shift> {
    let split = points.partition_point(|point| point.0 < onset);
    (gauge.shape != Shape::State && split >= LEAST_BASELINE && split < points.len())
        .then(|| judge(points, split, gauge, scratch))?
}

fn state_change(points: &[Point], gauge: Gauge) -> Option<Shift> {
    let before = points.first()?.1;
    let is_off = |point: &Point| gauge.is_worse(point.1 - before) && (point.1 - before).abs() > gauge.floor;
    let last = points.iter().rposition(is_off)?;
    let (until, after) = points[last];
    if last == points.len() - 1 {
        let start = points.iter().rposition(|point| !is_off(point))? + 1;
        return Some(Shift { at: points[start].0, until, before, after, strength: STATE_CHANGE });
    }
    // It has recovered, or it flaps.
    Some(Shift { at: points.iter().find(|point| is_off(point))?.0, until, before, after, strength: STATE_CHANGE / 2.0 })
}

/// A change counts by how far it stands out from the baseline's noise *and* by how large it is.
fn judge(points: &[Point], split: usize, gauge: Gauge, scratch: &mut Vec<f32>) -> Option<Shift> {
    scratch.clear();
    scratch.extend(points.iter().map(|point| point.1));
    let (baseline, recent) = scratch.split_at_mut(split);
    let before = quantile(baseline, 0.5);
    let mean = recent.iter().sum::<f32>() / recent.len() as f32;
    let sign = if mean < before { -1.0 } else { 1.0 };
    let toward = |q: f32| 0.5 + sign * (q - 0.5);
    // The mean, unless a few spikes make it: errors come in bursts, but one sample is not a shift.
    let held = quantile(recent, toward(if recent.len() == 2 { 0.0 } else { HELD }));
    let after = if sign * held < sign * mean { held } else { mean };
    let change = sign * (after - before);
    if !gauge.is_worse(mean - before) || change <= 0.0 {
        return None;
    }

    let scale = gauge.scale(before, change);
    let size = match sign < 0.0 && gauge.worse == Worse::Either {
        true => change / (after.abs() + gauge.floor + REMAINDER * scale),
        false => change / scale,
    };
    let noise = sign * (quantile(baseline, toward(NOISE_QUANTILE)) - before) + LEAST_NOISE * scale;
    let is_off = |value: f32, share: f32| sign * (value - before) >= share * change;
    let familiar = baseline.iter().filter(|value| is_off(**value, OFF)).count() as f32 / baseline.len() as f32;
    let since = |place: usize| points[points.len() - 1].0.saturating_sub(points[place].0).max(1) as f32;
    let samples = recent.len() as f32;
    // Each nears 1 as a doubt goes: that it is too brief, within the noise, seen before, or measured on too few samples.
    let certainties = [
        saturating(since(split - 1), (since(0) * BRIEF_PART).min(BRIEF_SECONDS)),
        saturating((change / noise).powi(2), DOUBTFUL.powi(2)),
        1.0 / (1.0 + FAMILIARITY * familiar / samples.sqrt()),
        saturating(samples, FEW_AFTER),
        saturating(split as f32, FEW_BEFORE),
    ];
    let strength = magnitude(size) * certainties.iter().product::<f32>();
    let until = points.iter().rfind(|point| is_off(point.1, STILL_OFF))?.0;
    let at = points[split..].iter().find(|point| is_off(point.1, STILL_OFF))?.0;
    strength.is_finite().then_some(Shift { at, until, before, after, strength })
}

/// Steady growth, which has no step to find. It starts where the series last stood at its old level.
pub fn leak(points: &[Point], gauge: Gauge) -> Option<Shift> {
    let sign = if gauge.worse == Worse::Lower { -1.0 } else { 1.0 };
    let (before, (until, after)) = (points.first()?.1, *points.last()?);
    let growth = sign * (after - before);
    let ramp = &points[points.iter().rposition(|point| sign * (point.1 - before) <= LEAK_START * growth)?..];
    if growth <= gauge.floor || ramp.len() < 2 * LEAK_STRETCHES {
        return None;
    }
    let marks: Vec<_> =
        (0..=LEAK_STRETCHES).map(|part| sign * ramp[part * (ramp.len() - 1) / LEAK_STRETCHES].1).collect();
    let is_steady = marks.windows(2).all(|pair| pair[1] - pair[0] > LEAK_EVENNESS * growth / LEAK_STRETCHES as f32);
    is_steady.then(|| Shift {
        at: ramp[1].0,
        until,
        before,
        after,
        strength: magnitude(growth / gauge.scale(before, growth)),
    })
}

/// How far the last of a handful of points is from the first half of them.
pub fn coarse(points: &[Point], gauge: Gauge) -> Option<f32> {
    if gauge.shape == Shape::State {
        return state_change(points, gauge).map(|shift| shift.strength);
    }
    let baseline = &points[..points.len() / 2];
    let before = median(baseline.iter().map(|point| point.1));
    let step = points.last()?.1 - before;
    let scale = gauge.scale(before, step.abs());
    let noise = baseline.iter().map(|point| (point.1 - before).abs()).fold(0.0, f32::max) + LEAST_NOISE * scale;
    let strength = magnitude(step.abs() / scale) * saturating((step / noise).powi(2), DOUBTFUL.powi(2));
    (!baseline.is_empty() && gauge.is_worse(step) && strength.is_finite()).then_some(strength)
}

/// Whether these points come about as far from the baseline as the shift did.
pub fn is_repeated_in(points: &[Point], shift: Shift) -> bool {
    let off = points.iter().filter(|point| (point.1 - shift.before) / (shift.after - shift.before) >= OFF);
    let seconds: u32 = points.windows(2).next().map_or(0, |pair| pair[1].0 - pair[0].0) * off.count() as u32;
    seconds > 0 && seconds >= shift.until.saturating_sub(shift.at) / 2
}

/// Grows ever more slowly: between a tenfold and a hundredfold rise, kind and topology should decide.
fn magnitude(relative_change: f32) -> f32 {
    STRONGEST * saturating((2.0 * relative_change).ln_1p(), HALF_WAY)
}

//! Whether, when and how far one series left its baseline.

use super::knowledge::{Meaning, Shape, Worse};
use crate::domain::{Kind, Point};

const MIN_BASELINE: usize = 4;
/// The strength of a flag that flips, which has no noise to be measured against.
const STATE_CHANGE: f32 = 3.0;

#[derive(Debug, Clone, Copy, PartialEq)]
pub struct Shift {
    /// The first sample that is off, in epoch seconds.
    pub at: u32,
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

/// The clearest lasting step in any series, in either direction.
pub fn step_in(points: &[Point]) -> Option<Shift> {
    let meaning = Meaning { kind: Kind::Other, worse: Worse::Either, shape: Shape::Flow, floor: 0.0, headroom: 0.2 };
    best(points, meaning, &mut Vec::new()).filter(|shift| shift.strength >= 1.0)
}

/// The shift at the time that fits this series best.
pub fn best(points: &[Point], meaning: Meaning, scratch: &mut Vec<f32>) -> Option<Shift> {
    if meaning.shape == Shape::State {
        return state_change(points, meaning);
    }
    let n = points.len();
    let total: f64 = points.iter().map(|point| f64::from(point.1)).sum();
    let (mut head, mut best) = (0.0, (0.0, 0, 0.0));
    for (index, point) in points.iter().enumerate().take(n.saturating_sub(1)) {
        if index >= MIN_BASELINE.max(n / 10) {
            // The squared cumulative sum, scaled so that every split has the same noise.
            let (before, after) = (index as f64, (n - index) as f64);
            let excess = total * before - head * n as f64;
            let fit = excess * excess / (before * after);
            if fit > best.0 && is_worse(excess as f32, meaning.worse) {
                best = (fit, index, excess / (before * after));
            }
        }
        head += f64::from(point.1);
    }
    let (_, split, step) = best;
    if step.abs() as f32 <= meaning.floor / 4.0 || split == 0 {
        return None;
    }
    let sudden = judge(points, split, meaning, scratch);
    let gradual =
        (meaning.shape == Shape::Level || meaning.kind == Kind::Saturation).then(|| leak(points, meaning)).flatten();
    match (sudden, gradual) {
        (Some(sudden), Some(gradual)) => Some(Shift { strength: sudden.strength.max(gradual.strength), ..gradual }),
        (sudden, gradual) => sudden.or(gradual),
    }
}

/// The shift from a given moment on.
pub fn from(points: &[Point], onset: u32, meaning: Meaning, scratch: &mut Vec<f32>) -> Option<Shift> {
    let split = points.partition_point(|point| point.0 < onset);
    (meaning.shape != Shape::State && split >= MIN_BASELINE && split < points.len())
        .then(|| judge(points, split, meaning, scratch))?
}

fn is_worse(change: f32, worse: Worse) -> bool {
    match worse {
        Worse::Higher => change > 0.0,
        Worse::Lower => change < 0.0,
        Worse::Either => change != 0.0,
    }
}

fn state_change(points: &[Point], meaning: Meaning) -> Option<Shift> {
    let (first, last) = (points.first()?, points.last()?);
    let is_off = |value: f32| is_worse(value - first.1, meaning.worse) && (value - first.1).abs() > meaning.floor;
    if is_off(last.1) {
        let start = points.iter().rposition(|point| !is_off(point.1))? + 1;
        return Some(Shift { at: points[start].0, before: first.1, after: last.1, strength: STATE_CHANGE });
    }
    // It has recovered, or it flaps.
    let off = points.iter().find(|point| is_off(point.1))?;
    Some(Shift { at: off.0, before: first.1, after: off.1, strength: STATE_CHANGE / 2.0 })
}

/// A change counts by how far it stands out from the baseline's noise *and* by how large it is.
fn judge(points: &[Point], split: usize, meaning: Meaning, scratch: &mut Vec<f32>) -> Option<Shift> {
    scratch.clear();
    scratch.extend(points.iter().map(|point| point.1));
    let (baseline, recent) = scratch.split_at_mut(split);
    let before = quantile(baseline, 0.5);
    let mean = recent.iter().sum::<f32>() / recent.len() as f32;
    let sign = if mean < before { -1.0 } else { 1.0 };
    if !is_worse(mean - before, meaning.worse) {
        return None;
    }
    let toward = |q: f32| 0.5 + sign * (q - 0.5);
    // The mean, unless a few spikes make it: errors come in bursts, but one sample is not a shift.
    let held = quantile(recent, toward(if recent.len() == 2 { 0.0 } else { 2.0 / 3.0 }));
    let after = if sign * held < sign * mean { held } else { mean };
    let change = sign * (after - before);
    if change <= 0.0 {
        return None;
    }

    // The strength is the change's size, times five factors that each near 1 as a doubt goes: that it is
    // too brief, within the noise, seen before, or measured on too few samples after or before.
    let scale = (before.abs() * meaning.headroom + meaning.floor).max(change * 0.01);
    let noise = sign * (quantile(baseline, toward(0.85)) - before);
    let z = change / (noise + 0.05 * scale);
    let seen_before = baseline.iter().filter(|&&value| sign * (value - before) >= 0.6 * change).count();
    let familiar = seen_before as f32 / baseline.len() as f32;
    let samples = recent.len() as f32;

    let size = match sign < 0.0 && meaning.worse == Worse::Either {
        true => change / (after.abs() + meaning.floor + 0.1 * scale),
        false => change / scale,
    };
    let since = |index: usize| points[points.len() - 1].0.saturating_sub(points[index].0).max(1) as f32;
    let lasting = since(split - 1) / (since(split - 1) + (since(0) / 20.0).min(20.0));
    let strength = lasting * magnitude(size) * z * z / (z * z + 9.0) / (1.0 + 20.0 * familiar / samples.sqrt())
        * samples
        / (samples + 0.5)
        * split as f32
        / (split as f32 + 2.0);
    strength.is_finite().then_some(Shift { at: points[split].0, before, after, strength })
}

/// Steady growth, which has no step to find. It starts where the series last stood at its old level.
fn leak(points: &[Point], meaning: Meaning) -> Option<Shift> {
    let sign = if meaning.worse == Worse::Lower { -1.0 } else { 1.0 };
    let (before, after) = (points.first()?.1, points.last()?.1);
    let growth = sign * (after - before);
    let start = points.iter().rposition(|point| sign * (point.1 - before) <= 0.03 * growth)?;
    let ramp = &points[start..];
    if growth <= meaning.floor || ramp.len() < 12 {
        return None;
    }
    let marks: Vec<_> = (0..=6).map(|part| sign * ramp[part * (ramp.len() - 1) / 6].1).collect();
    let is_steady = marks.windows(2).all(|pair| pair[1] - pair[0] > growth / 24.0);
    let size = growth / (before.abs() * meaning.headroom + meaning.floor).max(growth * 0.01);
    is_steady.then(|| Shift { at: ramp[1].0, before, after, strength: magnitude(size) })
}

/// Grows ever more slowly: between a tenfold and a hundredfold rise, kind and topology should decide.
fn magnitude(relative_change: f32) -> f32 {
    let log = (2.0 * relative_change).ln_1p();
    5.0 * log / (log + 3.0)
}

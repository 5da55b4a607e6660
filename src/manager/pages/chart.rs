//! Charts as SVG. Positions across are percentages, so text keeps its size at any width.

use maud::{Markup, html};

use super::View;
use crate::domain::{Change, Chart, Correlation, Incident, Time, Unit, text};

/// The time axis that all charts of a page share, in epoch seconds.
#[derive(Clone, Copy)]
pub struct Axis {
    start: u32,
    end: u32,
    onset: Option<Time>,
    fired_at: Time,
}

impl Axis {
    pub fn of(incident: &Incident, correlation: &Correlation) -> Self {
        let charts = correlation
            .firing
            .iter()
            .map(|firing| &firing.chart)
            .chain(correlation.suspects.iter().filter_map(|s| s.chart.as_ref()));
        let times = charts.flat_map(|chart| &chart.samples).map(|point| point.0).chain([incident.fired_at.secs()]);
        let (start, end) = times.fold((u32::MAX, 0), |(start, end), at| (start.min(at), end.max(at)));
        Self { start, end: end + (end - start) / 50 + 1, onset: correlation.onset, fired_at: incident.fired_at }
    }

    fn across(self, at: u32) -> f64 {
        (f64::from(at) - f64::from(self.start)) / f64::from(self.end - self.start) * 100.0
    }

    fn ticks(self) -> (Vec<u32>, &'static str) {
        let steps = [5, 10, 15, 30, 60, 120, 300, 600, 900, 1800, 3600, 7200, 14_400];
        let step = steps.into_iter().find(|step| (self.end - self.start) / step <= 4).unwrap_or(86_400);
        let ticks = (self.start.next_multiple_of(step)..self.end)
            .step_by(step as usize)
            .filter(|at| (4.0..96.0).contains(&self.across(*at)));
        (ticks.take(8).collect(), if step < 60 { "clock" } else { "minute" })
    }

    fn mark(self, class: &str, at: Time, title: &str) -> Markup {
        let x = self.across(at.secs());
        html! { @if (0.0..=100.0).contains(&x) { line.mark.(class) x1=(percent(x)) x2=(percent(x)) y1="0" y2="100%" { title { (title) } } } }
    }
}

fn percent(value: f64) -> String {
    format!("{value:.2}%")
}

/// A range of values that ends on round numbers.
struct Scale {
    low: f64,
    step: f64,
    steps: u32,
}

impl Scale {
    fn of(chart: &Chart, threshold: Option<f64>) -> Self {
        let values = chart.samples.iter().map(|point| f64::from(point.1)).chain(threshold);
        let (low, high) = values.fold((f64::MAX, f64::MIN), |(low, high), value| (low.min(value), high.max(value)));
        // From zero, unless that would flatten the change.
        let low = if low > 0.0 && (low < 0.7 * high || low == high) { 0.0 } else { low };
        let rough = Some((high - low) / 4.0).filter(|rough| rough.is_normal()).unwrap_or(0.25);
        let unit = if matches!(chart.unit, Unit::Bytes | Unit::BytesPerSecond) {
            1024_f64.powf(rough.log(1024.0).floor().max(0.0))
        } else {
            1.0
        };
        let power = 10_f64.powf((rough / unit).log10().floor()) * unit;
        let step = [1.0, 2.0, 2.5, 5.0]
            .into_iter()
            .map(|factor| factor * power)
            .find(|step| *step >= rough)
            .unwrap_or(10.0 * power);
        let low = (low / step).floor() * step;
        Self { low, step, steps: (((high - low) / step).ceil() as u32).clamp(1, 6) }
    }

    fn down(&self, value: f64) -> f64 {
        100.0 - (value - self.low) / (self.step * f64::from(self.steps)) * 100.0
    }
}

fn curve(chart: &Chart, axis: Axis, scale: &Scale) -> Markup {
    let usual_gap = chart
        .samples
        .windows(2)
        .map(|pair| pair[1].0.saturating_sub(pair[0].0))
        .min()
        .unwrap_or(0)
        .max((axis.end - axis.start) / 60);
    let (mut line, mut area) = (String::new(), String::new());
    for run in chart.samples.chunk_by(|a, b| b.0.saturating_sub(a.0) <= 3 * usual_gap) {
        let points: Vec<_> =
            run.iter().map(|&(at, value)| format!("{:.1},{:.1}", axis.across(at), scale.down(value.into()))).collect();
        line += &format!("M{}h0", points.join("L"));
        area += &format!("M{:.1},100L{}V100Z", axis.across(run[0].0), points.join("L"));
    }
    html! { svg viewBox="0 0 100 100" preserveAspectRatio="none" { path.area d=(area) {} path.line d=(line) {} } }
}

/// What the script shows on hover: the position, the time and the value of each point.
fn readings(chart: &Chart, axis: Axis) -> String {
    let reading =
        |&(at, value): &(u32, f32)| ((axis.across(at) * 10.0).round() / 10.0, at, chart.unit.show(value.into()));
    serde_json::to_string(&chart.samples.iter().map(reading).collect::<Vec<_>>()).unwrap_or_default()
}

fn description(chart: &Chart) -> String {
    let ends = [chart.samples.first(), chart.samples.last()]
        .map(|point| point.map(|point| chart.unit.show(point.1.into())).unwrap_or_default());
    format!("{}: {}", text::clip(&chart.name, 80), ends.join(" → "))
}

pub fn small(chart: &Chart, axis: Axis) -> Markup {
    html! {
        div.plot.spark data-readings=(readings(chart, axis)) {
            svg role="img" aria-label=(description(chart)) {
                (curve(chart, axis, &Scale::of(chart, None)))
                @if let Some(onset) = axis.onset { (axis.mark("onset", onset, "")) }
            }
        }
    }
}

pub fn large(view: &View, chart: &Chart, threshold: Option<f64>, axis: Axis, changes: &[Change]) -> Markup {
    let (scale, (ticks, style)) = (Scale::of(chart, threshold), axis.ticks());
    let key = |class: &str, label: String, at: Option<Time>| html! { span.(class) { (label) @if let Some(at) = at { " " (super::layout::time(at, "clock")) } } };
    html! {
        div.plot.large data-readings=(readings(chart, axis)) tabindex="0" role="img" aria-label=(description(chart)) {
            svg aria-hidden="true" {
                @for value in (0..=scale.steps).map(|step| scale.low + scale.step * f64::from(step)) {
                    @let y = percent(scale.down(value));
                    line.grid x1="0" x2="100%" y1=(y) y2=(y) {}
                    text.value x="-8" y=(y) { (chart.unit.show(value)) }
                }
                @for at in ticks {
                    text.tick x=(percent(axis.across(at))) y="100%" dy="18" data-time=(Time::from_secs(at).0) data-style=(style) {
                        (Time::from_secs(at).format(if style == "clock" { "%H:%M:%SZ" } else { "%H:%MZ" }))
                    }
                }
                (curve(chart, axis, &scale))
                @if let Some(y) = threshold.map(|value| percent(scale.down(value))) { line.mark.threshold x1="0" x2="100%" y1=(y) y2=(y) {} }
                @for change in changes { (axis.mark("change", change.at, &format!("{}: {}", change.service, change.summary))) }
                @if let Some(onset) = axis.onset { (axis.mark("onset", onset, &view.t("onset"))) }
                (axis.mark("fired", axis.fired_at, &view.t("fired")))
            }
        }
        p.legend {
            @if threshold.is_some() { (key("threshold", view.t("threshold"), None)) }
            @if !changes.is_empty() { (key("change", view.locale.text("kind.change"), None)) }
            @if axis.onset.is_some() { (key("onset", view.t("onset"), axis.onset)) }
            (key("fired", view.t("fired"), Some(axis.fired_at)))
        }
    }
}

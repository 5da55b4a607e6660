//! The series behind an alerting rule.

use std::time::Duration;

use promql_parser::{
    parser::{self, Expr, token},
    util::{ExprVisitor, walk_expr},
};

use super::{
    shift::{self, Gauge},
    tracks::{chart_samples, narrow},
    units::unit_of,
};
use crate::{
    domain::{Chart, Firing, Series, Time, Unit},
    knowledge::Worse,
    scene::Question,
};

/// The parser recurses, so a huge expression could exhaust the stack.
const LONGEST: usize = 4000;
const MOST_OPERATORS: usize = 200;
/// A symptom that begins in the first such part of a window may be older than the window.
const FIRST_PART: u32 = 5;
/// A symptom may lapse for this many samples and still be the same one.
const LAPSE: usize = 3;

#[derive(Debug, Clone, Copy, PartialEq)]
struct Threshold {
    value: f64,
    /// Which way is bad. For `==`, neither.
    worse: Worse,
}

#[derive(Debug, Default, PartialEq)]
pub struct Rule {
    /// The expression without its threshold, which returns nothing while all is well.
    pub series: String,
    threshold: Option<Threshold>,
    unit: Unit,
    pub metrics: Vec<String>,
    /// The longest range that it averages over: an alert outlasts its cause by up to this.
    pub range: Duration,
    /// Whether it moves with the clock alone.
    pub(super) counts_time: bool,
}

/// When an alert's symptom began.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Began {
    At(Time),
    /// Before the window.
    Earlier,
    Unknown,
}

impl Threshold {
    fn of(value: Option<f64>, operator: token::TokenId, is_on_the_left: bool) -> Option<Self> {
        let worse = match (operator, is_on_the_left) {
            (token::T_GTR | token::T_GTE, false) | (token::T_LSS | token::T_LTE, true) => Worse::Higher,
            (token::T_LSS | token::T_LTE, false) | (token::T_GTR | token::T_GTE, true) => Worse::Lower,
            _ => Worse::Either,
        };
        Some(Self { value: value.filter(|value| value.is_finite())?, worse })
    }

    /// `at_firing` tells `==` from `!=`.
    fn is_passed(self, value: f64, at_firing: f64) -> bool {
        match self.worse {
            Worse::Higher => value > self.value || value == self.value && at_firing == self.value,
            Worse::Lower => value < self.value || value == self.value && at_firing == self.value,
            Worse::Either => (value == self.value) == (at_firing == self.value),
        }
    }
}

impl ExprVisitor for Rule {
    type Error = std::convert::Infallible;

    fn pre_visit(&mut self, expr: &Expr) -> Result<bool, Self::Error> {
        match expr {
            Expr::VectorSelector(selector) => self.metrics.extend(selector.name.clone()),
            Expr::MatrixSelector(matrix) => {
                self.metrics.extend(matrix.vs.name.clone());
                self.range = self.range.max(matrix.range);
            }
            Expr::Call(call) => self.counts_time |= call.func.name == "time",
            _ => {}
        }
        Ok(true)
    }
}

fn constant(expr: &Expr) -> Option<f64> {
    match expr {
        Expr::NumberLiteral(number) => Some(number.val),
        Expr::Paren(inner) => constant(&inner.expr),
        Expr::Unary(inner) => constant(&inner.expr).map(|value| -value),
        Expr::Binary(binary) => {
            let (left, right) = (constant(&binary.lhs)?, constant(&binary.rhs)?);
            match binary.op.id() {
                token::T_MUL => Some(left * right),
                token::T_DIV => Some(left / right),
                token::T_ADD => Some(left + right),
                token::T_SUB => Some(left - right),
                token::T_POW => Some(left.powf(right)),
                _ => None,
            }
        }
        _ => None,
    }
}

fn strip(expr: &Expr) -> (&Expr, Option<Threshold>) {
    match expr {
        Expr::Paren(inner) => strip(&inner.expr),
        Expr::Binary(binary) if matches!(binary.op.id(), token::T_LAND | token::T_LUNLESS | token::T_LOR) => {
            strip(&binary.lhs)
        }
        Expr::Binary(binary) if binary.op.is_comparison_operator() => match constant(&binary.lhs) {
            value @ Some(_) => (&binary.rhs, Threshold::of(value, binary.op.id(), true)),
            None => match strip(&binary.lhs) {
                (inner, None) => (inner, Threshold::of(constant(&binary.rhs), binary.op.id(), false)),
                first => first,
            },
        },
        _ => (expr, None),
    }
}

fn unit(expr: &Expr, is_rate: bool) -> Unit {
    match expr {
        Expr::Paren(inner) => unit(&inner.expr, is_rate),
        Expr::Aggregate(aggregate) if aggregate.op.id() != token::T_COUNT => unit(&aggregate.expr, is_rate),
        Expr::VectorSelector(selector) => unit_of(selector.name.as_deref().unwrap_or_default(), is_rate),
        Expr::MatrixSelector(matrix) => {
            let name = matrix.vs.name.as_deref().unwrap_or_default();
            unit_of(name, is_rate && !name.ends_with("_bucket"))
        }
        Expr::Call(call)
            if call.func.name.ends_with("rate")
                || call.func.name.contains("quantile")
                || call.func.name.starts_with("avg") =>
        {
            call.args.args.last().map_or(Unit::None, |inner| unit(inner, call.func.name.ends_with("rate")))
        }
        Expr::Binary(binary)
            if binary.op.id() == token::T_MUL
                && [&binary.lhs, &binary.rhs].iter().any(|side| constant(side) == Some(100.0)) =>
        {
            Unit::Percent
        }
        _ => Unit::None,
    }
}

impl Rule {
    /// A dialect that the parser does not know is kept whole.
    pub fn parse(expr: &str) -> Self {
        let is_small = expr.len() <= LONGEST && expr.matches(['(', '-', '+']).count() <= MOST_OPERATORS;
        let Some(Ok(parsed)) = is_small.then(|| parser::parse(expr)) else {
            return Self { series: expr.into(), ..Self::default() };
        };
        let (series, threshold) = strip(&parsed);
        let mut rule = Self { series: series.to_string(), threshold, unit: unit(series, false), ..Self::default() };
        let Ok(_) = walk_expr(&mut rule, series);
        rule
    }

    /// Since when the series has been past its threshold at the firing.
    fn breach(&self, series: &Series, fired_at: Time) -> Option<Time> {
        let threshold = self.threshold?;
        let nearest = series.samples.partition_point(|sample| sample.0 < fired_at.secs());
        let samples = &series.samples[..series.samples.len().min(nearest + 1)];
        let at_firing = samples.last()?.1;
        let is_passed = |sample: &(u32, f64)| threshold.is_passed(sample.1, at_firing);
        let mut first = samples.iter().rposition(is_passed).filter(|last| samples.len() - last <= LAPSE)?;
        while let Some(earlier) =
            samples[..first].iter().rposition(is_passed).filter(|earlier| first - earlier <= LAPSE)
        {
            first = earlier;
        }
        Some(Time::from_secs(samples[first].0))
    }

    /// Since when the series has been creeping towards its threshold, from its first sample on.
    fn creep(&self, series: &Series) -> Option<Time> {
        let worse = self.threshold.map(|threshold| threshold.worse).filter(|worse| *worse != Worse::Either)?;
        shift::leak(&narrow(&series.samples), Gauge { worse, ..Gauge::ANY }).map(|leak| Time::from_secs(leak.at))
    }

    pub fn is_growing(&self, series: Option<&Series>) -> bool {
        series.is_some_and(|series| self.creep(series).is_some())
    }

    /// For a series that was asked for from `start` on.
    pub fn began(&self, series: &Series, start: Time, fired_at: Time) -> Began {
        let signs = self.breach(series, fired_at).into_iter().chain(self.creep(series));
        match signs.min().filter(|_| !self.counts_time) {
            Some(at) if at.since(start) < fired_at.since(start) / FIRST_PART => Began::Earlier,
            Some(at) => Began::At(at),
            None => Began::Unknown,
        }
    }

    pub(super) fn firing(&self, Question { alert, fired_at, symptom, .. }: &Question) -> Firing {
        let samples = symptom.as_ref().map_or(&[][..], |series| &series.samples);
        let at_firing = samples.iter().min_by_key(|(at, _)| at.abs_diff(fired_at.secs()));
        let since = symptom.as_ref().and_then(|series| self.breach(series, *fired_at));
        // A series that is past its threshold from its first sample on may have been so for ever.
        let is_dated = |since: &Time| samples.first().is_some_and(|first| first.0 < since.secs());
        Firing {
            chart: Chart { name: self.series.clone(), unit: self.unit, samples: chart_samples(&narrow(samples)) },
            value: alert.value.or(at_firing.map(|sample| sample.1)),
            threshold: alert.threshold.or(self.threshold.map(|threshold| threshold.value)),
            since: since.filter(is_dated).map(|since| since.min(*fired_at)),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_threshold_comes_off() {
        for (rule, series, threshold, unit) in [
            ("db_pool_in_use + 0 >= 50", "db_pool_in_use + 0", Some(50.0), Unit::None),
            ("(rss_bytes > 2 * 1024) and on (job) up == 1", "rss_bytes", Some(2048.0), Unit::Bytes),
            ("0.5 < rate(errors_total[5m])", "rate(errors_total[5m])", Some(0.5), Unit::PerSecond),
            ("used > limit", "used", None, Unit::None),
            (r#"x{path=~"a\\.b\"c"} > 1"#, r#"x{path=~"a\\.b\"c"}"#, Some(1.0), Unit::None),
            ("WITH (a = b) a > 1", "WITH (a = b) a > 1", None, Unit::None),
        ] {
            let rule = Rule::parse(rule);
            assert_eq!((rule.series.as_str(), rule.threshold.map(|it| it.value), rule.unit), (series, threshold, unit));
        }
    }
}

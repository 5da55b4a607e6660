//! The part of PromQL that checks are written in, evaluated on a scene's series so that a replay needs no Prometheus.

use std::{collections::BTreeMap, sync::OnceLock};

use anyhow::{Result, anyhow, bail};
use promql_parser::{
    label::Matchers,
    parser::{
        self, AggregateExpr, BinaryExpr, Call, Expr, LabelModifier, VectorMatchCardinality, VectorSelector, token,
    },
};
use serde::Deserialize;

use crate::domain::{Labels, Sample, Series};

/// The parser recurses, so a huge expression could exhaust the stack.
const LONGEST: usize = 2000;
/// In steps. Sparse samples are read on a grid of half their interval.
const LOOKBACK: u32 = 2;

#[derive(Debug, Deserialize)]
#[serde(from = "String")]
pub struct Query {
    text: String,
    parsed: OnceLock<Result<Expr, String>>,
}

impl From<String> for Query {
    fn from(text: String) -> Self {
        Self { text, parsed: OnceLock::new() }
    }
}

/// Series, and the moments at which to evaluate them.
pub struct Grid<'a> {
    /// Sorted by name.
    pub series: &'a [Series],
    pub times: Vec<u32>,
    pub step: u32,
}

/// A value for each of the grid's times. NaN is none.
#[derive(Debug, Clone)]
pub struct Line {
    pub labels: Labels,
    pub values: Vec<f64>,
}

enum Operand {
    Scalar(Vec<f64>),
    Vector(Vec<Line>),
}

impl Query {
    /// Its metrics' names, among other words, without parsing it.
    pub fn words(&self) -> impl Iterator<Item = &str> {
        self.text.split(|c: char| !c.is_alphanumeric() && c != '_' && c != ':').filter(|word| word.contains('_'))
    }

    pub(super) fn validate(&self) -> Result<()> {
        let checked = self.evaluate(&Grid { series: &[], times: Vec::new(), step: 1 });
        checked.map(drop).map_err(|error| anyhow!("`{}`: {error}", self.text))
    }

    pub fn evaluate(&self, grid: &Grid<'_>) -> Result<Vec<Line>> {
        let parse = || if self.text.len() > LONGEST { Err("it is too long".into()) } else { parser::parse(&self.text) };
        match grid.evaluate(self.parsed.get_or_init(parse).as_ref().map_err(|error| anyhow!("{error}"))?)? {
            Operand::Vector(lines) => Ok(lines),
            Operand::Scalar(values) => Ok(vec![Line { labels: Labels::new(), values }]),
        }
    }
}

fn matches(matchers: &Matchers, labels: &Labels) -> bool {
    matchers.matchers.iter().all(|matcher| matcher.is_match(labels.get(&matcher.name).map_or("", String::as_str)))
}

/// The labels that `by` or `on` keep, or that `without` or `ignoring` leave.
fn signature(labels: &Labels, modifier: Option<&LabelModifier>) -> Labels {
    let is_kept = |name: &String| modifier.is_none_or(|it| it.labels().labels.contains(name) == it.is_include());
    labels.iter().filter(|(name, _)| is_kept(name)).map(|(name, value)| (name.clone(), value.clone())).collect()
}

fn increase(samples: &[Sample]) -> f64 {
    samples.windows(2).map(|pair| if pair[1].1 < pair[0].1 { pair[1].1 } else { pair[1].1 - pair[0].1 }).sum()
}

fn pairwise(left: &[f64], right: &[f64], combine: impl Fn(f64, f64) -> f64) -> Vec<f64> {
    left.iter().zip(right).map(|(a, b)| combine(*a, *b)).collect()
}

/// The result, and for a comparison `kept` where it holds.
fn operator(id: token::TokenId) -> Result<impl Fn(f64, f64, f64) -> f64> {
    let compute: fn(f64, f64) -> Result<f64, bool> = match id {
        token::T_ADD => |a, b| Ok(a + b),
        token::T_SUB => |a, b| Ok(a - b),
        token::T_MUL => |a, b| Ok(a * b),
        token::T_DIV => |a, b| Ok(a / b),
        token::T_GTR => |a, b| Err(a > b),
        token::T_GTE => |a, b| Err(a >= b),
        token::T_LSS => |a, b| Err(a < b),
        token::T_LTE => |a, b| Err(a <= b),
        token::T_EQLC => |a, b| Err(a == b),
        token::T_NEQ => |a, b| Err(a != b && !a.is_nan() && !b.is_nan()),
        _ => bail!("checks don't know this operator"),
    };
    Ok(move |left, right, kept| compute(left, right).unwrap_or_else(|holds| if holds { kept } else { f64::NAN }))
}

impl Grid<'_> {
    pub fn named(&self, metric: &str) -> &[Series] {
        let start = self.series.partition_point(|series| series.name.as_str() < metric);
        let length = self.series[start..].partition_point(|series| series.name == metric);
        &self.series[start..start + length]
    }

    fn evaluate(&self, expr: &Expr) -> Result<Operand> {
        match expr {
            Expr::NumberLiteral(number) => Ok(Operand::Scalar(vec![number.val; self.times.len()])),
            Expr::Paren(inner) => self.evaluate(&inner.expr),
            Expr::VectorSelector(selector) => {
                self.over_time(selector, LOOKBACK * self.step, |samples| samples.last().map_or(f64::NAN, |last| last.1))
            }
            Expr::Call(call) => self.call(call),
            Expr::Aggregate(aggregate) => self.aggregate(aggregate),
            Expr::Binary(binary) => self.binary(binary),
            other => bail!("checks can't evaluate `{other}`"),
        }
    }

    fn vector(&self, expr: &Expr) -> Result<Vec<Line>> {
        match self.evaluate(expr)? {
            Operand::Vector(lines) => Ok(lines),
            Operand::Scalar(_) => bail!("`{expr}` names no metric"),
        }
    }

    fn over_time(&self, selector: &VectorSelector, seconds: u32, reduce: impl Fn(&[Sample]) -> f64) -> Result<Operand> {
        let (Some(name), None, None) = (&selector.name, &selector.offset, &selector.at) else {
            bail!("a selector must name its metric, and can have no offset");
        };
        let line = |series: &Series| {
            let value = |at: &u32| {
                let until = &series.samples[..series.samples.partition_point(|sample| sample.0 <= *at)];
                reduce(&until[until.partition_point(|sample| sample.0 < at.saturating_sub(seconds))..])
            };
            Line { labels: series.labels.clone(), values: self.times.iter().map(value).collect() }
        };
        let selected = self.named(name).iter().filter(|series| matches(&selector.matchers, &series.labels));
        Ok(Operand::Vector(selected.map(line).collect()))
    }

    fn call(&self, call: &Call) -> Result<Operand> {
        let matrix = match call.args.args.first().map(|argument| &**argument) {
            None if call.func.name == "time" => {
                return Ok(Operand::Scalar(self.times.iter().map(|at| (*at).into()).collect()));
            }
            Some(Expr::MatrixSelector(matrix)) => matrix,
            _ => bail!("checks don't know `{}`", call.func.name),
        };
        let reduce: fn(&[Sample]) -> f64 = match call.func.name {
            "rate" => |samples| increase(samples) / f64::from(samples[samples.len() - 1].0 - samples[0].0),
            "increase" => increase,
            "delta" => |samples| samples[samples.len() - 1].1 - samples[0].1,
            "max_over_time" => |samples| samples.iter().map(|sample| sample.1).fold(f64::NAN, f64::max),
            "min_over_time" => |samples| samples.iter().map(|sample| sample.1).fold(f64::NAN, f64::min),
            other => bail!("checks don't know `{other}`"),
        };
        let seconds = u32::try_from(matrix.range.as_secs()).unwrap_or(u32::MAX).max(LOOKBACK * self.step);
        self.over_time(&matrix.vs, seconds, |samples| if samples.is_empty() { f64::NAN } else { reduce(samples) })
    }

    fn aggregate(&self, aggregate: &AggregateExpr) -> Result<Operand> {
        let reduce: fn(&[f64]) -> f64 = match aggregate.op.id() {
            token::T_SUM => |values| values.iter().sum(),
            token::T_AVG => |values| values.iter().sum::<f64>() / values.len() as f64,
            token::T_COUNT => |values| values.len() as f64,
            token::T_MAX => |values| values.iter().copied().fold(f64::NAN, f64::max),
            token::T_MIN => |values| values.iter().copied().fold(f64::NAN, f64::min),
            _ => bail!("checks don't know `{}`", aggregate.op),
        };
        let mut groups: BTreeMap<Labels, Vec<Vec<f64>>> = BTreeMap::new();
        for line in self.vector(&aggregate.expr)? {
            let labels = aggregate.modifier.as_ref().map(|modifier| signature(&line.labels, Some(modifier)));
            groups.entry(labels.unwrap_or_default()).or_default().push(line.values);
        }
        let line = |(labels, members): (Labels, Vec<Vec<f64>>)| {
            let value = |place: usize| {
                let present: Vec<_> =
                    members.iter().map(|values| values[place]).filter(|value| !value.is_nan()).collect();
                if present.is_empty() { f64::NAN } else { reduce(&present) }
            };
            Line { labels, values: (0..self.times.len()).map(value).collect() }
        };
        Ok(Operand::Vector(groups.into_iter().map(line).collect()))
    }

    fn binary(&self, binary: &BinaryExpr) -> Result<Operand> {
        let is_one_to_many = |it: &parser::BinModifier| matches!(it.card, VectorMatchCardinality::OneToMany(_));
        if binary.return_bool() || binary.modifier.as_ref().is_some_and(is_one_to_many) {
            bail!("checks know neither `bool` nor `group_right`");
        }
        if binary.op.is_set_operator() {
            return Ok(Operand::Vector(set_operation(binary, self.vector(&binary.lhs)?, self.vector(&binary.rhs)?)));
        }
        let apply = operator(binary.op.id())?;
        let each = |lines: Vec<Line>, values: &dyn Fn(&[f64]) -> Vec<f64>| {
            Operand::Vector(lines.into_iter().map(|line| Line { values: values(&line.values), ..line }).collect())
        };
        Ok(match (self.evaluate(&binary.lhs)?, self.evaluate(&binary.rhs)?) {
            (Operand::Scalar(left), Operand::Scalar(right)) => {
                Operand::Scalar(pairwise(&left, &right, |a, b| apply(a, b, a)))
            }
            (Operand::Vector(left), Operand::Scalar(right)) => {
                each(left, &|left| pairwise(left, &right, |a, b| apply(a, b, a)))
            }
            (Operand::Scalar(left), Operand::Vector(right)) => {
                each(right, &|right| pairwise(&left, right, |a, b| apply(a, b, b)))
            }
            (Operand::Vector(left), Operand::Vector(right)) => {
                Operand::Vector(join(binary, left, &right, |a, b| apply(a, b, a)))
            }
        })
    }
}

fn matching(binary: &BinaryExpr) -> Option<&LabelModifier> {
    binary.modifier.as_ref()?.matching.as_ref()
}

/// One line for each signature: at each time, a value that any of its lines has.
fn by_signature(lines: &[Line], modifier: Option<&LabelModifier>) -> BTreeMap<Labels, Line> {
    let mut merged: BTreeMap<Labels, Line> = BTreeMap::new();
    for line in lines {
        let known = merged.entry(signature(&line.labels, modifier)).or_insert_with(|| line.clone());
        known.values = pairwise(&known.values, &line.values, |a, b| if a.is_nan() { b } else { a });
    }
    merged
}

/// Unlike Prometheus, it keeps all the labels of the left side, which say whose series it is.
fn join(binary: &BinaryExpr, left: Vec<Line>, right: &[Line], combine: impl Fn(f64, f64) -> f64) -> Vec<Line> {
    let partners = by_signature(right, matching(binary));
    let copied = binary.modifier.as_ref().and_then(|modifier| modifier.card.labels()).map(|names| &names.labels);
    let joined = |mut line: Line| {
        let partner = partners.get(&signature(&line.labels, matching(binary)))?;
        let extra = partner.labels.iter().filter(|(name, _)| copied.is_some_and(|copied| copied.contains(name)));
        line.labels.extend(extra.map(|(name, value)| (name.clone(), value.clone())));
        Some(Line { values: pairwise(&line.values, &partner.values, &combine), labels: line.labels })
    };
    left.into_iter().filter_map(joined).collect()
}

fn set_operation(binary: &BinaryExpr, left: Vec<Line>, right: Vec<Line>) -> Vec<Line> {
    let unless = |lines: Vec<Line>, others: &[Line]| {
        let others = by_signature(others, matching(binary));
        let remaining = |line: Line| match others.get(&signature(&line.labels, matching(binary))) {
            Some(other) => Line {
                values: pairwise(&line.values, &other.values, |a, b| if b.is_nan() { a } else { f64::NAN }),
                ..line
            },
            None => line,
        };
        lines.into_iter().map(remaining).collect::<Vec<_>>()
    };
    match binary.op.id() {
        token::T_LAND => join(binary, left, &right, |a, b| if b.is_nan() { f64::NAN } else { a }),
        token::T_LUNLESS => unless(left, &right),
        _ => by_signature(&[unless(right, &left), left].concat(), None).into_values().collect(),
    }
}

//! The series behind an alerting rule.

use promql_parser::parser::{self, Expr, token};

use super::knowledge::unit_of;
use crate::domain::Unit;

#[derive(Debug, PartialEq)]
pub struct Rule {
    /// The expression without its threshold, which returns nothing while all is well.
    pub series: String,
    pub threshold: Option<f64>,
    pub unit: Unit,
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

fn strip(expr: &Expr) -> (&Expr, Option<f64>) {
    match expr {
        Expr::Paren(inner) => strip(&inner.expr),
        Expr::Binary(binary) if matches!(binary.op.id(), token::T_LAND | token::T_LUNLESS | token::T_LOR) => {
            strip(&binary.lhs)
        }
        Expr::Binary(binary) if binary.op.is_comparison_operator() => match constant(&binary.lhs) {
            Some(threshold) => (&binary.rhs, Some(threshold)),
            None => match strip(&binary.lhs) {
                (inner, None) => (inner, constant(&binary.rhs)),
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
        // The parser recurses, so a huge expression could exhaust the stack.
        match (expr.len() <= 4000 && expr.matches(['(', '-', '+']).count() <= 200).then(|| parser::parse(expr)) {
            Some(Ok(parsed)) => {
                let (series, threshold) = strip(&parsed);
                Self {
                    series: series.to_string(),
                    threshold: threshold.filter(|value| value.is_finite()),
                    unit: unit(series, false),
                }
            }
            _ => Self { series: expr.into(), threshold: None, unit: Unit::None },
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
            assert_eq!(Rule::parse(rule), Rule { series: series.into(), threshold, unit });
        }
    }
}

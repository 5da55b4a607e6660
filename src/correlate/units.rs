//! The unit of a metric, from the conventions of its name.

use crate::domain::Unit;

pub fn unit_of(name: &str, is_rate: bool) -> Unit {
    let name = name.to_lowercase();
    let has = |words: &[&str]| name.split(|c: char| !c.is_alphanumeric()).any(|word| words.contains(&word));
    match () {
        () if has(&["percent", "pct"]) => Unit::Percent,
        () if has(&["cores"]) || has(&["cpu"]) && has(&["seconds"]) && is_rate => Unit::Cores,
        () if has(&["bytes"]) && (is_rate || name.ends_with("per_second")) => Unit::BytesPerSecond,
        () if is_rate || has(&["rps", "qps"]) => Unit::PerSecond,
        () if has(&["total", "count"]) => Unit::None,
        () if has(&["ratio"]) => Unit::Ratio,
        () if has(&["bytes"]) => Unit::Bytes,
        () if has(&["microseconds", "usec"]) => Unit::Microseconds,
        () if has(&["milliseconds", "ms"]) => Unit::Milliseconds,
        () if has(&["seconds"]) || name.ends_with("_s") => Unit::Seconds,
        () => Unit::None,
    }
}

/// The unit of what is judged, for a metric whose own unit is known.
pub fn as_judged(unit: Unit, is_rate: bool) -> Unit {
    match unit {
        Unit::Bytes if is_rate => Unit::BytesPerSecond,
        Unit::None if is_rate => Unit::PerSecond,
        Unit::Seconds if is_rate => Unit::Ratio,
        unit => unit,
    }
}

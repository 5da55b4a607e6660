//! Pairs a program's own gauge with its limit by their names, as in `queue_length` and `queue_capacity`.

use std::collections::BTreeSet;

use super::{Check, Knowledge};

const LIMITS: [&str; 3] = ["max", "limit", "capacity"];
const USES: [&str; 7] = ["in_use", "used", "active", "busy", "length", "depth", "current"];
const MOST: usize = 50;
const CHECK: &str = r#"
when = "USED / (LIMIT > 0) >= 0.98"
kind = "saturation"
mechanism = "limit_reached"
strength = 3
values = { used = { expr = "USED" }, limit = { expr = "LIMIT" } }
says.en = "USED is at its limit, with {used} of {limit}"
says.zh = "USED 已达上限，已用 {used}，上限 {limit}"
says.de = "USED ist am Limit, mit {used} von {limit}"
says.fr = "USED a atteint sa limite, avec {used} sur {limit}"
says.ko = "USED이(가) 한도에 도달함({limit} 중 {used})"
actions = [{ label = { en = "Find what holds them, before raising LIMIT", zh = "先查明占用者，再提高 LIMIT", de = "Herausfinden, was sie belegt, bevor LIMIT erhöht wird", fr = "Trouver ce qui les occupe, avant de relever LIMIT", ko = "LIMIT을(를) 올리기 전에 점유 원인 찾기" } }]
"#;

/// What is left of a name without one of these words, and without `size`.
fn stem(name: &str, words: &[&str]) -> Option<String> {
    let padded = format!("_{name}_");
    let word = words.iter().map(|word| format!("_{word}_")).find(|word| padded.contains(word))?;
    let is_plain = name.chars().all(|c| c.is_ascii_lowercase() || c.is_ascii_digit() || c == '_');
    is_plain.then(|| padded.replacen(&word, "_", 1).replace("_size_", "_"))
}

impl Knowledge {
    /// A file with prefixes has its own checks. A timer's `_max` is its slowest call.
    pub(super) fn may_be_a_limit(&self, metric: &str) -> bool {
        let is_known = || self.is_ignored(metric) || self.systems().any(|system| system.has_metric(metric));
        stem(metric, &LIMITS).is_some() && !metric.contains("seconds") && !is_known()
    }

    /// A check for each gauge among these that has a limit, and no check in a file.
    pub fn limit_checks(&self, metrics: &BTreeSet<&str>) -> Vec<Check> {
        let limits: Vec<_> = metrics
            .iter()
            .filter(|metric| self.may_be_a_limit(metric))
            .map(|limit| (stem(limit, &LIMITS), limit))
            .collect();
        let check = |used: &&str| {
            let own = stem(used, &USES).filter(|_| !self.checked_metrics().contains(*used))?;
            let (_, limit) = limits.iter().find(|(stem, _)| stem.as_ref() == Some(&own))?;
            toml::from_str(&CHECK.replace("USED", used).replace("LIMIT", limit)).ok()
        };
        metrics.iter().filter_map(check).take(MOST).collect()
    }
}

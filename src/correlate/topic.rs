//! What an alert is about, from its rule's metrics and the words of its name.

use super::{
    Rule,
    weights::{self, Family},
};
use crate::{
    domain::{Alert, Kind},
    knowledge::Knowledge,
};

const RESOURCES: [(&str, Kind); 7] = [
    ("cpu", Kind::Cpu),
    ("mem", Kind::Memory),
    ("memory", Kind::Memory),
    ("space", Kind::DiskSpace),
    ("filesystem", Kind::DiskSpace),
    ("volume", Kind::DiskSpace),
    ("disk", Kind::DiskIo),
];

const AGE: [&str; 4] = ["old", "stale", "overdue", "age"];

/// `HighCPUUsage` and `high_cpu_usage` have the same words.
pub fn words(name: &str) -> Vec<String> {
    heck::ToSnakeCase::to_snake_case(name).split('_').map(String::from).collect()
}

/// The resource that an alert is about, if any.
pub fn resource(alert: &Alert, rule: Option<&Rule>, knowledge: &Knowledge) -> Option<Kind> {
    let words = words(&alert.rule);
    let named = RESOURCES.into_iter().filter(|(word, _)| words.iter().any(|own| own == word)).map(|(_, kind)| kind);
    let measured =
        rule.iter().flat_map(|rule| &rule.metrics).filter_map(|metric| knowledge.rows(metric).usual()?.row().kind);
    named.chain(measured).find(|kind| weights::of_kind(*kind).family == Family::Resource)
}

/// Whether the alert would have fired with time alone.
pub fn is_about_age(alert: &Alert, rule: Option<&Rule>) -> bool {
    let says_so = || words(&alert.rule).iter().any(|word| AGE.contains(&word.as_str()) || word.starts_with("expir"));
    rule.is_some_and(|rule| rule.counts_time) || says_so()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_whole_words_and_metrics_name_a_resource() {
        for (name, expr, expected) in [
            ("MembersApiSlow", "latency_seconds > 1", None),
            ("Slow", r#"sum by (app_kubernetes_io_name) (latency_seconds{app_kubernetes_io_name="a"}) > 1"#, None),
            ("HighCPUUsage", "x > 1", Some(Kind::Cpu)),
            ("Tight", "process_resident_memory_bytes > 1e9", Some(Kind::Memory)),
        ] {
            let alert = Alert { rule: name.into(), ..Alert::default() };
            assert_eq!(resource(&alert, Some(&Rule::parse(expr)), &Knowledge::default()), expected, "{name}");
        }
    }
}

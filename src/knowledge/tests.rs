use std::collections::BTreeSet;

use super::*;
use crate::domain::{Kind::*, Series, labels};

/// The names that real exporters gave.
const EXPORTERS: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/fixtures/exporters");
/// What the exporters that install here don't have, or only under conditions that were not set up.
const UNSEEN: &str = "pg_replication_.*|pg_stat_replication_.*|mysql_slave_status_.*|redis_cluster_.*|node_(systemd|md)_.*|nginx_ingress_.*|rabbitmq_(fd_.*|node_.*|partitions|up)";

#[test]
fn every_built_in_file_is_valid() {
    BUILT_IN.iter().for_each(|system| system.validate().with_context(|| system.name.clone()).unwrap());
}

#[test]
fn the_checks_use_the_names_that_the_real_exporters_give() {
    let (mut files, mut unknown) = (0, BTreeSet::new());
    for system in BUILT_IN.iter() {
        let Ok(real) = std::fs::read_to_string(format!("{EXPORTERS}/{}.txt", system.name)) else { continue };
        let used =
            system.checks.iter().flat_map(Check::queries).flat_map(Query::words).filter(|word| system.has_metric(word));
        let is_real =
            |name: &&str| real.lines().any(|line| line == *name) || Pattern::from(UNSEEN.to_owned()).fits(name);
        unknown.extend(used.filter(|name| !is_real(name)));
        files += 1;
    }
    assert_eq!((files, unknown), (9, BTreeSet::new()));
}

#[test]
fn names_and_labels_give_the_kind() {
    for (name, with, expected) in [
        ("node_cpu_seconds_total", "mode=user", Some(Cpu)),
        ("node_cpu_seconds_total", "mode=idle", None),
        ("node_memory_Dirty_bytes", "", None),
        ("http_requests_total", "code=503", Some(Errors)),
        ("http_requests_total", "code=200", Some(Traffic)),
        ("http_server_requests_seconds_count", "status=200", Some(Traffic)),
        ("http_server_requests_seconds_sum", "status=200", Some(Latency)),
        ("http_request_duration_seconds_bucket", "le=1", None),
        ("job:request_latency_seconds:mean5m", "", Some(Latency)),
        ("db_pool_in_use", "", Some(Saturation)),
        ("kube_pod_container_status_waiting_reason", "reason=CrashLoopBackOff", Some(Down)),
        ("kube_pod_container_status_waiting_reason", "reason=ContainerCreating", None),
    ] {
        let rows = Knowledge::default().rows(name);
        assert_eq!(rows.meaning(&labels(with)).and_then(|meaning| meaning.row().kind), expected, "{name} {with}");
    }
}

fn load(file: &str, ignore: &[&str]) -> Result<Knowledge> {
    let folder = tempfile::tempdir().unwrap();
    std::fs::write(folder.path().join("own.toml"), file).unwrap();
    Knowledge::load(&config::Knowledge {
        folder: Some(folder.path().into()),
        ignore: ignore.iter().map(ToString::to_string).collect(),
    })
}

#[test]
fn an_operators_file_goes_first_and_a_metric_can_be_switched_off() {
    let knowledge =
        load("\u{feff}system = 'shop'\r\n[[metric]]\r\nname = 'pg_up'\r\nkind = 'cpu'\r\n", &["redis_.*"]).unwrap();
    assert_eq!(knowledge.rows("pg_up").usual().unwrap().row().kind, Some(Cpu));
    assert_eq!(knowledge.priority("redis_memory_used_bytes"), None);
}

#[test]
fn a_mistake_in_a_file_is_named() {
    let check = |when: &str| format!("[[check]]\nwhen = '{when}'\nkind = 'down'\nmechanism = 'down'\nsays = 'a'");
    for (rest, expected) in [
        ("[[metric]]\nname = '('\nkind = 'cpu'".into(), "not a regular expression"),
        ("[[metric]]\nname = 'a'\nkind = 'cpus'".into(), "unknown variant `cpus`"),
        ("[[checks]]".into(), "unknown field `checks`"),
        (check("a_b >"), "a_b >"),
        (check("histogram_quantile(0.9, a_b) > 1"), "histogram_quantile"),
    ] {
        let error = format!("{:#}", load(&format!("system = 'a'\n{rest}"), &[]).err().unwrap());
        assert!(error.contains("own.toml") && error.contains(expected), "{error}");
    }
}

#[test]
fn a_query_gives_what_prometheus_would() {
    let series = |name: &str, pairs: &str, values: [f64; 3]| Series {
        name: name.into(),
        labels: labels(pairs),
        samples: (100..).step_by(10).zip(values).collect(),
    };
    let all = [
        series("a_limit", "job=a", [10.0; 3]),
        series("a_used", "job=a db=x", [1.0, 4.0, 6.0]),
        series("a_used", "job=a db=y", [1.0, 2.0, 4.0]),
    ];
    let grid = Grid { series: &all, times: vec![100, 110, 120], step: 10 };
    for (text, expected) in [
        ("sum without (db) (a_used) / a_limit > 0.5", vec![1.0]),
        ("a_used > 5 or a_used < 0", vec![6.0]),
        ("a_used / ignoring (db) group_left a_limit", vec![0.6, 0.4]),
        (r#"a_used unless a_used{db=~"x|z"}"#, vec![4.0]),
        ("min_over_time(a_used[1m])", vec![1.0, 1.0]),
        ("time() - a_limit", vec![110.0]),
    ] {
        let lines = Query::from(text.to_owned()).evaluate(&grid).unwrap();
        assert_eq!(
            lines.iter().map(|line| line.values[2]).filter(|value| !value.is_nan()).collect::<Vec<_>>(),
            expected,
            "{text}"
        );
    }
}

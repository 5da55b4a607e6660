//! The ranking's rules, on made-up scenes.

use inquest::domain::{Change, Correlation, Kind, Mechanism, Series, Time};

use crate::support::{made_up::*, *};

const MIB: f64 = 1_048_576.0;

fn ranked(all: Vec<Series>, labels_of_alert: &str, changes: &[Change]) -> Correlation {
    let mut scene = MadeUp::new(labels_of_alert).series(all);
    scene.question.changes = changes.into();
    scene.diagnose()
}

fn verdict(correlation: &Correlation) -> Option<(String, Kind)> {
    correlation.patient_zero().map(|suspect| (suspect.target.label(), suspect.signals[0].kind))
}

#[test]
fn the_cause_comes_before_its_symptoms_and_its_onset_is_found() {
    let found = ranked(shop(END), "service=web", &[]);
    assert_eq!(
        (verdict(&found), found.onset),
        (Some(("db (host db-1)".into(), Kind::Cpu)), Some(Time::from_secs(END - 180)))
    );
    assert!(found.suspects[1..].iter().all(|suspect| suspect.explained_by.as_deref() == Some("db")), "{found:?}");
    assert_eq!(found.edges, [("web".into(), "cart".into()), ("cart".into(), "db".into())]);
}

#[test]
fn noise_a_counter_reset_and_an_improvement_are_inconclusive() {
    let mut reset = counter(gauge("requests_total", "service=a", step(50.0, 50.0)));
    let offset = reset.samples[110].1;
    reset.samples[111..].iter_mut().for_each(|sample| sample.1 -= offset);
    let spiky = gauge("latency_seconds", "service=b", |back| if back % 240 == 0 { 3.0 } else { 0.1 });
    assert_eq!(
        verdict(&ranked(vec![reset, spiky, gauge("latency_seconds", "service=c", step(2.0, 0.1))], "service=a", &[])),
        None
    );
}

#[test]
fn a_busy_host_leads_to_its_process_or_its_mount_point() {
    let host = |extra: &str| format!("instance=h:9100 job=node {extra}");
    let process = |name: &str| format!("instance=h:9256 job=process groupname={name} mode=user memtype=resident");
    let bystander = counter(gauge("namedprocess_namegroup_cpu_seconds_total", &process("backup"), |back| {
        f64::from(back / 45 % 2) * 0.6
    }));
    let cpu = vec![
        counter(gauge("node_cpu_seconds_total", &host("cpu=0 mode=user"), step(0.2, 0.7))),
        counter(gauge("node_cpu_seconds_total", &host("cpu=1 mode=user"), step(0.2, 0.7))),
        counter(gauge("namedprocess_namegroup_cpu_seconds_total", &process("miner"), flag(f64::NAN, 1.0))),
    ];
    let leak = vec![
        gauge("node_memory_MemAvailable_bytes", &host(""), |back| (1000.0 + f64::from(back)) * MIB),
        gauge("namedprocess_namegroup_memory_bytes", &process("java"), |back| (2300.0 - f64::from(back)) * MIB),
    ];
    let disk = vec![gauge("node_filesystem_avail_bytes", &host("mountpoint=/var"), |back| {
        (900.0 + f64::from(back.min(600))) * MIB
    })];
    for (mut all, target, kind) in [
        (cpu, "miner (host h)", Kind::Cpu),
        (leak, "java (host h)", Kind::Memory),
        (disk, "/var (host h)", Kind::DiskSpace),
    ] {
        all.extend([bystander.clone(), gauge("up", &host(""), |_| 1.0)]);
        assert_eq!(verdict(&ranked(all, &host(""), &[])), Some((target.into(), kind)));
    }
}

#[test]
fn a_pod_leads_to_its_oom_kill_its_crash_loop_or_its_new_image() {
    let pod = |extra: &str| format!("job=kube-state-metrics instance=10.0.0.1:8080 pod=cart-7d9c5b6f4d-x2k9p {extra}");
    let restarts = gauge("kube_pod_container_status_restarts_total", &pod(""), flag(0.0, 3.0));
    let slow = gauge("latency_seconds", "service=web", step(0.1, 2.0));
    for (fault, kind) in [
        (
            gauge("kube_pod_container_status_last_terminated_reason", &pod("reason=OOMKilled"), flag(f64::NAN, 1.0)),
            Kind::Oom,
        ),
        (
            gauge("kube_pod_container_status_waiting_reason", &pod("reason=CrashLoopBackOff"), flag(f64::NAN, 1.0)),
            Kind::Down,
        ),
    ] {
        assert_eq!(
            verdict(&ranked(vec![fault, restarts.clone(), slow.clone()], "service=web", &[])),
            Some(("cart (pod cart-7d9c5b6f4d-x2k9p)".into(), kind))
        );
    }
    let images = [("image=cart:1", flag(1.0, f64::NAN)), ("image=cart:2", flag(f64::NAN, 1.0))]
        .map(|(image, value)| gauge("kube_pod_container_info", &pod(image), value));
    let found = ranked([&images[..], &[restarts, slow]].concat(), "service=web", &[]);
    assert!(found.suspects[0].signals.iter().any(|signal| signal.quote.as_deref() == Some("cart:2")), "{found:?}");
}

#[test]
fn a_target_that_is_down_or_silent_and_errors_that_appear_are_signals() {
    let steady = gauge("latency_seconds", "service=web", step(0.1, 0.1));
    let means = [("rpc_duration_seconds_sum", 40.0), ("rpc_duration_seconds_count", 10.0)];
    for (fault, kind) in [
        (vec![gauge("up", "job=db", flag(1.0, 0.0))], Kind::Down),
        (vec![gauge("queue_length", "job=db", flag(1.0, f64::NAN))], Kind::Vanished),
        (vec![counter(gauge("http_requests_total", "job=db code=503", flag(f64::NAN, 8.0)))], Kind::Errors),
        (
            means
                .map(|(name, after)| {
                    counter(gauge(name, "job=db", flag(if after > 10.0 { 0.5 } else { after }, after)))
                })
                .into(),
            Kind::Latency,
        ),
    ] {
        assert_eq!(verdict(&ranked([fault, vec![steady.clone()]].concat(), "", &[])), Some(("db".into(), kind)));
    }
}

#[test]
fn a_dependency_with_no_metrics_is_suspected_when_calls_to_it_slow_down() {
    let calls = counter(gauge("traces_service_graph_request_total", "client=web server=db", step(9.0, 9.0)));
    let slow = ["http_server_latency_seconds", "http_client_latency_seconds"]
        .map(|name| gauge(name, "service=web", step(0.02, 2.0)));
    assert_eq!(ranked([&slow[..], &[calls]].concat(), "service=web", &[]).suspects[0].target.name(), "db");
}

#[test]
fn a_change_just_before_the_onset_decides_between_equals() {
    let all = ["a", "b"].map(|service| gauge("latency_seconds", &format!("service={service}"), step(0.1, 2.0)));
    let change = |service: &str, back| Change {
        service: service.into(),
        summary: "v2".into(),
        at: Time::from_secs(END - back),
        labels: labels(""),
        url: None,
    };
    for (first, second) in [("a", "b"), ("b", "a")] {
        assert_eq!(
            ranked(all.to_vec(), "", &[change(first, 240), change(second, 20), change("c", 200)]).suspects[0]
                .target
                .name(),
            first
        );
    }
}

fn named(correlation: &Correlation) -> Option<String> {
    correlation.patient_zero().map(|suspect| suspect.target.name())
}

fn slow(pairs: &str) -> Series {
    gauge("request_latency_seconds", pairs, step(0.1, 2.0))
}

fn busy(pairs: &str) -> Series {
    counter(gauge("process_cpu_seconds_total", pairs, step(0.05, 3.0)))
}

fn failing(pairs: &str, rate: impl Fn(u32) -> f64) -> Series {
    counter(gauge("http_requests_total", &format!("code=500 {pairs}"), rate))
}

#[test]
fn another_cluster_or_namespace_is_not_blamed() {
    let all = vec![slow("service=web cluster=prod"), busy("service=web cluster=staging")];
    let found = ranked(all, "service=web cluster=prod", &[]);
    assert!(found.suspects.iter().all(|suspect| suspect.target.cluster.as_deref() == Some("prod")), "{found:?}");

    let noisy = MadeUp::new("service=export namespace=batch").series([busy("service=coredns namespace=kube-system")]);
    assert_eq!(named(&noisy.lines("export", 120, "ERROR no such bucket").diagnose()).unwrap(), "export");
}

#[test]
fn an_alert_on_an_age_blames_nothing_that_it_has_no_link_to() {
    for (rule, expr) in [("BackupTooOld", None), ("Backup", Some("time() - backup_done_seconds > 9e4".to_owned()))] {
        let mut scene = MadeUp::new("job=backup").series([busy("service=web")]);
        (scene.question.alert.rule, scene.question.alert.expr) = (rule.into(), expr);
        assert!(scene.headline().starts_with("Inconclusive. web is in trouble"), "{}", scene.headline());
    }
}

#[test]
fn a_database_is_one_suspect_and_its_commands_are_no_processes() {
    let found = MadeUp::new("service=web")
        .series([
            slow("service=web"),
            gauge("pg_up", "job=postgres-exporter instance=h:9187", |_| 1.0),
            gauge("pg_stat_activity_count", "job=postgres-exporter instance=h:9187 state=active", step(2.0, 60.0)),
            counter(gauge(
                "namedprocess_namegroup_cpu_seconds_total",
                "job=process instance=h:9256 groupname=postgres",
                step(0.1, 2.0),
            )),
            counter(gauge("redis_commands_total", "job=redis instance=h:9121 cmd=info", step(1.0, 90.0))),
        ])
        .diagnose();
    assert_eq!(named(&found).unwrap(), "postgres");
    assert!(
        found.suspects[1..].iter().all(|suspect| suspect.target.cmd.is_none() && suspect.target.name() != "postgres"),
        "{found:?}"
    );
}

#[test]
fn a_slow_call_is_charged_to_its_own_callee_and_to_the_network_if_that_is_quick() {
    let call = |callee: &str, after| {
        gauge("http_client_duration_seconds", &format!("service=web upstream={callee}"), step(0.1, after))
    };
    for (own, mechanism) in [(2.0, Mechanism::Slow), (0.1, Mechanism::Network)] {
        let orders = gauge("request_latency_seconds", "service=orders", step(0.1, own));
        let found =
            ranked(vec![slow("service=web"), call("orders", 2.0), call("search", 0.1), orders], "service=web", &[]);
        assert_eq!((named(&found).unwrap().as_str(), found.suspects[0].mechanism), ("orders", Some(mechanism)));
        assert!(found.suspects.iter().all(|suspect| suspect.target.name() != "search"));
    }
}

#[test]
fn a_refused_call_that_names_nobody_leads_to_the_service_that_died_then() {
    let scene = MadeUp::new("service=web")
        .series([failing("service=web", flag(0.0, 3.0)), gauge("up", "job=pay", flag(1.0, 0.0))]);
    let found = scene.lines("web", 180, "ConnectionRefusedError: [Errno 111] Connection refused").diagnose();
    assert_eq!((named(&found).unwrap().as_str(), found.suspect_confidence), ("pay", 0.7));
}

#[test]
fn what_has_ended_and_a_deploy_that_stayed_healthy_are_no_causes() {
    let mut scene = MadeUp::new("service=web").series([
        slow("service=web"),
        slow("service=db"),
        failing("service=cart", |back| if (360..600).contains(&back) { 50.0 } else { 0.0 }),
        gauge("request_latency_seconds", "service=search", step(0.1, 0.1)),
        gauge("memory_peak_bytes", "service=search", flag(1e8, 9e9)),
    ]);
    scene.question.edges = ["db", "cart", "search"].map(|callee| ("web".into(), callee.into())).into();
    let at = Time::from_secs(END - 200);
    scene.question.changes =
        vec![Change { service: "search".into(), summary: "v2".into(), at, labels: labels(""), url: None }];
    let found = scene.diagnose();
    assert_eq!(named(&found).unwrap(), "db");
    assert!(found.suspects[1..].iter().all(|suspect| suspect.score < 0.3), "{found:?}");
}

#[test]
fn the_headline_says_why_and_the_action_fits_it() {
    let errors = || MadeUp::new("service=web").series([failing("service=web", flag(0.0, 3.0))]);
    let postgres = |name: &str, pairs: &str, value| {
        gauge(name, &format!("job=postgres instance=h:9187 datname=shop {pairs}"), flag(0.0, value))
    };
    let mut idle = postgres("pg_stat_activity_max_tx_duration", "", 90.0);
    idle.labels.insert("state".into(), "idle in transaction".into());
    let redis = |name: &str, before| gauge(name, "job=redis instance=h:9121", flag(before, 64.0 * MIB));
    let volume = |name: &str, after| {
        gauge(name, "job=node instance=h:9100 mountpoint=/spool fstype=ext4", flag(900.0 * MIB, after))
    };
    let versions = [("1.4.0", flag(1.0, f64::NAN)), ("1.5.0", flag(f64::NAN, 1.0))];
    let requests = |route: &str, after| {
        counter(gauge("http_requests_total", &format!("service=web code=200 route={route}"), flag(1.0, after)))
    };
    for (scene, headline, advice) in [
        (
            errors().series([idle, postgres("pg_locks_count", "mode=accessexclusivelock", 1.0)]),
            "a transaction has been idle for 90 s in shop while it holds a lock",
            "pg_blocking_pids",
        ),
        (
            errors()
                .series([
                    redis("redis_memory_used_bytes", MIB),
                    redis("redis_memory_max_bytes", 64.0 * MIB),
                    gauge("redis_instance_info", "job=redis instance=h:9121 maxmemory_policy=noeviction", |_| 1.0),
                ])
                .lines("web", 180, "ERROR OOM command not allowed when used memory > 'maxmemory'"),
            "redis is the likeliest cause: it is at maxmemory, with 64 MiB of 64 MiB; it refuses writes",
            "redis-cli",
        ),
        (
            errors()
                .series([volume("node_filesystem_avail_bytes", 0.0), volume("node_filesystem_size_bytes", 900.0 * MIB)])
                .lines("web", 180, "OSError: [Errno 28] No space left on device"),
            "/spool (host h) is the likeliest cause: it is full",
            "/spool",
        ),
        (
            errors()
                .series(
                    versions.map(|(version, value)| {
                        gauge("shop_build_info", &format!("service=web version={version}"), value)
                    }),
                )
                .lines(
                    "web",
                    180,
                    "ERROR failed\nTraceback (most recent call last):\n  File \"a.py\"\nKeyError: 'code'",
                ),
            r#"it raises KeyError: 'code', after Rollout: "1.5.0""#,
            "rolling it back",
        ),
        (
            errors().series(
                [("shop_workers_busy", 2.0), ("shop_workers_max", 16.0)]
                    .map(|(name, before)| gauge(name, "service=web", flag(before, 16.0))),
            ),
            "shop_workers_busy is at its limit, with 16 of 16",
            "shop_workers_max",
        ),
        (
            errors().series([requests("/search", 90.0), requests("/cart", 1.0)]),
            "requests for /search went from 1/s to 90/s",
            "Rate-limit",
        ),
    ] {
        let findings = scene.report().findings;
        let first = &findings.suggested_actions[0];
        assert!(findings.root_cause.contains(headline), "{}", findings.root_cause);
        assert!(format!("{} {:?}", first.label, first.command).contains(advice), "{first:?}");
    }
}

#[test]
fn a_certificate_that_will_expire_is_explained_with_nobody_to_blame() {
    let probe = "job=blackbox instance=https://shop.example.com";
    let mut scene =
        MadeUp::new(probe).series([gauge("probe_ssl_earliest_cert_expiry", probe, |_| f64::from(END + 5 * 86_400))]);
    scene.question.alert.expr = Some("probe_ssl_earliest_cert_expiry - time() < 14 * 86400".into());
    let findings = scene.report().findings;
    assert_eq!(
        findings.root_cause,
        "https://shop.example.com: its certificate expires on 2027-01-20. Nothing else changed."
    );
    assert_eq!(
        (findings.inconclusive, findings.pinpointed_target, findings.mechanism),
        (false, None, Some(Mechanism::Certificate))
    );
}

#[test]
fn a_node_is_one_host_under_its_name_and_its_address() {
    let exporter = "job=node-exporter instance=10.0.0.7:9100";
    let found = MadeUp::new("node=worker-1")
        .series([
            gauge("node_uname_info", &format!("{exporter} nodename=worker-1"), |_| 1.0),
            counter(gauge("node_cpu_seconds_total", &format!("{exporter} cpu=0 mode=user"), step(0.1, 0.95))),
        ])
        .diagnose();
    assert_eq!(found.suspects.iter().map(|suspect| suspect.target.label()).collect::<Vec<_>>(), ["worker-1"]);
}

fn calling(callee: &str) -> MadeUp {
    let mut scene = MadeUp::new("service=web")
        .series([failing("service=web", flag(0.0, 3.0)), gauge("up", &format!("job={callee}"), |_| 1.0)]);
    scene.question.edges = vec![("web".into(), callee.into())];
    scene
}

fn after_a_deploy_of_web(mut scene: MadeUp) -> MadeUp {
    let at = Time::from_secs(END - 200);
    scene.question.changes =
        vec![Change { service: "web".into(), summary: "v2".into(), at, labels: labels(""), url: None }];
    scene
}

#[test]
fn a_callee_is_not_blamed_for_what_only_looks_like_its_fault() {
    let requests = counter(gauge("http_requests_total", "service=api code=200", flag(30.0, 400.0)));
    for scene in [
        calling("api").lines("web", 180, "ERROR dial tcp api.example.com:443: connection refused"),
        after_a_deploy_of_web(calling("api").lines("web", 180, "ERROR calling api: 401 Unauthorized")),
        after_a_deploy_of_web(calling("api").series([requests, busy("service=api")])),
        calling("api").lines("web", 180, "ERROR KeyError: 'a'").lines(
            "api",
            180,
            r#"level=info msg="ticket: No space left on device""#,
        ),
    ] {
        assert!(scene.headline().starts_with("web is the likeliest cause"), "{}", scene.headline());
    }
}

#[test]
fn a_full_pool_is_the_symptom_of_a_slow_callee() {
    let pool = [
        ("hikaricp_connections_active", 2.0),
        ("hikaricp_connections_max", 20.0),
        ("hikaricp_connections_pending", 0.0),
    ];
    let scene = calling("api").series(pool.map(|(name, before)| gauge(name, "service=web", flag(before, 20.0))));
    assert!(scene.headline().contains("pool is exhausted"), "{}", scene.headline());
    assert_eq!(named(&scene.series([slow("service=api")]).diagnose()).unwrap(), "api");
}

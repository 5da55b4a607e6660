//! Very large systems, storms, and the cost of keeping scenes.

use std::time::{Duration, Instant};

use inquest::domain::{Series, Time};

use crate::{millis_since, percentile, ranking::system, support::*};

const SERVICES: usize = 300;
const WRITTEN_AT_ONCE: usize = 20_000;
const METRICS: [&str; 8] = [
    "request_latency_seconds",
    "requests_total",
    "errors_total",
    "pool_in_use",
    "memory_bytes",
    "cpu_seconds_total",
    "queue_length",
    "cache_entries",
];

/// `s77` has twenty times its latency, and the alerting `s0` three times its own. Nothing says who calls whom.
fn one_of_many(n: usize, end: u32) -> Series {
    let (service, name, part) = (n % SERVICES, METRICS[n / SERVICES % METRICS.len()], n / SERVICES / METRICS.len());
    let slowed = [(0, 3.0), (77, 20.0)].into_iter().find(|(slow, _)| *slow == service && name == METRICS[0]);
    let level = 0.05 + (n % 17) as f64 / 100.0;
    let made = series(
        name,
        &format!("service=s{service} route=/r{part}"),
        end,
        60,
        step(level, level * slowed.map_or(1.0, |(_, times)| times)),
    );
    if name.ends_with("_total") { counter(made) } else { made }
}

pub async fn large_systems() {
    for size in [100_000, 1_000_000] {
        let stack = Stack::new().await;
        let (prometheus, end) = (stack.prometheus(json!({})).await, now());
        for first in (0..size).step_by(WRITTEN_AT_ONCE) {
            prometheus.store(&(first..first + WRITTEN_AT_ONCE).map(|n| one_of_many(n, end)).collect::<Vec<_>>()).await;
        }
        let inquest = stack.start("serve", &[&json!({"sources": {"prometheus": {"url": prometheus.url}}})]).await;
        let (started, id) =
            (Instant::now(), inquest.fire(json!({"rule": "Slow", "service": "s0", "fired_at": end})).await);
        let is_ready = async || Some(inquest.report(id).await).filter(|report| report["status"] == "ready");
        let report = until_within(Duration::from_secs(300), "the report", is_ready).await;
        let (seconds, peak) = (started.elapsed().as_secs_f32(), inquest.process.memory("VmHWM"));
        println!(
            "{size} series: {seconds:.1} s, peak {peak:.0} MiB, confidence {}: {}",
            report["confidence"], report["root_cause"]
        );
        println!("  {} {}", report["coverage"], report["gaps"]);
    }
}

pub async fn storm() {
    let stack = Stack::new().await;
    let (prometheus, end) = (stack.prometheus(json!({})).await, now());
    prometheus.store(&system(5000, end, 121)).await;
    for alerts in [1, 200] {
        let (url, passed) = proxy(&prometheus.url, "").await;
        let database = stack.path(&format!("{alerts}.db"));
        let settings = json!({"database": {"url": format!("sqlite://{}", database.display())}, "sources": {"prometheus": {"url": url}}});
        let inquest = stack.start("serve", &[&settings]).await;
        let one = |n: u32| {
            let mut sent = alert(json!({"alertname": "Slow", "service": format!("s{n}")}), end - n * 900 / alerts);
            sent["generatorURL"] = "/graph?g0.expr=request_latency_seconds+%3E+1".into();
            sent
        };
        for id in inquest.webhook((0..alerts).map(one).collect()).await {
            inquest.report_when(id, |report| report["examined"].is_object()).await;
        }
        let bytes: usize = passed.all().iter().map(|request| request.reply_bytes).sum();
        println!(
            "{alerts} alerts that began within 15 minutes: {} requests, {:.1} MB",
            passed.count(),
            bytes as f64 / 1e6
        );
    }
}

/// Two daemons take turns, and one of them stores no scene.
pub async fn scenes() {
    for size in [1000, 5000] {
        let stack = Stack::new().await;
        let (prometheus, end, database) = (stack.prometheus(json!({})).await, now(), stack.sqlite().await);
        prometheus.store(&system(size, end, 121)).await;
        let mut daemons = Vec::new();
        for database in [json!({"url": database.url}), json!({"url": "sqlite://other.db", "scene_retention": "0s"})] {
            let inquest = stack
                .start("serve", &[&json!({"database": database, "sources": {"prometheus": {"url": prometheus.url}}})])
                .await;
            inquest.investigate(json!({"rule": "Slow", "service": "web"})).await;
            daemons.push((inquest, Vec::new()));
        }
        for turn in 0..30 {
            let (inquest, times) = &mut daemons[turn % 2];
            tokio::time::sleep(Duration::from_millis(350)).await;
            inquest.retrigger(1).await;
            let report = inquest.settled(1).await;
            let [created, ready] = ["created_at", "ready_at"].map(|time| text(&report[time]).parse::<Time>().unwrap());
            times.push((ready.0 - created.0) as f64);
        }
        let bytes: Vec<i64> = database.column("SELECT MAX(length(content) + length(history)) FROM readings").await;
        let [with, without] = [0, 1].map(|place| percentile(&mut daemons[place].1, 0.5));
        println!(
            "{size} series: {with:.0} ms to a report, and {without:.0} ms with no scene ({:+.0}%); {} KiB",
            100.0 * (with / without - 1.0),
            bytes[0] >> 10
        );
    }
}

/// 500 workloads of ten pods in one namespace, which is the worst case, and one that can't be scheduled.
pub async fn kubernetes() {
    let stack = Stack::new().await;
    let cluster = stack.cluster().await;
    cluster.add_node("worker", json!({})).await;
    cluster.add_namespace("shop").await;
    for n in 0..5000 {
        let container = json!({"name": "app", "image": "example.com/app:1", "env": [{"name": "NEXT_ADDR", "value": "cart:80"}], "ports": [{"containerPort": 8080}]});
        let owner = json!({"apiVersion": "example.com/v1", "kind": "Set", "name": format!("s{}", n / 10), "uid": "1"});
        let metadata =
            json!({"name": format!("p{n}"), "labels": {"app": format!("s{}", n / 10)}, "ownerReferences": [owner]});
        cluster
            .create(
                "api/v1/namespaces/shop/pods",
                json!({"metadata": metadata, "spec": {"nodeName": "worker", "containers": [container]}}),
            )
            .await;
        let status = json!({"phase": "Running", "conditions": [{"type": "Ready", "status": "True"}]});
        cluster.patch(&format!("api/v1/namespaces/shop/pods/p{n}/status"), json!({"status": status})).await;
    }
    cluster.deploy("shop", "web", &json!({}), &json!({"env": [{"name": "CART_ADDR", "value": "cart:80"}]})).await;
    cluster.deploy("shop", "cart", &json!({}), &json!({"resources": {"requests": {"cpu": "16"}}})).await;
    tokio::time::sleep(Duration::from_secs(10)).await;
    let (inquest, started) = (stack.start("serve", &[&cluster.config()]).await, Instant::now());
    let report = inquest.investigate(json!({"rule": "Down", "service": "web", "labels": {"namespace": "shop"}})).await;
    println!(
        "5,000 pods: {:.0} ms, peak {:.0} MiB: {} {}",
        millis_since(started),
        inquest.process.memory("VmHWM"),
        report["root_cause"],
        report["gaps"]
    );
}

//! The cost of `correlate_incident`.

use std::time::Instant;

use inquest::{
    correlate::{diagnose, group_lines},
    domain::{LogLine, Series, Time},
    knowledge::Knowledge,
};
use rand::{RngExt, SeedableRng, rngs::StdRng};

use crate::{
    millis_since, percentile,
    support::{
        made_up::{END, MadeUp},
        *,
    },
    timed,
};

/// Services of ten noisy series each, half of them counters, beside the faulty shop.
pub fn system(size: usize, end: u32, samples: u32) -> Vec<Series> {
    let mut random = StdRng::seed_from_u64(1);
    let names = [
        "request_latency_seconds",
        "memory_bytes",
        "pool_in_use",
        "queue_length",
        "threads",
        "requests_total",
        "errors_total",
        "cpu_seconds_total",
        "disk_bytes_total",
        "network_bytes_total",
    ];
    let mut all = shop(end);
    all.extend((all.len()..size).map(|n| {
        let (name, level) = (names[n % 10], random.random_range(1.0..100.0_f64));
        let samples = (0..samples)
            .rev()
            .map(|back| (end - back * 15, (level * random.random_range(80.0..120.0_f64)).round() / 100.0))
            .collect();
        let series =
            Series { name: name.into(), labels: labels(&format!("service=s{0} instance=host{0}:80", n / 10)), samples };
        if name.ends_with("_total") { counter(series) } else { series }
    }));
    all
}

pub async fn in_memory() {
    let knowledge = Knowledge::default();
    for size in [10_000, 100_000] {
        let scene = MadeUp::new("service=web").series(system(size, END, 240)).scene();
        let run = async || assert_eq!(diagnose(&scene, &knowledge).suspects[0].target.name(), "db");
        println!("ranking {size} series of 240 samples: {:.0} ms", timed(5, run).await);
    }
    let mut random = StdRng::seed_from_u64(1);
    let vocabulary: Vec<String> = (0..300).map(|_| (0..7).map(|_| random.random_range('a'..='z')).collect()).collect();
    for (name, templates) in [("200 templates", 200), ("no two alike", u64::MAX)] {
        let line = |n| {
            let mut template = StdRng::seed_from_u64(random.random_range(0..templates));
            let words: Vec<_> =
                (0..template.random_range(5..15)).map(|_| vocabulary[template.random_range(0..300)].as_str()).collect();
            LogLine {
                at: Time(n),
                level: None,
                text: format!(
                    "2027-01-02T03:04:05Z ERROR trace={:x} {} after {n} ms",
                    random.random::<u128>(),
                    words.join(" ")
                ),
            }
        };
        let lines: Vec<_> = (0..100_000).map(line).collect();
        println!("grouping 100,000 log lines, {name}: {:.0} ms", timed(5, async || group_lines(&lines).len()).await);
    }
}

pub async fn through_prometheus() {
    for size in [5000, 50_000] {
        let stack = Stack::new().await;
        let (prometheus, end) = (stack.prometheus(json!({})).await, now() - 120);
        prometheus.store(&system(size, end, 121)).await;
        let start = async |url: &str| {
            let settings = json!({"database": {"url": format!("sqlite://{}.db", free_port())}, "sources": {"prometheus": {"url": url}}});
            let inquest = stack.start("serve", &[&settings]).await;
            inquest.investigate(json!({"rule": "Slow", "service": "web", "fired_at": end - 120})).await;
            inquest
        };
        let (url, passed) = proxy(&prometheus.url, "").await;
        drop(start(&url).await);
        let (inquest, client) = (start(&prometheus.url).await, client());

        let (mut ours, mut theirs) = (Vec::new(), Vec::new());
        for _ in 0..7 {
            let start = Instant::now();
            for Passed { method, path, headers, body, .. } in passed.all() {
                client
                    .request(method, format!("{}{path}", prometheus.url))
                    .headers(headers)
                    .body(body)
                    .send()
                    .await
                    .unwrap()
                    .bytes()
                    .await
                    .unwrap();
            }
            theirs.push(millis_since(start));
            // A re-trigger reuses only what was read in the last half second.
            tokio::time::sleep(std::time::Duration::from_millis(600)).await;
            inquest.retrigger(1).await;
            assert_eq!(inquest.settled(1).await["pinpointed_target"]["service"], "db");
            ours.push(
                inquest.get(&format!("{}/messages", investigation(1))).await["messages"][0]["duration_ms"]
                    .as_f64()
                    .unwrap(),
            );
        }
        let (ours, theirs, bytes) = (
            percentile(&mut ours, 0.5),
            percentile(&mut theirs, 0.5),
            passed.all().iter().map(|request| request.reply_bytes).sum::<usize>(),
        );
        println!(
            "{size} series ({} read): {ours:.0} ms; Prometheus serves the same {} replies ({} MiB) one by one in {theirs:.0} ms; ratio {:.2}; peak {:.0} MiB",
            inquest.report(1).await["coverage"]["series"],
            passed.count(),
            bytes >> 20,
            ours / theirs,
            inquest.process.memory("VmHWM")
        );
    }
}

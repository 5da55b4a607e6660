//! `cargo bench` runs the speed benchmarks, and `cargo bench -- NAME…` some of them.
//! `cargo bench -- accuracy FOLDER` and `cargo bench -- faults` measure the ranking.
//! They start the same servers as the tests.

mod accuracy;
mod cases;
mod fleet;
mod history;
mod pipeline;
mod ranking;
mod scale;
#[allow(dead_code, reason = "the tests use the rest")]
#[path = "../tests/it/support/mod.rs"]
mod support;

use std::time::Instant;

#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

const SPEED: [&str; 14] = [
    "latency",
    "throughput",
    "intake",
    "concurrent",
    "ranking",
    "correlate",
    "scale",
    "storm",
    "kubernetes",
    "scenes",
    "history",
    "interfaces",
    "recovery",
    "soak",
];

fn millis_since(start: Instant) -> f64 {
    start.elapsed().as_secs_f64() * 1e3
}

fn percentile(samples: &mut [f64], share: f64) -> f64 {
    samples.sort_by(f64::total_cmp);
    samples[((samples.len() - 1) as f64 * share).round() as usize]
}

/// The median, in milliseconds.
async fn timed<T>(runs: usize, mut work: impl AsyncFnMut() -> T) -> f64 {
    let mut samples = Vec::new();
    for _ in 0..runs {
        let start = Instant::now();
        std::hint::black_box(work().await);
        samples.push(millis_since(start));
    }
    percentile(&mut samples, 0.5)
}

fn main() {
    let arguments: Vec<_> = std::env::args().skip(1).filter(|argument| argument != "--bench").collect();
    let names: Vec<_> =
        if arguments.is_empty() { SPEED.into() } else { arguments.iter().map(String::as_str).collect() };
    tokio::runtime::Runtime::new().unwrap().block_on(async {
        if let ["accuracy", folder] = names[..] {
            return accuracy::run(folder.as_ref()).await;
        }
        for name in names {
            println!("\n== {name}");
            match name {
                "latency" => pipeline::latency().await,
                "throughput" => pipeline::throughput().await,
                "intake" => pipeline::intake().await,
                "concurrent" => pipeline::concurrent().await,
                "interfaces" => pipeline::interfaces().await,
                "ranking" => ranking::in_memory().await,
                "correlate" => ranking::through_prometheus().await,
                "scale" => scale::large_systems().await,
                "kubernetes" => scale::kubernetes().await,
                "storm" => scale::storm().await,
                "scenes" => scale::scenes().await,
                "history" => history::run().await,
                "recovery" => fleet::recovery().await,
                "soak" => fleet::soak().await,
                "faults" => accuracy::faults().await,
                _ => panic!("expected `accuracy FOLDER`, `faults`, or some of {SPEED:?}"),
            }
        }
    });
}

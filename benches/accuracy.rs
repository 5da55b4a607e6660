//! The ranking on labelled incidents, through a real Prometheus and with no model.
//!
//! The folder holds `SET/CASE/`, each with `case.json`, `metrics.csv.gz` and perhaps `logs.jsonl.gz`.
//! docs/ranking.md gives the format.

use std::{
    collections::BTreeMap,
    fs::File,
    io::{BufRead, BufReader},
    path::Path,
};

use flate2::read::GzDecoder;
use inquest::domain::Series;
use regex::Regex;

use crate::support::*;

/// `service|CpuUsage(%)` becomes `cpu_usage_percent{service}`. Samples after `end` are left out.
fn read_metrics(case: &Path, end: u32, shift: u32) -> Vec<Series> {
    let mut table = csv::Reader::from_reader(GzDecoder::new(File::open(case.join("metrics.csv.gz")).unwrap()));
    let words = Regex::new("[A-Z]+[a-z0-9]*|[a-z0-9]+").unwrap();
    let column = |title: &str| {
        let (owner, metric) = title.split_once('|').unwrap();
        let name = words
            .find_iter(&metric.replace('%', " percent"))
            .map(|word| word.as_str().to_lowercase())
            .collect::<Vec<_>>()
            .join("_");
        let (label, value) = owner.strip_prefix("node:").map_or(("service", owner), |node| ("node", node));
        Series { name, labels: [(label.into(), value.into())].into(), samples: Vec::new() }
    };
    let mut all: Vec<_> = table.headers().unwrap().iter().skip(1).map(column).collect();
    for row in table.records().map(Result::unwrap) {
        let at: u32 = row[0].parse().unwrap();
        for (series, cell) in all.iter_mut().zip(row.iter().skip(1)).filter(|_| at <= end) {
            series.samples.extend(cell.parse().ok().map(|value| (at + shift, value)));
        }
    }
    all
}

/// The reports, with the case's logs and without, for an alert at `end`.
async fn investigate(folder: &Path, case: &Value, end: u32) -> [Value; 2] {
    let (stack, loki, fired) = (Stack::new().await, Loki::new().await, now());
    let prometheus = stack.prometheus(json!({})).await;
    prometheus.store(&read_metrics(folder, end, fired - end)).await;
    for line in File::open(folder.join("logs.jsonl.gz"))
        .into_iter()
        .flat_map(|file| BufReader::new(GzDecoder::new(file)).lines())
    {
        let entry: Value = line.unwrap().parse().unwrap();
        if let Some(at) = entry["ts"].as_f64().filter(|at| *at <= end.into()) {
            loki.log(text(&entry["service"]), at + f64::from(fired - end), text(&entry["line"]));
        }
    }
    let report = async |logs: Value| {
        let settings = json!({"database": {"url": format!("sqlite://{}.db", free_port())}, "sources": {"prometheus": {"url": prometheus.url}}, "topology": {"edges": case["edges"]}});
        stack
            .start("serve", &[&settings, &logs])
            .await
            .investigate(json!({"rule": "Slo", "service": case["alert"]["service"], "fired_at": fired}))
            .await
    };
    [report(loki.config()).await, report(json!({})).await]
}

pub async fn run(folder: &Path) {
    let mut places: BTreeMap<(&str, String), Vec<Option<usize>>> = BTreeMap::new();
    let (mut bands, mut healthy) = (BTreeMap::<u32, Vec<bool>>::new(), Vec::new());
    for entry in walkdir::WalkDir::new(folder)
        .sort_by_file_name()
        .into_iter()
        .flatten()
        .filter(|entry| entry.file_name() == "case.json")
    {
        let (case, folder): (Value, _) =
            (std::fs::read_to_string(entry.path()).unwrap().parse().unwrap(), entry.path().parent().unwrap());
        let [fired, fault] = [&case["alert"]["at"], &case["fault_start"]].map(|time| time.as_f64().unwrap() as u32);
        for (variant, report) in ["with logs", "without logs"].into_iter().zip(investigate(folder, &case, fired).await)
        {
            let place = items(&report["suspects"])
                .iter()
                .position(|suspect| suspect["target"]["service"] == case["root_cause"]["service"]);
            places.entry((variant, text(&case["dataset"]).into())).or_default().push(place);
            if variant == "with logs" {
                bands.entry((report["confidence"].as_f64().unwrap() * 5.0) as u32).or_default().push(place == Some(0));
            }
        }
        healthy.push(investigate(folder, &case, fault - 1).await[0]["inconclusive"] == true);
    }
    let count = |flags: &[bool]| format!("{} of {}", flags.iter().filter(|flag| **flag).count(), flags.len());
    for variant in ["with logs", "without logs"] {
        let mut sets = Vec::new();
        for ((_, set), places) in places.iter().filter(|((of, _), _)| *of == variant) {
            let top = [1, 3]
                .map(|k| places.iter().flatten().filter(|place| **place < k).count() as f64 / places.len() as f64);
            println!("{set}, {variant}: {} cases, top-1 {:.2}, top-3 {:.2}", places.len(), top[0], top[1]);
            sets.push(top);
        }
        let [one, three] = [0, 1].map(|k| sets.iter().map(|top| top[k]).sum::<f64>() / sets.len() as f64);
        println!("mean of the sets, {variant}: top-1 {one:.3}, top-3 {three:.3}");
    }
    for (band, right) in bands {
        println!("confidence from {:.1}: the top suspect is right in {}", f64::from(band) / 5.0, count(&right));
    }
    println!("windows that end before the fault: {} are inconclusive", count(&healthy));
}

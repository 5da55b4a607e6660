//! Labelled incidents as folders, and their scenes as a real Prometheus and the daemon give them.
//!
//! docs/ranking.md gives the format.

use std::{
    fs::File,
    io::{BufRead, BufReader},
    path::{Path, PathBuf},
};

use flate2::read::GzDecoder;
use inquest::{
    domain::{Series, Time},
    scene::{self, Scene, SceneFile},
};
use regex::Regex;

use crate::support::*;

pub struct Case {
    pub folder: PathBuf,
    pub label: Value,
}

/// `service|CpuUsage(%)` becomes `cpu_usage_percent{service}`. Samples after `end` are left out.
fn read_table(case: &Path, end: u32, shift: u32) -> Vec<Series> {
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

fn read_series(case: &Path, end: u32, shift: u32) -> Vec<Series> {
    let Ok(file) = File::open(case.join("series.json.gz")) else { return read_table(case, end, shift) };
    let one = |written: Value| {
        let mut labels: inquest::domain::Labels = serde_json::from_value(written["labels"].clone()).unwrap();
        let samples = items(&written["samples"])
            .iter()
            .filter_map(|sample| Some((sample[0].as_f64()? as u32, sample[1].as_f64()?)));
        let mut samples: Vec<_> = samples.filter(|(at, _)| *at <= end).map(|(at, value)| (at + shift, value)).collect();
        samples.dedup_by_key(|sample| sample.0);
        Series { name: labels.remove("__name__").unwrap(), labels, samples }
    };
    serde_json::from_reader::<_, Vec<Value>>(BufReader::new(GzDecoder::new(file)))
        .unwrap()
        .into_iter()
        .map(one)
        .collect()
}

impl Case {
    pub fn all_in(folder: &Path) -> Vec<Self> {
        let entries = walkdir::WalkDir::new(folder).sort_by_file_name().into_iter().flatten();
        let read = |path: &Path| Self {
            folder: path.parent().unwrap().into(),
            label: std::fs::read_to_string(path).unwrap().parse().unwrap(),
        };
        entries.filter(|entry| entry.file_name() == "case.json").map(|entry| read(entry.path())).collect()
    }

    pub fn set(&self) -> String {
        self.folder.parent().unwrap().file_name().unwrap().to_string_lossy().into()
    }

    pub fn name(&self) -> String {
        format!("{}/{}", self.set(), self.folder.file_name().unwrap().display())
    }

    async fn logs(&self, end: u32, shift: u32) -> Value {
        let (loki, Ok(file)) = (Loki::new().await, File::open(self.folder.join("logs.jsonl.gz"))) else {
            return json!({});
        };
        for entry in BufReader::new(GzDecoder::new(file)).lines().map(|line| line.unwrap().parse::<Value>().unwrap()) {
            if let Some(at) = entry["ts"].as_f64().filter(|at| *at <= f64::from(end + 1)) {
                loki.log(text(&entry["service"]), at + f64::from(shift), text(&entry["line"]));
            }
        }
        loki.config()
    }

    /// With everything moved in time, so that `end` is now.
    async fn record(&self, end: u32, to: &Path) {
        let (stack, fired, given) = (Stack::new().await, now(), &self.label["alert"]);
        let (prometheus, shift) = (stack.prometheus(json!({})).await, fired - end);
        prometheus.store(&read_series(&self.folder, end, shift)).await;
        let settings = json!({"sources": {"prometheus": {"url": prometheus.url}}, "topology": {"edges": items(&self.label["edges"])}});
        let inquest = stack.start("serve", &[&settings, &self.logs(end, shift).await]).await;
        for change in items(&self.label["changes"]).iter().filter(|change| change["at"].as_f64() <= Some(end.into())) {
            let at = Time::from_secs(change["at"].as_f64().unwrap() as u32 + shift);
            assert_eq!(inquest.post("/v1/changes", &merged(&[change, &json!({"at": at})])).await.0, 202);
        }
        let labels =
            given.get("labels").cloned().unwrap_or_else(|| json!({"alertname": "Slo", "service": given["service"]}));
        let mut sent = alert(labels, fired);
        let expr = url::form_urlencoded::byte_serialize(text(&given["expr"]).as_bytes());
        sent["generatorURL"] = format!("/graph?g0.expr={}", expr.collect::<String>()).into();
        inquest.settled(inquest.webhook(vec![sent]).await[0]).await;
        std::fs::create_dir_all(to.parent().unwrap()).unwrap();
        assert_eq!(stack.cli(&inquest.config, &["export", "1", "--output", to.to_str().unwrap()]).await.0, 0);
    }

    /// At its alert, or just before its fault. It is recorded once, and kept under `target/`.
    pub async fn scene(&self, is_before_fault: bool) -> Scene {
        let seconds = |time: &Value| time.as_f64().unwrap() as u32;
        let end =
            if is_before_fault { seconds(&self.label["fault_start"]) - 1 } else { seconds(&self.label["alert"]["at"]) };
        let path = Path::new(env!("CARGO_TARGET_TMPDIR")).join(format!("scenes/{}-{end}.scene", self.name()));
        if !path.exists() {
            self.record(end, &path).await;
        }
        scene::unpack::<SceneFile>(File::open(path).unwrap()).unwrap().scene
    }
}

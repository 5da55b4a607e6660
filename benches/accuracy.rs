//! The diagnosis on labelled incidents, with no model: their scenes are replayed.

use std::{collections::BTreeMap, path::Path, process::Command, time::Instant};

use inquest::{
    correlate::diagnose,
    domain::{Incident, Locale, Report},
    knowledge::Knowledge,
    report,
    scene::Scene,
};
use regex::Regex;

use crate::{cases::Case, support::*};

/// The lower ends of the bands of confidence.
const BANDS: [f64; 3] = [0.8, 0.6, 0.0];

fn replay(scene: &Scene, knowledge: &Knowledge) -> Report {
    let incident =
        Incident { alert: scene.question.alert.clone(), fired_at: scene.question.fired_at, ..Incident::default() };
    report::unstored(&incident, diagnose(scene, knowledge), &Locale::default())
}

/// `right` and `wrong` are about what the report says, and `top-1` and `top-3` about its list of suspects.
fn marks(Report { findings, correlation, .. }: &Report, cause: &Value) -> BTreeMap<&'static str, bool> {
    let answers: Vec<_> = cause.get("service").into_iter().chain(items(&cause["any_of"])).map(text).collect();
    let named = findings.pinpointed_target.as_ref().map(|pinpoint| pinpoint.target.name());
    let right = named.as_deref().map_or(answers.is_empty(), |name| answers.contains(&name));
    let place = correlation.suspects.iter().position(|suspect| answers.contains(&suspect.target.name().as_str()));
    let top = |places| place.map_or(answers.is_empty() && right, |place| place < places);
    let why =
        cause["says"].as_str().map(|says| ("why", right && Regex::new(says).unwrap().is_match(&findings.root_cause)));
    [("top-1", top(1)), ("top-3", top(3)), ("right", right), ("wrong", named.is_some() && !right)]
        .into_iter()
        .chain(why)
        .collect()
}

fn mean(values: impl Iterator<Item = f64>) -> f64 {
    let values: Vec<_> = values.collect();
    values.iter().sum::<f64>() / values.len() as f64
}

fn share(flags: &[bool]) -> f64 {
    mean(flags.iter().map(|flag| f64::from(*flag)))
}

pub async fn run(folder: &Path) {
    let (knowledge, started) = (Knowledge::default(), Instant::now());
    let (mut tallies, mut bands) = (BTreeMap::<&str, BTreeMap<String, Vec<bool>>>::new(), BANDS.map(|_| Vec::new()));
    for case in Case::all_in(folder) {
        let report = replay(&case.scene(false).await, &knowledge);
        let mut marks = marks(&report, &case.label["root_cause"]);
        marks.insert(
            "quiet before the fault",
            replay(&case.scene(true).await, &knowledge).findings.pinpointed_target.is_none(),
        );
        if marks["wrong"] || marks.get("why") == Some(&false) {
            println!("missed {} at {}: {}", case.name(), report.findings.confidence, report.findings.root_cause);
        }
        if report.findings.pinpointed_target.is_some() {
            bands[BANDS.iter().position(|least| report.findings.confidence >= *least).unwrap()].push(marks["right"]);
        }
        marks
            .into_iter()
            .for_each(|(mark, holds)| tallies.entry(mark).or_default().entry(case.set()).or_default().push(holds));
    }
    for (mark, sets) in tallies {
        let each: Vec<_> =
            sets.iter().map(|(set, flags)| format!("{set} {:.2} of {}", share(flags), flags.len())).collect();
        println!("{mark}: {:.3} ({})", mean(sets.values().map(|flags| share(flags))), each.join(", "));
    }
    for (least, right) in BANDS.iter().zip(bands).filter(|(_, right)| !right.is_empty()) {
        println!("named with a confidence from {least}: right in {:.2} of {}", share(&right), right.len());
    }
    println!("took {:.1} s", started.elapsed().as_secs_f32());
}

/// Records every kind of fault in the lab, unless `target/` holds a recording.
pub async fn faults() {
    let folder = Path::new(env!("CARGO_TARGET_TMPDIR")).join("faults");
    if !folder.exists() {
        let mut lab = Command::new("python3");
        lab.arg(concat!(env!("CARGO_MANIFEST_DIR"), "/benches/lab/record.py")).arg(&folder).args(["--jobs", "4"]);
        assert!(lab.status().unwrap().success(), "the lab failed: see benches/lab/README.md, and delete {folder:?}");
    }
    run(&folder).await;
}

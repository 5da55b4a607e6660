//! Snapshots of what recorded faults give. After a change that is meant, run the tests with `INSTA_UPDATE=always`.

use super::{Brief, PERSONA};
use crate::{
    correlate::diagnose,
    domain::{Incident, Locale, Mark},
    knowledge::Knowledge,
    report,
    scene::{self, SceneFile},
    tools::first_step,
};

const RECORDED: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/fixtures/scenes");

#[test]
fn the_recorded_scenes_give_their_reports_and_prompts() {
    let (knowledge, locale) = (Knowledge::default(), Locale::default());
    let paths = std::fs::read_dir(RECORDED).unwrap().map(|entry| entry.unwrap().path());
    let paths: Vec<_> = paths.filter(|path| path.extension().is_some_and(|ending| ending == "scene")).collect();
    assert_eq!(paths.len(), 6);
    for path in paths {
        let SceneFile { verdict, scene } = scene::unpack(std::fs::File::open(&path).unwrap()).unwrap();
        let correlation = diagnose(&scene, &knowledge);
        assert_eq!(
            verdict.unwrap().mark(correlation.patient_zero().map(|suspect| &suspect.target)),
            Mark::Right,
            "{path:?}"
        );
        let incident =
            Incident { alert: scene.question.alert, fired_at: scene.question.fired_at, ..Incident::default() };
        let brief = Brief {
            persona: PERSONA,
            incident: &incident,
            correlation: &correlation,
            locale: &locale,
            max_tool_calls: 8,
            runbook: None,
            history: Vec::new(),
        };
        let prompt = brief.task(&[first_step(&correlation, &[], Default::default())], 0);
        let findings = report::unstored(&incident, correlation.clone(), &locale).findings;
        let name = path.file_stem().unwrap().to_str().unwrap();
        insta::with_settings!({snapshot_path => RECORDED, prepend_module_to_snapshot => false, omit_expression => true}, {
            insta::assert_snapshot!(format!("{name}.report"), serde_json::to_string_pretty(&findings).unwrap());
            insta::assert_snapshot!(format!("{name}.prompt"), prompt);
        });
    }
}

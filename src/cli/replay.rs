//! `export`, `replay` and `eval`: diagnoses of stored scenes, with no source and no model.

use std::{
    collections::BTreeMap,
    path::{Path, PathBuf},
};

use anyhow::{Context, Result, bail, ensure};
use clap::Args;

use super::{open_store, terminal};
use crate::{
    archive,
    config::Config,
    correlate,
    domain::{Correlation, Feedback, Incident, IncidentId, Job, Mark, Report, Target, Verdict},
    knowledge::Knowledge,
    report,
    scene::{self, Scene, SceneFile},
    store::Store,
};

const ENDING: &str = "scene";
const PERCENT: usize = 100;

#[derive(Args)]
pub struct Export {
    id: IncidentId,
    /// The file to write, such as outage.scene
    #[arg(long, short, value_name = "FILE")]
    output: PathBuf,
    /// Default: that of the report that the incident shows
    #[arg(long)]
    generation: Option<i64>,
}

#[derive(Args)]
pub struct Replay {
    /// A file from `export`, or an incident's id
    #[arg(value_name = "FILE|ID")]
    scene: String,
    /// Print the report as the API gives it
    #[arg(long)]
    json: bool,
}

#[derive(Args)]
pub struct Eval {
    /// A folder of .scene files [default: the judged incidents in the database]
    folder: Option<PathBuf>,
}

pub fn write(path: &Path, file: &SceneFile) -> Result<()> {
    std::fs::write(path, scene::pack(file)).with_context(|| format!("can't write {}", path.display()))
}

fn read(path: &Path) -> Result<SceneFile> {
    let unpack = || anyhow::Ok(scene::unpack(std::fs::File::open(path)?)?);
    unpack().with_context(|| format!("can't read {}", path.display()))
}

async fn stored(store: &Store, id: IncidentId, generation: Option<i64>) -> Result<SceneFile> {
    let incident = store.incident(id).await?.with_context(|| format!("there is no incident {id}"))?;
    let report = match generation {
        Some(generation) => Some(
            store
                .report(&incident, Some(generation))
                .await?
                .with_context(|| format!("incident {id} has no generation {generation}"))?,
        ),
        None => store.last_ready_report(&incident).await?,
    };
    let job = match &report {
        Some(report) => Some(report.job()),
        None => store.last_scene_of(id).await?,
    };
    match futures::future::OptionFuture::from(job.map(|job| archive::recall(store, job))).await.transpose()?.flatten() {
        Some(scene) => Ok(SceneFile { verdict: report.and_then(|report| report.feedback), scene }),
        None => {
            bail!("incident {id} has no scene: no source was read for it, or it is older than database.scene_retention")
        }
    }
}

pub async fn export(config: &Config, Export { id, output, generation }: Export) -> Result<()> {
    write(&output, &stored(&open_store(config).await?, id, generation).await?)
}

/// The incident that a scene was gathered for, as far as the scene tells.
pub fn incident_of(Scene { question, .. }: &Scene) -> Incident {
    Incident { alert: question.alert.clone(), fired_at: question.fired_at, ..Incident::default() }
}

pub async fn replay(config: &Config, Replay { scene, json }: Replay) -> Result<()> {
    let id = scene.parse::<IncidentId>().ok().filter(|_| !Path::new(&scene).is_file());
    let SceneFile { verdict, scene } = match id {
        Some(id) => stored(&open_store(config).await?, id, None).await?,
        None => read(Path::new(&scene))?,
    };
    let incident = Incident { id: id.unwrap_or_default(), ..incident_of(&scene) };
    let correlation = correlate::diagnose(&scene, &Knowledge::load(&config.knowledge)?);
    let report = Report { feedback: verdict, ..report::unstored(&incident, correlation, &config.investigator.locale) };
    terminal::print(&if json { serde_json::to_string(&report)? } else { terminal::unstored_report(&incident, &report) })
}

#[derive(Default)]
struct Marks {
    counts: BTreeMap<Mark, usize>,
    /// What people said at the time.
    verdicts: Vec<Verdict>,
    /// Scenes without a verdict, or verdicts without a scene.
    left_out: usize,
}

impl Marks {
    fn add(&mut self, name: &str, verdict: Option<Feedback>, diagnosis: Option<Correlation>) -> Result<()> {
        self.verdicts.extend(verdict.as_ref().map(|feedback| feedback.verdict));
        let Some((feedback, diagnosis)) = verdict.zip(diagnosis) else {
            self.left_out += 1;
            return Ok(());
        };
        let named = diagnosis.patient_zero().map(|suspect| &suspect.target);
        let mark = feedback.mark(named);
        *self.counts.entry(mark).or_default() += 1;
        let [named, culprit] = [named, feedback.culprit()].map(|target| target.map_or("nobody".into(), Target::name));
        let culprit = Some(culprit).filter(|_| mark != Mark::Right && feedback.culprit().is_some());
        let line = format!(
            "{name}: names {named}{}",
            culprit.map(|culprit| format!("; it was {culprit}")).unwrap_or_default()
        );
        terminal::print(&format!("{:8}{}", crate::domain::text::variant(&mark), crate::domain::text::line(&line, 300)))
    }

    fn summary(&self, left_out_for: &str) -> String {
        let (total, share) = (self.counts.values().sum::<usize>(), |part: usize, whole: usize| {
            (PERCENT * part + whole / 2) / whole.max(1)
        });
        let shown = [Mark::Right, Mark::Wrong, Mark::Silent]
            .into_iter()
            .chain(self.counts.get(&Mark::Unknown).map(|_| Mark::Unknown));
        let counts = shown.map(|mark| (mark, self.counts.get(&mark).copied().unwrap_or(0)));
        let counts = counts
            .map(|(mark, count)| format!("{} {count} ({}%)", crate::domain::text::variant(&mark), share(count, total)));
        let (right, judged) =
            (self.verdicts.iter().filter(|verdict| **verdict == Verdict::Right).count(), self.verdicts.len());
        let mut lines = vec![format!("\nReplayed {total}: {}", counts.collect::<Vec<_>>().join(", "))];
        lines.push(format!("Judged right when they were written: {right} of {judged} ({}%)", share(right, judged)));
        lines.extend((self.left_out > 0).then(|| format!("Left out for lack of a {left_out_for}: {}", self.left_out)));
        lines.join("\n")
    }
}

fn scene_files(folder: &Path) -> Result<Vec<PathBuf>> {
    let entries = std::fs::read_dir(folder).with_context(|| format!("can't read the folder {}", folder.display()))?;
    let mut paths = entries.map(|entry| Ok(entry?.path())).collect::<Result<Vec<_>>>()?;
    // `export` takes any name, so a scene is known by its ending or by its first bytes.
    let is_hidden = |path: &Path| path.file_name().is_some_and(|name| name.as_encoded_bytes().starts_with(b"."));
    paths.retain(|path| {
        path.is_file()
            && !is_hidden(path)
            && (path.extension().is_some_and(|ending| ending == ENDING) || scene::is_packed(path))
    });
    ensure!(!paths.is_empty(), "{} holds no scene: write some with `inquest export`", folder.display());
    paths.sort();
    Ok(paths)
}

pub async fn eval(config: &Config, Eval { folder }: Eval) -> Result<()> {
    let (knowledge, mut marks) = (Knowledge::load(&config.knowledge)?, Marks::default());
    let diagnose = |scene: Scene| correlate::diagnose(&scene, &knowledge);
    if let Some(folder) = folder {
        let mut unread = 0;
        for path in scene_files(&folder)? {
            let Ok(SceneFile { verdict, scene }) =
                read(&path).inspect_err(|error| eprintln!("{}", terminal::explain(error)))
            else {
                unread += 1;
                continue;
            };
            marks.add(&path.file_name().unwrap_or_default().to_string_lossy(), verdict, Some(diagnose(scene)))?;
        }
        terminal::print(&marks.summary("verdict"))?;
        ensure!(unread == 0, "{unread} of the files could not be read");
        return Ok(());
    }
    let store = open_store(config).await?;
    let standing = store.standing_verdicts().await?;
    ensure!(!standing.is_empty(), "no report has been judged yet: mark some right or wrong on their pages");
    for judged in standing {
        let (Job { generation, .. }, scene) = (judged.job, archive::recall(&store, judged.job).await?);
        marks.add(
            &format!("#{} generation {generation}", judged.incident_id),
            Some(judged.feedback),
            scene.map(diagnose),
        )?;
    }
    terminal::print(&marks.summary("scene"))
}

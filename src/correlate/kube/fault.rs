//! A fault as it is put together: its words, its two sides, and the commands that show or mend it.

use std::fmt::Display;

use super::view::App;
use crate::{
    correlate::Clue,
    domain::{Advice, Danger, Kind, Mechanism, Signal, Target, Time, Words, cluster::Pod, text},
};

const PLAIN: f32 = 4.0;
/// In characters.
const LONGEST_VALUE: usize = 220;
/// Stand in a command for the workload, as in `deployment/cart`, and for the pod.
pub const WORKLOAD: &str = "<workload>";
pub const POD: &str = "<pod>";

struct Step {
    key: &'static str,
    /// What follows `kubectl`.
    words: Vec<String>,
    danger: Danger,
}

pub struct Fault {
    pub target: Target,
    /// Those that it harms without being called by them.
    pub victims: Vec<Target>,
    namespace: Option<String>,
    workload: Option<String>,
    mechanism: Mechanism,
    key: &'static str,
    values: Vec<(&'static str, String)>,
    steps: Vec<Step>,
    onset: Option<Time>,
    strength: f32,
}

impl Fault {
    /// `key` names its sentence in the catalogue, under `kube`.
    pub fn new(mechanism: Mechanism, key: &'static str) -> Self {
        let (victims, values, steps) = (Vec::new(), Vec::new(), Vec::new());
        Self {
            target: Target::default(),
            victims,
            namespace: None,
            workload: None,
            mechanism,
            key,
            values,
            steps,
            onset: None,
            strength: PLAIN,
        }
    }

    pub fn with(mut self, name: &'static str, value: impl Display) -> Self {
        self.values.push((name, text::line(&value.to_string(), LONGEST_VALUE)));
        self
    }

    pub fn since(mut self, onset: impl Into<Option<Time>>) -> Self {
        self.onset = self.onset.or(onset.into());
        self
    }

    pub fn strength(self, strength: f32) -> Self {
        Self { strength, ..self }
    }

    fn step(mut self, key: &'static str, words: &[&str], danger: Danger) -> Self {
        self.steps.push(Step { key, words: words.iter().map(ToString::to_string).collect(), danger });
        self
    }

    /// Adds a command that only reads.
    pub fn look(self, words: &[&str]) -> Self {
        self.step("kube.look", words, Danger::Low)
    }

    pub fn mend(self, words: &[&str]) -> Self {
        self.step("kube.mend", words, Danger::Medium)
    }

    pub fn in_pod(mut self, pod: &Pod) -> Self {
        self.target.pod = Some(pod.metadata.name.clone());
        self.since(pod.metadata.creation_timestamp)
    }

    /// Blames something that is not the workload in which it shows.
    pub fn blaming(self, target: Target) -> Self {
        Self { target, ..self }
    }

    /// Shows in this workload, which is to blame unless another is already.
    pub fn of(mut self, app: &App<'_>) -> Self {
        (self.namespace, self.workload) =
            (Some(app.namespace.into()), Some(format!("{}/{}", app.kind().to_lowercase(), app.name)));
        match self.target.service.is_some() || self.target.device_id.is_some() {
            true => self.victims.push(app.target()),
            false => self.target = Target { pod: self.target.pod, ..app.target() },
        }
        self
    }

    /// `None` if a word could mean something to a shell.
    fn command(&self, words: &[String]) -> Option<String> {
        let word = |word: &String| match word.as_str() {
            WORKLOAD => self.workload.clone().filter(|it| text::is_plain(it)),
            POD => self.target.pod.clone().filter(|it| text::is_plain(it)),
            _ => word.chars().all(|c| c.is_ascii_alphanumeric() || "-._/=:".contains(c)).then(|| word.clone()),
        };
        let has_its_own = words.iter().any(|word| word == "-n" || word == "-A");
        let namespace =
            self.namespace.iter().filter(|_| !has_its_own).flat_map(|namespace| ["-n".to_owned(), namespace.clone()]);
        let words: Option<Vec<_>> = namespace.chain(words.iter().cloned()).map(|it| word(&it)).collect();
        Some(format!("kubectl {}", words?.join(" ")))
    }

    pub(super) fn into_clue(mut self, now: Time) -> Clue {
        let advice = |step: &Step| {
            Some(Advice {
                label: Words::from_catalogue(step.key, &[]),
                command: Some(self.command(&step.words)?),
                danger: step.danger,
            })
        };
        let kind = match self.mechanism {
            Mechanism::OutOfMemory => Kind::Oom,
            Mechanism::CrashLoop | Mechanism::Evicted => Kind::Restart,
            _ => Kind::Down,
        };
        let signal = Signal {
            mechanism: Some(self.mechanism),
            says: Some(Words::from_catalogue(&format!("kube.{}", self.key), &self.values)),
            advice: self.steps.iter().filter_map(advice).collect(),
            ..Signal::new(kind, self.onset.unwrap_or(now).min(now))
        };
        self.target.pod = self.target.pod.filter(|_| self.victims.is_empty());
        Clue::event(self.target, signal, self.strength)
    }
}

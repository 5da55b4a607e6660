//! What metrics and log lines mean. It is data: the files in `systems/`, and the operator's own.

mod format;
mod limits;
mod query;
mod template;

use std::{
    collections::HashSet,
    path::Path,
    sync::{Arc, LazyLock, OnceLock},
};

use anyhow::{Context, Result, ensure};
pub use format::*;
pub use query::{Grid, Line, Query};
use regex::{Regex, RegexSet};
pub use template::Blanks;

use crate::{
    config,
    domain::{Kind, Labels},
};

macro_rules! systems {
    ($($name:literal)*) => { [$(include_str!(concat!("systems/", $name, ".toml"))),*] };
}

/// In the order in which they are asked. The last guesses from the words in a name.
const FILES: &[&str] = &systems!(
    "host" "node" "process" "cadvisor" "kube-state-metrics" "blackbox" "pgbouncer" "postgres" "mysql" "redis" "kafka"
    "rabbitmq" "nginx" "haproxy" "envoy" "istio" "linkerd" "jvm" "pools" "observers" "generic"
);

/// Read for their labels, which give a node's other name.
pub const WHO_IS_WHO: [&str; 2] = ["node_uname_info", "kube_node_info"];

static BUILT_IN: LazyLock<Vec<Arc<System>>> =
    LazyLock::new(|| FILES.iter().map(|file| Arc::new(toml::from_str(file).expect("a tested file"))).collect());

/// Nothing is parsed or compiled until it is needed, since many commands and most systems never are.
#[derive(Default)]
pub struct Knowledge {
    own: Vec<Arc<System>>,
    ignored: Vec<Pattern>,
    checked_metrics: OnceLock<HashSet<String>>,
    log_patterns: OnceLock<RegexSet>,
}

/// A row, with the file that it is in.
#[derive(Debug, Clone)]
pub struct Meaning {
    pub system: Arc<System>,
    row: usize,
}

/// The rows that fit one metric's name, up to the first that asks for no label.
pub struct Rows(Vec<Meaning>);

/// Lower goes first when series must be left out.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Priority {
    Telling,
    Background,
    Unknown,
}

/// What a log rule makes of a line.
pub struct Explained {
    pub system: Arc<System>,
    rule: usize,
    pub blanks: Blanks,
}

impl Meaning {
    pub fn row(&self) -> &Row {
        &self.system.rows[self.row]
    }

    pub fn about(&self) -> About {
        self.row().about.unwrap_or(self.system.about)
    }

    pub fn named_by(&self) -> &[String] {
        self.row().named_by.as_ref().unwrap_or(&self.system.named_by)
    }
}

impl Explained {
    pub fn rule(&self) -> &LogRule {
        &self.system.log_rules[self.rule]
    }
}

impl Rows {
    pub fn meaning(&self, labels: &Labels) -> Option<&Meaning> {
        self.0.iter().find(|meaning| meaning.row().fits(labels)).filter(|meaning| meaning.row().kind.is_some())
    }

    /// Whether the meaning depends on this label.
    pub fn ask_for(&self, label: &str) -> bool {
        self.0.iter().flat_map(|meaning| &meaning.row().labels).any(|(name, _)| name.fits(label))
    }

    /// What it means whatever its labels are, or else with some.
    pub fn usual(&self) -> Option<&Meaning> {
        let telling = |meaning: &&Meaning| meaning.row().kind.is_some();
        self.0.last().filter(telling).or_else(|| self.0.iter().find(telling))
    }
}

impl System {
    pub fn has_metric(&self, name: &str) -> bool {
        self.prefixes.iter().any(|prefix| name.starts_with(prefix))
    }

    pub fn is_called(&self, name: &str) -> bool {
        self.names.iter().any(|pattern| pattern.fits(name))
    }

    /// Compiles all that is otherwise compiled when it is needed.
    fn validate(&self) -> Result<()> {
        let of_rows = self.rows.iter().flat_map(|row| row.labels.iter().flat_map(|(k, v)| [k, v]).chain([&row.name]));
        for pattern in of_rows.chain(&self.names).chain(&self.clients) {
            pattern.compiled().clone().with_context(|| format!("`{}` is not a regular expression", pattern.text))?;
        }
        for row in &self.rows {
            let is_sane = row.floor >= 0.0 && row.headroom.is_none_or(|headroom| headroom > 0.0);
            ensure!(is_sane, "`{}`: its floor and its headroom must be above zero", row.name.text);
        }
        for check in &self.checks {
            check.queries().try_for_each(Query::validate)?;
            ensure!(check.strength.is_none_or(|it| (0.0..=10.0).contains(&it)), "a check's strength is 0 to 10");
        }
        for LogRule { pattern, .. } in &self.log_rules {
            Regex::new(pattern).with_context(|| format!("`{pattern}` is not a regular expression"))?;
        }
        Ok(())
    }
}

fn read_system(path: &Path) -> Result<System> {
    let system: System = toml::from_str(&std::fs::read_to_string(path)?)?;
    system.validate()?;
    Ok(system)
}

fn read_folder(folder: &Path) -> Result<Vec<Arc<System>>> {
    let entries = std::fs::read_dir(folder).with_context(|| format!("can't read {}", folder.display()))?;
    let mut paths = entries.map(|entry| Ok(entry?.path())).collect::<Result<Vec<_>>>()?;
    let is_hidden = |path: &Path| path.file_name().is_some_and(|name| name.as_encoded_bytes().starts_with(b"."));
    paths.retain(|path| path.extension().is_some_and(|ending| ending.eq_ignore_ascii_case("toml")) && !is_hidden(path));
    paths.sort();
    paths.iter().map(|path| read_system(path).map(Arc::new).with_context(|| format!("in {}", path.display()))).collect()
}

impl Knowledge {
    pub fn load(settings: &config::Knowledge) -> Result<Self> {
        let own = settings.folder.as_deref().map(read_folder).transpose().context("bad setting `knowledge.folder`")?;
        let ignored: Vec<Pattern> = settings.ignore.iter().cloned().map(Pattern::from).collect();
        for pattern in &ignored {
            pattern.compiled().clone().context("bad setting `knowledge.ignore`")?;
        }
        Ok(Self { own: own.unwrap_or_default(), ignored, ..Self::default() })
    }

    pub fn own_files(&self) -> usize {
        self.own.len()
    }

    pub fn systems(&self) -> impl Iterator<Item = &Arc<System>> {
        self.own.iter().chain(BUILT_IN.iter())
    }

    pub fn is_ignored(&self, metric: &str) -> bool {
        self.ignored.iter().any(|pattern| pattern.fits(metric))
    }

    pub fn rows(&self, metric: &str) -> Rows {
        let (mut rows, lower) = (Vec::new(), metric.to_lowercase());
        let folded = lower.replace([':', '.', '-'], "_");
        let asked = self.systems().filter(|system| system.prefixes.is_empty() || system.has_metric(&lower));
        for system in asked.filter(|_| !self.is_ignored(metric)) {
            // A file with prefixes says whether it means recording rules. The others go by words.
            let spellings = [&lower, if system.prefixes.is_empty() { &folded } else { &lower }];
            for (place, row) in system.rows.iter().enumerate() {
                if row.name.fits(spellings[0]) || spellings[0] != spellings[1] && row.name.fits(spellings[1]) {
                    rows.push(Meaning { system: system.clone(), row: place });
                    if row.labels.is_empty() {
                        return Rows(rows);
                    }
                }
            }
        }
        Rows(rows)
    }

    fn checked_metrics(&self) -> &HashSet<String> {
        self.checked_metrics.get_or_init(|| {
            let queries = self.systems().flat_map(|system| &system.checks).flat_map(Check::queries);
            queries.flat_map(Query::words).chain(WHO_IS_WHO).map(String::from).collect()
        })
    }

    /// `None` for a metric that says nothing about faults, and that no check needs.
    pub fn priority(&self, metric: &str) -> Option<Priority> {
        match self.rows(metric).usual().and_then(|meaning| meaning.row().kind) {
            _ if self.checked_metrics().contains(metric) && !self.is_ignored(metric) => Some(Priority::Telling),
            None if self.may_be_a_limit(metric) => Some(Priority::Background),
            Some(Kind::Other) => Some(Priority::Unknown),
            Some(Kind::Network) => Some(Priority::Background),
            kind => kind.map(|_| Priority::Telling),
        }
    }

    /// Every rule that knows this message, in the order of the files.
    pub fn explain(&self, message: &str) -> Vec<Explained> {
        let rules = || self.systems().flat_map(|system| (0..system.log_rules.len()).map(move |rule| (system, rule)));
        let all = self.log_patterns.get_or_init(|| {
            let patterns = rules().map(|(system, rule)| &system.log_rules[rule].pattern);
            regex::RegexSetBuilder::new(patterns).size_limit(usize::MAX).build().expect("validated patterns")
        });
        let matches = all.matches(message);
        let matching = rules().enumerate().filter(|(place, _)| matches.matched(*place));
        let explained = |(system, rule): (&Arc<System>, usize)| Explained {
            blanks: Blanks::captured(&system.log_rules[rule].pattern, message),
            system: system.clone(),
            rule,
        };
        matching.map(|(_, rule)| explained(rule)).collect()
    }
}

#[cfg(test)]
mod tests;

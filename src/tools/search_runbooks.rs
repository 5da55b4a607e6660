//! A folder of Markdown. It is read at each use, so that edits need no restart.

use std::path::{Path, PathBuf};

use schemars::JsonSchema;
use serde::Deserialize;

use super::{Output, ToolSpec};
use crate::domain::{Proof, text};

pub(super) const NAME: &str = "search_runbooks";
const MAX_FILES: usize = 5000;
const MAX_BYTES: u64 = 1 << 20;

#[derive(Deserialize, JsonSchema)]
pub(super) struct Arguments {
    query: String,
}

pub(super) fn spec() -> ToolSpec {
    super::spec::<Arguments>(NAME, "Searches the team's runbooks by keywords.")
}

pub struct Runbooks(PathBuf);

/// `HighErrorRate`, `high-error-rate` and `High error rate` are one name.
fn folded(name: &str) -> String {
    name.chars().filter(|c| c.is_alphanumeric()).flat_map(char::to_lowercase).collect()
}

/// Each file's path within the folder, and its text.
fn read(folder: &Path) -> impl Iterator<Item = (PathBuf, String)> {
    let is_hidden =
        |entry: &walkdir::DirEntry| entry.depth() > 0 && entry.file_name().to_string_lossy().starts_with('.');
    // Links are followed, since a mounted ConfigMap consists of them.
    let entries = walkdir::WalkDir::new(folder)
        .follow_links(true)
        .sort_by_file_name()
        .into_iter()
        .filter_entry(move |entry| !is_hidden(entry));
    let files = entries.flatten().filter(|entry| {
        let is_markdown = entry
            .path()
            .extension()
            .is_some_and(|ending| ["md", "markdown"].iter().any(|known| ending.eq_ignore_ascii_case(known)));
        is_markdown && entry.metadata().is_ok_and(|file| file.is_file() && file.len() <= MAX_BYTES)
    });
    files.take(MAX_FILES).filter_map(move |entry| {
        let text = String::from_utf8_lossy(&std::fs::read(entry.path()).ok()?)
            .trim_start_matches('\u{feff}')
            .replace('\r', "");
        Some((entry.path().strip_prefix(folder).ok()?.to_owned(), text))
    })
}

/// The text from each heading to the next.
fn sections(text: &str) -> Vec<&str> {
    use pulldown_cmark::{Event, Parser, Tag};
    let headings =
        Parser::new(text).into_offset_iter().filter(|(event, _)| matches!(event, Event::Start(Tag::Heading { .. })));
    let bounds: Vec<_> = [0].into_iter().chain(headings.map(|(_, range)| range.start)).chain([text.len()]).collect();
    bounds.windows(2).map(|pair| &text[pair[0]..pair[1]]).filter(|section| !section.trim().is_empty()).collect()
}

impl Runbooks {
    pub fn new(folder: &Path) -> anyhow::Result<Self> {
        anyhow::ensure!(folder.is_dir(), "bad setting `runbooks.folder`: {} is not a folder", folder.display());
        Ok(Self(folder.into()))
    }

    pub fn count(&self) -> usize {
        read(&self.0).count()
    }

    /// The runbook whose file or heading bears the alert's name, from there on. Not yet redacted.
    pub async fn named(&self, rule: &str) -> Option<String> {
        let (folder, rule) = (self.0.clone(), folded(rule));
        let find = move || {
            read(&folder).find_map(|(path, text)| {
                let is_named = path.file_stem().is_some_and(|stem| folded(&stem.to_string_lossy()) == rule);
                let sections = sections(&text);
                let start = sections
                    .iter()
                    .position(|section| is_named || folded(section.lines().next().unwrap_or_default()) == rule)?;
                Some(format!("{}:\n{}", path.display(), sections[start..].concat().trim()))
            })
        };
        crate::gather::off_thread(find).await
    }

    pub(super) async fn search(&self, Arguments { query }: Arguments) -> Output {
        let folder = self.0.clone();
        let search = move || {
            let query = query.to_lowercase();
            let words: Vec<_> =
                query.split(|c: char| !c.is_alphanumeric()).filter(|word| word.len() > 1).take(12).collect();
            let mut found = Vec::new();
            for (path, text) in read(&folder) {
                for section in sections(&text) {
                    let lower = format!("{} {section}", path.display()).to_lowercase();
                    let title = lower.lines().next().unwrap_or_default();
                    let hits: Vec<_> = words
                        .iter()
                        .map(|word| u8::from(lower.contains(word)) + u8::from(title.contains(word)))
                        .collect();
                    if hits.iter().any(|hit| *hit > 0) {
                        found.push((hits, format!("{}:\n{}", path.display(), text::clip(section.trim(), 1100))));
                    }
                }
            }
            // A word counts for more the fewer sections have it.
            let rarity: Vec<_> = (0..words.len())
                .map(|word| 1000 / (1 + found.iter().filter(|(hits, _)| hits[word] > 0).count()).isqrt())
                .collect();
            found.sort_by_cached_key(|(hits, _)| {
                std::cmp::Reverse(
                    hits.iter().zip(&rarity).map(|(hit, rarity)| usize::from(*hit) * rarity).sum::<usize>(),
                )
            });
            if found.is_empty() {
                "No runbook matches.".into()
            } else {
                super::listed(found.into_iter().map(|(_, text)| text), 3, "")
            }
        };
        (crate::gather::off_thread(search).await, Proof::Observed)
    }
}

use std::{cmp::Reverse, collections::BTreeMap};

use schemars::JsonSchema;
use serde::Deserialize;

use super::{Output, ToolError, ToolSpec, When, from_each, listed};
use crate::{
    correlate::{Pattern, group_lines, lines},
    domain::{Incident, Level, LogLine, Proof, Window},
    sources::{self, End, Entry, LogQuery, LogStore, Wanted, Writers},
};

pub(super) const NAME: &str = "search_logs";
const LINES_PER_END: usize = 1000;
const SHOWN: usize = 10;
/// In characters.
const QUOTE: usize = 280;
/// A pattern that begins after the first such part of the window is new.
const FIRST_PART: u32 = 5;

#[derive(Default, Deserialize, JsonSchema)]
#[serde(default)]
pub(super) struct Arguments {
    service: Option<String>,
    /// Text to find, or for Loki a whole LogQL query. Default: errors and warnings
    #[serde(alias = "contains", alias = "pattern", alias = "text")]
    query: Option<String>,
    #[serde(flatten)]
    when: When,
}

pub(super) fn spec() -> ToolSpec {
    super::spec::<Arguments>(
        NAME,
        "Log lines of the 30 min around the alert, as patterns with a count and the first line of each.",
    )
}

/// The oldest and the newest lines, and whether any between them are missing. `None` when the store holds no line.
async fn both_ends(store: &dyn LogStore, query: LogQuery<'_>) -> sources::Result<Option<(Vec<Entry>, bool)>> {
    let Some(search) = store.open(query.window).await? else { return Ok(None) };
    let mut entries = search.lines(&query).await?;
    let Some(reached) = entries.last().map(|entry| entry.line.at).filter(|_| entries.len() >= query.limit) else {
        return Ok(Some((entries, false)));
    };
    let newest = search
        .lines(&LogQuery { from: End::Newest, window: Window { start: reached, ..query.window }, ..query })
        .await?;
    let is_cut = newest.len() >= query.limit;
    entries.extend(newest.into_iter().filter(|entry| entry.line.at > reached));
    Ok(Some((entries, is_cut)))
}

fn summary(entries: Vec<Entry>, is_cut: bool, window: Window) -> String {
    let (count, mut writers) = (entries.len(), BTreeMap::<String, Vec<LogLine>>::new());
    entries.into_iter().for_each(|entry| writers.entry(entry.writer.name()).or_default().push(entry.line));
    writers.values_mut().for_each(|lines| lines.sort_by_key(|line| line.at));
    let mut patterns: Vec<_> = writers
        .iter()
        .flat_map(|(writer, lines)| group_lines(lines).into_iter().map(move |pattern| (writer, pattern)))
        .collect();
    // What began during the window is likelier to matter than what was always there.
    let settled = window.start + window.length() / FIRST_PART;
    patterns.sort_by_key(|(_, pattern)| (pattern.began() < settled, Reverse(pattern.events.len())));
    let describe = |(writer, pattern): &(&String, Pattern<'_>)| {
        format!(
            "{}× {writer}, first at {}: {}",
            pattern.events.len(),
            pattern.began().clock(),
            pattern.events[0].read.quote(QUOTE)
        )
    };
    let cut = if is_cut { " (only the oldest and the newest were read)" } else { "" };
    format!(
        "{count} lines{cut} in {} patterns:\n{}",
        patterns.len(),
        listed(patterns.iter().map(describe), SHOWN, "; narrow the search")
    )
}

pub(super) async fn run(
    stores: Vec<(&str, &(dyn LogStore + 'static))>,
    incident: &Incident,
    arguments: Arguments,
) -> Result<Output, ToolError> {
    let (window, asked) = (arguments.when.window(incident)?, arguments.query.as_deref().unwrap_or_default().trim());
    let words: Vec<_> = asked.split('|').filter(|word| !word.is_empty()).collect();
    let wanted = match asked {
        _ if asked.starts_with('{') => Wanted::LogQl(asked),
        _ if words.is_empty() => Wanted::Notable,
        _ => Wanted::Containing(&words),
    };
    let service = arguments.service.as_deref().map(str::trim).filter(|service| !service.is_empty());
    let query = LogQuery {
        window,
        from: End::Oldest,
        limit: LINES_PER_END,
        wanted,
        writers: service.map_or(Writers::AllBut(&[]), Writers::Service),
    };
    let (parts, missing) = from_each(stores, |store| both_ends(store, query)).await?;
    let (parts, cuts): (Vec<_>, Vec<_>) = parts.into_iter().flatten().unzip();
    let mut entries = parts.concat();
    // A line can have a notable word and be none, as with `"error": null`.
    let is_notable = |line: &LogLine| {
        let read = lines::read(&line.text);
        read.level.max(line.level).is_none_or(|level| level > Level::Info)
            || lines::NOTABLE.iter().any(|word| read.message.to_lowercase().contains(word))
    };
    entries.retain(|entry| !matches!(wanted, Wanted::Notable) || is_notable(&entry.line));
    let text = match entries {
        _ if cuts.is_empty() => "There are no logs for that time.".into(),
        entries if entries.is_empty() => "No line matched.".into(),
        entries => summary(entries, cuts.contains(&true), window),
    };
    Ok((text + &missing, if asked.contains("_format") { Proof::MayEcho } else { Proof::Observed }))
}

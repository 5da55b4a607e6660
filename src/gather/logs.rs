//! Samples a window's log lines: those with a notable word, and then the others.
//!
//! A writer that fills a page is read at both ends of the window only, and the rest are asked for again without it.

use std::{cmp::Reverse, collections::BTreeMap};

use futures::future::try_join_all;

use crate::{
    domain::{LogStream, Target, Time, Window},
    scene::Logs,
    sources::{End, Entry, Group, LogQuery, LogSearch, LogStore, Result, Wanted, Writers},
};

/// How much of one sort of lines is read.
#[derive(Clone, Copy)]
struct Pass {
    wanted: Wanted<'static>,
    page: usize,
    rounds: usize,
}

const NOTABLE: Pass = Pass { wanted: Wanted::Notable, page: 3000, rounds: 4 };
const ORDINARY: Pass = Pass { wanted: Wanted::Ordinary, page: 1500, rounds: 3 };
/// In each round, this many of the chatty writers get their first lines read, for a baseline.
const WITH_BASELINE: usize = 5;
const BASELINE_LINES: usize = 500;
/// A writer is chatty if it has at least this part of what the chattiest has in a full page.
const CHATTY: usize = 4;

/// Returns whether the store holds anything for the window.
pub(super) async fn read(store: &dyn LogStore, window: Window, logs: &mut Logs) -> Result<bool> {
    let Some(search) = store.open(window).await? else { return Ok(false) };
    let first = LogQuery { window, from: End::Oldest, limit: 1, wanted: Wanted::All, writers: Writers::AllBut(&[]) };
    logs.begin = search.lines(&first).await?.first().map(|entry| entry.line.at);
    for pass in [NOTABLE, ORDINARY].into_iter().filter(|_| logs.begin.is_some()) {
        pass.read(&*search, window, &mut logs.streams).await?;
    }
    Ok(logs.begin.is_some())
}

fn streams(entries: Vec<Entry>, unread: Option<Window>) -> impl Iterator<Item = LogStream> {
    let mut by_writer: BTreeMap<Target, Vec<_>> = BTreeMap::new();
    entries.into_iter().for_each(|entry| by_writer.entry(entry.writer).or_default().push(entry.line));
    by_writer.into_iter().map(move |(writer, lines)| LogStream { writer, lines, unread })
}

/// A full page's lines by writer, the chattiest first.
fn by_group(page: Vec<Entry>) -> Vec<(Group, Vec<Entry>)> {
    let mut groups: BTreeMap<Group, Vec<Entry>> = BTreeMap::new();
    page.into_iter().for_each(|entry| groups.entry(entry.group.clone()).or_default().push(entry));
    let mut groups: Vec<_> = groups.into_iter().collect();
    groups.sort_by_key(|(_, entries)| Reverse(entries.len()));
    groups
}

impl Pass {
    async fn read(self, search: &dyn LogSearch, window: Window, into: &mut Vec<LogStream>) -> Result<()> {
        let mut done = Vec::new();
        for round in 1..=self.rounds {
            let query = LogQuery {
                window,
                from: End::Newest,
                limit: self.page,
                wanted: self.wanted,
                writers: Writers::AllBut(&done),
            };
            let mut page = search.lines(&query).await?;
            let is_whole = page.len() < self.page;
            let earlier = Window { end: Time(page.first().map_or(0, |entry| entry.line.at.0) - 1), ..window };
            page.retain(|entry| !done.contains(&entry.group));
            if is_whole || page.is_empty() {
                into.extend(streams(page, None));
                break;
            }
            let mut chatty = by_group(page);
            let most = chatty[0].1.len();
            chatty.retain(|(_, entries)| round == self.rounds || entries.len() * CHATTY >= most);
            done.extend(chatty.iter().map(|(group, _)| group.clone()));
            let both_ends = chatty.into_iter().enumerate().map(|(place, (group, newest))| async move {
                if place < WITH_BASELINE {
                    self.with_baseline(search, &group, newest, earlier).await
                } else {
                    Ok((newest, Some(earlier)))
                }
            });
            into.extend(
                try_join_all(both_ends).await?.into_iter().flat_map(|(entries, unread)| streams(entries, unread)),
            );
        }
        Ok(())
    }

    /// The writer's first lines and its newest, and what is unread between them.
    async fn with_baseline(
        self,
        search: &dyn LogSearch,
        group: &Group,
        newest: Vec<Entry>,
        earlier: Window,
    ) -> Result<(Vec<Entry>, Option<Window>)> {
        if earlier.end <= earlier.start {
            return Ok((newest, None));
        }
        let query = LogQuery {
            window: earlier,
            from: End::Oldest,
            limit: BASELINE_LINES,
            wanted: self.wanted,
            writers: Writers::Only(group),
        };
        let mut entries = search.lines(&query).await?;
        let unread = entries
            .last()
            .filter(|_| entries.len() >= BASELINE_LINES)
            .map(|last| Window { start: last.line.at, ..earlier });
        entries.extend(newest);
        Ok((entries, unread))
    }
}

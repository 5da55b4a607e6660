//! What a store of log lines must be able to do.

use async_trait::async_trait;

use super::{Lens, Result};
use crate::{
    correlate::lines,
    domain::{Level, LogLine, Target, Time, Window, text},
};

/// In characters. A longer line is kept as its message and its deepest cause.
const LONGEST_LINE: usize = 1000;

#[async_trait]
pub trait LogStore: Send + Sync {
    /// Learns how the lines of a window are labelled. `None` when it holds none.
    async fn open<'a>(&'a self, window: Window) -> Result<Option<Box<dyn LogSearch + 'a>>>;
}

#[async_trait]
pub trait LogSearch: Send + Sync {
    /// How services are told apart, for `doctor`.
    fn describe(&self) -> String;

    /// Oldest first, from whichever end they were taken.
    async fn lines(&self, query: &LogQuery<'_>) -> Result<Vec<Entry>>;
}

#[derive(Debug, Clone, Copy)]
pub struct LogQuery<'a> {
    pub window: Window,
    pub from: End,
    pub limit: usize,
    pub wanted: Wanted<'a>,
    pub writers: Writers<'a>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum End {
    Oldest,
    Newest,
}

#[derive(Debug, Clone, Copy)]
pub enum Wanted<'a> {
    All,
    /// Lines with one of [`lines::NOTABLE`].
    Notable,
    /// All the others.
    Ordinary,
    /// Lines that hold any of these, in any letter case.
    Containing(&'a [&'a str]),
    /// A whole query, for a store that reads LogQL.
    LogQl(&'a str),
}

#[derive(Debug, Clone, Copy)]
pub enum Writers<'a> {
    AllBut(&'a [Group]),
    Only(&'a Group),
    Service(&'a str),
}

/// The label or field by which a writer's lines can be asked for, and its value.
#[derive(Debug, Clone, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct Group {
    pub label: String,
    pub value: String,
}

#[derive(Debug, Clone)]
pub struct Entry {
    pub group: Group,
    pub writer: Target,
    pub line: LogLine,
}

impl Lens {
    /// Redacts, and only then shortens: half a secret would not be recognised.
    pub(super) fn line(&self, at: Time, written: &str, level: Option<Level>) -> LogLine {
        let clean = self.redactor.clean(written);
        if clean.len() <= LONGEST_LINE {
            return LogLine { at, text: clean.into_owned(), level };
        }
        let read = lines::read(&clean);
        LogLine { at, text: text::clip(&read.quote(LONGEST_LINE), LONGEST_LINE).into(), level: level.or(read.level) }
    }
}

//! A run's trail, in memory and in SQL.

use std::time::Duration;

use crate::{
    domain::{Correlation, Message, Role},
    llm::Model,
    net,
    store::{self, Lease, Store, Written},
};

/// The run has lost its lease, and must stop.
#[derive(Debug)]
pub struct Stale;

/// Waits out a database outage. Whoever holds the lease ends a run that waits too long.
pub async fn patiently<T, F: Future<Output = store::Result<T>>>(mut attempt: impl FnMut() -> F) -> T {
    let mut waits = net::waits(Duration::from_millis(50), Duration::from_secs(1));
    loop {
        match attempt().await {
            Ok(value) => return value,
            Err(error) => tracing::warn!("the database failed, trying again: {error}"),
        }
        tokio::time::sleep(waits.next().unwrap_or_default()).await;
    }
}

pub struct Trail<'a> {
    store: &'a Store,
    lease: Lease,
    messages: Vec<Message>,
}

impl<'a> Trail<'a> {
    /// What earlier owners of this generation stored.
    pub async fn load(store: &'a Store, lease: Lease) -> Self {
        let messages = if lease.fence > 1 { patiently(|| store.trail(lease.job)).await } else { Vec::new() };
        Self { store, lease, messages }
    }

    pub async fn open(&mut self, correlation: &Correlation, messages: Vec<Message>) -> Result<(), Stale> {
        let written = patiently(|| self.store.open_trail_if_still_owner(self.lease, correlation, &messages)).await;
        self.keep(written, messages)
    }

    pub async fn push(&mut self, messages: Vec<Message>) -> Result<(), Stale> {
        let written = patiently(|| self.store.append_if_still_owner(self.lease, self.messages.len(), &messages)).await;
        self.keep(written, messages)
    }

    fn keep(&mut self, written: Written, messages: Vec<Message>) -> Result<(), Stale> {
        self.messages.extend(messages);
        if written == Written::Yes { Ok(()) } else { Err(Stale) }
    }

    pub fn messages(&self) -> &[Message] {
        &self.messages
    }

    /// From the last system message on.
    pub(super) fn conversation(&self) -> &[Message] {
        let start = self.messages.iter().rposition(|message| message.role == Role::System);
        &self.messages[start.unwrap_or(self.messages.len())..]
    }

    pub(super) fn conversations_with(&self, model: &Model) -> usize {
        let name = Some(model.name.to_string());
        self.messages.iter().filter(|message| message.role == Role::System && message.model == name).count()
    }

    /// The model's last turn in this conversation, and how many messages follow it.
    pub(super) fn last_turn(&self) -> Option<(&Message, usize)> {
        let mut newest_first = self.conversation().iter().rev().enumerate();
        newest_first.find(|(_, message)| message.role == Role::Assistant).map(|(replies, turn)| (turn, replies))
    }

    pub(super) fn empty_turns(&self) -> usize {
        let turns = self.messages.iter().filter(|message| message.role == Role::Assistant);
        turns.filter(|turn| turn.content.is_empty() && turn.tool_calls.is_empty()).count()
    }

    pub(super) fn steps(&self) -> u32 {
        self.messages.iter().filter_map(|message| message.step).max().unwrap_or(0)
    }
}

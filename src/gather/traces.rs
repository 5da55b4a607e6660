//! Samples a service's traces: a few from each of several stretches that double in length going back, so that both
//! sides of any onset are seen, and some that failed.

use std::time::Duration;

use futures::{StreamExt, stream::FuturesOrdered};

use super::Ask;
use crate::{
    domain::{Trace, Window},
    scene::Reading,
    sources::{Result, TraceQuery, TraceStore},
};

const FIRST_STRETCH: Duration = Duration::from_secs(15);
/// Failed traces are sampled in the last such part of the window, and before it.
const RECENT_PART: u32 = 3;
const SPANS_PER_TRACE: usize = 500;

fn queries(store: &dyn TraceStore, ask: &Ask<'_>) -> Vec<TraceQuery> {
    let Window { start, end } = ask.window;
    let query = |window, errors_only| TraceQuery {
        service: ask.subject.service.clone(),
        window,
        errors_only,
        slower_than: None,
        limit: store.sample_size(),
    };
    let (mut queries, mut near, mut far) = (Vec::new(), Duration::ZERO, FIRST_STRETCH);
    while end - near > start {
        queries.push(query(Window { start: (end - far).max(start), end: end - near }, false));
        (near, far) = (far, far * 2);
    }
    let middle = end - ask.window.length() / RECENT_PART;
    queries.extend([Window { start: middle, end }, Window { start, end: middle }].map(|window| query(window, true)));
    queries
}

fn keep(mut trace: Trace, traces: &mut Vec<Trace>) {
    if let Err(place) = traces.binary_search_by(|known| known.id.cmp(&trace.id)) {
        // A span starts after its parent, so the earliest ones are a whole tree.
        trace.spans.sort_by_key(|span| span.start_micros);
        trace.spans.truncate(SPANS_PER_TRACE);
        traces.insert(place, trace);
    }
}

/// Returns whether the store holds anything for the window.
pub(super) async fn read(store: &dyn TraceStore, ask: &Ask<'_>, reading: &mut Reading) -> Result<bool> {
    let queries = queries(store, ask);
    let (mut replies, mut outcome) =
        (queries.iter().map(|query| store.search(query)).collect::<FuturesOrdered<_>>(), Ok(()));
    while let Some(reply) = replies.next().await {
        outcome =
            outcome.and(reply.map(|traces| traces.into_iter().for_each(|trace| keep(trace, &mut reading.traces))));
    }
    outcome?;
    // Many installations never run the job that fills this list.
    reading.edges = store.calls(ask.window).await.unwrap_or_default();
    let any = TraceQuery { window: ask.window, limit: 1, ..TraceQuery::default() };
    Ok(!reading.traces.is_empty() || !store.search(&any).await?.is_empty())
}

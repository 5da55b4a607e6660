//! Series, logs, traces and edges in, suspects out. Pure: no I/O and no clock.
//!
//! Each source is boiled down to *clues*: a target, a signal and a strength. `rank` finds the onset
//! that the clues agree on, takes from each target what its callees or its processes explain, and
//! orders what is left. docs/ranking.md gives the reasoning and the measured accuracy.

mod candidate;
mod explain;
mod graph;
mod knowledge;
mod logs;
mod onset;
mod presence;
mod rank;
mod rule;
mod shift;
mod traces;
mod tracks;

pub use graph::Graph;
pub use knowledge::{edge_of, fetch_priority};
pub use logs::{Pattern, TROUBLE_WORDS, group_lines};
pub use rank::{Question, rank};
pub use rule::Rule;
pub use shift::step_in;
pub use traces::{deepest_failures, self_times};
pub use tracks::{chart_samples, is_counter, rates};

use crate::domain::{Edge, LabelNames, LogSample, Series, Signal, Target, Trace};

/// What the sources held for one stretch of time, ready to rank. Incidents close in time share it.
#[derive(Default)]
pub struct Observations {
    tracks: Vec<tracks::Track>,
    /// Things that came or went, which need no onset to be judged.
    events: Vec<Clue>,
    logs: logs::Patterns,
    failures: traces::Failures,
    pub edges: Vec<Edge>,
}

impl Observations {
    pub fn from_series(series: Vec<Series>, names: &LabelNames) -> Self {
        let mut edges: Vec<_> = series.iter().filter_map(|series| edge_of(&series.labels)).collect();
        edges.sort();
        edges.dedup();
        let (tracks, events) = tracks::prepare(series, names);
        Self { tracks, events, edges, ..Self::default() }
    }

    pub fn from_logs(sample: LogSample) -> Self {
        Self { logs: logs::Patterns::new(sample), ..Self::default() }
    }

    pub fn from_traces(traces: &[Trace]) -> Self {
        let (tracks, edges) = (traces::tracks(traces), traces::edges(traces));
        Self { tracks, failures: traces::Failures::new(traces), edges, ..Self::default() }
    }
}

#[derive(Debug, Clone)]
struct Clue {
    target: Target,
    signal: Signal,
    /// About 1 at the edge of noise, and 3 or more for a plain fault.
    strength: f32,
}

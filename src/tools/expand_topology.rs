use schemars::JsonSchema;
use serde::Deserialize;

use super::{Output, ToolError, ToolSpec, Toolbox, listed};
use crate::{
    correlate::{Graph, Map},
    domain::{Incident, Proof, lenient},
    gather::Effort,
};

pub(super) const NAME: &str = "expand_topology";

#[derive(Deserialize, JsonSchema)]
pub(super) struct Arguments {
    service: String,
    /// Default 2
    #[serde(default, deserialize_with = "lenient::parsed")]
    depth: Option<u8>,
}

pub(super) fn spec() -> ToolSpec {
    super::spec::<Arguments>(NAME, "What a service calls (possible causes) and what calls it (blast radius).")
}

pub(super) async fn run(
    tools: &Toolbox,
    incident: &Incident,
    Arguments { service, depth }: Arguments,
) -> Result<Output, ToolError> {
    let gathered = tools.gather(incident, Effort::Usual).await?;
    let edges = Map::draw(&gathered.question, &gathered.observations().await, &tools.gatherer.knowledge).edges();
    let gaps = gathered.readings.iter().map(|shared| &shared.reading).filter(|reading| reading.gap.is_some());
    let (graph, depth) = (Graph::new(edges), usize::from(depth.unwrap_or(2).clamp(1, 6)));
    let missing: String = gaps.map(|gap| format!("\nNot available: {}", gap.source)).collect();
    let known = graph.nodes();
    let Some(service) = known
        .iter()
        .filter(|name| name.eq_ignore_ascii_case(service.trim()))
        .max_by_key(|name| **name == service.trim())
    else {
        let names = listed(known.iter().map(ToString::to_string), 40, "").replace('\n', ", ");
        let names = if known.is_empty() {
            "No calls between services are known.".into()
        } else {
            format!("No such service. Known: {names}")
        };
        return Ok((names + &missing, Proof::Observed));
    };
    let or_none = |list: String| if list.is_empty() { "none".into() } else { list };
    let below = listed(graph.dependencies(service, depth).iter().map(|r| format!("{} → {}", r.via, r.node)), 30, "");
    let above = listed(graph.dependents(service, depth).iter().map(|r| format!("{} → {}", r.node, r.via)), 30, "");
    Ok((
        format!("Dependencies of {service}:\n{}\nBlast radius:\n{}{missing}", or_none(below), or_none(above)),
        Proof::Observed,
    ))
}

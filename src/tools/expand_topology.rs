use schemars::JsonSchema;
use serde::Deserialize;

use super::{Output, ToolError, ToolSpec, Toolbox, listed};
use crate::{
    correlate::Graph,
    domain::{Incident, Proof, lenient},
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
    let (edges, gaps) = tools.edges(incident).await?;
    let (graph, depth) = (Graph::new(&edges), usize::from(depth.unwrap_or(2).clamp(1, 6)));
    let missing: String = gaps.iter().map(|gap| format!("\nNot available: {}", gap.source)).collect();
    let known = graph.services();
    let Some(service) =
        known.get(service.trim()).or_else(|| known.iter().find(|name| name.eq_ignore_ascii_case(service.trim())))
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
    let below = listed(graph.dependencies(service, depth).iter().map(|r| format!("{} → {}", r.via, r.service)), 30, "");
    let above = listed(graph.dependents(service, depth).iter().map(|r| format!("{} → {}", r.service, r.via)), 30, "");
    Ok((
        format!("Dependencies of {service}:\n{}\nBlast radius:\n{}{missing}", or_none(below), or_none(above)),
        Proof::Observed,
    ))
}

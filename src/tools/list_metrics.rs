use schemars::JsonSchema;
use serde::Deserialize;

use super::{Output, ToolError, ToolSpec, from_each, listed};
use crate::{
    domain::{Incident, Proof},
    gather::Gatherer,
};

pub(super) const NAME: &str = "list_metrics";

#[derive(Deserialize, JsonSchema)]
pub(super) struct Arguments {
    /// Words that the name must contain
    #[serde(alias = "pattern", alias = "query", alias = "filter")]
    contains: Option<String>,
    /// Such as {service="cart"}
    selector: Option<String>,
}

pub(super) fn spec() -> ToolSpec {
    super::spec::<Arguments>(NAME, "Metric names that exist. Use it instead of guessing.")
}

pub(super) async fn run(gatherer: &Gatherer, incident: &Incident, arguments: Arguments) -> Result<Output, ToolError> {
    let selector = arguments.selector.as_deref().filter(|selector| !selector.trim().is_empty());
    let servers = gatherer.sources.metrics(&incident.alert);
    let (names, missing) = from_each(servers, |server| server.metric_names(selector, incident.window())).await?;
    let mut names = names.concat();
    let wanted = arguments.contains.unwrap_or_default().to_lowercase();
    names.retain(|name| wanted.split([' ', '*', '.']).all(|word| name.to_lowercase().contains(word)));
    names.sort_by_cached_key(|name| {
        (gatherer.knowledge.priority(name).map_or(u8::MAX, |priority| priority as u8), name.clone())
    });
    names.dedup();
    Ok((
        if names.is_empty() { "No metric matches.".to_owned() } else { listed(names, 60, "; narrow the search") }
            + &missing,
        Proof::Observed,
    ))
}

use schemars::JsonSchema;
use serde::Deserialize;

use super::{Output, ToolError, ToolSpec, listed};
use crate::{
    correlate::fetch_priority,
    domain::{Incident, Proof},
    sources::Prometheus,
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

pub(super) async fn run(server: &Prometheus, incident: &Incident, arguments: Arguments) -> Result<Output, ToolError> {
    let selector = arguments.selector.as_deref().filter(|selector| !selector.trim().is_empty());
    let mut names = server.metric_names(selector, incident.window()).await?;
    let wanted = arguments.contains.unwrap_or_default().to_lowercase();
    names.retain(|name| wanted.split([' ', '*', '.']).all(|word| name.to_lowercase().contains(word)));
    names.sort_by_cached_key(|name| fetch_priority(name).unwrap_or(u8::MAX));
    Ok((
        if names.is_empty() { "No metric matches.".into() } else { listed(names, 60, "; narrow the search") },
        Proof::Observed,
    ))
}

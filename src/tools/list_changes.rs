use std::time::Duration;

use schemars::JsonSchema;
use serde::Deserialize;

use super::{Output, ToolError, ToolSpec, listed};
use crate::{
    domain::{Incident, Proof, Window, text},
    store::Store,
};

pub(super) const NAME: &str = "list_changes";

#[derive(Deserialize, JsonSchema)]
pub(super) struct Arguments {
    service: Option<String>,
}

pub(super) fn spec() -> ToolSpec {
    super::spec::<Arguments>(NAME, "Deploys, flag and config changes of the 24 h before the alert, newest first.")
}

pub(super) async fn run(
    store: &Store,
    incident: &Incident,
    Arguments { service }: Arguments,
) -> Result<Output, ToolError> {
    let mut changes = store.changes(Window::ending(incident.window().end, Duration::from_secs(24 * 3600))).await?;
    changes.retain(|change| {
        service.as_ref().is_none_or(|service| service.is_empty() || change.service.eq_ignore_ascii_case(service))
    });
    let lines =
        changes.iter().map(|change| format!("{} {}: {}", change.at, change.service, text::line(&change.summary, 200)));
    let text = if changes.is_empty() {
        "No change was reported. Not every change is.".into()
    } else {
        listed(lines, 15, "; name a service")
    };
    Ok((text, Proof::Observed))
}

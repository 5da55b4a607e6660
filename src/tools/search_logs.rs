use schemars::JsonSchema;
use serde::Deserialize;

use super::{Output, ToolError, ToolSpec, When, listed};
use crate::{
    correlate::{Pattern, TROUBLE_WORDS, group_lines},
    domain::{Incident, Proof, text},
    sources::Loki,
};

pub(super) const NAME: &str = "search_logs";
const LINES_PER_END: usize = 1000;

#[derive(Default, Deserialize, JsonSchema)]
#[serde(default)]
pub(super) struct Arguments {
    service: Option<String>,
    /// Text to find, or a whole LogQL query. Default: errors and warnings
    #[serde(alias = "contains", alias = "pattern", alias = "text")]
    query: Option<String>,
    #[serde(flatten)]
    when: When,
}

pub(super) fn spec() -> ToolSpec {
    super::spec::<Arguments>(
        NAME,
        "Log lines of the 30 min around the alert, as patterns with a count and the first line of each.",
    )
}

pub(super) async fn run(loki: &Loki, incident: &Incident, arguments: Arguments) -> Result<Output, ToolError> {
    let window = arguments.when.window(incident)?;
    let Some(label) = loki.service_label(window).await? else {
        return Ok(("There are no logs for that time.".into(), Proof::Observed));
    };
    let selector = match arguments.service.as_deref().map(str::trim) {
        None | Some("") => format!("{{{label}=~\".+\"}}"),
        Some(service) => format!("{{{label}={}}}", text::literal(service)),
    };
    let query = match arguments.query.as_deref().map(str::trim) {
        Some(logql) if logql.starts_with('{') => logql.into(),
        None | Some("") => format!("{selector} |~ {}", text::literal(TROUBLE_WORDS)),
        Some(words) => {
            let any: Vec<_> = words.split('|').map(regex::escape).collect();
            format!("{selector} |~ {}", text::literal(&format!("(?i){}", any.join("|"))))
        }
    };
    let (lines, is_cut) = loki.search(&query, &label, window, LINES_PER_END).await?;
    if lines.is_empty() {
        return Ok(("No line matched.".into(), Proof::Observed));
    }
    let mut patterns = group_lines(&lines);
    // What began during the window is likelier to matter than what was always there.
    let settled = window.start + window.length() / 5;
    patterns.sort_by_key(|pattern| (pattern.first.at < settled, usize::MAX - pattern.lines.len()));
    let describe = |Pattern { first, lines, .. }: &Pattern<'_>| {
        format!("{}× {}, first at {}: {}", lines.len(), first.service, first.at.clock(), text::line(&first.text, 280))
    };
    let cut = if is_cut { " (only the oldest and the newest were read)" } else { "" };
    let text = format!(
        "{} lines{cut} in {} patterns:\n{}",
        lines.len(),
        patterns.len(),
        listed(patterns.iter().map(describe), 10, "; narrow the search")
    );
    Ok((text, if query.contains("_format") { Proof::MayEcho } else { Proof::Observed }))
}

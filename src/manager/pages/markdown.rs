//! Markdown in both directions: a model's made safe for the page, and a report written out for a post-mortem.

use maud::{Markup, PreEscaped};
use pulldown_cmark::{Event, HeadingLevel, Options, Parser, Tag, TagEnd};

use super::View;
use crate::domain::{
    Incident, Report,
    text::{code_block, code_span, escape_markdown},
};

pub fn is_web_link(text: &str) -> bool {
    !text.contains(char::is_whitespace)
        && url::Url::parse(text).is_ok_and(|url| matches!(url.scheme(), "http" | "https"))
}

/// HTML stays text and images load nothing. A link shows its address as text: a log line may have
/// told the model to write it.
pub fn render(markdown: &str) -> Markup {
    let mut addresses = Vec::new();
    let safe = Parser::new_ext(markdown, Options::ENABLE_TABLES).filter_map(|event| match event {
        Event::Html(text) | Event::InlineHtml(text) => Some(Event::Text(text)),
        Event::Start(Tag::Link { dest_url, .. } | Tag::Image { dest_url, .. }) => {
            addresses.push(dest_url);
            None
        }
        Event::End(TagEnd::Link | TagEnd::Image) => {
            addresses.pop().filter(|url| is_web_link(url)).map(|url| Event::Text(format!(" ({url})").into()))
        }
        Event::Start(Tag::Heading { .. }) => Some(Event::Start(Tag::Heading {
            level: HeadingLevel::H3,
            id: None,
            classes: Vec::new(),
            attrs: Vec::new(),
        })),
        Event::End(TagEnd::Heading(_)) => Some(Event::End(TagEnd::Heading(HeadingLevel::H3))),
        // An alignment would be an inline style, which the content security policy refuses.
        Event::Start(Tag::Table(columns)) => {
            Some(Event::Start(Tag::Table(vec![pulldown_cmark::Alignment::None; columns.len()])))
        }
        other => Some(other),
    });
    let mut html = String::new();
    pulldown_cmark::html::push_html(&mut html, safe);
    PreEscaped(html)
}

pub fn post_mortem(view: &View, incident: &Incident, report: &Report) -> String {
    let findings = &report.findings;
    let mark = |verified| view.t(if verified { "verified" } else { "unverified" });
    let facts = [
        ("onset", report.correlation.onset.map(|at| at.to_string())),
        ("fired", Some(incident.fired_at.to_string())),
        ("resolved", incident.resolved_at.map(|at| at.to_string())),
        (
            "patient_zero",
            findings
                .pinpointed_target
                .as_ref()
                .map(|p| format!("{} ({})", code_span(&p.target.label()), mark(p.verified))),
        ),
        ("confidence", Some(format!("{:.0}%", findings.confidence * 100.0))),
        ("model", findings.model.as_deref().map(code_span)),
        (
            "real_cause",
            incident.feedback.as_ref().and_then(|feedback| feedback.real_cause.as_deref()).map(escape_markdown),
        ),
    ];
    let mut text = format!("# {} ({})\n\n", escape_markdown(&incident.alert.rule), incident.alert.severity);
    text.extend(facts.into_iter().filter_map(|(key, value)| Some(format!("- {}: {}\n", view.t(key), value?))));
    text += &format!("- <{}>\n", view.app.config.incident_url(incident.id));
    text.extend(report.reason.as_ref().map(|reason| format!("\n> {}\n", escape_markdown(&reason.text(&view.locale)))));

    let listed = |bullet: &str, items: &[String]| {
        items.iter().map(|item| format!("{bullet} {}", escape_markdown(item))).collect::<Vec<_>>()
    };
    let evidence = findings
        .evidence
        .iter()
        .map(|e| format!("- ({}) {} {}", mark(e.verified), escape_markdown(&e.summary), code_span(&e.quote)));
    let actions = findings.suggested_actions.iter().map(|action| {
        let command = action
            .command
            .as_deref()
            .map(|command| format!("\n\n  {}", code_block(command).replace('\n', "\n  ")))
            .unwrap_or_default();
        format!(
            "- {} ({}){command}",
            escape_markdown(&action.label),
            view.t(&format!("danger_{}", action.danger.name()))
        )
    });
    for (key, lines) in [
        ("root_cause", vec![escape_markdown(&findings.root_cause)]),
        ("chain", listed("1.", &findings.causal_chain)),
        ("evidence", evidence.collect()),
        ("ruled_out", listed("-", &findings.ruled_out)),
        ("unavailable", listed("-", &findings.unavailable)),
        ("actions", actions.collect()),
    ] {
        if lines.iter().any(|line| !line.is_empty()) {
            text += &format!("\n## {}\n\n{}\n", view.t(key), lines.join("\n"));
        }
    }
    text
}

#[cfg(test)]
mod tests {
    #[test]
    fn markup_links_and_images_become_text() {
        let html =
            super::render("# T\n<script>x</script>\n\n[a](javascript:x) ![b](https://e.example/i.png) <b onclick=x>")
                .into_string();
        assert_eq!(
            html,
            "<h3>T</h3>\n&lt;script&gt;x&lt;/script&gt;\n<p>a b (https://e.example/i.png) &lt;b onclick=x&gt;</p>\n"
        );
    }
}

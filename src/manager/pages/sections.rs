//! The cards of the incident page. Each is empty when it has nothing to show.

use maud::{Markup, html};

use super::{
    View,
    chart::{self, Axis},
    graph,
    layout::{bar, time},
    markdown,
};
use crate::domain::{Correlation, Engine, Incident, Report, Unit, text};

fn card(view: &View, key: &str, is_shown: bool, content: Markup) -> Markup {
    html! { @if is_shown { section.card { h2 { (view.t(key)) } (content) } } }
}

/// The series that fired, or failing that the one that says most about the incident.
pub fn firing(view: &View, incident: &Incident, correlation: &Correlation, axis: Axis) -> Markup {
    let (alert, recovered) = (&incident.alert, correlation.firing.as_ref());
    let value = alert.value.or(recovered.and_then(|firing| firing.value));
    let threshold = alert.threshold.or(recovered.and_then(|firing| firing.threshold));
    let own = recovered.map(|firing| &firing.chart).filter(|chart| chart.samples.len() > 1);
    let stand_in = correlation.patient_zero().and_then(|suspect| suspect.chart.as_ref());
    let unit = recovered.map_or(Unit::None, |firing| firing.chart.unit);
    html! {
        section.card {
            h2 { (view.t(if own.is_some() { "firing_series" } else if stand_in.is_some() { "strongest_signal" } else { "alert" })) }
            @if let Some(chart) = own.or(stand_in) {
                p.expr {
                    @if let Some(suspect) = correlation.patient_zero().filter(|_| own.is_none()) { (suspect.target.name()) ": " }
                    (text::clip(&chart.name, 300))
                }
                (chart::large(view, chart, own.and(threshold), axis, &correlation.changes))
            } @else {
                p.muted { (view.t("no_series")) }
            }
            p.facts {
                @if !alert.summary.is_empty() { span { (text::clip(&alert.summary, 300)) } }
                @for (key, figure) in [("value", value), ("threshold", threshold)] {
                    @if let Some(figure) = figure { span.chip { small { (view.t(key)) } " " (unit.show(figure)) } }
                }
            }
        }
    }
}

pub fn suspects(view: &View, correlation: &Correlation, axis: Axis) -> Markup {
    let coverage = &correlation.coverage;
    let content = html! {
        @if !correlation.stands_out { p.muted { (view.locale.text("report.nothing")) } }
        ol.suspects {
            @for suspect in &correlation.suspects {
                li {
                    div {
                        p.facts {
                            strong { (suspect.target.label()) }
                            @if let Some(cause) = &suspect.explained_by { span.chip { (view.fill("symptom_of", "name", text::clip(cause, 60))) } }
                        }
                        ul.signals { @for signal in &suspect.signals { li { (signal.text(&view.locale)) } } }
                    }
                    div.trend {
                        @if let Some(chart) = &suspect.chart { (chart::small(chart, axis)) }
                        p.score { (bar(suspect.score)) span { (format!("{:.2}", suspect.score)) } (time(suspect.onset, "clock")) }
                    }
                }
            }
        }
        @for gap in &correlation.gaps { p.notice.skipped { strong { (view.t("unavailable")) ": " (gap.source) } span { (gap.detail) } } }
        @if coverage.series > 0 {
            p.muted.small {
                (view.fill("examined", "count", coverage.series))
                @if !coverage.left_out_metrics.is_empty() { " " (view.fill("left_out", "count", coverage.left_out)) " " (coverage.left_out_metrics.join(", ")) }
            }
        }
    };
    card(view, "suspects", !correlation.suspects.is_empty() || !correlation.gaps.is_empty(), content)
}

pub fn chain(view: &View, incident: &Incident, written: Option<&Report>, correlation: &Correlation) -> Markup {
    let links = written.map_or(&[][..], |report| &report.findings.causal_chain);
    let content = html! {
        div.split {
            @if !links.is_empty() { ol.chain lang=[written.and_then(|report| report.locale.as_ref())] { @for link in links { li { (link) } } } }
            @if !correlation.edges.is_empty() { (graph::calls(view, incident, correlation)) }
        }
    };
    card(view, "chain", !links.is_empty() || !correlation.edges.is_empty(), content)
}

/// `is_trail_shown` says whether the trail on this page is the one that the evidence cites.
pub fn evidence(view: &View, written: Option<&Report>, is_trail_shown: bool) -> Markup {
    let Some(report @ Report { findings, .. }) = written else { return html! {} };
    let page = if is_trail_shown {
        String::new()
    } else {
        format!("{}?generation={}", view.incident_link(report.job().incident_id), report.generation)
    };
    let content = html! {
        ul.items {
            @for evidence in &findings.evidence {
                li {
                    p.facts {
                        (view.verified(evidence.verified))
                        @if !evidence.summary.is_empty() { span.said lang=[&report.locale] { (evidence.summary) } }
                        @if let Some(step) = evidence.step.filter(|step| i64::from(*step) <= report.tool_call_count) {
                            a href={ (page) "#step-" (step) } { (view.locale.fill("report.step", &[("step", &step)])) " · " (evidence.tool) }
                        }
                    }
                    @if !evidence.quote.is_empty() { pre.doubted[!evidence.verified] { (evidence.quote) } }
                }
            }
        }
        @for (key, items) in [("ruled_out", &findings.ruled_out), ("unavailable", &findings.unavailable)] {
            @if !items.is_empty() { h3 { (view.t(key)) } ul.bullets { @for item in items { li { (item) } } } }
        }
    };
    card(view, "evidence", findings.evidence.len() + findings.ruled_out.len() + findings.unavailable.len() > 0, content)
}

pub fn actions(view: &View, written: Option<&Report>) -> Markup {
    let actions = written.map_or(&[][..], |report| &report.findings.suggested_actions);
    let content = html! {
        ul.items {
            @for action in actions {
                li {
                    p.facts { span.badge.(action.danger.name()) { (view.t(&format!("danger_{}", action.danger.name()))) } span.said { (action.label) } }
                    @if let Some(command) = &action.command { div.command { pre { (command) } (view.copy_button(command)) } }
                }
            }
        }
    };
    card(view, "actions", !actions.is_empty(), content)
}

/// A computed report's Markdown only repeats the cards above.
pub fn findings(view: &View, written: Option<&Report>) -> Markup {
    let Some(report) =
        written.filter(|report| report.findings.engine == Some(Engine::Model) || report.findings.salvaged)
    else {
        return html! {};
    };
    card(
        view,
        "findings",
        true,
        html! { div.prose lang=[&report.locale] { (markdown::render(&report.findings.findings_md)) } },
    )
}

pub fn changes(view: &View, correlation: &Correlation) -> Markup {
    let content = html! {
        ul.items.small {
            @for change in &correlation.changes {
                li {
                    p.facts { strong { (change.service) } (time(change.at, "clock")) }
                    @match change.url.as_ref().filter(|url| markdown::is_web_link(url)) {
                        Some(url) => a href=(url) rel="noreferrer" { (change.summary) },
                        None => (change.summary),
                    }
                }
            }
        }
    };
    card(view, "changes", !correlation.changes.is_empty(), content)
}

pub fn related(view: &View, report: &Report) -> Markup {
    let content = html! {
        ul.items.small {
            @for other in &report.related_alerts {
                li {
                    a href=(view.incident_link(other.incident_id)) { (other.rule) }
                    p.facts {
                        (view.severity(other.severity))
                        @if let Some(about) = other.service.as_ref().or(other.device_id.as_ref()) { span { (about) } }
                        (time(other.fired_at, "clock"))
                    }
                }
            }
        }
    };
    card(view, "related", !report.related_alerts.is_empty(), content)
}

pub fn alert(view: &View, incident: &Incident) -> Markup {
    let pairs: Vec<_> = incident.alert.labels.iter().chain(&incident.alert.annotations).collect();
    let content = html! {
        dl.pairs.small {
            @for (name, value) in &pairs {
                dt { (name) }
                dd { @if markdown::is_web_link(value) { a href=(value) rel="noreferrer" { (text::clip(value, 80)) } } @else { (text::clip(value, 500)) } }
            }
        }
    };
    card(view, "labels", !pairs.is_empty(), content)
}

pub fn earlier(view: &View, shown: &Report, ready: &[Report]) -> Markup {
    let others: Vec<_> = ready.iter().filter(|report| report.generation != shown.generation).collect();
    let content = html! {
        ul.items.small {
            @for report in &others {
                li {
                    a href={ (view.incident_link(report.incident_id)) "?generation=" (report.generation) } { (time(report.ready_at.unwrap_or_default(), "full")) }
                    p lang=[&report.locale] { (text::clip(&report.findings.root_cause, 160)) }
                }
            }
        }
    };
    card(view, "earlier", !others.is_empty(), content)
}

//! `/alerts/incidents`

use std::collections::BTreeMap;

use axum::response::IntoResponse;
use maud::{Markup, html};

use super::{LIST, Page, View, layout::time};
use crate::{
    domain::{Incident, IncidentStatus, ReportStatus, Severity, Unit, text},
    manager::error::Query,
    store::Filter,
};

/// A page reads this many incidents, and shows `ROWS` rows, of which a storm is one.
const READ: u16 = 200;
const ROWS: usize = 50;
/// This many alerts, each within a minute of the next, are a storm.
const STORM: usize = 5;

pub async fn page(view: View, Query(filter): Query<Filter>) -> Page {
    let store = &view.app.store;
    let filter = Filter { limit: Some(READ), ..filter };
    let (page, fleet, tokens) = tokio::try_join!(store.incidents(&filter), store.fleet(), store.tokens_today())?;
    let is_filtered = filter.q.is_some()
        || filter.status.is_some()
        || filter.severity.is_some()
        || filter.state.is_some()
        || filter.rule.is_some()
        || filter.service.is_some();
    let bursts = page.incidents.chunk_by(|a, b| a.fired_at.0.abs_diff(b.fired_at.0) <= 60_000);
    let mut groups: Vec<_> = bursts
        .flat_map(|burst| burst.chunks(if burst.len() >= STORM && !is_filtered { burst.len() } else { 1 }))
        .collect();
    let next = if groups.len() > ROWS { groups[ROWS - 1].last().map(|last| last.id.0) } else { page.next };
    groups.truncate(ROWS);

    let budget = view.app.config.budget.daily_tokens;
    let content = html! {
        div.heading {
            h1 { (view.t("incidents")) }
            dl #strip .strip data-live {
                div { dt { (view.t("pods")) } dd.alarm[fleet.pods == 0] { (fleet.pods) } }
                div { dt { (view.t("slots")) } dd { (fleet.running) small { " / " (fleet.slots) } } }
                div { dt { (view.t("tokens_today")) } dd { (Unit::None.show(tokens as f64)) small { " / " (Unit::None.show(budget.into())) } } }
            }
        }
        (filters(&view, &filter))
        div #rows data-live {
            @if fleet.pods == 0 { p.notice.skipped { (view.t("no_pods")) } }
            @if !groups.is_empty() {
                ul.card.rows { @for group in &groups { @if let [one] = group { (row(&view, one)) } @else { (storm(&view, group)) } } }
            } @else if is_filtered || filter.cursor.is_some() {
                p.card.empty { (view.t(if next.is_some() { "no_match_yet" } else { "no_match" })) }
            } @else {
                (first_steps(&view))
            }
            div.paging {
                @if filter.cursor.is_some() { a.button href=(view.link(&view.path_with(&[("cursor", "")]))) { (view.t("newest")) } }
                @if let Some(next) = next { a.button rel="next" href=(view.link(&view.path_with(&[("cursor", &next.to_string())]))) { (view.t("older")) } }
            }
        }
    };
    Ok(view.frame(&view.t("incidents"), Some(3000), content).into_response())
}

fn filters(view: &View, filter: &Filter) -> Markup {
    let select = |name: &str, options: Vec<(&str, String)>, chosen: Option<&str>| {
        let any = view.t(&format!("any_{name}"));
        html! {
            select name=(name) aria-label=(any) {
                option value="" { (any) }
                @for (value, label) in options { option value=(value) selected[chosen == Some(value)] { (label) } }
            }
        }
    };
    let severities =
        Severity::ALL.iter().rev().map(|severity| (severity.name(), view.locale.text(&format!("severity.{severity}"))));
    html! {
        form.filters role="search" action=(view.link(LIST)) {
            input type="search" name="q" value=[&filter.q] placeholder=(view.t("search")) aria-label=(view.t("search"));
            (select("severity", severities.collect(), filter.severity.map(Severity::name)))
            (select("status", ["open", "resolved"].map(|name| (name, view.t(name))).into(), filter.status.map(IncidentStatus::name)))
            (select("state", ReportStatus::ALL.map(|state| (state.name(), view.t(state.name()))).into(), filter.state.map(ReportStatus::name)))
            button { (view.t("filter")) }
        }
    }
}

fn row(view: &View, incident: &Incident) -> Markup {
    let alert = &incident.alert;
    let suspected = incident.top_suspect.as_ref().map(|suspect| view.fill("suspected", "name", suspect));
    html! {
        li.row.resolved[incident.status == IncidentStatus::Resolved] {
            (view.severity(alert.severity))
            div.what {
                a id={ "incident-" (incident.id) } href=(view.incident_link(incident.id)) { (alert.rule) }
                @if let Some(about) = alert.service.as_ref().or(alert.device_id.as_ref()) { span.about { (about) } }
                @if incident.status == IncidentStatus::Resolved { span.about { "✓ " (view.t("resolved")) } }
                p { (text::clip(incident.root_cause.as_ref().or(suspected.as_ref()).unwrap_or(&alert.summary), 240)) }
            }
            (view.state(incident.investigation))
            (time(incident.fired_at, "age"))
        }
    }
}

fn storm(view: &View, incidents: &[Incident]) -> Markup {
    let mut suspects = BTreeMap::new();
    incidents
        .iter()
        .filter_map(|incident| incident.top_suspect.as_ref())
        .for_each(|name| *suspects.entry(name).or_insert(0) += 1);
    let mut ordered: Vec<_> = incidents.iter().collect();
    ordered.sort_by_key(|incident| (incident.root_cause.is_none(), std::cmp::Reverse(incident.alert.severity)));
    let (lead, rest) = ordered.split_at(2);
    html! {
        li.storm {
            p.storm-title {
                strong { (view.fill("storm", "count", incidents.len())) }
                @if let Some((name, _)) = suspects.into_iter().max_by_key(|(_, count)| *count) { span { (view.fill("suspected", "name", name)) } }
            }
            ul { @for incident in lead { (row(view, incident)) } }
            details id={ "storm-" (incidents[incidents.len() - 1].id) } {
                summary { (view.fill("more", "count", rest.len())) }
                ul { @for incident in rest { (row(view, incident)) } }
            }
        }
    }
}

fn first_steps(view: &View) -> Markup {
    let config = &view.app.config;
    let header = if config.auth.token.is_some() || config.auth.ingest_token.is_some() {
        " \\\n  -H \"Authorization: Bearer $TOKEN\""
    } else {
        ""
    };
    let curl = format!(
        "curl {}/v1/alerts{header} \\\n  -d '{{\"rule\": \"MyFirstAlert\", \"severity\": \"critical\"}}'",
        config.public_url()
    );
    let receiver = format!(
        "receivers:\n  - name: inquest\n    webhook_configs:\n      - url: {}/v1/alerts/webhook",
        config.public_url()
    );
    html! {
        section.card.stack {
            h2 { (view.t("no_incidents")) }
            @for (key, code) in [("send_first", curl), ("or_alertmanager", receiver)] {
                p { (view.t(key)) }
                div.command { pre { (code) } (view.copy_button(&code)) }
            }
        }
    }
}

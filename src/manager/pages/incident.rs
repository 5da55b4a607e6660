//! `/alerts/incidents/{id}`: its frame and its first screen.

use axum::{http::header, response::IntoResponse};
use maud::{Markup, html};

use super::{
    LIST, Page, View,
    chart::Axis,
    layout::{bar, time},
    markdown, sections, trail,
};
use crate::{
    domain::{Engine, Incident, IncidentId, Reason, Report, ReportStatus, Target},
    manager::{
        api::{Which, find_report},
        error::{Path, Query},
    },
};

pub async fn page(view: View, Path(id): Path<IncidentId>, Query(which): Query<Which>) -> Page {
    let store = &view.app.store;
    let (incident, report) = find_report(&view.app, id, &which).await?;
    // While a new run has nothing to show, the last good report stays on the page.
    let written = report.readable();
    let measured = if report.correlation.examined.is_some() { &report } else { written.unwrap_or(&report) };
    let messages = store.trail(measured.job()).await?;
    let earlier = if incident.work.requested > 1 { store.ready_reports(id, 20).await? } else { Vec::new() };
    let has_pods = report.status != ReportStatus::Pending || store.fleet().await?.pods > 0;
    let axis = Axis::of(&incident, &measured.correlation);
    let links_steps = written.is_some_and(|written| written.generation == measured.generation);

    let live = |id: &str, content: Markup| html! { div id=(id) data-live { (content) } };
    let content = html! {
        (live("title", title(&view, &incident, &report)))
        div role="status" { (live("state", state(&view, &incident, &report, has_pods))) }
        div.first {
            (live("cause", cause(&view, &report, written, measured)))
            (live("firing", sections::firing(&view, &incident, &measured.correlation, axis)))
        }
        div.columns {
            div.wide {
                (live("suspects", sections::suspects(&view, &measured.correlation, axis)))
                (live("chain", sections::chain(&view, &incident, written, &measured.correlation)))
                (live("evidence", sections::evidence(&view, written, links_steps)))
                (live("actions", sections::actions(&view, written)))
                (live("findings", sections::findings(&view, written)))
                (live("trail", trail::trail(&view, measured, &messages)))
            }
            div.side {
                (live("buttons", buttons(&view, &incident, &report)))
                (live("verdict", verdict(&view, &incident, written)))
                (live("changes", sections::changes(&view, &measured.correlation)))
                (live("related", sections::related(&view, &report)))
                (live("alert", sections::alert(&view, &incident)))
                (live("earlier", sections::earlier(&view, &report, &earlier)))
            }
        }
    };
    let awaits_suspects = report.status == ReportStatus::Skipped && report.correlation.examined.is_none();
    let poll = if !report.status.is_final() {
        700
    } else if awaits_suspects {
        1500
    } else {
        3000
    };
    Ok(view.frame(&incident.alert.rule, Some(poll), content).into_response())
}

pub async fn post_mortem(view: View, Path(id): Path<IncidentId>, Query(which): Query<Which>) -> Page {
    let (incident, report) = find_report(&view.app, id, &which).await?;
    let text = markdown::post_mortem(&view, &incident, report.readable().unwrap_or(&report));
    Ok(([(header::CONTENT_TYPE, "text/plain; charset=utf-8")], text).into_response())
}

fn title(view: &View, incident: &Incident, report: &Report) -> Markup {
    let alert = &incident.alert;
    html! {
        p.crumbs { a href=(view.link(LIST)) { (view.t("incidents")) } " / #" (incident.id) }
        div.heading { h1 { (alert.rule) } (view.state(report.status)) }
        p.facts {
            (view.severity(alert.severity))
            @for name in alert.service.iter().chain(&alert.device_id) { span.chip { (name) } }
            span { (view.t("fired")) " " (time(incident.fired_at, "full")) }
            span { @if let Some(at) = incident.resolved_at { (view.t("resolved")) " " (time(at, "full")) } @else { (view.t("open")) } }
        }
    }
}

/// Why the report is as it is, and what to do about it.
fn state(view: &View, incident: &Incident, report: &Report, has_pods: bool) -> Markup {
    let tone = match (&report.reason, report.status) {
        (_, ReportStatus::Failed) => "failed",
        (Some(Reason::NoProvider | Reason::BelowFloor | Reason::ResolvedOnArrival), _) => "plain",
        _ => "skipped",
    };
    html! {
        @if let Some(reason) = &report.reason {
            p.notice.(tone) {
                strong { @if report.kept_from.is_some() { (view.t("kept")) " " } @else if report.findings.salvaged { (view.t("salvaged")) " " } span.sentence { (reason.text(&view.locale)) } }
                span { (reason.remedy(&view.locale)) }
                @if let Some(other) = report.same_suspect_as { a href=(view.incident_link(other)) { (view.fill("same_suspect", "id", other)) } }
            }
        }
        @if !has_pods { p.notice.skipped { (view.t("no_pods")) } }
        @if let Some(source) = report.reused_from { p.notice.plain { a href=(view.incident_link(source)) { (view.fill("reused", "id", source)) } } }
        @if report.generation < incident.work.requested { p.notice.plain { a href=(view.incident_link(incident.id)) { (view.t("outdated")) } } }
    }
}

fn target(target: &Target) -> Markup {
    html! {
        p.target { (target.name()) }
        @if target.parts().len() > 1 {
            p.facts { @for (key, value) in target.parts().into_iter().skip(1) { span.chip { small { (key.replace("device_id", "host")) } " " (value) } } }
        }
    }
}

fn cause(view: &View, report: &Report, written: Option<&Report>, measured: &Report) -> Markup {
    let is_working = !report.status.is_final();
    html! {
        section.card.cause {
            h2 { (view.t(if written.is_some() && report.status != ReportStatus::Ready { "previous_cause" } else { "root_cause" })) }
            @if is_working { p.working { (view.t(report.status.name())) } }
            @if let Some(Report { findings, locale, .. }) = written {
                p.verdict lang=[locale] { (findings.root_cause) }
                div.key {
                    div {
                        h3 { (view.t("patient_zero")) @if let Some(pinpoint) = &findings.pinpointed_target { " " (view.verified(pinpoint.verified)) } }
                        @if let Some(pinpoint) = &findings.pinpointed_target { (target(&pinpoint.target)) } @else { p.muted { (view.t("inconclusive")) } }
                    }
                    div.confidence.low[findings.confidence < 0.5] {
                        h3 { (view.t("confidence")) }
                        p.figure { (format!("{:.0}%", findings.confidence * 100.0)) }
                        (bar(findings.confidence))
                    }
                }
                details #factors {
                    summary {
                        @match (&findings.model, findings.engine) {
                            (Some(model), Some(Engine::Model)) => (view.fill("by_model", "model", model)),
                            _ => (view.t("by_computation")),
                        }
                        " · " (view.t("why_confidence"))
                    }
                    dl.pairs { @for factor in &findings.confidence_factors {
                        dt { (view.locale.text(&format!("factor.{}", factor.name))) } dd { (format!("{:+.0}%", factor.effect * 100.0)) }
                    } }
                }
            } @else if let Some(suspect) = measured.correlation.patient_zero() {
                @if !is_working { p.muted { (view.t("no_report")) } }
                h3 { (view.t("top_suspect")) }
                (target(&suspect.target))
                @if let Some(signal) = suspect.signals.first() { p.muted { (signal.text(&view.locale)) } }
            } @else if !is_working {
                p.muted { (view.t("no_report")) }
            }
        }
    }
}

fn buttons(view: &View, incident: &Incident, report: &Report) -> Markup {
    let here = view.incident_link(incident.id);
    html! {
        @if report.reason != Some(Reason::BelowFloor) {
            form.card.stack method="post" action={ (here) "/retrigger" } {
                label for="hint" { (view.t("hint")) }
                input #hint name="hint" maxlength="2000" placeholder=(view.t("hint_example")) autocomplete="off";
                input type="hidden" name="locale" value=(view.locale);
                button #again .primary { (view.t("again")) }
                @if let Some(written) = report.readable() {
                    a #copy-markdown .button href={ (here) "/report.md?generation=" (report.generation) }
                      data-copy=(markdown::post_mortem(view, incident, written)) { (view.t("copy_markdown")) }
                }
            }
        }
    }
}

fn verdict(view: &View, incident: &Incident, written: Option<&Report>) -> Markup {
    use crate::domain::Verdict::{Right, Wrong};
    let given = written.and_then(|report| report.feedback.as_ref());
    let real_target = given.and_then(|feedback| feedback.real_target.as_ref()).map(|target| target.name());
    html! {
        @if let Some(report) = written {
            form.card.stack method="post" action={ (view.incident_link(incident.id)) "/feedback" } {
                input type="hidden" name="generation" value=(report.generation);
                h2 { (view.t("was_it_right")) }
                label for="real-target" { (view.t("real_target")) }
                input #real-target name="real_target" list="suspect-names" maxlength="200" value=[real_target];
                datalist #suspect-names {
                    @for suspect in &report.correlation.suspects { option value=(suspect.target.name()) {} }
                }
                label for="real-cause" { (view.t("real_cause")) }
                textarea #real-cause name="real_cause" maxlength="2000" rows="2" { (given.and_then(|feedback| feedback.real_cause.as_deref()).unwrap_or_default()) }
                div.choices {
                    @for (verdict, name) in [(Right, "right"), (Wrong, "wrong")] {
                        button id=(name) name="verdict" value=(name) aria-pressed=(given.is_some_and(|feedback| feedback.verdict == verdict).to_string()) { (view.t(name)) }
                    }
                }
            }
        }
    }
}

//! The trail: each step with its query, result, duration and tokens.

use maud::{Markup, html};

use super::View;
use crate::domain::{Message, Report, Role, Unit, Usage, text};

fn cost(view: &View, duration_ms: Option<i64>, usage: Option<Usage>) -> Markup {
    let duration = duration_ms.map(|ms| Unit::Milliseconds.show(ms as f64));
    let tokens =
        usage.filter(|usage| usage.total_tokens > 0).map(|usage| view.fill("tokens", "count", usage.total_tokens));
    let price = usage.and_then(|usage| usage.cost).map(|cost| view.fill("cost", "amount", text::number(cost)));
    html! { span.cost { (duration.into_iter().chain(tokens).chain(price).collect::<Vec<_>>().join(" · ")) } }
}

pub fn trail(view: &View, report: &Report, messages: &[Message]) -> Markup {
    let took = report.ready_at.zip(report.created_at).map(|(ready, created)| ready.0 - created.0);
    html! {
        @if !messages.is_empty() {
            section.card {
                div.heading { h2 { (view.t("trail")) } (cost(view, took, Some(report.findings.usage))) }
                ol.trail {
                    @for (place, message) in messages.iter().enumerate().filter(|(_, message)| message.role != Role::System) {
                        @let asks = message.tool_calls.iter().map(|call| call.name.as_str()).collect::<Vec<_>>().join(", ");
                        @let (title, gist) = match message.role {
                            Role::Tool => (message.tool_name().to_owned(), message.arguments().trim_start_matches("{}").to_owned()),
                            Role::Assistant if asks.is_empty() => (view.t("model"), message.content.clone()),
                            Role::Assistant => (view.t("model"), format!("→ {asks}")),
                            _ => (view.t("prompt"), String::new()),
                        };
                        li.(message.role.name()) {
                            details id=(message.step.map_or(format!("turn-{place}"), |step| format!("step-{step}"))) {
                                summary {
                                    span.number { @if let Some(step) = message.step { (step) } }
                                    strong { (title) }
                                    span.gist { (text::line(&gist, 160)) }
                                    (cost(view, (message.role != Role::User).then_some(message.duration_ms), message.usage))
                                }
                                @for call in message.call.iter().chain(&message.tool_calls) { pre.query { (call.name) " " (call.arguments) } }
                                @if !message.content.is_empty() { pre { (message.content) } }
                            }
                        }
                    }
                }
            }
        }
    }
}

//! The affected services, with callers above their callees.

use std::collections::BTreeMap;

use maud::{Markup, html};

use super::View;
use crate::domain::{Correlation, Incident, text};

const WIDTH: usize = 132;
const HEIGHT: usize = 30;
const COLUMN: usize = WIDTH + 12;
const ROW: usize = HEIGHT + 28;

pub fn calls(view: &View, incident: &Incident, correlation: &Correlation) -> Markup {
    let edges = &correlation.edges[..correlation.edges.len().min(14)];
    let mut depths: BTreeMap<&str, usize> =
        edges.iter().flat_map(|(caller, callee)| [(caller.as_str(), 0), (callee.as_str(), 0)]).collect();
    // Bounded by the number of services, since calls may form a cycle.
    for (caller, callee) in edges.iter().cycle().take(edges.len() * edges.len()) {
        let below = (depths[caller.as_str()] + 1).min(depths.len() - 1);
        depths.entry(callee).and_modify(|depth| *depth = below.max(*depth));
    }
    let mut rows: BTreeMap<usize, Vec<&str>> = BTreeMap::new();
    depths.iter().for_each(|(service, depth)| rows.entry(*depth).or_default().push(service));
    let width = rows.values().map(Vec::len).max().unwrap_or(1) * COLUMN;
    let places: BTreeMap<&str, (usize, usize)> = (rows.values().enumerate())
        .flat_map(|(row, services)| {
            let left = (width - services.len() * COLUMN + COLUMN) / 2;
            services
                .iter()
                .enumerate()
                .map(move |(column, service)| (*service, (left + column * COLUMN, row * ROW + 1)))
        })
        .collect();
    let height = rows.len() * ROW - (ROW - HEIGHT) + 2;
    let role = |service: &str| match correlation
        .suspects
        .iter()
        .position(|suspect| suspect.target.service.as_deref() == Some(service))
    {
        Some(0) if correlation.stands_out => "zero",
        _ if incident.alert.service.as_deref() == Some(service) => "alerting",
        _ => "bystander",
    };
    let spoken: Vec<_> = edges.iter().map(|(caller, callee)| format!("{caller} → {callee}")).collect();
    html! {
        svg.graph viewBox={ "0 0 " (width) " " (height) } width=(width) height=(height) role="img" aria-label={ (view.t("affected")) ": " (spoken.join(", ")) } {
            marker #arrow viewBox="0 0 8 8" refX="7" refY="4" markerWidth="6" markerHeight="6" orient="auto" { path d="M0,0L8,4L0,8Z" {} }
            @for (caller, callee) in edges {
                @let ((x1, y1), (x2, y2)) = (places[caller.as_str()], places[callee.as_str()]);
                path.call d=(format!("M{x1},{}C{x1},{} {x2},{} {x2},{y2}", y1 + HEIGHT, y1 + HEIGHT + 14, y2.saturating_sub(18))) marker-end="url(#arrow)" {}
            }
            @for (service, (x, y)) in &places {
                g.(role(service)) {
                    title { (service) }
                    rect x=(x - WIDTH / 2) y=(y) width=(WIDTH) height=(HEIGHT) rx="7" {}
                    text x=(x) y=(y + HEIGHT / 2) { (text::clip(service, 18)) }
                }
            }
        }
    }
}

//! A computed report's first sentence: who, why and since when.

use std::time::Duration;

use crate::{
    correlate::{STANDS_OUT, is_an_outcome},
    domain::{Alert, Correlation, Kind, Locale, Mechanism, Signal, Suspect, text},
};

/// In characters.
const LONGEST: usize = 600;
const LONGEST_TARGET: usize = 100;
const LONGEST_WHY: usize = 380;
/// An onset this near the beginning of the data may be older.
const EDGE_OF_DATA: Duration = Duration::from_secs(60);
/// From this age on, a time needs its date.
const ANOTHER_DAY: Duration = Duration::from_secs(12 * 3600);
/// A check and a log line may each add to the story.
const MOST_PHRASES: usize = 2;

fn surge(signal: &Signal, locale: &Locale) -> Option<String> {
    let [before, after] = [signal.before?, signal.after?].map(|rate| signal.unit.show(rate));
    if let Some(callee) = signal.labels.get("callee") {
        return Some(locale.fill("why.surge_of_calls", &[("callee", callee), ("before", &before), ("after", &after)]));
    }
    let route = signal.labels.values().find(|value| value.starts_with('/'));
    let key = if route.is_some() { "why.surge_of_route" } else { "why.surge" };
    let phrase =
        locale.fill(key, &[("route", &route.map_or("", String::as_str)), ("before", &before), ("after", &after)]);
    let client = signal.labels.get("client").map(|client| locale.fill("why.one_client", &[("client", client)]));
    Some(phrase + &client.unwrap_or_default())
}

fn network(signal: &Signal, locale: &Locale) -> Option<String> {
    let [before, after] = [signal.before?, signal.after?].map(|time| signal.unit.show(time));
    let key = if signal.seen_by.is_some() { "why.network" } else { "why.own_network" };
    Some(locale.fill(
        key,
        &[("caller", &signal.seen_by.as_deref().unwrap_or_default()), ("before", &before), ("after", &after)],
    ))
}

fn moved(signal: &Signal, locale: &Locale) -> Option<String> {
    let key = if signal.after? > signal.before? { "why.rose" } else { "why.fell" };
    let [before, after] = [signal.before?, signal.after?].map(|value| signal.unit.show(value));
    let what = signal.title.as_ref().map_or_else(|| signal.kind.text(locale), |title| title.text(locale).into());
    Some(locale.fill(key, &[("what", &what), ("before", &before), ("after", &after)]))
}

/// One signal in words. The suspects' list has its metric's name, unless nothing else says what it measures.
fn phrase(signal: &Signal, locale: &Locale) -> String {
    let special = match (signal.kind, signal.mechanism, &signal.says) {
        (_, _, Some(says)) => Some(says.text(locale).into()),
        (Kind::Surge, ..) => surge(signal, locale),
        (_, Some(Mechanism::Network), _) => network(signal, locale),
        (_, Some(Mechanism::Exception), _) => {
            signal.quote.as_ref().map(|error| locale.fill("why.raises", &[("error", error)]))
        }
        (Kind::Logs, ..) => signal
            .quote
            .as_ref()
            .zip(signal.after)
            .map(|(line, rate)| locale.fill("why.logs", &[("line", line), ("rate", &signal.unit.show(rate))]))
            .filter(|_| signal.seen_by.is_none()),
        (Kind::Cpu | Kind::Memory | Kind::DiskIo | Kind::DiskSpace, ..) => moved(signal, locale),
        _ => None,
    };
    let needs_its_name = signal.title.is_none() && matches!(signal.kind, Kind::Other | Kind::Saturation);
    special.unwrap_or_else(|| {
        Signal { name: if needs_its_name { signal.name.clone() } else { String::new() }, ..signal.clone() }.text(locale)
    })
}

fn why(Suspect { signals, .. }: &Suspect, locale: &Locale) -> String {
    let Some((lead, others)) = signals.split_first() else { return String::new() };
    let adds_to_it = |other: &&Signal| match &lead.says {
        Some(_)
            if lead.mechanism.is_some_and(is_an_outcome)
                && lead.mechanism != Some(Mechanism::CrashLoop)
                && other.kind == Kind::Logs =>
        {
            other.seen_by.is_none()
        }
        Some(_) => other.mechanism == lead.mechanism && other.says.is_some() && other.kind != lead.kind,
        None if other.title.is_some() && other.mechanism.is_some() => lead.quote.is_none() && lead.kind != Kind::Surge,
        None => {
            lead.quote.is_none()
                && lead.kind != Kind::Surge
                && matches!(other.kind, Kind::Logs | Kind::FailedSpan)
                && other.quote.is_some()
        }
    };
    let mut phrases: Vec<_> = [lead]
        .into_iter()
        .chain(others.iter().filter(adds_to_it))
        .take(MOST_PHRASES)
        .map(|it| phrase(it, locale))
        .collect();
    phrases.dedup();
    let why = text::line(&phrases.join("; "), LONGEST_WHY);
    // A change is part of the story even where another signal is stronger.
    let is_event = |other: &&Signal| {
        other.kind == Kind::NewLogs && other.after.is_none()
            || other.kind == Kind::Restart && lead.mechanism == Some(Mechanism::Exception)
    };
    match others
        .iter()
        .filter(|other| other.kind.is_change())
        .max_by_key(|change| change.quote.is_some())
        .or(others.iter().find(is_event))
    {
        Some(change) => locale.fill("why.after_change", &[("why", &why), ("change", &phrase(change, locale))]),
        None => why,
    }
}

fn about(key: &str, suspect: &Suspect, correlation: &Correlation, locale: &Locale) -> String {
    let (onset, examined) = (suspect.onset, correlation.examined.unwrap_or_default());
    let is_at_the_edge = examined.contains(onset) && onset.since(examined.start) <= EDGE_OF_DATA;
    let time = if examined.end.since(onset) > ANOTHER_DAY { onset.format("%F %H:%MZ") } else { onset.clock() };
    let time = if is_at_the_edge { locale.fill("report.or_earlier", &[("time", &time)]) } else { time };
    let target = text::line(&suspect.target.service.clone().unwrap_or_else(|| suspect.target.label()), LONGEST_TARGET);
    locale.fill(key, &[("target", &target), ("why", &why(suspect, locale)), ("time", &time)])
}

pub(super) fn root_cause(correlation: &Correlation, alert: &Alert, locale: &Locale) -> String {
    let about = |key, suspect| about(key, suspect, correlation, locale);
    let unread = correlation.gaps.iter().map(|gap| gap.source.as_str()).collect::<Vec<_>>().join(", ");
    let is_calm =
        correlation.gaps.is_empty() && correlation.suspects.iter().all(|suspect| suspect.score < STANDS_OUT.into());
    let mut sentences = vec![match (&correlation.notice, correlation.suspects.first()) {
        (Some(notice), _) => about(if is_calm { "report.notice_alone" } else { "report.notice" }, notice),
        (None, Some(first)) if correlation.stands_out => about("report.cause", first),
        (None, None) if correlation.sources.is_empty() => locale.text("report.no_source"),
        (None, _) if correlation.is_blind() && !correlation.sources.is_empty() => locale.text("report.no_data"),
        (None, Some(first)) if first.unlinked && first.score >= STANDS_OUT.into() => about("report.unrelated", first),
        (None, Some(first)) => about("report.weak", first),
        (None, None) if !correlation.gaps.is_empty() => {
            locale.fill("report.no_cause_in_the_rest", &[("sources", &unread)])
        }
        (None, None) => locale.text("report.nothing"),
    }];
    let service = alert.service.as_ref().filter(|_| correlation.unknown_service && correlation.notice.is_none());
    sentences.extend(service.map(|service| locale.fill("report.unknown_service", &[("service", service)])));
    sentences.extend(correlation.patient_zero().filter(|zero| zero.unlinked).map(|_| locale.text("report.unlinked")));
    text::clip(&sentences.join(" "), LONGEST).into_owned()
}

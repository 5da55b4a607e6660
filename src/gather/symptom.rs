//! Reads the series behind the alert's rule, and looks back until it finds where the symptom began.

use std::{sync::Arc, time::Duration};

use futures::future::join_all;
use tokio::time::{Instant, timeout_at};

use super::{Effort, Errand, Gatherer, Key, moments::Moment};
use crate::{
    correlate::{Began, Rule},
    domain::{Labels, Series, Time},
};

const POINTS: u32 = 150;
/// How far to look back, one after the other.
const FURTHER: [Duration; 2] = [Duration::from_secs(3 * 3600), Duration::from_secs(24 * 3600)];
/// Before the symptom began, at least: the cause is older, and needs a baseline.
const BASELINE: Duration = Duration::from_secs(15 * 60);
/// The other sources wait for this one's answer, so it gets only a share of the time.
const SHARE_OF_THE_TIME: u32 = 4;

/// The series whose labels are the alert's. The alert may have more, such as external ones.
fn own_series<'a>(all: &[&'a Series], alert: &Labels) -> Option<&'a Series> {
    let agreeing =
        |series: &Series| series.labels.iter().filter(|(name, value)| alert.get(*name) == Some(value)).count();
    let contradicts =
        |series: &Series| series.labels.iter().any(|(name, value)| alert.get(name).is_some_and(|it| it != value));
    match all {
        [only] => Some(only),
        _ => {
            let mut fitting: Vec<_> = all.iter().copied().filter(|series| !contradicts(series)).collect();
            let best = fitting.iter().map(|series| agreeing(series)).max()?;
            fitting.retain(|series| agreeing(series) == best);
            fitting.first().copied().filter(|_| fitting.len() == 1)
        }
    }
}

impl Gatherer {
    /// The moment to read, and the rule's series in it.
    pub(super) async fn find_symptom(&self, errand: Errand<'_>, deadline: Instant) -> (Moment, Option<Series>) {
        let around = |since| self.moments.around(errand.fired_at, since, errand.effort);
        let usual = around(None);
        let Some(expr) = errand.alert.expr.as_ref().filter(|_| errand.effort != Effort::SharedOnly) else {
            return (usual, None);
        };
        let (rule, started) = (Rule::parse(expr), Instant::now());
        let deadline = started + (deadline - started) / SHARE_OF_THE_TIME;
        let read = async |moment| timeout_at(deadline, self.rule_series(&rule, moment, errand)).await.ok().flatten();
        let began = |series: &Option<Series>, moment: Moment| {
            series.as_ref().map_or(Began::Unknown, |series| rule.began(series, moment.window.start, errand.fired_at))
        };

        let recent = read(usual).await;
        let (mut moment, mut series) = (usual, recent.clone());
        for back in FURTHER {
            if began(&series, moment) == Began::Earlier {
                moment = around(Some(errand.fired_at - back));
                series = read(moment).await;
            }
        }
        let fitting = match began(&series, moment) {
            Began::At(onset) => around(Some(with_baseline(onset, errand.fired_at))),
            Began::Earlier if rule.is_growing(series.as_ref()) => moment,
            Began::Earlier | Began::Unknown => usual,
        };
        match fitting {
            _ if fitting == usual => (usual, recent),
            _ if fitting == moment => (moment, series),
            _ => (fitting, read(fitting).await),
        }
    }

    async fn rule_series(&self, rule: &Rule, moment: Moment, errand: Errand<'_>) -> Option<Series> {
        let replies = self.sources.metrics(errand.alert).into_iter().map(|(source, server)| {
            let key = Key { moment, source: source.into(), focus: Some(rule.series.clone()) };
            let read = async move {
                let reply = server.range(&rule.series, moment.window, moment.window.length() / POINTS).await;
                reply.map(|reply| Arc::new(reply.series))
            };
            self.rules.try_get_with(key, read)
        });
        let replies: Vec<_> = join_all(replies).await.into_iter().flatten().collect();
        let own = own_series(&replies.iter().flat_map(|reply| &**reply).collect::<Vec<_>>(), &errand.alert.labels)?;
        Some(Series { samples: own.samples_until(moment.window_for(errand.fired_at).end).into(), ..own.clone() })
    }
}

fn with_baseline(onset: Time, fired_at: Time) -> Time {
    let age = fired_at.since(onset);
    onset - (age / 2).max(BASELINE.min(age))
}

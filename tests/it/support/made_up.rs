//! Scenes that are made in memory.

use inquest::{
    correlate::diagnose,
    domain::{
        Alert, Correlation, Incident, LabelNames, Locale, LogLine, LogStream, Report, Series, Target, Time, Window,
    },
    knowledge::Knowledge,
    report,
    scene::{Question, Reading, Scene},
};

use super::{labels, series};

pub const END: u32 = 1_800_000_000;

pub fn gauge(name: &str, pairs: &str, value: impl Fn(u32) -> f64) -> Series {
    series(name, pairs, END, 15, value)
}

/// `before` until three minutes from the end, and then `after`.
pub fn flag(before: f64, after: f64) -> impl Fn(u32) -> f64 {
    move |back| if back <= 180 { after } else { before }
}

pub struct MadeUp {
    pub question: Question,
    reading: Reading,
}

impl MadeUp {
    /// Of an alert with these labels, at [`END`].
    pub fn new(pairs: &str) -> Self {
        let (names, labels, end) = (LabelNames::default(), labels(pairs), Time::from_secs(END));
        let (service, device_id) = (names.service_of(&labels).map(Into::into), names.host_of(&labels).map(Into::into));
        let window = Window { start: Time::from_secs(END - 1800), end };
        let alert = Alert { service, device_id, labels, ..Alert::default() };
        let mut reading = Reading { source: "made-up".into(), window, ..Reading::default() };
        reading.metrics.step_seconds = 15;
        Self { question: Question { alert, fired_at: end, window, names, ..Question::default() }, reading }
    }

    pub fn series(mut self, more: impl IntoIterator<Item = Series>) -> Self {
        self.reading.metrics.series.extend(more);
        self.reading.metrics.series.sort_by(|a, b| (&a.name, &a.labels).cmp(&(&b.name, &b.labels)));
        self
    }

    /// The same line every three seconds, for the last `seconds`.
    pub fn lines(mut self, service: &str, seconds: u32, text: &str) -> Self {
        let line = |back| LogLine { at: Time::from_secs(END - back), text: text.into(), level: None };
        let lines = (0..=seconds).rev().step_by(3).map(line).collect();
        self.reading.logs.streams.push(LogStream { writer: Target::service(service), lines, unread: None });
        self
    }

    pub fn scene(&self) -> Scene {
        Scene { question: self.question.clone(), readings: vec![self.reading.clone().into()] }
    }

    pub fn diagnose(&self) -> Correlation {
        diagnose(&self.scene(), &Knowledge::default())
    }

    pub fn report(&self) -> Report {
        let incident =
            Incident { alert: self.question.alert.clone(), fired_at: self.question.fired_at, ..Incident::default() };
        report::unstored(&incident, self.diagnose(), &Locale::default())
    }

    pub fn headline(&self) -> String {
        self.report().findings.root_cause
    }
}

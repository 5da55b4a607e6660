use std::{fmt, ops, str::FromStr, time::Duration};

use jiff::Timestamp;
use serde::{Deserialize, Deserializer, Serialize, Serializer};
use utoipa::ToSchema;

use super::{lenient, text::clip};

/// An instant, to the millisecond. Written as RFC 3339 in UTC; also read from epoch numbers.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord, Hash, ToSchema)]
#[schema(value_type = String, format = DateTime)]
pub struct Time(pub i64);

impl Time {
    pub fn now() -> Self {
        Self(Timestamp::now().as_millisecond())
    }

    pub fn from_secs(seconds: u32) -> Self {
        Self(i64::from(seconds) * 1000)
    }

    pub fn secs(self) -> u32 {
        u32::try_from(self.0.max(0) / 1000).unwrap_or(u32::MAX)
    }

    /// Zero when `earlier` is in fact later.
    pub fn since(self, earlier: Self) -> Duration {
        Duration::from_millis(self.0.saturating_sub(earlier.0).max(0).unsigned_abs())
    }

    /// Formats in UTC, with `strftime` directives.
    pub fn format(self, pattern: &str) -> String {
        self.timestamp().strftime(pattern).to_string()
    }

    pub fn clock(self) -> String {
        self.format("%H:%M:%SZ")
    }

    fn timestamp(self) -> Timestamp {
        Timestamp::from_millisecond(self.0).unwrap_or(Timestamp::MAX)
    }
}

/// A duration as the database counts it.
pub fn millis(duration: Duration) -> i64 {
    i64::try_from(duration.as_millis()).unwrap_or(i64::MAX).min(1 << 52)
}

impl ops::Add<Duration> for Time {
    type Output = Self;
    fn add(self, duration: Duration) -> Self {
        Self(self.0 + millis(duration))
    }
}

impl ops::Sub<Duration> for Time {
    type Output = Self;
    fn sub(self, duration: Duration) -> Self {
        Self((self.0 - millis(duration)).max(0))
    }
}

impl fmt::Display for Time {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}", self.timestamp())
    }
}

impl FromStr for Time {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let text = text.trim();
        let parsed = match text.parse::<f64>() {
            // The size tells seconds from milli-, micro- and nanoseconds until the year 5138.
            Ok(epoch) => [(1e11, 1e3), (1e14, 1.0), (1e17, 1e-3), (1e20, 1e-6)]
                .into_iter()
                .find(|(below, _)| epoch == 0.0 || (1e8..*below).contains(&epoch))
                .map(|(_, scale)| (epoch * scale).round() as i64),
            Err(_) => text.parse().ok().map(|at: Timestamp| at.as_millisecond()),
        };
        parsed.map(Self).ok_or_else(|| {
            format!(
                "`{}` is not a time with a zone: write it like 2027-01-02T03:04:05Z, or as epoch seconds",
                clip(text, 60)
            )
        })
    }
}

impl Serialize for Time {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_str(self)
    }
}

impl<'de> Deserialize<'de> for Time {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        lenient::text(deserializer)?.parse().map_err(serde::de::Error::custom)
    }
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Hash, Serialize, Deserialize, ToSchema)]
pub struct Window {
    pub start: Time,
    pub end: Time,
}

impl Window {
    pub fn ending(end: Time, length: Duration) -> Self {
        Self { start: end - length, end }
    }

    pub fn length(self) -> Duration {
        self.end.since(self.start)
    }

    pub fn contains(self, at: Time) -> bool {
        (self.start..=self.end).contains(&at)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_spelling_of_an_instant_reads_the_same() {
        for text in [
            "2027-01-02T06:56:42Z",
            "2027-01-02 14:56:42+08:00",
            " 1798873002 ",
            "1798873002.0",
            "1798873002000",
            "1798873002000000000",
        ] {
            assert_eq!(text.parse(), Ok(Time(1_798_873_002_000)), "{text}");
        }
    }

    #[test]
    fn an_ambiguous_time_is_refused_by_name() {
        for text in ["2027-01-02T06:56:42", "01/02/2027", "20270102", "NaN"] {
            assert!(text.parse::<Time>().unwrap_err().contains(text));
        }
    }
}

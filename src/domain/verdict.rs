//! What people say of a report, and how a diagnosis fares against that.

use serde::{Deserialize, Deserializer, Serialize};
use utoipa::ToSchema;

use super::{Target, Time, lenient};

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "lowercase")]
pub enum Verdict {
    Right,
    Wrong,
}

impl Verdict {
    pub const ALL: [Self; 2] = [Self::Right, Self::Wrong];

    pub fn name(self) -> &'static str {
        match self {
            Self::Right => "right",
            Self::Wrong => "wrong",
        }
    }
}

/// An operator's judgement of one generation of a report.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct Feedback {
    pub verdict: Verdict,
    #[serde(default, deserialize_with = "lenient::parsed")]
    pub real_cause: Option<String>,
    /// What the report should have named. A name such as `cart` or `shop/cart` will do.
    #[serde(default, deserialize_with = "typed_target")]
    pub real_target: Option<Target>,
    /// Default: the report that the incident shows.
    #[serde(default, deserialize_with = "lenient::parsed")]
    pub generation: Option<i64>,
    /// The root cause that was judged. Set by the server, like the rest.
    #[serde(default)]
    pub judged: Option<String>,
    #[serde(default)]
    pub judged_target: Option<Target>,
    #[serde(default)]
    pub at: Option<Time>,
}

fn typed_target<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Option<Target>, D::Error> {
    #[derive(Deserialize)]
    #[serde(untagged, expecting = "expected a name, or an object such as {\"service\": \"cart\"}")]
    enum Written {
        Name(lenient::Scalar),
        Parts(Box<Target>),
    }
    match Written::deserialize(deserializer)? {
        Written::Name(name) => Ok(Some(name.0.trim()).filter(|name| !name.is_empty()).map(Target::typed)),
        Written::Parts(target) if *target != Target::default() => Ok(Some(*target)),
        Written::Parts(_) => Err(serde::de::Error::custom("expected service, device_id, pod, cmd or file")),
    }
}

/// How a diagnosis fares against a verdict.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Mark {
    Right,
    Wrong,
    /// It names nobody, and somebody is to blame.
    Silent,
    /// It names somebody of whom the verdict says nothing.
    Unknown,
}

impl Feedback {
    /// Who was to blame, as far as the verdict says.
    pub fn culprit(&self) -> Option<&Target> {
        self.real_target.as_ref().or(self.judged_target.as_ref().filter(|_| self.verdict == Verdict::Right))
    }

    pub fn mark(&self, named: Option<&Target>) -> Mark {
        let is_judged = |named: &Target| self.judged_target.as_ref().is_some_and(|judged| named.answers_to(judged));
        match (named, self.culprit(), self.verdict) {
            (Some(named), Some(culprit), _) if named.answers_to(culprit) => Mark::Right,
            (Some(_), Some(_), _) | (Some(_), None, Verdict::Right) => Mark::Wrong,
            (Some(named), None, Verdict::Wrong) if is_judged(named) => Mark::Wrong,
            (Some(_), None, Verdict::Wrong) => Mark::Unknown,
            (None, None, Verdict::Right) => Mark::Right,
            (None, ..) => Mark::Silent,
        }
    }
}

#[cfg(test)]
mod tests {
    use super::{Mark::*, *};

    #[test]
    fn a_diagnosis_is_marked_by_what_the_verdict_says() {
        let named = [Some("db"), Some("cart"), Some("staging/cart"), None].map(|name| name.map(Target::typed));
        for (verdict, expected) in [
            (r#"{"verdict": "right", "judged_target": {"service": "db"}}"#, [Right, Wrong, Wrong, Silent]),
            (r#"{"verdict": "wrong", "judged_target": {"service": "db"}}"#, [Wrong, Unknown, Unknown, Silent]),
            (r#"{"verdict": "wrong", "real_target": " prod/Cart "}"#, [Wrong, Right, Wrong, Silent]),
            (r#"{"verdict": "right"}"#, [Wrong, Wrong, Wrong, Right]),
        ] {
            let feedback: Feedback = serde_json::from_str(verdict).unwrap();
            assert_eq!(named.each_ref().map(|named| feedback.mark(named.as_ref())), expected, "{verdict}");
        }
    }
}

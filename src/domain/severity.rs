use std::{fmt, str::FromStr};

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "lowercase", try_from = "String")]
pub enum Severity {
    None,
    Debug,
    Info,
    #[default]
    Warning,
    Error,
    Critical,
}

impl Severity {
    pub const ALL: [Self; 6] = [Self::None, Self::Debug, Self::Info, Self::Warning, Self::Error, Self::Critical];

    pub fn name(self) -> &'static str {
        match self {
            Self::None => "none",
            Self::Debug => "debug",
            Self::Info => "info",
            Self::Warning => "warning",
            Self::Error => "error",
            Self::Critical => "critical",
        }
    }
}

impl FromStr for Severity {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let word: String = text.to_lowercase().chars().filter(|c| c.is_alphanumeric()).collect();
        Ok(match word.as_str() {
            "none" | "ok" => Self::None,
            "debug" | "trace" => Self::Debug,
            "info" | "information" | "informational" | "notice" | "low" | "p4" | "p5" | "sev4" | "sev5" => Self::Info,
            "warning" | "warn" | "medium" | "moderate" | "minor" | "average" | "p3" | "sev3" => Self::Warning,
            "error" | "err" | "high" | "major" | "p2" | "sev2" => Self::Error,
            "critical" | "crit" | "page" | "fatal" | "emergency" | "disaster" | "p0" | "p1" | "sev0" | "sev1" => {
                Self::Critical
            }
            _ => return Err(format!("`{text}` is not one of none, debug, info, warning, error, critical")),
        })
    }
}

impl TryFrom<String> for Severity {
    type Error = String;
    fn try_from(text: String) -> Result<Self, String> {
        text.parse()
    }
}

impl fmt::Display for Severity {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.name())
    }
}

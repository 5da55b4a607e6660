//! A run's trail: every turn and tool result, in order.

use serde::{Deserialize, Serialize};
use serde_json::Value;
use utoipa::ToSchema;

use super::{Time, Usage};

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "lowercase")]
pub enum Role {
    /// Starts a conversation. A run has several when it had to change model or shrink its context.
    System,
    #[default]
    User,
    Assistant,
    Tool,
}

impl Role {
    pub fn name(self) -> &'static str {
        match self {
            Self::System => "system",
            Self::User => "user",
            Self::Assistant => "assistant",
            Self::Tool => "tool",
        }
    }
}

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct ToolCall {
    /// The provider's id. A call that the model wrote as text has none.
    pub id: Option<String>,
    pub name: String,
    /// As the model wrote them, so possibly not JSON.
    pub arguments: String,
}

/// How far a tool's result can serve as evidence.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "snake_case")]
pub enum Proof {
    /// An error, a refusal or a remark of ours.
    #[default]
    None,
    /// Only what the source holds.
    Observed,
    /// What the source holds, possibly mixed with words from the call's own arguments.
    MayEcho,
}

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize, ToSchema)]
#[serde(default)]
pub struct Message {
    pub role: Role,
    pub content: String,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub tool_calls: Vec<ToolCall>,
    /// The call that a tool message answers.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub call: Option<ToolCall>,
    /// The number of a tool call that counted against the budget, from 1.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub step: Option<u32>,
    pub proof: Proof,
    /// A word to the model about its budget, sent after the result.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub note: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub model: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub usage: Option<Usage>,
    /// The turn hit its token limit.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub truncated: bool,
    pub duration_ms: i64,
    pub created_at: Time,
    /// An assistant turn as the provider sent it, to be replayed untouched.
    #[serde(skip)]
    pub raw: Option<Value>,
}

impl Message {
    pub fn new(role: Role, content: impl Into<String>) -> Self {
        Self { role, content: content.into(), created_at: Time::now(), ..Self::default() }
    }

    pub fn tool_name(&self) -> &str {
        self.call.as_ref().map_or("", |call| &call.name)
    }

    pub fn arguments(&self) -> &str {
        self.call.as_ref().map_or("", |call| &call.arguments)
    }

    /// The content as a model is shown it.
    pub fn for_model(&self) -> String {
        let step = self.step.map(|step| format!("[step {step}: {}]\n", self.tool_name())).unwrap_or_default();
        let note = self.note.as_ref().map(|note| format!("\n\n[{note}]")).unwrap_or_default();
        format!("{step}{}{note}", self.content)
    }
}

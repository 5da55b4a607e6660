//! The ReAct loop.
//!
//! What to do next is always read from the trail, so that a resumed run and a fresh one take the
//! same path. The trail only grows: to change model or to shrink the context, a run starts a new
//! conversation that sums up the old one.

mod brief;
mod trail;

pub use brief::Brief;
use futures::{StreamExt, stream::FuturesOrdered};
use serde_json::Value;
use tokio::time::{Instant, timeout_at};
pub use trail::{Stale, Trail, patiently};

use crate::{
    domain::{Incident, Message, Reason, Role, ToolCall},
    llm::{Meter, Model, Refusal, Request, ToolSpec},
    tools::{CORRELATE, Toolbox},
};

pub const PERSONA: &str = include_str!("incident-investigator.md");
/// Conversations with one model, each smaller than the last, before its context counts as too small.
const CONVERSATIONS: usize = 3;
const EMPTY_TURNS: usize = 2;

pub enum Ending {
    /// With a reason when the answer is incomplete.
    Answered(String, Option<Reason>),
    CutShort(Reason),
    /// Cut short by a provider that may come back.
    Unserved(Reason),
}

pub struct Agent<'a> {
    pub incident: &'a Incident,
    pub brief: &'a Brief<'a>,
    /// The first choice, then the fallback.
    pub models: &'a [&'a Model],
    pub toolbox: &'a Toolbox,
    pub tools: &'a [ToolSpec],
    pub deadline: Instant,
}

impl Agent<'_> {
    pub async fn investigate(&self, trail: &mut Trail<'_>, meter: &mut Meter<'_>) -> Result<Ending, Stale> {
        match timeout_at(self.deadline, self.converse(trail, meter)).await {
            Ok(ending) => ending,
            Err(_) => Ok(out_of_time(trail)),
        }
    }

    async fn converse(&self, trail: &mut Trail<'_>, meter: &mut Meter<'_>) -> Result<Ending, Stale> {
        loop {
            if let Some((turn, replies)) = trail.last_turn() {
                if turn.tool_calls.is_empty() && !turn.content.is_empty() {
                    return Ok(Ending::Answered(turn.content.clone(), turn.truncated.then_some(Reason::CutOff)));
                } else if replies < turn.tool_calls.len() {
                    if replies == 0 && trail.steps() >= self.brief.max_tool_calls {
                        return Ok(Ending::CutShort(Reason::MaxSteps));
                    }
                    let (calls, truncated) = (turn.tool_calls[replies..].to_vec(), turn.truncated);
                    self.answer(trail, &calls, truncated).await?;
                } else if replies == 0 {
                    if trail.empty_turns() >= EMPTY_TURNS {
                        return Ok(Ending::CutShort(Reason::NoAnswer));
                    }
                    trail
                        .push(vec![Message::new(
                            Role::User,
                            "Your reply was empty. Call a tool, or write the report now.",
                        )])
                        .await?;
                }
            }
            if let Some(ending) = self.ask(trail, meter).await? {
                return Ok(ending);
            }
        }
    }

    /// Adds the model's next turn or a new conversation to the trail, or says why the run can't go on.
    async fn ask(&self, trail: &mut Trail<'_>, meter: &mut Meter<'_>) -> Result<Option<Ending>, Stale> {
        let speaker = trail.conversation().first().and_then(|system| system.model.clone());
        let Some(place) = self.models.iter().position(|model| Some(model.name.to_string()) == speaker) else {
            return self.start_over(trail, self.models[0]).await;
        };
        let (model, fallback) = (self.models[place], self.models.get(place + 1));
        // A model that hangs must leave its fallback some time.
        let patience = fallback
            .map_or(self.deadline, |_| self.deadline - self.deadline.saturating_duration_since(Instant::now()) / 2);
        match (
            meter
                .ask(model, Request { conversation: trail.conversation(), tools: self.tools, schema: None }, patience)
                .await,
            fallback,
        ) {
            (Ok(turn), _) => trail.push(vec![turn]).await.map(|()| None),
            (Err(Refusal::BudgetSpent), _) => Ok(Some(Ending::CutShort(Reason::BudgetSpent))),
            (Err(Refusal::RunTokens), _) => Ok(Some(Ending::CutShort(Reason::RunTokens))),
            (Err(Refusal::Overflow(_)), _) if trail.conversations_with(model) < CONVERSATIONS => {
                self.start_over(trail, model).await
            }
            (Err(error), Some(fallback)) => {
                tracing::warn!("falling back to {}: {error}", fallback.name);
                self.start_over(trail, fallback).await
            }
            (Err(_), None) if Instant::now() >= self.deadline => Ok(Some(out_of_time(trail))),
            (Err(Refusal::Unavailable(error)), None) => Ok(Some(Ending::Unserved(Reason::Provider(error)))),
            (Err(error), None) => Ok(Some(Ending::CutShort(Reason::Provider(error.to_string())))),
        }
    }

    async fn start_over(&self, trail: &mut Trail<'_>, model: &Model) -> Result<Option<Ending>, Stale> {
        let opening = self.brief.opening(model, trail.messages(), trail.conversations_with(model));
        trail.push(opening).await.map(|()| None)
    }

    /// Runs a turn's calls side by side. Every call gets an answer, or the provider would refuse to go on.
    async fn answer(&self, trail: &mut Trail<'_>, calls: &[ToolCall], truncated: bool) -> Result<(), Stale> {
        let max = self.brief.max_tool_calls;
        let mut answers = FuturesOrdered::new();
        for (step, call) in (trail.steps() + 1..).zip(calls) {
            let reply = |content: &str| Message { call: Some(call.clone()), ..Message::new(Role::Tool, content) };
            let known = if step > max {
                Some(reply("Not run: the tool budget is spent. Write the report now."))
            } else if truncated {
                Some(reply("Not run: your reply was cut off at its token limit. Be brief."))
            } else {
                let earlier = trail.messages().iter().find(|message| is_repeat(call, message));
                earlier.map(|earlier| Message {
                    proof: earlier.proof,
                    note: Some("You have made this call before.".into()),
                    ..reply(&earlier.content)
                })
            };
            answers.push_back(async move {
                let mut answer = match known {
                    Some(known) => known,
                    None => self.toolbox.run(self.incident, call, self.tools).await,
                };
                if step <= max {
                    answer.step = Some(step);
                    answer.note = self.brief.reminder(step).or(answer.note);
                }
                answer
            });
        }
        let mut answers = answers.ready_chunks(calls.len());
        while let Some(ready) = answers.next().await {
            trail.push(ready).await?;
        }
        Ok(())
    }
}

/// A provider that hangs is down, while a model that has spoken was only slow.
fn out_of_time(trail: &Trail<'_>) -> Ending {
    if trail.last_turn().is_none() { Ending::Unserved(Reason::Timeout) } else { Ending::CutShort(Reason::Timeout) }
}

/// A call that failed is worth making again.
fn is_repeat(call: &ToolCall, earlier: &Message) -> bool {
    let parsed = |arguments: &str| serde_json::from_str::<Value>(arguments).ok();
    earlier.proof != crate::domain::Proof::None
        && earlier.tool_name() == call.name
        && (call.name == CORRELATE || parsed(earlier.arguments()) == parsed(&call.arguments))
}

#[cfg(test)]
mod recorded;

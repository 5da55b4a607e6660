//! Holds a run to its own token cap and to the fleet's daily budget.

use tokio::time::Instant;

use super::{Model, Request};
use crate::{
    config::Budget,
    domain::{Message, Usage},
    net::{self, Again},
    store::{Store, Tokens},
};

/// A reply shorter than this is not worth its prompt.
const LEAST_REPLY: i64 = 256;

#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
pub enum Refusal {
    #[error("the daily token budget is spent")]
    BudgetSpent,
    #[error("the run's token cap is reached")]
    RunTokens,
    /// The conversation does not fit the model's context.
    #[error("{0}")]
    Overflow(String),
    /// The provider is down, busy, or won't serve this account for now.
    #[error("{0}")]
    Unavailable(String),
    /// It won't serve this request.
    #[error("{0}")]
    Failed(String),
}

pub struct Meter<'a> {
    store: &'a Store,
    budget: &'a Budget,
    pub usage: Usage,
    /// The unspent part of the last reservation, which goes back with the next write.
    unused: Tokens,
}

impl<'a> Meter<'a> {
    /// A resumed run has already spent what its trail shows.
    pub fn new(store: &'a Store, budget: &'a Budget, trail: &[Message]) -> Self {
        let mut usage = Usage::default();
        trail.iter().filter_map(|message| message.usage).for_each(|turn| usage += turn);
        Self { store, budget, usage, unused: Tokens::default() }
    }

    /// Reserves before it asks, so that pods together can't overshoot.
    pub async fn ask(&mut self, model: &Model, request: Request<'_>, deadline: Instant) -> Result<Message, Refusal> {
        let prompt = request.estimated_tokens();
        let least = prompt + LEAST_REPLY.min(model.max_output_tokens());
        let most =
            (prompt + model.max_output_tokens()).min(i64::from(self.budget.run_tokens) - self.usage.total_tokens);
        if most < least {
            return Err(Refusal::RunTokens);
        }
        // Should the write's answer be lost, the tokens stay counted and are never returned twice.
        let before = std::mem::take(&mut self.unused);
        let mut unused = Some(before);
        let reserve = || {
            self.store.reserve_tokens(least..=most, self.budget.daily_tokens.into(), unused.take().unwrap_or_default())
        };
        let reserved = net::retrying(deadline, |_| Some(Again::UNTIL_THE_DEADLINE), reserve).await;
        let Some(Tokens { day, count: granted }) =
            reserved.map_err(|error| Refusal::Failed(format!("can't reserve tokens: {error}")))?
        else {
            self.unused = before;
            return Err(Refusal::BudgetSpent);
        };
        // A request that is cut off may still be billed for its prompt.
        self.unused = Tokens { day, count: granted - prompt };
        let reply = model.complete(request, granted - prompt, deadline).await;
        let usage = match &reply {
            Ok(message) => message.usage.unwrap_or_default(),
            Err(_) if Instant::now() >= deadline => {
                Usage { prompt_tokens: prompt, total_tokens: prompt, ..Usage::default() }
            }
            Err(_) => Usage::default(),
        };
        self.unused = Tokens { day, count: granted - usage.total_tokens };
        self.usage += usage;
        reply
    }

    pub async fn close(self) -> Usage {
        if self.unused.count != 0
            && let Err(error) = self.store.return_tokens(self.unused).await
        {
            tracing::warn!("can't return unused tokens to the budget: {error}");
        }
        self.usage
    }
}

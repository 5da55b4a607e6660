//! Slows down whoever tries one wrong token after another.
//!
//! Such an address gets one try per [`PACE`], and a right token waits like a wrong one: otherwise a guesser would only
//! have to listen for the quick answer. A sender that repeats one outdated token is no guesser.

use std::{
    net::{IpAddr, Ipv6Addr},
    sync::{Arc, Mutex, PoisonError},
    time::Duration,
};

use moka::future::Cache;
use tokio::time::{Instant, sleep_until};

use crate::domain::hmac_sha256;

const FREE_GUESSES: usize = 5;
const PACE: Duration = Duration::from_secs(1);
const LONGEST_WAIT: Duration = Duration::from_secs(5);
const FORGIVEN_AFTER: Duration = Duration::from_secs(300);
const ADDRESSES: u64 = 10_000;

#[derive(Default)]
struct Record {
    /// Hashes of the last few wrong tokens, and when each was first tried.
    wrong: Vec<(String, Instant)>,
    next_turn: Option<Instant>,
}

/// The address has more tries waiting than it may.
pub struct TooMany;

#[derive(Clone)]
pub struct Guesses(Cache<IpAddr, Arc<Mutex<Record>>>);

impl Default for Guesses {
    fn default() -> Self {
        Self(Cache::builder().max_capacity(ADDRESSES).time_to_idle(FORGIVEN_AFTER).build())
    }
}

/// One IPv6 client has a whole /64 to choose from.
fn client(address: IpAddr) -> IpAddr {
    match address.to_canonical() {
        IpAddr::V6(address) => Ipv6Addr::from_bits(address.to_bits() >> 64 << 64).into(),
        address => address,
    }
}

impl Record {
    /// When this try may be answered, if not at once.
    fn admit(&mut self, wrong: Option<String>, now: Instant) -> Result<Option<Instant>, TooMany> {
        self.wrong.retain(|(_, at)| now - *at < FORGIVEN_AFTER);
        if wrong.as_ref().is_some_and(|hash| self.wrong.iter().any(|(known, _)| known == hash)) {
            return Ok(None);
        }
        let mut turn = None;
        if self.wrong.len() >= FREE_GUESSES {
            let at = self.next_turn.map_or(now, |last| last.max(now)) + PACE;
            if at > now + LONGEST_WAIT {
                return Err(TooMany);
            }
            (self.next_turn, turn) = (Some(at), Some(at));
        }
        self.wrong.extend(wrong.map(|hash| (hash, now)));
        self.wrong.drain(..self.wrong.len().saturating_sub(FREE_GUESSES));
        Ok(turn)
    }
}

impl Guesses {
    /// Returns when the sender of `token` may learn whether it is right.
    pub async fn wait_turn(&self, address: IpAddr, token: &str, is_right: bool) -> Result<(), TooMany> {
        let record = match is_right {
            true => self.0.get(&client(address)).await,
            false => Some(self.0.get_with(client(address), async { Arc::default() }).await),
        };
        let Some(record) = record else { return Ok(()) };
        let wrong = (!is_right).then(|| hmac_sha256(b"guess", &[token.as_bytes()]));
        let turn = record.lock().unwrap_or_else(PoisonError::into_inner).admit(wrong, Instant::now())?;
        if let Some(turn) = turn {
            sleep_until(turn).await;
        }
        Ok(())
    }
}

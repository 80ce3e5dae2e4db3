//! How fast one address can try tokens.
//!
//! An address may send [`MAX_BURST`] wrong tokens, and then one for each [`INTERVAL`]. Beyond that its
//! tokens wait their turn, right or wrong: a right one that passed at once would tell a guesser all
//! that they want to know. A token that has been used from that address before does pass at once, so
//! a stranger who shares the address locks nobody out.

use std::collections::VecDeque;
use std::hash::{BuildHasher, RandomState};
use std::net::{IpAddr, Ipv6Addr};
use std::sync::Mutex;
use std::time::Duration;

use mecha_state::lock;
use tokio::time::Instant;

use crate::identity::Refusal;

const INTERVAL: Duration = Duration::from_millis(200);
const MAX_BURST: u32 = 20;
/// A token whose turn is further away is refused without a verdict.
const MAX_WAIT: Duration = Duration::from_secs(5);
/// Addresses share these by a secret hash, so their number takes no memory.
const MAX_BUCKETS: u64 = 4_096;
/// How many addresses each token remembers.
const MAX_KNOWN_ADDRESSES: usize = 16;

#[derive(Default)]
pub(crate) struct RateLimit {
    hasher: RandomState,
    /// When each bucket will have its whole burst again. They are made at the first wrong token.
    refilled: Mutex<Vec<Instant>>,
}

/// Where a token has been used from, newest first.
#[derive(Default)]
pub(crate) struct KnownAddresses(Mutex<VecDeque<IpAddr>>);

impl RateLimit {
    /// Counts a wrong token. Over the limit, this fails.
    pub(crate) async fn wrong(&self, from: IpAddr) -> Result<(), Refusal> {
        match self.take_turn(network(from), true).await? {
            Duration::ZERO => Ok(()),
            waited => Err(Refusal::TooMany(waited)),
        }
    }

    /// Lets a right token pass, after the wait that a wrong one would have.
    pub(crate) async fn right(&self, from: IpAddr, known: &KnownAddresses) -> Result<(), Refusal> {
        let from = network(from);
        if lock(&known.0).contains(&from) {
            return Ok(());
        }
        self.take_turn(from, false).await?;
        let mut known = lock(&known.0);
        if !known.contains(&from) {
            known.push_front(from);
            known.truncate(MAX_KNOWN_ADDRESSES);
        }
        Ok(())
    }

    /// Gives how long it waited. The turn is spent even if the client hangs up meanwhile.
    async fn take_turn(&self, from: IpAddr, is_wrong: bool) -> Result<Duration, Refusal> {
        let wait = {
            let (now, mut all) = (Instant::now(), lock(&self.refilled));
            if is_wrong {
                all.resize(MAX_BUCKETS as usize, now);
            }
            let index = (self.hasher.hash_one(from) % MAX_BUCKETS) as usize;
            let Some(refilled) = all.get_mut(index) else { return Ok(Duration::ZERO) };
            let next = now.max(*refilled) + INTERVAL;
            let wait = (next - now).saturating_sub(INTERVAL * MAX_BURST);
            if wait > MAX_WAIT {
                return Err(Refusal::TooMany(wait));
            }
            if is_wrong || !wait.is_zero() {
                *refilled = next;
            }
            wait
        };
        if !wait.is_zero() {
            tokio::time::sleep(wait).await;
        }
        Ok(wait)
    }
}

/// One IPv6 client commonly has a whole /64.
fn network(address: IpAddr) -> IpAddr {
    match address.to_canonical() {
        IpAddr::V6(address) => Ipv6Addr::from_bits(address.to_bits() >> 64 << 64).into(),
        address => address,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const HERE: &str = "2001:db8::1";
    const NEXT_DOOR: &str = "2001:db8::2";

    fn at(address: &str) -> IpAddr {
        address.parse().unwrap()
    }

    async fn exhausted(known: &KnownAddresses) -> RateLimit {
        let limit = RateLimit::default();
        limit.right(at(HERE), known).await.unwrap();
        for _ in 0..MAX_BURST {
            limit.wrong(at(NEXT_DOOR)).await.unwrap();
        }
        limit
    }

    #[tokio::test(start_paused = true)]
    async fn over_the_limit_a_right_guess_takes_as_long_as_a_wrong_one() {
        let (limit, began) = (exhausted(&Default::default()).await, Instant::now());
        assert_eq!(limit.wrong(at(HERE)).await, Err(Refusal::TooMany(INTERVAL)));
        assert_eq!(limit.right(at(HERE), &Default::default()).await, Ok(()));
        assert_eq!(began.elapsed(), INTERVAL * 2);
        tokio::time::sleep(INTERVAL * MAX_BURST).await;
        assert_eq!(limit.wrong(at(HERE)).await, Ok(()));
    }

    #[tokio::test(start_paused = true)]
    async fn a_flood_that_hangs_up_learns_nothing_and_delays_no_known_token() {
        let known = KnownAddresses::default();
        let (limit, began) = (exhausted(&known).await, Instant::now());
        for _ in 0..1_000 {
            tokio::select! {
                biased;
                verdict = limit.wrong(at(NEXT_DOOR)) => assert!(verdict.is_err()),
                () = std::future::ready(()) => {}
            }
        }
        let guessed = limit.right(at(NEXT_DOOR), &Default::default()).await;
        assert_eq!(guessed, limit.wrong(at(NEXT_DOOR)).await);
        assert_eq!(limit.right(at(HERE), &known).await, Ok(()));
        assert_eq!(began.elapsed(), Duration::ZERO);
    }
}

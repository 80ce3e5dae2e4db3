//! What stands behind one prefix: a server, or a group of interchangeable ones.

use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Arc, Mutex, PoisonError};

use futures_util::StreamExt;
use futures_util::future::join_all;
use futures_util::stream::FuturesUnordered;
use mecha_config::Group;
use mecha_mcp::{McpError, McpErrorKind};

use super::lending::Lease;
use super::offer::Offer;
use super::slot::{Answer, Slot, State, Want};

pub(super) struct Unit {
    /// Its name in the config.
    pub(super) name: String,
    pub(super) prefix: String,
    pub(super) members: Vec<Slot>,
    is_group: bool,
    turn: AtomicUsize,
    joined: Mutex<Joined>,
}

/// A group's last union, since every call needs one and making it copies every tool.
#[derive(Default)]
struct Joined {
    of: Vec<Arc<Offer>>,
    union: Option<Arc<Offer>>,
}

/// The groups, and the servers that are in none, in the order in which each first appears.
pub(super) fn all<'a>(
    slots: impl Iterator<Item = &'a Slot>,
    groups: &[Group],
    unprefixed: bool,
) -> Vec<Arc<Unit>> {
    let mut units: Vec<Unit> = Vec::new();
    for slot in slots {
        let own: Vec<_> = groups
            .iter()
            .filter(|group| group.members.contains(&slot.name))
            .map(|group| &group.name)
            .collect();
        let is_group = !own.is_empty();
        for name in if is_group { own } else { vec![&slot.name] } {
            let group = is_group.then(|| units.iter_mut().find(|unit| unit.name == *name));
            match group.flatten() {
                Some(unit) => unit.members.push(slot.clone()),
                None => {
                    let prefix = if unprefixed { String::new() } else { name.clone() };
                    units.push(Unit {
                        name: name.clone(),
                        prefix,
                        members: vec![slot.clone()],
                        is_group,
                        turn: AtomicUsize::new(0),
                        joined: Mutex::default(),
                    });
                }
            }
        }
    }
    units.into_iter().map(Arc::new).collect()
}

impl Unit {
    /// The unit of a session that has these instances of its `own`. With none of them it is shared.
    pub(super) fn with<'a>(self: &Arc<Self>, own: impl Fn(&Slot) -> Option<&'a Slot>) -> Arc<Self> {
        if self.members.iter().all(|member| own(member).is_none()) {
            return self.clone();
        }
        Arc::new(Self {
            name: self.name.clone(),
            prefix: self.prefix.clone(),
            members: self.members.iter().map(|it| own(it).unwrap_or(it).clone()).collect(),
            is_group: self.is_group,
            turn: AtomicUsize::new(0),
            joined: Mutex::default(),
        })
    }

    pub(super) fn label(&self) -> String {
        self.server().map_or_else(|| self.name.clone(), Slot::label)
    }

    fn server(&self) -> Option<&Slot> {
        self.members.first().filter(|_| !self.is_group)
    }

    /// Asks every member for its tools. Gives what they offer together, and who failed.
    pub(super) async fn survey(&self, want: Want) -> (Option<Arc<Offer>>, Vec<(String, McpError)>) {
        let (mut offers, mut failures) = (Vec::new(), Vec::new());
        for (member, answer) in self
            .members
            .iter()
            .zip(join_all(self.members.iter().map(|member| member.need(want))).await)
        {
            match answer {
                Ok(answer) => offers.push(answer.offer),
                Err(error) => failures.push((member.name.clone(), error)),
            }
        }
        (self.join(offers), failures)
    }

    /// Its tools, for routing a call. A group does not wait for a member if another's are known.
    pub(super) async fn offer(&self, want: Want) -> Result<Arc<Offer>, McpError> {
        if let Some(server) = self.server() {
            return Ok(server.need(want).await?.offer);
        }
        if want == Want::Offer {
            let known = || self.join(self.members.iter().filter_map(Slot::offer).collect());
            if known().is_none() {
                self.first(want, |_| true).await?;
            }
            return known().ok_or_else(|| self.no_member(None));
        }
        let (offer, failures) = self.survey(want).await;
        offer.ok_or_else(|| self.no_member(failures.into_iter().next().map(|(_, error)| error)))
    }

    fn join(&self, mut offers: Vec<Arc<Offer>>) -> Option<Arc<Offer>> {
        if !self.is_group {
            return offers.pop();
        }
        let mut joined = self.joined.lock().unwrap_or_else(PoisonError::into_inner);
        if !joined.of.iter().map(Arc::as_ptr).eq(offers.iter().map(Arc::as_ptr)) {
            let union = Offer::union(&self.prefix, &offers).map(Arc::new);
            *joined = Joined { of: offers, union };
        }
        joined.union.clone()
    }

    /// A running member, and what it really offers. In a group it is `member` if one is named, and
    /// otherwise one that has `tool`.
    pub(super) async fn lease(
        &self,
        tool: Option<&str>,
        member: Option<&str>,
    ) -> Result<(Lease, Arc<Offer>), McpError> {
        let named = |name| self.members.iter().find(|own| own.name == name);
        let named = member.map(|name| named(name).ok_or_else(|| self.no_member(None)));
        let Answer { lease, offer } = match named.transpose()?.or(self.server()) {
            Some(server) => server.need(Want::Lease).await?,
            None => {
                self.rotate(|offer| tool.is_none_or(|tool| offer.upstream(tool).is_some())).await?
            }
        };
        Ok((lease.ok_or_else(|| self.no_member(None))?, offer))
    }

    async fn rotate(&self, fits: impl Fn(&Offer) -> bool + Sync) -> Result<Answer, McpError> {
        let (mut ready, others): (Vec<_>, Vec<_>) =
            self.members.iter().partition(|member| member.state() == State::Ready);
        ready.retain(|member| member.offer().is_some_and(|offer| fits(&offer)));
        let first = self.turn.fetch_add(1, Ordering::Relaxed).checked_rem(ready.len()).unwrap_or(0);
        ready.rotate_left(first);
        for member in ready {
            if let Ok(answer) = member.need(Want::Lease).await
                && fits(&answer.offer)
            {
                // The others are started behind the call, unless they are blocked or backing off.
                others
                    .iter()
                    .filter(|other| other.state() != State::Starting)
                    .for_each(|other| drop(other.need(Want::Lease)));
                return Ok(answer);
            }
        }
        self.first(Want::Lease, fits).await
    }

    /// Asks every member, and takes the first answer that fits.
    async fn first(&self, want: Want, fits: impl Fn(&Offer) -> bool) -> Result<Answer, McpError> {
        let mut answers: FuturesUnordered<_> =
            self.members.iter().map(|member| member.need(want)).collect();
        let mut failure = None;
        while let Some(answer) = answers.next().await {
            match answer {
                Ok(answer) if fits(&answer.offer) => return Ok(answer),
                other => failure = failure.or(other.err()),
            }
        }
        Err(self.no_member(failure))
    }

    fn no_member(&self, failure: Option<McpError>) -> McpError {
        let words = format!("no member of the group {:?} can take this", self.name);
        match failure {
            Some(error) if self.is_group => {
                McpError::new(error.kind(), format!("{words}: {error}"))
            }
            Some(error) => error,
            None => McpError::new(McpErrorKind::NotFound, words),
        }
    }
}

//! The servers behind one tool prefix: a single one, or a group of interchangeable ones.

use std::collections::HashMap;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Arc, Mutex};

use futures_util::StreamExt;
use futures_util::future::join_all;
use futures_util::stream::FuturesUnordered;
use mecha_config::{Group, Permissions};
use mecha_mcp::tool::Described;
use mecha_mcp::{McpError, McpErrorKind};
use mecha_state::lock;

use super::fast_path::Lease;
use super::handle::{Answer, ServerHandle, State, Want};
use super::tool_set::ToolSet;

pub(super) struct Pool {
    /// Its name in the config.
    pub(super) name: String,
    pub(super) prefix: String,
    pub(super) members: Vec<ServerHandle>,
    is_group: bool,
    /// Its session's permissions, if those allow only tools of it.
    pub(super) only_tools: Option<Arc<Permissions>>,
    next_member: AtomicUsize,
    cached_union: Mutex<CachedUnion>,
}

/// A group's last union, or the permitted part of a list. Every call needs it, and making it
/// goes through every tool.
#[derive(Default)]
struct CachedUnion {
    of: Vec<Arc<ToolSet>>,
    union: Option<Arc<ToolSet>>,
}

/// The groups, and the servers that are in none, in the order in which each first appears.
pub(super) fn all<'a>(
    handles: impl Iterator<Item = &'a ServerHandle>,
    groups: &[Group],
    unprefixed: bool,
) -> Vec<Arc<Pool>> {
    let mut pools: Vec<Pool> = Vec::new();
    let (mut groups_of, mut places) = (HashMap::<_, Vec<_>>::new(), HashMap::new());
    for group in groups {
        for member in &group.members {
            let own = groups_of.entry(member).or_default();
            own.extend(Some(&group.name).filter(|name| own.last() != Some(name)));
        }
    }
    for handle in handles {
        let own = groups_of.remove(&handle.name);
        let is_group = own.is_some();
        for name in own.unwrap_or_else(|| vec![&handle.name]) {
            let place = is_group.then(|| *places.entry(name).or_insert(pools.len()));
            match place.and_then(|place| pools.get_mut(place)) {
                Some(pool) => pool.members.push(handle.clone()),
                None => {
                    let prefix = if unprefixed { String::new() } else { name.clone() };
                    pools.push(Pool {
                        name: name.clone(),
                        prefix,
                        members: vec![handle.clone()],
                        is_group,
                        only_tools: None,
                        next_member: AtomicUsize::new(0),
                        cached_union: Mutex::default(),
                    });
                }
            }
        }
    }
    pools.into_iter().map(Arc::new).collect()
}

impl Pool {
    /// This pool, with a session's `own` instances in place of the shared ones.
    pub(super) fn with<'a>(
        self: &Arc<Self>,
        own: impl Fn(&ServerHandle) -> Option<&'a ServerHandle>,
    ) -> Arc<Self> {
        if self.members.iter().all(|member| own(member).is_none()) {
            return self.clone();
        }
        self.copy(self.members.iter().map(|it| own(it).unwrap_or(it).clone()).collect(), None)
    }

    /// What `permissions` leave of this pool.
    pub(super) fn under(self: &Arc<Self>, permissions: &Arc<Permissions>) -> Option<Arc<Self>> {
        if permissions.allows_all_of(&self.name) {
            return Some(self.clone());
        }
        let narrowed = || self.copy(self.members.clone(), Some(permissions.clone()));
        permissions.allows_any_of(&self.name).then(narrowed)
    }

    /// Whether its session may see and call this tool.
    pub(super) fn shows(&self, tool: &Described) -> bool {
        self.only_tools.as_ref().is_none_or(|permissions| self.allows(permissions, tool))
    }

    /// `error` as its session may see it. That of drift names tools, which may be forbidden ones.
    pub(super) fn visible(&self, error: McpError) -> McpError {
        if self.only_tools.is_none() || error.kind() != McpErrorKind::Drift {
            return error;
        }
        let why = "has drifted from what was agreed, so it is not called";
        McpError::new(McpErrorKind::Drift, format!("server {:?} {why}", self.label()))
    }

    pub(super) fn allows(&self, permissions: &Permissions, tool: &Described) -> bool {
        permissions.allows_tool(&self.name, &tool.definition.name, &tool.name)
    }

    fn copy(&self, members: Vec<ServerHandle>, only_tools: Option<Arc<Permissions>>) -> Arc<Self> {
        Arc::new(Self {
            name: self.name.clone(),
            prefix: self.prefix.clone(),
            members,
            is_group: self.is_group,
            only_tools,
            next_member: AtomicUsize::new(0),
            cached_union: Mutex::default(),
        })
    }

    pub(super) fn label(&self) -> String {
        self.server().map_or_else(|| self.name.clone(), ServerHandle::label)
    }

    /// Its server, unless it is a group.
    pub(super) fn server(&self) -> Option<&ServerHandle> {
        self.members.first().filter(|_| !self.is_group)
    }

    /// Asks every member for its tools. Gives what they offer together, and who failed.
    pub(super) async fn list_members(
        &self,
        want: Want,
    ) -> (Option<Arc<ToolSet>>, Vec<(String, McpError)>) {
        let (mut tool_sets, mut failures) = (Vec::new(), Vec::new());
        for (member, answer) in self
            .members
            .iter()
            .zip(join_all(self.members.iter().map(|member| member.need(want))).await)
        {
            match answer {
                Ok(answer) => tool_sets.push(answer.tool_set),
                Err(error) => failures.push((member.name.clone(), self.visible(error))),
            }
        }
        (self.join(tool_sets), failures)
    }

    /// Its tools, for routing a call. A group does not wait for a member if another's are known.
    pub(super) async fn tool_set(&self, want: Want) -> Result<Arc<ToolSet>, McpError> {
        if let Some(server) = self.server() {
            let all = server.need(want).await.map_err(|it| self.visible(it))?.tool_set;
            return match self.only_tools {
                None => Ok(all),
                Some(_) => self.join(vec![all]).ok_or_else(|| self.no_member(None)),
            };
        }
        if want == Want::Tools {
            let known =
                || self.join(self.members.iter().filter_map(ServerHandle::tool_set).collect());
            if known().is_none() {
                self.first(want, |_| true).await?;
            }
            return known().ok_or_else(|| self.no_member(None));
        }
        let (tool_set, failures) = self.list_members(want).await;
        tool_set.ok_or_else(|| self.no_member(failures.into_iter().next().map(|(_, error)| error)))
    }

    fn join(&self, mut tool_sets: Vec<Arc<ToolSet>>) -> Option<Arc<ToolSet>> {
        if !self.is_group && self.only_tools.is_none() {
            return tool_sets.pop();
        }
        let mut cached_union = lock(&self.cached_union);
        if !cached_union.of.iter().map(Arc::as_ptr).eq(tool_sets.iter().map(Arc::as_ptr)) {
            let mut union = match self.is_group {
                true => ToolSet::union(&self.prefix, &tool_sets).map(Arc::new),
                false => tool_sets.first().cloned(),
            };
            if self.only_tools.is_some() {
                union = union.map(|all| Arc::new(all.only(|tool| self.shows(tool))));
            }
            *cached_union = CachedUnion { of: tool_sets, union };
        }
        cached_union.union.clone()
    }

    /// A running member, and what it really offers. In a group it is `member` if one is named, and
    /// otherwise one that has `tool`.
    pub(super) async fn lease(
        &self,
        tool: Option<&str>,
        member: Option<&str>,
    ) -> Result<(Lease, Arc<ToolSet>), McpError> {
        let named = |name| self.members.iter().find(|own| own.name == name);
        let named = member.map(|name| named(name).ok_or_else(|| self.no_member(None)));
        let Answer { lease, tool_set } = match named.transpose()?.or(self.server()) {
            Some(server) => server.need(Want::Lease).await.map_err(|it| self.visible(it))?,
            None => {
                self.rotate(|tool_set| tool.is_none_or(|tool| tool_set.upstream(tool).is_some()))
                    .await?
            }
        };
        Ok((lease.ok_or_else(|| self.no_member(None))?, tool_set))
    }

    async fn rotate(&self, fits: impl Fn(&ToolSet) -> bool + Sync) -> Result<Answer, McpError> {
        let (mut ready, others): (Vec<_>, Vec<_>) =
            self.members.iter().partition(|member| member.state() == State::Ready);
        ready.retain(|member| member.tool_set().is_some_and(|tool_set| fits(&tool_set)));
        let first =
            self.next_member.fetch_add(1, Ordering::Relaxed).checked_rem(ready.len()).unwrap_or(0);
        ready.rotate_left(first);
        for member in ready {
            if let Ok(answer) = member.need(Want::Lease).await
                && fits(&answer.tool_set)
            {
                // The others are started in the background, unless they are blocked or backing off.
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
    async fn first(&self, want: Want, fits: impl Fn(&ToolSet) -> bool) -> Result<Answer, McpError> {
        let mut answers: FuturesUnordered<_> =
            self.members.iter().map(|member| member.need(want)).collect();
        let mut failure = None;
        while let Some(answer) = answers.next().await {
            match answer {
                Ok(answer) if fits(&answer.tool_set) => return Ok(answer),
                other => failure = failure.or(other.err()),
            }
        }
        Err(self.no_member(failure))
    }

    fn no_member(&self, failure: Option<McpError>) -> McpError {
        let message = format!("no member of the group {:?} can take this", self.name);
        match failure.map(|error| self.visible(error)) {
            Some(error) if self.is_group => {
                McpError::new(error.kind(), format!("{message}: {error}"))
            }
            Some(error) => error,
            None => McpError::new(McpErrorKind::NotFound, message),
        }
    }
}

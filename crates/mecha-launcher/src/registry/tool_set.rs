//! A server's tools, named, filtered and rated by its config.

use std::collections::HashMap;
use std::sync::Arc;

use mecha_config::{Definition, McpServerConfig};
use mecha_mcp::tool::{self, Capabilities, Described};
use mecha_mcp::{ServerInfo, ToolDefinition};

use crate::target::ResolvedTarget;

/// Where a server runs. A group reports the greatest of its members.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Location {
    Confined,
    Remote,
    Unconfined,
}

pub(super) struct ToolSet {
    pub(super) tools: Vec<Arc<Described>>,
    pub(super) info: ServerInfo,
    pub(super) location: Location,
    /// What a request for a prompt or resource of the server may do.
    pub(super) capabilities: Capabilities,
    /// What a method that is not known may do, or a tool that is not listed.
    pub(super) unknown: Capabilities,
    /// The config leaves tools out, or would.
    pub(super) is_filtered: bool,
    /// It has a pin, or `expected_tools`.
    pub(super) is_pinned: bool,
    by_name: HashMap<String, usize>,
    by_upstream_name: HashMap<String, usize>,
}

impl ToolSet {
    pub(super) fn new(
        definition: &Definition,
        target: &ResolvedTarget,
        info: ServerInfo,
        listed: Vec<ToolDefinition>,
        unprefixed: bool,
    ) -> Self {
        let name = if unprefixed { String::new() } else { definition.server.name.clone() };
        let server = McpServerConfig { name, ..definition.server.clone() };
        // Where a drifted tool is still served, it keeps the capabilities that were pinned.
        let pinned = |tool: &str| mecha_pins::pinned_hints(definition.pin.as_ref()?, tool);
        let grants = target.grants(&server);
        let tools = tool::describe(&server, grants, listed, pinned);
        let own = Capabilities {
            private_data: grants.private_data || server.capabilities.private_data,
            untrusted_input: grants.network || server.capabilities.untrusted_input,
            external_send: grants.network || server.capabilities.external_send,
            ..Capabilities::default()
        };
        let location = match target.plan().map(|plan| plan.confined()) {
            None => Location::Remote,
            Some(false) => Location::Unconfined,
            Some(true) => Location::Confined,
        };
        let all = Self::of(tools.into_iter().map(Arc::new).collect(), info, location, own);
        Self {
            unknown: all.capabilities.widen(tool::unhinted(&server, grants)),
            is_filtered: server.enabled_tools.is_some() || !server.disabled_tools.is_empty(),
            is_pinned: definition.pin.is_some() || definition.expected_tools.is_some(),
            ..all
        }
    }

    fn of(
        tools: Vec<Arc<Described>>,
        info: ServerInfo,
        location: Location,
        own: Capabilities,
    ) -> Self {
        let index = |key: fn(&Described) -> &String| {
            tools.iter().enumerate().map(|(at, tool)| (key(tool).clone(), at)).collect()
        };
        let (by_name, by_upstream_name) =
            (index(|tool| &tool.name), index(|tool| &tool.definition.name));
        let capabilities = tools.iter().fold(own, |all, tool| all.widen(tool.capabilities));
        Self {
            tools,
            info,
            location,
            capabilities,
            // A request goes to one member of a group, and is judged by that member's own set.
            unknown: capabilities,
            is_filtered: true,
            is_pinned: true,
            by_name,
            by_upstream_name,
        }
    }

    /// What interchangeable servers offer together: each tool once, with the union of its members'
    /// capabilities.
    pub(super) fn union(prefix: &str, members: &[Arc<Self>]) -> Option<Self> {
        let (mut tools, mut indices) = (Vec::<Described>::new(), HashMap::new());
        for tool in members.iter().flat_map(|member| &member.tools) {
            let index = *indices.entry(&tool.definition.name).or_insert(tools.len());
            match tools.get_mut(index) {
                Some(earlier) => {
                    earlier.capabilities = earlier.capabilities.widen(tool.capabilities);
                    earlier.read_only &= tool.read_only;
                }
                None => tools.push(Described::clone(tool)),
            }
        }
        let names = tool::prefixed(
            prefix,
            &tools.iter().map(|tool| tool.definition.name.as_str()).collect::<Vec<_>>(),
        );
        tools.iter_mut().zip(names).for_each(|(tool, name)| tool.name = name);
        let own = members
            .iter()
            .fold(Capabilities::default(), |all, member| all.widen(member.capabilities));
        Some(Self::of(
            tools.into_iter().map(Arc::new).collect(),
            members.first()?.info.clone(),
            members.iter().map(|member| member.location).max()?,
            own,
        ))
    }

    /// These of its tools, as if the server had nothing else.
    pub(super) fn only(&self, is_kept: impl Fn(&Described) -> bool) -> Self {
        let tools = self.tools.iter().filter(|tool| is_kept(tool)).cloned().collect();
        Self::of(tools, self.info.for_tools_alone(), self.location, self.capabilities)
    }

    pub(super) fn named(&self, name: &str) -> Option<&Arc<Described>> {
        self.tools.get(*self.by_name.get(name)?)
    }

    pub(super) fn upstream(&self, name: &str) -> Option<&Arc<Described>> {
        self.tools.get(*self.by_upstream_name.get(name)?)
    }

    /// A tool that the server has not listed, unless a filter or a pin says which it may have.
    pub(super) fn unlisted(&self, name: &str) -> Option<Described> {
        (!self.is_filtered && !self.is_pinned).then(|| Described::unlisted(name, self.unknown))?
    }

    /// Whether a client would see no difference.
    pub(super) fn looks_like(&self, other: &Self) -> bool {
        fn visible(tool: &Arc<Described>) -> (&str, Capabilities) {
            (tool.definition.raw.get(), tool.capabilities)
        }
        self.tools.iter().map(visible).eq(other.tools.iter().map(visible))
    }
}

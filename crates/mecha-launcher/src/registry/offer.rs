//! What a server offers, as its config makes it.

use std::collections::HashMap;
use std::sync::Arc;

use mecha_config::{Backend, Definition, McpServerConfig};
use mecha_mcp::tool::{self, Capabilities, Described};
use mecha_mcp::{ServerInfo, ToolDefinition};

use crate::pin;
use crate::target::ResolvedTarget;

/// Where a server runs. Of several, the greatest speaks for all.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Place {
    Confined,
    Remote,
    Unconfined,
}

pub(super) struct Offer {
    pub(super) tools: Vec<Arc<Described>>,
    pub(super) info: ServerInfo,
    pub(super) place: Place,
    /// What a request for a prompt or resource of the server may do.
    pub(super) capabilities: Capabilities,
    by_name: HashMap<String, usize>,
    by_upstream_name: HashMap<String, usize>,
}

impl Offer {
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
        let pinned = |tool: &str| pin::pinned_hints(definition.pin.as_ref()?, tool);
        let grants = target.grants(&server);
        let tools = tool::describe(&server, grants, listed, pinned);
        let own = Capabilities {
            private_data: grants.private_data || server.capabilities.private_data,
            untrusted_input: grants.network || server.capabilities.untrusted_input,
            external_send: grants.network || server.capabilities.external_send,
            ..Capabilities::default()
        };
        let place = match target.plan().map(|plan| plan.backend) {
            None => Place::Remote,
            Some(Backend::None) => Place::Unconfined,
            Some(_) => Place::Confined,
        };
        Self::of(tools, info, place, own)
    }

    fn of(tools: Vec<Described>, info: ServerInfo, place: Place, own: Capabilities) -> Self {
        let index = |key: fn(&Described) -> &String| {
            tools.iter().enumerate().map(|(at, tool)| (key(tool).clone(), at)).collect()
        };
        let (by_name, by_upstream_name) =
            (index(|tool| &tool.name), index(|tool| &tool.definition.name));
        let capabilities = tools.iter().fold(own, |all, tool| all.widen(tool.capabilities));
        Self {
            tools: tools.into_iter().map(Arc::new).collect(),
            info,
            place,
            capabilities,
            by_name,
            by_upstream_name,
        }
    }

    /// What interchangeable servers offer together: each tool once, as able as its ablest twin.
    pub(super) fn union(prefix: &str, members: &[Arc<Self>]) -> Option<Self> {
        let (mut tools, mut places) = (Vec::<Described>::new(), HashMap::new());
        for tool in members.iter().flat_map(|member| &member.tools) {
            let place = *places.entry(&tool.definition.name).or_insert(tools.len());
            match tools.get_mut(place) {
                Some(twin) => {
                    twin.capabilities = twin.capabilities.widen(tool.capabilities);
                    twin.read_only &= tool.read_only;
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
            tools,
            members.first()?.info.clone(),
            members.iter().map(|member| member.place).max()?,
            own,
        ))
    }

    pub(super) fn named(&self, name: &str) -> Option<&Arc<Described>> {
        self.tools.get(*self.by_name.get(name)?)
    }

    pub(super) fn upstream(&self, name: &str) -> Option<&Arc<Described>> {
        self.tools.get(*self.by_upstream_name.get(name)?)
    }

    /// Whether a client would see no difference.
    pub(super) fn looks_like(&self, other: &Self) -> bool {
        fn face(tool: &Arc<Described>) -> (&str, Capabilities) {
            (tool.definition.raw.get(), tool.capabilities)
        }
        self.tools.iter().map(face).eq(other.tools.iter().map(face))
    }
}

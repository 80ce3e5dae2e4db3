//! `mecha-run explain`: what each server would get, and why. It starts nothing.
//!
//! Arguments and granted values may be secrets, so neither form of output holds them.

mod json;
mod pulled;
mod remote;
mod text;

use std::path::Path;

use mecha::config::{CapabilityOverride, Definition, Remote};
use mecha::remote::Endpoint;
use mecha::sandbox::{Plan, Sandbox};
use mecha::tool::Capabilities;
use mecha_config::Grants;

use crate::args::TargetFlags;
use crate::failure::{Code, Failure};
use crate::output;

/// What one server would get, with the config that led to it.
struct Explained {
    definition: Definition,
    place: Place,
}

enum Place {
    Local(Box<Plan>),
    Remote(Box<Remote>),
}

pub(crate) async fn run(
    only: Option<String>,
    flags: TargetFlags,
    as_json: bool,
) -> Result<Code, Failure> {
    let target = crate::named::target_to_show(&flags, only.as_deref())?;
    let (mut explained, mut failures) = (Vec::new(), Vec::new());
    for server in target.servers() {
        match explain(server.definition.clone().map_err(Into::into), &target.here).await {
            Ok(one) => explained.push(one),
            Err(failure) => failures.push((server.name.clone(), failure)),
        }
    }
    if as_json {
        output::json(&json::document(&explained, &target.disabled(), &failures)).await?;
    } else {
        output::result(text::page(&explained, &target.disabled())).await?;
    }
    Ok(Failure::report_all(failures.iter().map(|(_, failure)| failure)))
}

/// The plan of a local server, or nothing for a remote one whose config is sound.
pub(crate) async fn plan(definition: Definition, here: &Path) -> Result<Option<Plan>, Failure> {
    Ok(match explain(Ok(definition), here).await?.place {
        Place::Local(plan) => Some(*plan),
        Place::Remote(_) => None,
    })
}

async fn explain(
    definition: Result<Definition, Failure>,
    here: &Path,
) -> Result<Explained, Failure> {
    let definition = definition?;
    let (sandbox, server) = (Sandbox::new(definition.sandbox.clone()), &definition.server);
    let place = match &server.remote {
        Some(remote) => {
            Endpoint::resolve(server, &sandbox.host_env())?;
            Place::Remote(remote.clone().into())
        }
        None => Place::Local(sandbox.plan(server, here).await?.into()),
    };
    Ok(Explained { definition, place })
}

impl Explained {
    fn notes(&self) -> impl Iterator<Item = &String> {
        self.definition.notes.iter().chain(self.plan().into_iter().flat_map(|plan| &plan.notes))
    }

    fn plan(&self) -> Option<&Plan> {
        match &self.place {
            Place::Local(plan) => Some(plan),
            Place::Remote(_) => None,
        }
    }

    fn grants(&self) -> Grants {
        self.plan()
            .map_or_else(|| Grants::remote(&self.definition.server), |plan| plan.details.grants)
    }

    /// The capabilities that every tool has, whatever its hints say.
    fn capabilities(&self) -> Vec<&'static str> {
        let (Grants { private_data, network, .. }, forced) =
            (self.grants(), self.definition.server.capabilities);
        crate::tools::capability_names(Capabilities {
            private_data: private_data || forced.private_data,
            untrusted_input: network || forced.untrusted_input,
            external_send: network || forced.external_send,
            destructive: forced.destructive,
        })
    }

    /// The capabilities that the config forces on every tool.
    fn forced(&self) -> Vec<&'static str> {
        let CapabilityOverride { private_data, untrusted_input, external_send, destructive } =
            self.definition.server.capabilities;
        crate::tools::capability_names(Capabilities {
            private_data,
            untrusted_input,
            external_send,
            destructive,
        })
    }
}

//! `mecha-run explain`: what each server would get, and why. It starts nothing.
//!
//! Arguments and granted values may be secrets, so neither form of output holds them.

mod json;
mod text;

use std::path::Path;

use mecha::config::{CapabilityOverride, Definition};
use mecha::sandbox::{Plan, Sandbox};
use mecha::tool::Capabilities;

use crate::args::TargetFlags;
use crate::failure::{Code, Failure};
use crate::output;
use crate::target::Target;

/// One server's plan, with the config that led to it.
struct Explained {
    definition: Definition,
    plan: Plan,
}

pub(crate) async fn run(
    only: Option<String>,
    flags: TargetFlags,
    as_json: bool,
) -> Result<Code, Failure> {
    let mut target = Target::resolve(&flags)?;
    only.iter().try_for_each(|name| target.keep_only(name))?;
    let (mut explained, mut failures) = (Vec::new(), Vec::new());
    for server in target.servers {
        match explain(server.definition, &target.here).await {
            Ok(one) => explained.push(one),
            Err(failure) => failures.push((server.name, failure)),
        }
    }
    if as_json {
        output::json(&json::document(&explained, &target.disabled, &failures)).await?;
    } else {
        output::result(text::page(&explained, &target.disabled)).await?;
    }
    Ok(Failure::report_all(failures.iter().map(|(_, failure)| failure)))
}

async fn explain(
    definition: Result<Definition, Failure>,
    here: &Path,
) -> Result<Explained, Failure> {
    let definition = definition?;
    let plan = Sandbox::new(definition.sandbox.clone()).plan(&definition.server, here).await?;
    Ok(Explained { definition, plan })
}

impl Explained {
    fn notes(&self) -> impl Iterator<Item = &String> {
        self.definition.notes.iter().chain(&self.plan.notes)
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

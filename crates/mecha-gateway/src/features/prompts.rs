//! Prompts, which are named as tools are and routed by table.

use std::collections::HashMap;
use std::sync::Arc;

use mecha::mcp::{Object, RpcError};
use mecha::registry::Served;
use mecha_mcp::tool::{could_own, prefixed};

use super::lists::{Gaps, Gathered, Kind, note_clashes};
use super::{Answer, Features, required, routes};
use crate::wire::Outcome;
use crate::{lock, refusal};

pub(crate) const PROMPTS_CHANGED: &str = "notifications/prompts/list_changed";

const PROMPTS: Kind =
    Kind { capability: "prompts", method: "prompts/list", member: "prompts", key: "name" };

/// For each name here, the prompt's server and its name there.
pub(super) type Table = HashMap<String, (Arc<Served>, String)>;

impl Features {
    pub(super) async fn list_prompts(&self) -> Outcome {
        self.listed.prompts.mark();
        let (table, prompts, gaps) = merge(self.gather(&PROMPTS).await);
        *lock(&self.prompts) = table;
        self.page(PROMPTS.member, &prompts, &gaps)
    }

    pub(crate) fn prompts_changed(&self) {
        self.announce_change(&self.listed.prompts, PROMPTS_CHANGED);
    }

    pub(super) async fn get_prompt(&self, mut params: Object) -> Result<Answer, RpcError> {
        let server = self.route_prompt(&mut params).await?;
        let result = self.forward(&server, "prompts/get", params).await?;
        self.remember_mentions(&server, routes::mentioned(&result, "messages"));
        Ok(result)
    }

    /// The server of the prompt that `named` names, whose `name` becomes that server's own.
    pub(super) async fn route_prompt(&self, named: &mut Object) -> Result<Arc<Served>, RpcError> {
        let name = required(named, "name")?;
        let known = lock(&self.prompts).get(&name).cloned();
        let (server, own_name) = match known {
            Some(route) => route,
            None => {
                // Only those who could have it are asked, so that no other can hold this up.
                let (catalog, could) = (self.routing_catalog().await, |server: &Served| {
                    could_own(&server.name, &name)
                });
                let (mut table, _, gaps) = merge(self.gather_from(&catalog, &PROMPTS, could).await);
                table.remove(&name).ok_or_else(|| {
                    let reasons = gaps.reasons();
                    refusal::invalid_params(&format!("there is no prompt {name:?}{reasons}"))
                })?
            }
        };
        named.set("name", &own_name);
        Ok(server)
    }
}

fn merge(Gathered { lists, gaps }: Gathered) -> (Table, Vec<Object>, Gaps) {
    let (mut table, mut prompts) = (Table::new(), Vec::new());
    for (server, entries) in lists {
        let own_names: Vec<_> = entries.iter().map(|(name, _)| name.as_str()).collect();
        let mut clashes = 0;
        for (name, (own, mut prompt)) in prefixed(&server.name, &own_names).into_iter().zip(entries)
        {
            if table.contains_key(&name) {
                clashes += 1;
                continue;
            }
            prompt.set("name", &name);
            prompts.push(prompt);
            table.insert(name, (server.clone(), own));
        }
        note_clashes(&server, &PROMPTS, clashes);
    }
    (table, prompts, gaps)
}

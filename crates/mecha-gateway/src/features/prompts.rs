//! Prompts, which are named as tools are and routed by table.

use std::collections::hash_map::{Entry, HashMap};
use std::sync::{Arc, Mutex};

use mecha::mcp::Object;
use mecha::registry::Served;
use mecha_mcp::tool::{could_own, prefixed};
use mecha_state::lock;

use super::resources::Resources;
use super::uri_routes::mentioned;
use crate::protocol::{Answer, Result, errors, required};
use crate::upstream::{Context, Gathered, List};

const PROMPTS: List =
    List { capability: "prompts", method: "prompts/list", member: "prompts", key: "name" };

/// For each name here, the prompt's server and its name there.
type Routes = HashMap<String, (Arc<Served>, String)>;

#[derive(Default)]
pub(crate) struct Prompts(Mutex<Routes>);

impl Prompts {
    pub(crate) async fn list(&self, cx: Context<'_>) -> Result<Answer> {
        let mut gathered = PROMPTS.gather(cx, &*cx.servers.catalog().await, |_| true).await;
        let (routes, prompts) = merge(&mut gathered);
        *lock(&self.0) = routes;
        gathered.answer(cx, PROMPTS.member, &prompts)
    }

    pub(crate) fn forget_routes(&self) {
        lock(&self.0).clear();
    }

    pub(crate) async fn get(
        &self,
        cx: Context<'_>,
        resources: &Resources,
        mut params: Object,
    ) -> Result<Answer> {
        let server = self.route(cx, &mut params).await?;
        let answer = cx.forward(&server, "prompts/get", params).await?;
        resources.remember_mentions(&server, mentioned(&answer.json, "messages"));
        Ok(answer)
    }

    /// The server of the prompt that `params` names. The name there becomes that server's own.
    pub(super) async fn route(&self, cx: Context<'_>, params: &mut Object) -> Result<Arc<Served>> {
        let name = required(params, "name")?;
        let known = lock(&self.0).get(&name).cloned();
        let (server, own_name) = match known {
            Some(route) => route,
            None => {
                // Only servers that could have it are asked, so that no other can delay this.
                let all = cx.servers.routing_catalog().await;
                let mut gathered = PROMPTS.gather(cx, &all, |it| could_own(&it.name, &name)).await;
                merge(&mut gathered).0.remove(&name).ok_or_else(|| {
                    let reasons = gathered.reasons();
                    errors::invalid_params(&format!("there is no prompt {name:?}{reasons}"))
                })?
            }
        };
        params.set("name", &own_name);
        Ok(server)
    }
}

fn merge(gathered: &mut Gathered) -> (Routes, Vec<Object>) {
    let (mut routes, mut prompts) = (Routes::new(), Vec::new());
    for (server, entries) in gathered.lists.drain(..) {
        let own_names: Vec<_> = entries.iter().map(|(name, _)| name.as_str()).collect();
        let (names, unmerged) = (prefixed(&server.name, &own_names), prompts.len() + entries.len());
        for (name, (own_name, mut prompt)) in names.into_iter().zip(entries) {
            if let Entry::Vacant(route) = routes.entry(name) {
                prompt.set("name", route.key());
                prompts.push(prompt);
                route.insert((server.clone(), own_name));
            }
        }
        PROMPTS.warn_of_duplicates(&server, unmerged - prompts.len());
    }
    (routes, prompts)
}

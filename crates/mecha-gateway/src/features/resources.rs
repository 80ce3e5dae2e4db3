//! Resources and their templates. URIs pass unchanged.

use std::collections::HashSet;
use std::sync::{Arc, Mutex};

use mecha::env::inert_line;
use mecha::mcp::Object;
use mecha::registry::{Catalog, Served};
use mecha_state::lock;
use serde_json::json;

use super::uri_routes::{APP_SCHEME, UriRoutes, names_app};
use crate::protocol::errors::{self, INVALID_PARAMS, RESOURCE_NOT_FOUND};
use crate::protocol::{Answer, Result, required};
use crate::upstream::{Context, Gathered, List};

pub(crate) const READ: &str = "resources/read";

const RESOURCES: List =
    List { capability: "resources", method: "resources/list", member: "resources", key: "uri" };

const TEMPLATES: List = List {
    capability: "resources",
    method: "resources/templates/list",
    member: "resourceTemplates",
    key: "uriTemplate",
};

#[derive(Default)]
pub(crate) struct Resources(Mutex<UriRoutes>);

impl Resources {
    pub(crate) async fn list(&self, cx: Context<'_>) -> Result<Answer> {
        merge(cx, &RESOURCES, &self.gather(cx, &*cx.servers.catalog().await).await)
    }

    pub(crate) async fn list_templates(&self, cx: Context<'_>) -> Result<Answer> {
        let gathered = TEMPLATES.gather(cx, &*cx.servers.catalog().await, |_| true).await;
        self.invalidate();
        merge(cx, &TEMPLATES, &gathered)
    }

    pub(crate) async fn read(&self, cx: Context<'_>, params: Object) -> Result<Answer> {
        let (answer, is_stateless) = if cx.servers.is_transparent {
            let answer = cx.pass_on(READ, params).await;
            (answer, cx.servers.only_info().is_some_and(|info| info.is_stateless()))
        } else {
            let server = self.route(cx, &required(&params, "uri")?, UriRoutes::owner).await?;
            (cx.forward(&server, READ, params).await, server.info.is_stateless())
        };
        // That is a stateless server's code for a missing resource.
        answer.map_err(|error| match is_stateless && errors::code(&error) == Some(INVALID_PARAMS) {
            true => errors::with_code(&error, RESOURCE_NOT_FOUND),
            false => error,
        })
    }

    pub(crate) fn forget_routes(&self) {
        *lock(&self.0) = UriRoutes::default();
    }

    pub(crate) fn invalidate(&self) {
        lock(&self.0).is_current = false;
    }

    pub(super) fn remember_mentions(&self, server: &Served, uris: Vec<String>) {
        if !uris.is_empty() && server.info.declares("resources") {
            let (server, mut routes) = (Arc::new(server.clone()), lock(&self.0));
            uris.into_iter().for_each(|uri| routes.mention(uri, &server));
        }
    }

    /// The one server that is asked about `uri`. Trying each in turn would show it to all.
    pub(super) async fn route(
        &self,
        cx: Context<'_>,
        uri: &str,
        owner: for<'a> fn(&'a UriRoutes, &str) -> Option<&'a Arc<Served>>,
    ) -> Result<Arc<Served>> {
        let catalog = cx.servers.routing_catalog().await;
        let transparent = catalog.servers.first().filter(|_| cx.servers.is_transparent);
        if let Some(only) = transparent.or_else(|| only_server(&catalog)) {
            return Ok(Arc::new(only.clone()));
        }
        if uri.starts_with(APP_SCHEME) {
            let (catalog, tools) = cx.servers.refresh().await;
            let label = tools.iter().find(|tool| names_app(&***tool, uri)).map(|it| it.server());
            if let Some(server) = catalog.servers.iter().find(|it| Some(&*it.label) == label) {
                lock(&self.0).assign(uri, &Arc::new(server.clone()));
            }
        }
        let look_up = |routes: &UriRoutes| {
            let reasons = &routes.reasons;
            let server = owner(routes, uri).ok_or_else(|| {
                let why = format!(
                    "no server lists the resource {uri:?}, has a template for it or has mentioned \
                     it{reasons}"
                );
                errors::with_data(RESOURCE_NOT_FOUND, &why, &json!({"uri": uri}))
            })?;
            let Some(earlier) = routes.unknown_before(server) else { return Ok(server.clone()) };
            Err(errors::internal(&format!(
                "the resource {uri:?} may belong to server {:?}, which could not be listed{reasons}",
                inert_line(&earlier.label)
            )))
        };
        if let Some(Ok(server)) = Some(&*lock(&self.0)).filter(|it| it.is_current).map(look_up) {
            return Ok(server);
        }
        self.gather(cx, &catalog).await;
        look_up(&lock(&self.0))
    }

    /// Every server's resources, except those that an earlier one serves. It updates the routes.
    async fn gather(&self, cx: Context<'_>, catalog: &Catalog) -> Gathered {
        let all = |list: &'static List| list.gather(cx, catalog, |_| true);
        if only_server(catalog).is_some() {
            return all(&RESOURCES).await;
        }
        let (mut listed, templates) = tokio::join!(all(&RESOURCES), all(&TEMPLATES));
        let mut routes = lock(&self.0);
        routes.update(catalog, &listed, &templates);
        for (server, entries) in &mut listed.lists {
            let before = entries.len();
            entries.retain(|(uri, _)| routes.owner(uri).is_some_and(|it| it.name == server.name));
            if entries.len() < before {
                tracing::warn!(
                    "server {:?}: {} of its resources are left out, since an earlier server lists \
                     them or has a template that fits them",
                    inert_line(&server.label),
                    before - entries.len()
                );
            }
        }
        listed
    }
}

/// The merged list, in which each URI or template comes once.
fn merge(cx: Context<'_>, list: &List, gathered: &Gathered) -> Result<Answer> {
    let (mut taken, mut merged) = (HashSet::new(), Vec::new());
    for (server, entries) in &gathered.lists {
        let unmerged = merged.len() + entries.len();
        merged.extend(entries.iter().filter(|(uri, _)| taken.insert(uri)).map(|(_, it)| it));
        list.warn_of_duplicates(server, unmerged - merged.len());
    }
    gathered.answer(cx, list.member, &merged)
}

/// The server that has resources, if no other can have any.
fn only_server(catalog: &Catalog) -> Option<&Served> {
    let mut servers = catalog.servers.iter().filter(|it| it.info.declares("resources"));
    servers.next().filter(|_| servers.next().is_none() && catalog.failures.is_empty())
}

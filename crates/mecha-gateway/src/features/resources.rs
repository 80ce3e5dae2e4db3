//! Resources and their templates. URIs pass unchanged.

use std::collections::HashSet;
use std::sync::Arc;

use mecha::mcp::{Object, RpcError};
use mecha::registry::Served;

use super::lists::{Gathered, Kind, note_clashes};
use super::{Answer, Features, required};
use crate::refusal::{INVALID_PARAMS, NO_SUCH_RESOURCE};
use crate::wire::Outcome;
use crate::{lock, refusal};

pub(crate) const RESOURCES_CHANGED: &str = "notifications/resources/list_changed";

const RESOURCES: Kind =
    Kind { capability: "resources", method: "resources/list", member: "resources", key: "uri" };

const TEMPLATES: Kind = Kind {
    capability: "resources",
    method: "resources/templates/list",
    member: "resourceTemplates",
    key: "uriTemplate",
};

impl Features {
    pub(super) async fn list_resources(&self) -> Outcome {
        self.listed.resources.mark();
        let gathered = self.gather(&RESOURCES).await;
        lock(&self.routes).set_listed(&gathered);
        self.without_clashes(&RESOURCES, &gathered)
    }

    pub(super) async fn list_templates(&self) -> Outcome {
        self.listed.resources.mark();
        let gathered = self.gather(&TEMPLATES).await;
        lock(&self.routes).set_templates(&gathered);
        self.without_clashes(&TEMPLATES, &gathered)
    }

    pub(crate) fn resources_changed(&self) {
        lock(&self.routes).forget_lists();
        self.announce_change(&self.listed.resources, RESOURCES_CHANGED);
    }

    pub(super) async fn read_resource(&self, params: Object) -> Result<Answer, RpcError> {
        let server = self.route_uri(&required(&params, "uri")?).await?;
        self.forward(&server, "resources/read", params).await.map_err(|error| {
            // A stateless server says so by this code. A stateless client gets it back.
            match server.info.is_stateless() && refusal::code(&error) == Some(INVALID_PARAMS) {
                true => refusal::recoded(&error, NO_SUCH_RESOURCE),
                false => error,
            }
        })
    }

    /// The one server that is asked about `uri`. Trying each in turn would show it to all.
    pub(super) async fn route_uri(&self, uri: &str) -> Result<Arc<Served>, RpcError> {
        let catalog = self.routing_catalog().await;
        let mut holders = catalog.servers.iter().filter(|it| it.info.declares("resources"));
        if let (Some(only), None, []) = (holders.next(), holders.next(), &*catalog.failures) {
            return Ok(Arc::new(only.clone()));
        }
        if let Some(server) = lock(&self.routes).owner(uri) {
            return Ok(server);
        }
        let all = |kind| self.gather_from(&catalog, kind, |_| true);
        let (listed, templates) = tokio::join!(all(&RESOURCES), all(&TEMPLATES));
        let mut routes = lock(&self.routes);
        routes.set_listed(&listed);
        routes.set_templates(&templates);
        routes.owner(uri).ok_or_else(|| {
            refusal::no_such_resource(uri, &format!(
                "no server lists the resource {uri:?}, has a template for it or has mentioned it{}",
                listed.gaps.reasons()
            ))
        })
    }

    /// The merged list, in which the first server keeps a URI that several have.
    fn without_clashes(&self, kind: &Kind, gathered: &Gathered) -> Outcome {
        let (mut taken, mut merged) = (HashSet::new(), Vec::new());
        for (server, entries) in &gathered.lists {
            let before = merged.len();
            merged.extend(entries.iter().filter(|(uri, _)| taken.insert(uri)).map(|(_, it)| it));
            note_clashes(server, kind, entries.len() - (merged.len() - before));
        }
        self.page(kind.member, &merged, &gathered.gaps)
    }
}

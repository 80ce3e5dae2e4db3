//! Subscriptions to resources, which outlive a server's restart.

use std::collections::HashMap;
use std::sync::Arc;

use mecha::env::inert_line;
use mecha::mcp::{Object, RpcError};
use mecha::registry::Served;
use mecha::tool::ToolCtx;

use super::catalog::includes;
use super::routes::URI_BYTES;
use super::{Features, required};
use crate::wire::{self, Outcome};
use crate::{lock, refusal};

pub(super) const SUBSCRIBE: &str = "resources/subscribe";
pub(super) const UNSUBSCRIBE: &str = "resources/unsubscribe";

const MOST: usize = 4_096;

/// By URI.
pub(super) type Table = HashMap<String, Subscription>;

pub(super) struct Subscription {
    server: Arc<Served>,
    /// The server has agreed to it.
    confirmed: bool,
}

impl Features {
    pub(super) async fn subscribe(&self, params: Object) -> Outcome {
        let uri = required(&params, "uri")?;
        let server = self.route_uri(&uri).await?;
        if !takes_subscriptions(&server) {
            let why = format!("server {:?} takes no subscriptions", inert_line(&server.label));
            return Err(RpcError::new(-32601, &why));
        }
        {
            let mut table = lock(&self.subscriptions);
            if uri.len() > URI_BYTES || (table.len() >= MOST && !table.contains_key(&uri)) {
                let why =
                    format!("the limit is {MOST} subscriptions, to URIs of {URI_BYTES} bytes");
                return Err(refusal::invalid_params(&why));
            }
            // Entered first, since an update may come right behind the reply.
            table.insert(uri.clone(), Subscription { server: server.clone(), confirmed: false });
        }
        let outcome = self.forward(&server, SUBSCRIBE, params).await;
        let mut table = lock(&self.subscriptions);
        match (&outcome, table.get_mut(&uri)) {
            (Ok(_), Some(subscription)) => subscription.confirmed = true,
            _ => drop(table.remove(&uri)),
        }
        outcome
    }

    pub(super) async fn unsubscribe(&self, params: Object) -> Outcome {
        let subscription = lock(&self.subscriptions).remove(&required(&params, "uri")?);
        match subscription {
            Some(Subscription { server, .. }) => self.forward(&server, UNSUBSCRIBE, params).await,
            None => Ok(wire::empty()),
        }
    }

    /// An update may name a part of the resource by any URI, so only its server is checked.
    pub(crate) fn is_subscribed_at(&self, member: &str) -> bool {
        lock(&self.subscriptions).values().any(|it| includes(&it.server, member))
    }

    pub(super) async fn restore_subscriptions(&self, member: &str) {
        let lost: Vec<_> = lock(&self.subscriptions)
            .iter()
            .filter(|(_, it)| it.confirmed && includes(&it.server, member))
            .map(|(uri, it)| (uri.clone(), it.server.clone()))
            .collect();
        for (uri, server) in lost {
            let (mut params, ctx) = (Object::default(), ToolCtx::default());
            params.set("uri", &uri);
            if let Err(error) = self.servers.request(&server.name, SUBSCRIBE, params, &ctx).await {
                // Dropped, or one that crashes the server would restart it without end.
                lock(&self.subscriptions).remove(&uri);
                self.log_error(&format!("the subscription to {uri:?} has ended: {error}"));
            }
        }
    }
}

fn takes_subscriptions(server: &Served) -> bool {
    let info = Object::parse(server.info.raw());
    let resources = info.and_then(|info| info.object("capabilities")?.object("resources"));
    resources.is_some_and(|it| it.get("subscribe").is_some_and(|flag| flag.get() == "true"))
}

//! What servers ask and tell, on its way to the client. Only what is named here gets through.

use std::sync::{Arc, Mutex, Weak};

use mecha::mcp::{Host, Object, RpcError};
use mecha::tool::async_trait;
use serde_json::value::RawValue;

use crate::consent::{self, ELICIT};
use crate::features::{Features, PROMPTS_CHANGED, RESOURCES_CHANGED};
use crate::outbox::Need;
use crate::wire::Outcome;
use crate::{lock, refusal};

/// The registry's host.
#[derive(Default)]
pub(crate) struct Relay(Mutex<Weak<Features>>);

impl Relay {
    pub(crate) fn attach(&self, features: &Arc<Features>) {
        *lock(&self.0) = Arc::downgrade(features);
    }

    fn features(&self) -> Option<Arc<Features>> {
        lock(&self.0).upgrade()
    }
}

#[async_trait]
impl Host for Relay {
    fn capabilities(&self) -> Object {
        self.features().and_then(|features| features.client.offer().cloned()).unwrap_or_default()
    }

    async fn request(&self, server: &str, method: &str, params: Option<&RawValue>) -> Outcome {
        let capability = match method {
            "roots/list" => "roots",
            "sampling/createMessage" => "sampling",
            ELICIT => "elicitation",
            _ => return Err(RpcError::method_not_found()),
        };
        let features = self.features().filter(|it| it.client.offers(capability).is_some());
        let features = features.ok_or_else(RpcError::method_not_found)?;
        let params = params.map_or(Some(Object::default()), Object::parse);
        let mut params =
            params.ok_or_else(|| refusal::invalid_params("'params' must be an object"))?;
        params.remove("task");
        if method == ELICIT {
            consent::attribute(server, &mut params)?;
        }
        let _relayed_until_answered = features.reports.expect(server, &mut params);
        features.client.ask(method, &params.to_raw()).await
    }

    fn notification(&self, server: &str, method: &str, params: Option<&RawValue>) {
        let Some(features) = self.features() else { return };
        let notice = || features.client.tell(Need::Notice, method, params);
        match method {
            "notifications/message" => features.relay_log(server, params),
            "notifications/resources/updated" if features.is_subscribed_at(server) => notice(),
            "notifications/elicitation/complete"
                if features.client.offers("elicitation").is_some() =>
            {
                notice();
            }
            PROMPTS_CHANGED => features.prompts_changed(),
            RESOURCES_CHANGED => features.resources_changed(),
            _ => {}
        }
    }

    fn started(&self, server: &str) {
        let Some(features) = self.features() else { return };
        let server = server.to_owned();
        tokio::spawn(async move { features.restore(&server).await });
    }
}

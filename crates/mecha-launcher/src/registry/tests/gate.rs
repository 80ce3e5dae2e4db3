//! What of a server's words reaches the host, before its check and after.

use std::sync::Mutex;

use mecha_mcp::tool::async_trait;
use mecha_mcp::{Host, Object, RpcError};
use serde_json::value::RawValue;
use tokio::time::timeout;

use super::*;
use crate::registry::gated_host::GatedHost;

/// Records what it hears, and answers a request with its parameters.
#[derive(Default)]
struct Echo(Mutex<Vec<String>>);

#[async_trait]
impl Host for Echo {
    fn capabilities(&self) -> Object {
        let mut offer = Object::default();
        offer.set("roots", &Object::default());
        offer
    }

    async fn request(
        &self,
        server: &str,
        method: &str,
        params: Option<&RawValue>,
    ) -> Result<Box<RawValue>, RpcError> {
        self.notification(server, method, params);
        params.map(RawValue::to_owned).ok_or_else(RpcError::method_not_found)
    }

    fn notification(&self, server: &str, method: &str, params: Option<&RawValue>) {
        let params = params.map_or("nothing", RawValue::get);
        self.0.lock().unwrap().push(format!("{server} {method} {params}"));
    }
}

fn shut_gate() -> (Arc<GatedHost>, Arc<Echo>) {
    let host = Arc::new(Echo::default());
    (GatedHost::new(host.clone(), false, Default::default()), host)
}

#[tokio::test(start_paused = true)]
async fn capabilities_roots_and_logs_pass_before_the_check() {
    let (gate, host) = shut_gate();
    assert_eq!(gate.capabilities().to_raw().get(), r#"{"roots":{}}"#);
    let roots = timeout(SECOND, gate.request("a", "roots/list", Some(RawValue::TRUE))).await;
    assert_eq!(roots.unwrap().unwrap().get(), "true");
    gate.notification("a", "notifications/message", Some(RawValue::FALSE));
    assert_eq!(*host.0.lock().unwrap(), ["a roots/list true", "a notifications/message false"]);
}

#[tokio::test(start_paused = true)]
async fn anything_else_waits_for_the_check() {
    let (gate, host) = shut_gate();
    gate.notification("a", "push", None);
    let mut request = gate.request("a", "elicitation/create", Some(RawValue::TRUE));
    assert!(timeout(100 * SECOND, &mut request).await.is_err());
    assert!(host.0.lock().unwrap().is_empty());
    gate.open("a");
    assert_eq!(request.await.unwrap().get(), "true");
    assert_eq!(*host.0.lock().unwrap(), ["a push nothing", "a elicitation/create true"]);
}

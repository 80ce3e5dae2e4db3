//! How a stateless server's changes are heard, and what happens when they cannot be.

use std::sync::Arc;

use mecha_config::Protocol;
use mecha_mcp::McpErrorKind::{Limit, Rejected, Stale, Timeout};
use mecha_mcp::tool::ToolCtx;
use mecha_mcp::{Client, meta};
use serde_json::{Value, json};
use tokio::time::{Instant, sleep};

use crate::played::{EchoHost, MODERN, Played, SECOND, call, config, done, fails, request};

const LISTEN: &str = "subscriptions/listen";

impl Played {
    /// A server that announces changes to all of its lists, with one place in flight.
    async fn announcing(host: Option<Arc<EchoHost>>) -> (Self, Client, Value) {
        let mut config = config(Protocol::Modern);
        config.limits.in_flight = 1;
        let (mut server, client) = Self::connect(config, host);
        let list = json!({"listChanged": true});
        server.discovered(json!({"tools": list, "prompts": list, "resources": list})).await;
        assert!(!client.is_finished(), "it waits for the subscription");
        let listen = server.acknowledge().await;
        (server, client.await.unwrap().unwrap(), listen)
    }

    async fn acknowledge(&mut self) -> Value {
        let listen = self.expect(LISTEN).await;
        let granted = json!({"notifications": listen["params"]["notifications"]});
        self.tell(&listen, "subscriptions/acknowledged", granted).await;
        listen
    }

    async fn tell(&mut self, listen: &Value, what: &str, mut params: Value) {
        params["_meta"] = json!({meta::SUBSCRIPTION_ID: listen["id"]});
        self.send(json!({"method": format!("notifications/{what}"), "params": params})).await;
    }

    async fn list(&mut self, client: &Client, ttl_seconds: u64) {
        let page = json!({"tools": [], "ttlMs": ttl_seconds * 1000});
        tokio::join!(client.definitions(), self.answer("tools/list", page)).0.unwrap();
    }
}

#[tokio::test(start_paused = true)]
async fn a_subscription_takes_no_timeout_and_no_place_and_moves_the_epoch() {
    let (mut server, client, listen) = Played::announcing(None).await;
    assert_eq!(listen["params"]["notifications"], json!({"toolsListChanged": true}));
    assert_eq!(listen["params"]["_meta"][meta::PROTOCOL_VERSION], MODERN);
    let epoch = client.epoch();
    server.list(&client, 0).await;
    sleep(86_400 * SECOND).await;
    let output = call(&client, ToolCtx::default(), Some(epoch));
    server.answer("tools/call", done()).await;
    output.await.unwrap().unwrap();

    server.tell(&listen, "tools/list_changed", json!({})).await;
    fails(call(&client, ToolCtx::default(), Some(epoch)).await.unwrap(), Stale, "");
    client.close().await;
    assert_eq!(server.expect("notifications/cancelled").await["params"]["requestId"], listen["id"]);
}

#[tokio::test(start_paused = true)]
async fn the_host_hears_of_its_lists_and_of_what_a_gap_may_have_hidden() {
    let host = EchoHost::offering(json!({}));
    let (mut server, _client, listen) = Played::announcing(Some(host.clone())).await;
    server.tell(&listen, "prompts/list_changed", json!({})).await;
    assert_eq!(host.heard(), json!([["notifications/prompts/list_changed", {}]]));
    server.send(json!({"id": listen["id"], "result": {}})).await;
    server.acknowledge().await;
    let both =
        ["prompts", "resources"].map(|list| (format!("notifications/{list}/list_changed"), ()));
    assert_eq!(host.heard(), json!(both));
}

#[tokio::test(start_paused = true)]
async fn a_subscription_that_ends_is_a_change_and_is_reopened_ever_more_slowly() {
    let (mut server, client, mut listen) = Played::announcing(None).await;
    for (round, wait) in [250, 500, 1000, 2000].into_iter().enumerate() {
        let (before, id) = (client.epoch(), &listen["id"]);
        let endings = [
            json!({"id": id, "result": {"resultType": "complete"}}),
            json!({"id": id, "error": {"code": 1}}),
            json!({"method": "notifications/cancelled", "params": {"requestId": id}}),
        ];
        let ended = Instant::now();
        server.send(&endings[round % 3]).await;
        let during = client.epoch();
        listen = server.acknowledge().await;
        assert!((wait..wait + 50).contains(&ended.elapsed().as_millis()));
        assert!(before != during && during != client.epoch());
    }
}

#[tokio::test(start_paused = true)]
async fn a_late_acknowledgment_does_not_hold_up_the_start_and_counts_as_a_change() {
    let (mut server, client) = Played::connect(config(Protocol::Modern), None);
    server.discovered(json!({"tools": {"listChanged": true}})).await;
    let client = client.await.unwrap().unwrap();
    let before = client.epoch();
    server.acknowledge().await;
    assert_ne!(client.epoch(), before);
}

#[tokio::test(start_paused = true)]
async fn a_resource_is_subscribed_to_once_and_heard_untagged_until_it_is_dropped() {
    let (host, uri) = (EchoHost::offering(json!({})), json!({"uri": "file:///a"}));
    let (mut server, client) = Played::modern(Some(host.clone())).await;
    let subscribed = [(); 2].map(|()| request(&client, "resources/subscribe", uri.clone()));
    let listen = server.acknowledge().await;
    assert_eq!(listen["params"]["notifications"], json!({"resourceSubscriptions": ["file:///a"]}));
    for result in subscribed {
        assert_eq!(result.await.unwrap().unwrap(), json!({}));
    }
    let updated = json!([["notifications/resources/updated", uri]]);
    server.tell(&listen, "resources/updated", uri.clone()).await;
    assert_eq!(host.heard(), updated);

    server.send(json!({"id": listen["id"], "result": {}})).await;
    let listen = server.acknowledge().await;
    assert_eq!(host.heard(), updated, "it may have changed in the gap");

    request(&client, "resources/unsubscribe", uri.clone()).await.unwrap().unwrap();
    assert_eq!(server.expect("notifications/cancelled").await["params"]["requestId"], listen["id"]);
    server.tell(&listen, "resources/updated", uri).await;
    assert_eq!(host.heard(), json!([]));
    server.expect_nothing().await;
}

#[tokio::test(start_paused = true)]
async fn a_subscription_that_is_not_taken_fails_and_leaves_nothing_open() {
    let (mut server, client) = Played::modern(None).await;
    let subscribe = || request(&client, "resources/subscribe", json!({"uri": "a:"}));
    let refused = subscribe();
    server.refuse(LISTEN, -32601, json!(null)).await;
    fails(refused.await.unwrap(), Rejected, "no subscriptions/listen");
    server.expect_nothing().await;

    let (declined, listen) = (subscribe(), server.expect(LISTEN).await);
    server.tell(&listen, "subscriptions/acknowledged", json!({"notifications": {}})).await;
    fails(declined.await.unwrap(), Rejected, "did not take the subscription");
    server.expect("notifications/cancelled").await;

    fails(subscribe().await.unwrap(), Timeout, "timed out");
    server.acknowledge().await;
    server.expect("notifications/cancelled").await;
}

#[tokio::test(start_paused = true)]
async fn subscriptions_are_bounded() {
    let (mut server, client) = Played::modern(None).await;
    let subscribe =
        |n: usize| request(&client, "resources/subscribe", json!({"uri": n.to_string()}));
    for n in 0..256 {
        let subscribed = subscribe(n);
        server.acknowledge().await;
        subscribed.await.unwrap().unwrap();
    }
    fails(subscribe(256).await.unwrap(), Limit, "256 subscriptions");
}

#[tokio::test(start_paused = true)]
async fn without_announcements_a_listing_stands_for_its_ttl_and_at_least_a_minute() {
    let (mut server, client) = Played::modern(None).await;
    for (ttl, stands) in [(0, 60), (300, 300)] {
        let epoch = client.epoch();
        server.list(&client, ttl).await;
        sleep((stands - 1) * SECOND).await;
        let output = call(&client, ToolCtx::default(), Some(epoch));
        server.answer("tools/call", done()).await;
        output.await.unwrap().unwrap();
        sleep(2 * SECOND).await;
        assert_eq!(client.epoch(), epoch, "nothing is polled");
        fails(call(&client, ToolCtx::default(), Some(epoch)).await.unwrap(), Stale, "");
        assert_ne!(client.epoch(), epoch);
    }
}

#[tokio::test(start_paused = true)]
async fn a_listing_that_lapses_lets_a_call_finish_its_rounds() {
    let (mut server, client) = Played::modern(Some(EchoHost::offering(json!({"roots": {}})))).await;
    let checked = Some(client.epoch());
    server.list(&client, 0).await;
    sleep(59 * SECOND).await;
    let output = call(&client, ToolCtx::default(), checked);
    let requests = json!({"r": {"method": "roots/list", "params": {}}});
    server
        .answer("tools/call", json!({"resultType": "input_required", "inputRequests": requests}))
        .await;
    sleep(2 * SECOND).await;
    fails(call(&client, ToolCtx::default(), checked).await.unwrap(), Stale, "");
    server.answer("tools/call", done()).await;
    output.await.unwrap().unwrap();
}

//! Asserting a contract.

use mecha_harness::check::{Contract, ReadCall};
use mecha_harness::scripted::Script;
use mecha_harness::{TestServer, assert_has, backends};
use serde_json::json;

use crate::failure;

#[tokio::test]
async fn a_broken_contract_says_what_differs() {
    let script = Script::new("notes").tool("read", "rain").tool("erase", "gone");
    let (server, notes) = TestServer::scripted(&backends::none(), script);
    let contract = |tools: [&str; 2]| Contract {
        server: Some("notes".into()),
        exact_tools: Some(tools.map(String::from).into()),
        read: Some(ReadCall::new("read", json!({"day": 1}))),
        ..Default::default()
    };
    server.assert_contract(&contract(["read", "erase"])).await;
    assert_eq!(notes.calls("read"), [json!({"day": 1})]);
    let other = contract(["read", "write"]);
    let said = failure(async move { server.assert_contract(&other).await }).await;
    for words in ["REJECTED", "erase", "write"] {
        assert_has(&said, words);
    }
}

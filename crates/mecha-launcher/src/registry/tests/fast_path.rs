//! Calls that take a running server without a word to its supervisor.

use std::pin::pin;

use futures_util::FutureExt;
use tokio::time::sleep;

use super::*;

#[tokio::test(start_paused = true)]
async fn a_call_overtakes_no_notification_and_no_earlier_call() {
    let rig = Rig::new([server("a")]).await;
    rig.up("a").add_tool("later");
    rig.call("a__read").await.unwrap();
    rig.up("a").received();

    rig.registry.notify("hint", None);
    let mut earlier = pin!(rig.call("a__read"));
    assert!((&mut earlier).now_or_never().is_none());
    settle().await;
    tokio::try_join!(biased; rig.call("a__later"), earlier).unwrap();
    assert_eq!(rig.up("a").received(), ["hint", "read", "later"]);
}

#[tokio::test(start_paused = true)]
async fn such_calls_keep_a_server_from_going_idle() {
    let mut idle = server("a");
    idle.idle_timeout = Some(SECOND);
    let rig = Rig::new([idle]).await;
    rig.up("a").add_tool("slow");
    for tool in ["a__read", "a__read", "a__read", "a__slow"] {
        rig.call(tool).await.unwrap();
        sleep(SECOND * 7 / 10).await;
    }
    assert_eq!(rig.up("a").received(), ["launch", "list", "read", "read", "read", "slow"]);
    sleep(SECOND * 4 / 10).await;
    assert_eq!(rig.state("a"), "cold");
}

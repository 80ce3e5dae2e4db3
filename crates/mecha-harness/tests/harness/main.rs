//! The harness, used as a server's author or an agent's would use it.
#![allow(clippy::unwrap_used, clippy::panic, reason = "a test that cannot be set up has failed")]

mod contract;
mod scripted;
mod servers;
mod switches;

/// The message with which `test` fails.
async fn failure(test: impl Future<Output = ()> + 'static) -> String {
    let tasks = tokio::task::LocalSet::new();
    let ended = tasks.run_until(tasks.spawn_local(test)).await;
    *ended.unwrap_err().into_panic().downcast().unwrap()
}

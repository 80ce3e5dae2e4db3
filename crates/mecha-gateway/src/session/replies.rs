//! Where the replies to one message go: out at once, or together for a batch.

use std::sync::{Arc, Mutex};

use mecha::mcp::RpcError;
use serde_json::value::RawValue;

use crate::client::Client;
use crate::outbox::{FULL_BYTES, Need};
use crate::{lock, refusal, wire};

#[derive(Clone)]
pub(super) struct Replies {
    client: Arc<Client>,
    batch: Option<Arc<Batch>>,
}

/// Sent when the last of its requests is answered or cancelled.
struct Batch {
    client: Arc<Client>,
    /// The array so far, without its end.
    array: Mutex<String>,
}

impl Replies {
    pub(super) fn alone(client: &Arc<Client>) -> Self {
        Self { client: client.clone(), batch: None }
    }

    pub(super) fn together(client: &Arc<Client>) -> Self {
        let batch = Batch { client: client.clone(), array: Mutex::default() };
        Self { client: client.clone(), batch: Some(Arc::new(batch)) }
    }

    pub(super) fn is_batch(&self) -> bool {
        self.batch.is_some()
    }

    pub(super) fn send(&self, id: &RawValue, outcome: Result<&RawValue, &RpcError>) {
        let mut array = self.batch.as_ref().map(|batch| lock(&batch.array));
        let waiting = self.client.outbox.bytes() + array.as_ref().map_or(0, |array| array.len());
        let reply = if waiting < FULL_BYTES {
            wire::reply(id, outcome)
        } else {
            let why = format!(
                "the reply was dropped, because {} MiB of others wait to be read. The request may \
                 have had its effect.",
                FULL_BYTES >> 20
            );
            wire::reply(id, Err(&refusal::internal(&why)))
        };
        match &mut array {
            Some(array) => {
                let separator = if array.is_empty() { "[" } else { "," };
                array.extend([separator, &reply]);
            }
            None => self.client.outbox.push(Need::Essential, reply),
        }
    }
}

impl Drop for Batch {
    fn drop(&mut self) {
        let array = std::mem::take(&mut *lock(&self.array));
        if !array.is_empty() {
            self.client.outbox.push(Need::Essential, array + "]");
        }
    }
}

#[cfg(test)]
#[test]
fn a_result_gives_way_to_an_error_when_the_outbox_is_full() {
    use futures_util::FutureExt;

    let client = Arc::new(Client::default());
    client.outbox.push(Need::Essential, "x".repeat(FULL_BYTES));
    Replies::alone(&client).send(RawValue::NULL, Ok(RawValue::TRUE));
    let next = || client.outbox.next().now_or_never().flatten().unwrap();
    next();
    assert!(next().contains("the reply was dropped"));
    Replies::alone(&client).send(RawValue::NULL, Ok(RawValue::TRUE));
    assert!(next().ends_with(r#""result":true}"#));
}

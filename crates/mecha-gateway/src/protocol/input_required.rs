//! `input_required` results. A prefix on `requestState` says whether it is ours or a server's.

use std::collections::BTreeMap;

use mecha::env::inert_line;
use mecha::mcp::{Object, RpcError};
use serde_json::value::RawValue;

use super::capabilities::{RelayError, check_request};
use super::era::Answer;
use super::errors::{self, Result};

const STATE: &str = "requestState";
const REQUESTS: &str = "inputRequests";
const SUSPENDED: &str = "parked1.";
const RELAYED: &str = "server1.";

/// The id of the suspended call that a request retries. A server's own state is put back in
/// `params` as that server wrote it.
pub(crate) fn take_call_id(params: &mut Object) -> Result<Option<String>> {
    if params.get(STATE).is_none_or(|state| state.get() == "null") {
        return Ok(None);
    }
    let state = params.text(STATE).unwrap_or_default();
    if let Some(servers) = state.strip_prefix(RELAYED) {
        params.set(STATE, servers);
        return Ok(None);
    }
    state.strip_prefix(SUSPENDED).map(|id| Some(id.to_owned())).ok_or_else(unknown_state)
}

pub(crate) fn unknown_state() -> RpcError {
    errors::invalid_params(
        "this 'requestState' was not given for this request, has been used or has expired. \
         Nothing was sent. The first request may have had its effect; check before you repeat it.",
    )
}

/// The result that asks for the inputs that a suspended call waits for.
pub(crate) fn suspended(id: &str, requests: &Object) -> Answer {
    let mut result = Object::default();
    result.set(REQUESTS, requests);
    result.set(STATE, &format!("{SUSPENDED}{id}"));
    Answer { json: result.to_raw().into(), needs_input: true }
}

/// A stateless server's `input_required` result, as a client with these capabilities may see it.
pub(crate) fn relayed(capabilities: &Object, server: &str, theirs: &RawValue) -> Result<Answer> {
    let malformed = |why: &str| {
        let server = inert_line(server);
        errors::internal(&format!("server {server:?} asked for input with {why}. Tell the user."))
    };
    let (theirs, mut result) = (Object::parse(theirs).unwrap_or_default(), Object::default());
    if let Some(requests) = theirs.object(REQUESTS) {
        // Written anew, so that no second member of one name can get past the check.
        let mut checked = BTreeMap::new();
        for (key, request) in requests.iter() {
            let mut request = Object::parse(request).unwrap_or_default();
            let method = request.text("method").unwrap_or_default();
            let params = check_request(capabilities, server, &method, request.get("params"));
            let params = params.map_err(|error| match error {
                RelayError::Missing(needed) => errors::missing_capability(&needed),
                RelayError::Other(_) => malformed("a request that is not known or is malformed"),
            })?;
            request.set("method", &method);
            request.set("params", &params);
            checked.insert(key, request);
        }
        result.set(REQUESTS, &checked);
    }
    if let Some(state) = theirs.text(STATE) {
        result.set(STATE, &format!("{RELAYED}{state}"));
    }
    if result.iter().next().is_none() {
        return Err(malformed("neither 'inputRequests' nor 'requestState'"));
    }
    if let Some(meta) = theirs.object("_meta") {
        result.set("_meta", &meta);
    }
    Ok(Answer { json: result.to_raw().into(), needs_input: true })
}

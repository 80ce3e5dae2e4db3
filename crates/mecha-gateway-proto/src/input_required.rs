//! `input_required` results. A prefix on `requestState` says whether it is ours or a server's.

use std::collections::BTreeMap;

use mecha::env::inert_line;
use mecha::mcp::{Object, RpcError};
use mecha_proto::spelling;

use super::capabilities::{RelayError, check_request};
use super::era::{Answer, RESULT_TYPE};
use super::errors::{self, Result};

const INPUT_REQUIRED: &str = "input_required";
const STATE: &str = "requestState";
const REQUESTS: &str = "inputRequests";
const SUSPENDED: &str = "parked1.";
const RELAYED: &str = "server1.";

/// The id of the suspended call that a request retries. A server's own state is put back in
/// `params` as that server wrote it.
pub fn take_call_id(params: &mut Object) -> Result<Option<String>> {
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

pub fn unknown_state() -> RpcError {
    errors::invalid_params(
        "this 'requestState' was not given for this request, has been used or has expired. \
         Nothing was sent. The first request may have had its effect; check before you repeat it.",
    )
}

/// The result that asks for the inputs that a suspended call waits for.
pub fn suspended(id: &str, requests: &Object) -> Answer {
    let mut result = Object::default();
    result.set(RESULT_TYPE, INPUT_REQUIRED);
    result.set(REQUESTS, requests);
    result.set(STATE, &format!("{SUSPENDED}{id}"));
    Answer::checked(&result)
}

/// A stateless server's result that may ask for input, as a client with these
/// [capabilities](check_request) may see it. Its state is marked if the retry `may_resume` a call.
pub fn relayed(
    capabilities: Option<&Object>,
    server: &str,
    mut result: Object,
    may_resume: bool,
) -> Result<Answer> {
    check_requests(capabilities, server, &mut result)?;
    let state = result.text(STATE);
    if result.text(RESULT_TYPE).as_deref() == Some(INPUT_REQUIRED)
        && state.is_none()
        && result.get(REQUESTS).is_none()
    {
        return Err(malformed(server, "neither 'inputRequests' nor 'requestState'"));
    }
    if let Some(state) = state.filter(|_| may_resume) {
        result.set(STATE, &format!("{RELAYED}{state}"));
    }
    Ok(Answer::checked(&result))
}

/// Checks the `inputRequests` of a result or a task, if it has any.
pub fn check_requests(
    capabilities: Option<&Object>,
    server: &str,
    holder: &mut Object,
) -> Result<()> {
    spelling::remove_lookalikes(holder, REQUESTS);
    let Some(requests) = holder.remove(REQUESTS).as_deref().and_then(Object::parse) else {
        return Ok(());
    };
    // Written anew, so that no second member of one name can get past the check.
    let mut checked = BTreeMap::new();
    for (key, request) in requests.iter() {
        let mut request = Object::parse(request).unwrap_or_default();
        ["method", "params"]
            .iter()
            .for_each(|name| _ = spelling::remove_lookalikes(&mut request, name));
        let method = request.text("method").unwrap_or_default();
        let params = check_request(capabilities, server, &method, request.get("params"));
        let params = params.map_err(|error| match error {
            RelayError::Missing(needed) => errors::missing_capability(&needed),
            RelayError::Other(_) => {
                malformed(server, "a request that is not known or is malformed")
            }
        })?;
        request.set("method", &method);
        request.set("params", &params);
        checked.insert(key, request);
    }
    holder.set(REQUESTS, &checked);
    Ok(())
}

fn malformed(server: &str, why: &str) -> RpcError {
    let server = inert_line(server);
    errors::internal(&format!("server {server:?} asked for input with {why}. Tell the user."))
}

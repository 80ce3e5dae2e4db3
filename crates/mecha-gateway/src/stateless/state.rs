//! `requestState`. Its first letters say whose it is, so a server's is never taken for ours.

use std::collections::BTreeMap;

use mecha::env::inert_line;
use mecha::mcp::{Object, RpcError};
use serde_json::value::RawValue;

use crate::offer::{self, Unfit};
use crate::refusal;
use crate::wire::Outcome;

const STATE: &str = "requestState";
const REQUESTS: &str = "inputRequests";
const PARKED: &str = "parked1.";
const RELAYED: &str = "server1.";

/// The ticket of the parked call that a request retries. A server's own state is put back in
/// `params` as that server wrote it.
pub(super) fn take_ticket(params: &mut Object) -> Result<Option<String>, RpcError> {
    if params.get(STATE).is_none_or(|state| state.get() == "null") {
        return Ok(None);
    }
    let state = params.text(STATE).unwrap_or_default();
    if let Some(servers) = state.strip_prefix(RELAYED) {
        params.set(STATE, servers);
        return Ok(None);
    }
    state.strip_prefix(PARKED).map(|ticket| Some(ticket.to_owned())).ok_or_else(unknown)
}

pub(super) fn unknown() -> RpcError {
    refusal::invalid_params(
        "this 'requestState' was not given for this request, has been used or has expired. \
         Nothing was sent. The first request may have had its effect; check before you repeat it.",
    )
}

/// The result that puts the questions of a parked call.
pub(super) fn parked(ticket: &str, requests: &Object) -> Box<RawValue> {
    let mut result = Object::default();
    result.set(REQUESTS, requests);
    result.set(STATE, &format!("{PARKED}{ticket}"));
    result.to_raw()
}

/// A stateless server's `input_required` result, as a client with this offer may see it.
pub(crate) fn relayed(offer: &Object, server: &str, theirs: &RawValue) -> Outcome {
    let malformed = |why: &str| {
        let server = inert_line(server);
        refusal::internal(&format!("server {server:?} asked for input with {why}. Tell the user."))
    };
    let (theirs, mut result) = (Object::parse(theirs).unwrap_or_default(), Object::default());
    if let Some(requests) = theirs.object(REQUESTS) {
        // Written anew, so that no second member of one name can get past the vetting.
        let mut vetted = BTreeMap::new();
        for (key, request) in requests.iter() {
            let mut request = Object::parse(request).unwrap_or_default();
            let method = request.text("method").unwrap_or_default();
            let params = offer::vet(offer, server, &method, request.get("params"));
            let params = params.map_err(|unfit| match unfit {
                Unfit::Lacks(capabilities) => refusal::missing_capability(&capabilities),
                Unfit::Refused(_) => malformed("a request that is not known or is malformed"),
            })?;
            request.set("method", &method);
            request.set("params", &params);
            vetted.insert(key, request);
        }
        result.set(REQUESTS, &vetted);
    }
    theirs.text(STATE).inspect(|state| result.set(STATE, &format!("{RELAYED}{state}")));
    if result.iter().next().is_none() {
        return Err(malformed("neither 'inputRequests' nor 'requestState'"));
    }
    theirs.object("_meta").inspect(|meta| result.set("_meta", meta));
    Ok(result.to_raw())
}

//! The check on a server's notification that is not known here.

use mecha::mcp::Object;
use mecha_proto::spelling;
use serde_json::value::RawValue;

use super::errors::{self, Result};
use super::{capabilities, input_required};

/// The parameters of a notification as a client may see them. That of a stateless server's task
/// holds its questions or its result, which are marked as any others are.
pub fn checked(
    server: &str,
    method: &str,
    params: Option<&RawValue>,
) -> Result<Option<Box<RawValue>>> {
    // A client may obey a request that lacks its id.
    if capabilities::is_question(method) {
        return Err(errors::invalid_request("a question needs an id"));
    }
    let Some(params) = params else { return Ok(None) };
    if !spelling::looks_like(method, "notifications/tasks") {
        return Ok(Some(params.to_owned()));
    }
    let mut task = Object::parse(params).ok_or_else(|| errors::not_an_object("params"))?;
    input_required::check_requests(None, server, &mut task)?;
    spelling::remove_lookalikes(&mut task, "result");
    if let Some(result) = task.remove("result") {
        task.set("result", &mecha_mcp::tool::marked(result, server));
    }
    Ok(Some(task.to_raw()))
}

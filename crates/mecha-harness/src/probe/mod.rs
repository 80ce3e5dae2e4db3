//! The probe: an MCP server with one tool, which tries one thing and says whether it worked.

mod attempt;
pub(crate) mod portable;

use std::io::{self, BufRead, Write};

use serde_json::{Value, json};

pub(crate) use attempt::Attempt;

/// The only argument of a program that is to be the probe.
pub(crate) const ROLE: &str = "--mecha-probe";

/// Serves on standard input and output until EOF.
pub(crate) fn serve() -> io::Result<()> {
    for line in io::stdin().lock().lines() {
        let request: Value = serde_json::from_str(&line?)?;
        let Some(id) = request.get("id") else { continue };
        let reply = match answer(&request) {
            Some(result) => json!({ "jsonrpc": "2.0", "id": id, "result": result }),
            None => {
                json!({ "jsonrpc": "2.0", "id": id, "error": { "code": -32602, "message": "the probe does not know this request" } })
            }
        };
        writeln!(io::stdout(), "{reply}")?;
    }
    Ok(())
}

fn answer(request: &Value) -> Option<Value> {
    Some(match request["method"].as_str()? {
        "initialize" => json!({
            "protocolVersion": request["params"]["protocolVersion"],
            "capabilities": { "tools": {} },
            "serverInfo": { "name": "mecha-probe", "version": env!("CARGO_PKG_VERSION") },
        }),
        "ping" => json!({}),
        "tools/list" => {
            json!({ "tools": [{ "name": "attempt", "inputSchema": { "type": "object" } }] })
        }
        "tools/call" => {
            let attempt: Attempt =
                serde_json::from_value(request["params"]["arguments"].clone()).ok()?;
            let error = attempt.run().err();
            let text = match (&error, &attempt) {
                (Some(error), _) => error.to_string(),
                (None, Attempt::Write(path)) => format!("Saved to {}", path.display()),
                (None, _) => String::new(),
            };
            json!({ "content": [{ "type": "text", "text": text }], "isError": error.is_some() })
        }
        _ => return None,
    })
}

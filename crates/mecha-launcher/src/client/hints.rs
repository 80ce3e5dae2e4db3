//! Adds the hint that says what the sandbox stopped to a result or an error.

use std::pin::Pin;

use mecha_denials::{Denials, Failure, Moment};
use mecha_mcp::tool::{Described, ToolOutput, result_json};
use mecha_mcp::{Host, McpError, McpErrorKind, set_error_notice};
use serde_json::value::RawValue;

/// A request to a confined server.
#[derive(Clone, Copy)]
pub(super) struct Attempt<'a> {
    pub(super) denials: &'a Denials,
    pub(super) began: Moment,
    pub(super) call: Option<(&'a Described, &'a RawValue)>,
}

impl Attempt<'_> {
    pub(super) async fn hint_for(self, output: &ToolOutput) -> Option<String> {
        // Boxed, so that the future of every call is not as large as this one.
        match has_failed(output) {
            true => Box::pin(self.hint(Failure::of_json(result_json(output).get()))).await,
            false => None,
        }
    }

    pub(super) async fn explain_error(mut self, mut error: McpError) -> McpError {
        use McpErrorKind::*;
        let failure = match (error.kind(), error.rpc()) {
            (Rejected, Some(rpc)) => Failure::of_json(rpc.0.get()),
            (Start | NoInitialize | NoToolList, _) => Failure::of_start(&error.to_string()),
            // Some servers try their database only after the handshake, and then exit in silence.
            (Closed, _) if self.call.is_none() => {
                self.began = Moment::default();
                Failure::of_start(&error.to_string())
            }
            (Closed | Timeout, _) => Failure::of_error(&error.to_string()),
            _ => return error,
        };
        set_error_notice(&mut error, self.hint(failure).await.as_deref());
        error
    }

    async fn hint(self, mut failure: Failure) -> Option<String> {
        if let Some((tool, arguments)) = self.call {
            failure = failure.in_call(&tool.definition.name, tool.read_only, arguments.get());
        }
        self.denials.hint(failure, self.began).await
    }
}

/// The same error, with the hint for a server that did not get as far as its list of tools.
pub(super) async fn explain_start(denials: Option<&Denials>, error: McpError) -> McpError {
    let Some(denials) = denials else { return error };
    Attempt { denials, began: Moment::default(), call: None }.explain_error(error).await
}

/// Runs `call`, during which its `host` may be asked whether the server may reach a host.
pub(super) async fn asking(
    denials: &Denials,
    host: &dyn Host,
    call: Pin<&mut impl Future<Output = Result<ToolOutput, McpError>>>,
) -> Result<ToolOutput, McpError> {
    let choose = |question: String, choices: &'static [&'static str]| async move {
        host.choose(&question, choices).await
    };
    denials.asking(call, |outcome| outcome.as_ref().map_or(true, has_failed), choose).await
}

fn has_failed(output: &ToolOutput) -> bool {
    output.is_error || Failure::is_reported_in(result_json(output).get())
}

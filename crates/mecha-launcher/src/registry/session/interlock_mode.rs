//! What each mode does with a request that the interlock is armed against.

use mecha_config::Interlock;
use mecha_mcp::{McpError, McpErrorKind};

use super::Session;
use crate::registry::interlock::{Call, Ticket};
use crate::registry::pool::Pool;

const NOT_APPROVED: &str = "The user did not approve it, or could not be asked. To allow it, the \
    user can accept the question in a client that supports elicitation, or stop the questions with \
    `interlock = \"alert\"` in mecha.toml or `mecha-run serve --interlock alert`";

impl Session {
    /// Says whether the request tripped the interlock and was let through, or refuses it.
    pub(super) async fn apply_interlock(
        &self,
        ticket: &Ticket<'_>,
        mode: Interlock,
        pool: &Pool,
        call: Call<'_>,
    ) -> Result<bool, McpError> {
        let Some(armed) = ticket.armed(call).await else { return Ok(false) };
        let why = armed.describe(call.name);
        let action = match mode {
            Interlock::Alert => "alert",
            Interlock::Auto if !armed.crosses_servers => "alert",
            Interlock::Auto if armed.unapproved.is_empty() => "approved",
            Interlock::Auto => {
                let sources: Vec<_> = armed.unapproved.iter().map(|it| format!("{it:?}")).collect();
                let (sender, sources) = (call.server, sources.join(" and "));
                let question = format!(
                    "{why}. Allow server {sender:?} to send data from {sources}, for the rest of \
                     this session?"
                );
                if self.is_approved(&question).await {
                    ticket.approve(sender, armed.unapproved);
                    "approved"
                } else {
                    "refused"
                }
            }
            Interlock::Ask if self.is_approved(&format!("{why}. Allow this call?")).await => {
                "approved"
            }
            Interlock::Ask => "refused",
            _ => "block",
        };
        self.events()
            .emit(&pool.label(), mecha_state::events::interlock(call.name.to_owned(), action));
        let help = match action {
            "alert" => {
                tracing::warn!("interlock: {why}");
                return Ok(true);
            }
            "approved" => return Ok(true),
            "refused" => NOT_APPROVED,
            _ => "It can be called from a new session",
        };
        let message = format!("the interlock refused the call: {why}. {help}.");
        Err(McpError::new(McpErrorKind::Interlock, message))
    }

    async fn is_approved(&self, question: &str) -> bool {
        match &self.0.ask {
            Some(ask) => ask.approve(question).await,
            None => false,
        }
    }
}

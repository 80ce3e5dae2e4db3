//! Where a remote server's bearer token comes from.

use secrecy::SecretString;

use crate::McpError;
use crate::tool::async_trait;

/// A server's refusal of a request, with status 401 or 403.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Challenge {
    /// The HTTP status.
    pub status: u16,
    /// The values of its `WWW-Authenticate` headers.
    pub www_authenticate: Vec<String>,
    /// The token that was refused, if one was sent.
    pub sent: Option<SecretString>,
    /// How often this request had been refused before.
    pub earlier: usize,
}

/// Gives the bearer token for one URL, and gets another when that is refused.
///
/// Only mecha implements this, in `mecha::oauth::Login`.
pub trait Authorizer: TokenSource {}

impl<T: TokenSource> Authorizer for T {}

/// The methods of an [`Authorizer`]. The facade does not export this, so that they may change.
#[async_trait]
pub trait TokenSource: Send + Sync {
    /// The token to send now, if there is one.
    async fn token(&self) -> Result<Option<SecretString>, McpError>;

    /// Called after a 401 or 403. After `Ok`, the request, which had no effect, is sent with a new
    /// [`token`](Self::token).
    async fn refused(&self, challenge: &Challenge) -> Result<(), McpError>;

    /// Waits until there is a token other than `refused`, without asking the user or the issuer.
    async fn replaced(&self, refused: Option<SecretString>);
}

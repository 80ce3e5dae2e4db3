//! Settings that the proxy cannot work with.

/// An allowed host, or an upstream proxy setting, that cannot be used. It holds no credentials.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum RuleError {
    /// An entry of the allowlist is not `HOST[:PORT]`.
    #[error("the allowed host {entry:?} cannot be used: {reason}")]
    Host {
        /// The entry, from after its last `@`.
        entry: String,
        /// What is wrong with it.
        reason: &'static str,
    },
    /// A variable does not name an HTTP proxy. Its value is left out: it may hold a password.
    #[error(
        "the proxy in {variable} cannot be used: {reason}; \
         set it to http://[USER:PASSWORD@]HOST[:PORT], or unset it"
    )]
    Upstream {
        /// The variable's name.
        variable: &'static str,
        /// What is wrong with its value.
        reason: &'static str,
    },
}

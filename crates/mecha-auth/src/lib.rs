//! Who calls a gateway, and what they may use.
//!
//! An [`AccessTable`] holds the static [`Token`]s and the OIDC issuer, and can be replaced at any
//! time. An [`Authenticator`] turns a bearer token into an [`Identity`] by that table, and limits the
//! rate of wrong ones. An identity holds no permissions: the table in force is asked each time, and
//! the registry enforces its answer.
//!
//! This is an internal crate of mecha, and its API may change in any release. Use `mecha-gateway`.
#![forbid(unsafe_code)]

mod authenticator;
mod identity;
mod oidc;
mod rate_limit;
mod resource;
mod table;
mod token;

pub use authenticator::Authenticator;
pub use identity::{Identity, Refusal};
pub use resource::{METADATA_PATH, Resource};
pub use table::AccessTable;
pub use token::{MIN_TOKEN_CHARS, Token};

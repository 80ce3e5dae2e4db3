//! The HTTP/1 that a proxy needs.
//!
//! A connection carries one request. That request is written anew from its parsed form, and what
//! follows its body is dropped, so the next hop cannot read a second request or host into it.

pub(crate) mod body;
pub(crate) mod exchange;
pub(crate) mod head;
pub(crate) mod request;
pub(crate) mod response;

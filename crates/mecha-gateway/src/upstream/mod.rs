//! The way to the servers, through the registry.

mod context;
pub(crate) mod in_flight;
mod lists;
mod servers;

pub(crate) use self::context::{Context, InFlight};
pub(crate) use self::lists::{Gathered, List};
pub(crate) use self::servers::{Servers, includes};

//! Servers by name: finding them, wherever they are configured, and changing their grants.

mod flag;
mod inventory;
mod sandbox_table;

pub use self::flag::Flag;
pub use self::inventory::{Inventory, Protection, Server};

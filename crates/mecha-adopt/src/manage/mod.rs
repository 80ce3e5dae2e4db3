//! Servers by name: finding them, wherever they are configured, and changing their grants.

mod amendment;
mod change;
mod changed;
mod flag;
mod gateways;
mod inventory;
mod launch;
mod live;
mod sandbox_table;
mod store;

pub use self::amendment::Amendment;
pub use self::change::{Change, Paths, PolicyFlag};
pub use self::flag::Flag;
pub(crate) use self::flag::IDENTITY;
pub use self::gateways::{Listener, Notice, Reply};
pub use self::inventory::{Inventory, Protection, Server};
pub use self::launch::{Launch, Start};
pub use self::live::{Live, Source};
pub use self::store::{Resolve, Stored};

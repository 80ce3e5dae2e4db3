//! Git's formats, read without running git, which would run what the config names.
//!
//! A hostile server may have written any of these files. Nothing here blocks on a FIFO, reads or
//! loops without a bound, or panics. `gix` would bring some forty crates into every agent that
//! embeds mecha, so the tests compare this crate with git itself.
//!
//! ```
//! let config = b"[remote \"origin\"]\n\turl = https://ada:hunter2@example.com/app\n";
//! let shown = mecha_git::without_credentials(config).unwrap();
//! assert_eq!(mecha_git::parse(&shown)[0].text(), "https://example.com/app");
//! ```

#![forbid(unsafe_code)]

mod command;
mod condition;
mod config;
mod credentials;
mod head;
mod hooks;
mod index;
mod layout;
mod objects;
mod sparse;
mod sync;
mod wildmatch;

pub use condition::Conditions;
pub use config::{MAX_DEPTH, MAX_FILES, Setting, parse, quote};
pub use credentials::{clean_urls, without_credentials};
pub use hooks::{TooManyIncludes, names_code, paths_run};
pub use layout::Layout;
pub use objects::is_committed;
pub use sparse::{SPARSE_CONFIG, SparseCheckout, literal_pattern};
pub use sync::SyncGuard;

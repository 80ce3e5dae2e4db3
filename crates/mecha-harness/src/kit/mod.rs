//! The test kit: all that only tests use. The crate root exports it.

pub mod backends;
mod loopback;
mod ran;
mod running;
mod scene;
pub mod scripted;
mod server;
mod skip;
mod snapshot;
pub mod wait;

pub use loopback::Loopback;
pub use ran::{Ran, assert_has, printed, ran};
pub use running::Running;
pub use scene::Scene;
pub use server::{TestServer, start};
pub use skip::{or_skip, skip};

mecha_jail::before_main!(init);

/// Takes on the role of helper, probe or scripted server if this process was started as one, and
/// otherwise returns.
///
/// It runs before `main` by itself. Call it from `main` as well where the C library does not show
/// a program its arguments that early, as musl does not.
pub fn init() {
    let mut args = std::env::args_os().skip(1);
    if args.next().is_some_and(|role| role == scripted::ROLE) {
        std::process::exit(scripted::play(args.next().unwrap_or_default().as_ref()));
    }
    crate::suite::init();
    mecha::sandbox::init();
}

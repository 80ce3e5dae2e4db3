//! `mecha-run serve --http`, between clients that write HTTP by hand and servers that record what
//! they receive.
#![cfg(test)]

mod access;
mod bounds;
mod client;
mod cors;
mod credentials;
mod gateway;
mod isolation;
mod keep_alive;
mod lifetime;
mod monitoring;
mod oidc;
mod permissions;
mod readiness;
mod secret_files;
mod sessions;
mod sharing;
mod stateless;
mod tls;
mod transparent;
mod watch;
mod wire;

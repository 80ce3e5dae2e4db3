//! The flags of `serve --http`.

use std::path::PathBuf;

use clap::Args;

#[derive(Args)]
#[command(next_help_heading = "HTTP")]
pub(crate) struct HttpFlags {
    /// Serve HTTP on this address, such as 127.0.0.1:8080, in place of standard input and output;
    /// port 0 takes a free one
    #[arg(long = "http", id = "http", value_name = "ADDR")]
    pub(crate) address: Option<String>,
    /// Accept the bearer token in this variable; repeat it to give each client its own
    /// [default: the config's `credentials` and `oidc`, or else the one that `mecha-run token` prints]
    #[arg(long, value_name = "VAR", requires = "http")]
    pub(crate) token_env: Vec<String>,
    /// Ask for no token; on a loopback address only
    #[arg(long, requires = "http", conflicts_with = "token_env")]
    pub(crate) no_auth: bool,
    /// The URL that clients are given, such as `https://mcp.example.com/mcp`: its host is accepted, and
    /// with `oidc` it is the resource that they log in for
    #[arg(long, value_name = "URL", requires = "http")]
    pub(crate) public_url: Option<String>,
    /// A proxy in front has TLS, and adds each client's address to X-Forwarded-For; this allows
    /// plain HTTP on an address other than loopback
    #[arg(long, requires = "http")]
    pub(crate) behind_tls_proxy: bool,
    /// Also accept this name in the Host header, such as a proxy's
    #[arg(long, value_name = "HOST", requires = "http")]
    pub(crate) accept_host: Vec<String>,
    /// Also accept this Origin header, such as `https://app.example.com`
    #[arg(long, value_name = "ORIGIN", requires = "http")]
    pub(crate) allow_origin: Vec<String>,
    /// Serve HTTPS with this PEM certificate, followed by its chain; it is read again when it changes
    #[arg(long, value_name = "FILE", requires = "http", requires = "tls_key")]
    pub(crate) tls_cert: Option<PathBuf>,
    /// The certificate's PEM private key, which no confined server can read
    #[arg(long, value_name = "FILE", requires = "tls_cert")]
    pub(crate) tls_key: Option<PathBuf>,
    /// Set a limit: body_bytes, buffered_bytes, connections, sessions, session_timeout,
    /// read_timeout, write_timeout, keep_alive, drain_delay or drain_timeout
    #[arg(long, value_name = "NAME=VALUE", requires = "http")]
    pub(crate) http_limit: Vec<String>,
}

#[cfg(test)]
#[test]
fn the_help_names_every_limit() {
    let help = HttpFlags::augment_args(clap::Command::new("serve")).render_help().to_string();
    for name in mecha_gateway::HttpLimits::NAMES {
        assert!(help.contains(name), "{name}");
    }
}

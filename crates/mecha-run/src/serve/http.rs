//! From the flags of `serve --http` to a listener and its config.

use std::collections::HashMap;
use std::io;
use std::net::{Ipv4Addr, SocketAddr};

use mecha_gateway::{Access, Gateway, HttpConfig, HttpLimits, Token};
use tokio::net::TcpListener;

use crate::args::HttpFlags;
use crate::failure::Failure;
use crate::{output, token};

/// A shorter token could be guessed, since wrong ones cost a caller nothing.
const MIN_TOKEN_CHARS: usize = 16;

/// A bound address that is not served yet.
pub(super) struct Listening {
    listener: TcpListener,
    address: SocketAddr,
    config: HttpConfig,
}

impl Listening {
    /// `None` without `--http`.
    pub(super) async fn open(flags: &HttpFlags) -> Result<Option<Self>, Failure> {
        let Some(address) = &flags.address else { return Ok(None) };
        let address = parse_address(address)?;
        let config = HttpConfig {
            limits: limits(&flags.http_limit)?,
            access: access(flags, address)?,
            hosts: flags.accept_host.clone(),
            origins: flags.allow_origin.clone(),
        };
        config.check(address).map_err(|error| Failure::usage(error.to_string()))?;
        let bind_failed = |error: io::Error| {
            Failure::other(format!("cannot listen on {address}: {error}"))
                .with_help("give `--http` another address; port 0 takes a free one")
        };
        let listener = TcpListener::bind(address).await.map_err(bind_failed)?;
        Ok(Some(Self { address: listener.local_addr().map_err(bind_failed)?, listener, config }))
    }

    pub(super) async fn serve(
        self,
        gateway: Gateway,
        stop: impl Future<Output = ()>,
    ) -> Result<(), Failure> {
        let Self { listener, address, config } = self;
        if !is_loopback(address) {
            tracing::warn!(
                "{address} is open to the network, and this is plain HTTP: whoever is on the path \
                 can read the token and every call. Put a proxy with TLS in front of it."
            );
        }
        output::line(&format!("listening on http://{address}"));
        let served = gateway.serve_http(listener, config, stop).await;
        served.map_err(|error| Failure::other(format!("cannot serve HTTP: {error}")))
    }
}

/// No name is looked up, so that what is bound does not depend on a name server.
fn parse_address(text: &str) -> Result<SocketAddr, Failure> {
    let port = text.strip_prefix("localhost:").unwrap_or(text).parse();
    port.map(|port| (Ipv4Addr::LOCALHOST, port).into()).or_else(|_| text.parse()).map_err(|_| {
        Failure::usage(format!("`--http {text}` is not an address"))
            .with_help("write an IP address and a port, such as 127.0.0.1:8080 or [::1]:8080")
    })
}

fn is_loopback(address: SocketAddr) -> bool {
    address.ip().to_canonical().is_loopback()
}

fn limits(settings: &[String]) -> Result<HttpLimits, Failure> {
    let mut limits = HttpLimits::default();
    for setting in settings {
        let set = setting.split_once('=').ok_or("expected NAME=VALUE".to_owned());
        set.and_then(|(name, value)| limits.set(name, value))
            .map_err(|error| Failure::usage(format!("`--http-limit {setting}`: {error}")))?;
    }
    Ok(limits)
}

fn access(flags: &HttpFlags, address: SocketAddr) -> Result<Access, Failure> {
    if flags.no_auth && !is_loopback(address) {
        return Err(Failure::usage(format!(
            "`--no-auth` is for a loopback address only, and {address} is not one"
        ))
        .with_help("leave `--no-auth` out, or listen on 127.0.0.1"));
    }
    if flags.no_auth {
        return Ok(Access::Open);
    }
    if flags.token_env.is_empty() {
        let path = token::path()?;
        let stored = Token::new(&token::stored(&path)?);
        tracing::warn!("the bearer token is in {}; `mecha-run token` prints it", path.display());
        return Ok(Access::Tokens(stored.into_iter().collect()));
    }
    let tokens = flags.token_env.iter().map(|name| from_env(name)).collect::<Result<_, _>>()?;
    refuse_duplicates(&flags.token_env)?;
    Ok(Access::Tokens(tokens))
}

/// Clients with one token are one client: each could use the other's sessions.
fn refuse_duplicates(names: &[String]) -> Result<(), Failure> {
    let mut seen = HashMap::new();
    for name in names {
        if let Some(first) = seen.insert(std::env::var_os(name), name) {
            let (first, second) = (shown(first), shown(name));
            let cause = format!("`--token-env`: {first} and {second} hold the same token");
            return Err(Failure::usage(cause)
                .with_help("give each client a token of its own, or name the variable once"));
        }
    }
    Ok(())
}

/// Text that does not look like a variable's name may be the token itself, so it is not shown.
fn shown(name: &str) -> &str {
    let is_name =
        name.bytes().all(|it| it.is_ascii_uppercase() || it.is_ascii_digit() || it == b'_');
    if is_name { name } else { "the variable" }
}

fn from_env(name: &str) -> Result<Token, Failure> {
    let shown = shown(name);
    let refuse = |why| {
        Failure::usage(format!("`--token-env`: {shown} {why}")).with_help(
            "name a variable that holds the token, or leave the flag out to have one made",
        )
    };
    let secret = std::env::var_os(name).filter(|it| !it.is_empty());
    let secret = secret.ok_or_else(|| refuse("is not set, or is empty"))?;
    if secret.len() < MIN_TOKEN_CHARS {
        tracing::warn!("the token in {shown} has fewer than {MIN_TOKEN_CHARS} characters");
    }
    // Private homes are keyed by the variable's name, so they survive a change of the secret.
    let token = secret.to_str().and_then(Token::new).map(|token| token.named(name));
    token.ok_or_else(|| refuse("holds a space, or something other than visible ASCII"))
}

//! From the flags of `serve --http` to a listener and its config.

use std::io;
use std::net::{Ipv4Addr, SocketAddr};
use std::sync::Arc;

use mecha::config::Callers;
use mecha_gateway::{Gateway, Health, HttpConfig, HttpLimits, Tls};
use tokio::net::TcpListener;

use super::access::Admission;
use crate::args::HttpFlags;
use crate::failure::Failure;
use crate::output;

/// A bound address that is not served yet.
pub(super) struct Listening {
    listener: TcpListener,
    address: SocketAddr,
    config: HttpConfig,
    pub(super) admission: Arc<Admission>,
}

impl Listening {
    /// `None` without `--http`.
    pub(super) async fn open(
        flags: &HttpFlags,
        callers: &Callers,
    ) -> Result<Option<Self>, Failure> {
        let Some(address) = &flags.address else { return Ok(None) };
        let address = parse_address("--http", address)?;
        let files = flags.tls_cert.as_ref().zip(flags.tls_key.as_ref());
        let tls = files.map(|(certificate, key)| Tls::from_files(certificate, key)).transpose();
        if flags.no_auth && !is_loopback(address) {
            return Err(Failure::usage(format!(
                "`--no-auth` is for a loopback address only, and {address} is not one"
            ))
            .with_help("leave `--no-auth` out, or listen on 127.0.0.1"));
        }
        let limits = limits(&flags.http_limit)?;
        let admission = Arc::new(Admission::new(flags, callers)?);
        let config = HttpConfig {
            limits,
            access: admission.access(),
            public_url: flags.public_url.clone(),
            behind_tls_proxy: flags.behind_tls_proxy,
            hosts: flags.accept_host.clone(),
            origins: flags.allow_origin.clone(),
            tls: tls.map_err(|error| Failure::usage(error.to_string()))?,
            ..Default::default()
        };
        config.check(address).map_err(|error| Failure::usage(error.to_string()))?;
        let bind_failed = |error: io::Error| {
            Failure::other(format!("cannot listen on {address}: {error}"))
                .with_help("give `--http` another address; port 0 takes a free one")
        };
        let listener = TcpListener::bind(address).await.map_err(bind_failed)?;
        Ok(Some(Self {
            address: listener.local_addr().map_err(bind_failed)?,
            listener,
            config,
            admission,
        }))
    }

    pub(super) async fn serve(
        self,
        gateway: Gateway,
        health: Health,
        stop: impl Future<Output = ()>,
    ) -> Result<(), Failure> {
        let Self { listener, address, config, .. } = self;
        let scheme = if config.tls.is_some() { "https" } else { "http" };
        output::line(&format!("listening on {scheme}://{address}"));
        let served = gateway.serve_http(listener, HttpConfig { health, ..config }, stop).await;
        served.map_err(|error| Failure::other(format!("cannot serve HTTP: {error}")))
    }
}

/// No name is looked up, so that what is bound does not depend on a name server.
pub(super) fn parse_address(flag: &str, text: &str) -> Result<SocketAddr, Failure> {
    let port = text.strip_prefix("localhost:").unwrap_or(text).parse();
    port.map(|port| (Ipv4Addr::LOCALHOST, port).into()).or_else(|_| text.parse()).map_err(|_| {
        Failure::usage(format!("`{flag} {text}` is not an address"))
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

//! Who may call, and how much they may make the gateway hold.

use std::time::Duration;

use mecha_auth::{AccessTable, Token};
use mecha_config::{parse_age, parse_count, parse_duration, parse_size};

use super::health::Health;
use super::tls::Tls;

/// How [`Gateway::serve_http`](crate::Gateway::serve_http) serves. The default lets nobody in, and
/// is refused: give it a token.
#[derive(Clone, Debug, Default)]
pub struct HttpConfig {
    /// Who may call.
    pub access: Access,
    /// Names that `Host` may hold beside the listener's own, such as a proxy's. They have no port.
    pub hosts: Vec<String>,
    /// What `Origin` may hold beside the listener's own, such as `https://app.example.com`.
    pub origins: Vec<String>,
    /// The URL that clients are given, such as `https://mcp.example.com/mcp`. `Host` may hold its
    /// host, and it is the resource in the metadata for OIDC. Without it, that goes by `Host`.
    pub public_url: Option<String>,
    /// A proxy in front has TLS, and adds each client's address to `X-Forwarded-For`.
    pub behind_tls_proxy: bool,
    /// The bounds.
    pub limits: HttpLimits,
    /// Serves HTTPS. On an address other than loopback, this or `behind_tls_proxy` is required.
    pub tls: Option<Tls>,
    /// What `/readyz` says until the gateway is stopped.
    pub health: Health,
}

/// Who may call.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub enum Access {
    /// Whoever has one of these. Each is a credential of its own, which cannot use another's
    /// sessions. It has its own instance and [private home](Token::named) of each server, unless
    /// that has `share = true`.
    Tokens(Vec<Token>),
    /// Whoever is in this table at the time, which may also hold a config's named credentials and its
    /// OIDC issuer. Each person is a credential as above, and uses only what they are permitted.
    Table(AccessTable),
    /// Whoever can connect. Refused unless the listener is on a loopback address.
    Open,
}

impl Access {
    /// `None` if no token is asked for.
    pub(super) fn table(&self) -> std::io::Result<Option<AccessTable>> {
        match self {
            Self::Tokens(tokens) => {
                let table = AccessTable::default();
                table.replace(tokens, &Default::default()).map(|()| Some(table))
            }
            Self::Table(table) => Ok(Some(table.clone())),
            Self::Open => Ok(None),
        }
    }
}

impl Default for Access {
    fn default() -> Self {
        Self::Tokens(Vec::new())
    }
}

/// Bounds on HTTP clients. Passing one gives an error that names it.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct HttpLimits {
    /// The size of one request's body. `None` is the gateway's `message_bytes`.
    pub body_bytes: Option<usize>,
    /// The bodies and the unread replies of all clients together.
    pub buffered_bytes: usize,
    /// Connections that have sent a token. Half are reserved for the credentials, in equal parts.
    pub connections: usize,
    /// Sessions, on both transports together. Half are reserved in the same way. It also bounds the
    /// people of OIDC who are active at once.
    pub sessions: usize,
    /// How long a session lasts while no connection waits for a reply or listens. A person of OIDC who
    /// is idle for that long is released, with their servers.
    pub session_timeout: Duration,
    /// How long a request's head may take to arrive, and then its body.
    pub read_timeout: Duration,
    /// How long a client may leave a reply unread.
    pub write_timeout: Duration,
    /// How long a stream stays silent before it gets a comment.
    pub keep_alive: Duration,
    /// How long after a stop `/readyz` fails while requests are still served, so that a load
    /// balancer can send new ones elsewhere. The drain follows.
    pub drain_delay: Duration,
    /// How long the requests in flight get after a stop.
    pub drain_timeout: Duration,
}

impl HttpLimits {
    /// The names that [`HttpLimits::set`] knows, which are those of the fields.
    pub const NAMES: &[&str] = &[
        "body_bytes",
        "buffered_bytes",
        "connections",
        "sessions",
        "session_timeout",
        "read_timeout",
        "write_timeout",
        "keep_alive",
        "drain_delay",
        "drain_timeout",
    ];

    /// Sets one limit from text, as `--http-limit` does: a size such as `8MiB`, a count, or a time
    /// such as `30s`. The error says what was expected.
    pub fn set(&mut self, name: &str, value: &str) -> Result<(), String> {
        let saturate = |amount: u64| usize::try_from(amount).unwrap_or(usize::MAX);
        let size = || parse_size(value).map(saturate);
        let count = || parse_count(value).map(|count| saturate(count.into()));
        let time = || parse_duration(value);
        let set = match name {
            "body_bytes" => size().map(|it| self.body_bytes = Some(it)),
            "buffered_bytes" => size().map(|it| self.buffered_bytes = it),
            "connections" => count().map(|it| self.connections = it),
            "sessions" => count().map(|it| self.sessions = it),
            "session_timeout" => time().map(|it| self.session_timeout = it),
            "read_timeout" => time().map(|it| self.read_timeout = it),
            "write_timeout" => time().map(|it| self.write_timeout = it),
            "keep_alive" => time().map(|it| self.keep_alive = it),
            "drain_delay" => parse_age(value).map(|it| self.drain_delay = it),
            "drain_timeout" => time().map(|it| self.drain_timeout = it),
            _ => return Err(format!("expected one of {}", Self::NAMES.join(", "))),
        };
        set.map_err(|error| error.to_string())
    }
}

impl Default for HttpLimits {
    fn default() -> Self {
        Self {
            body_bytes: None,
            buffered_bytes: 512 << 20,
            connections: 2_048,
            sessions: 1_024,
            session_timeout: Duration::from_secs(30 * 60),
            read_timeout: Duration::from_secs(30),
            write_timeout: Duration::from_secs(30),
            keep_alive: Duration::from_secs(15),
            drain_delay: Duration::ZERO,
            drain_timeout: Duration::from_secs(20),
        }
    }
}

#[cfg(test)]
#[test]
fn every_named_limit_can_be_set_and_only_the_delay_to_zero() {
    for name in HttpLimits::NAMES {
        let mut limits = HttpLimits::default();
        assert_eq!(limits.set(name, "0").is_ok(), *name == "drain_delay", "{name}");
        limits.set(name, "7").unwrap();
        assert_ne!(limits, HttpLimits::default(), "{name}");
    }
}

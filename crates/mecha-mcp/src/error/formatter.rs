//! Turns a failure into an error message, in which the server's text is redacted.

use std::collections::VecDeque;
use std::fmt;
use std::sync::{Arc, Mutex, OnceLock};

use mecha_env::{Redactor, inert_line};
use mecha_proto::{Fault, Limit, Object, Unanswered};
use mecha_state::Exit;
use mecha_state::lock;
use secrecy::{ExposeSecret, SecretString};

use super::{HttpError, McpError, McpErrorKind, Remedy, Unlogged};

/// How much of a server's words one error or log line quotes.
const MAX_QUOTED_BYTES: usize = 2 << 10;

/// Why a request failed, before it is formatted.
#[derive(Clone)]
pub(crate) enum Failure {
    Fault(Fault),
    Exited(Exit),
    /// The connection is over, and the server's end is not the cause.
    Closed(&'static str),
    #[cfg_attr(not(feature = "http"), allow(dead_code))]
    Http(HttpError),
}

impl From<Fault> for Failure {
    fn from(fault: Fault) -> Self {
        Self::Fault(fault)
    }
}

/// What was asked of the server.
#[derive(Clone, Copy)]
pub(crate) enum Operation<'a> {
    Initialize,
    /// A start that failed at `server/discover`.
    Discover,
    ToolList,
    Ping,
    Call(&'a str),
    /// A request of this method.
    Other(&'a str),
    Nothing,
}

/// A secret that a server has issued.
#[cfg_attr(not(feature = "http"), allow(dead_code))]
struct Issued {
    secret: SecretString,
    /// Built by the first quote, since most connections make none.
    redactor: OnceLock<Redactor>,
}

/// Formats the errors of one server. All of its text in an error or a log is redacted here.
#[derive(Clone)]
pub(crate) struct ErrorFormatter {
    label: String,
    /// As in `server "notes"`.
    subject: String,
    redactor: Redactor,
    /// The latest secrets that came after the start: tokens and session ids.
    secrets: Arc<Mutex<VecDeque<Issued>>>,
    /// Kept apart, since a cookie may change with every response and would push those out.
    cookies: Arc<Mutex<VecDeque<Issued>>>,
    /// The end of its standard error, once it has ended by itself after a good start.
    last_words: Arc<OnceLock<String>>,
}

impl ErrorFormatter {
    pub(crate) fn new(label: &str, redactor: Redactor) -> Self {
        let label = inert_line(label);
        let subject = format!("server {label:?}");
        Self {
            label,
            subject,
            redactor,
            secrets: Arc::default(),
            cookies: Arc::default(),
            last_words: Arc::default(),
        }
    }

    pub(crate) fn label(&self) -> &str {
        &self.label
    }

    /// Adds this redacted text to each error that the server's end causes.
    pub(crate) fn set_last_words(&self, tail: String) {
        self.last_words.get_or_init(|| tail);
    }

    /// Adds a secret for this formatter and its clones to redact.
    #[cfg(feature = "http")]
    pub(crate) fn add_secret(&self, secret: &str) {
        remember(&self.secrets, secret);
    }

    #[cfg(feature = "http")]
    pub(crate) fn add_cookie(&self, secret: &str) {
        remember(&self.cookies, secret);
    }

    pub(crate) fn redactor(&self) -> &Redactor {
        &self.redactor
    }

    pub(crate) fn quote(&self, words: impl AsRef<[u8]>) -> String {
        self.with_added_secrets(self.redactor.clone()).quote(words, MAX_QUOTED_BYTES)
    }

    pub(crate) fn with_added_secrets(&self, mut redactor: Redactor) -> Redactor {
        for list in [&self.secrets, &self.cookies] {
            for Issued { secret, redactor: own } in lock(list).iter() {
                redactor.merge(own.get_or_init(|| Redactor::of_issued(secret.expose_secret())));
            }
        }
        redactor
    }

    pub(crate) fn error(&self, operation: Operation<'_>, failure: impl Into<Failure>) -> McpError {
        let failure = failure.into();
        let is_start = matches!(operation, Operation::Initialize | Operation::Discover);
        let kind = kind(if is_start { Operation::Initialize } else { operation }, &failure);
        let outcome = match (operation, kind) {
            (_, McpErrorKind::Unreachable) if is_start => "is unreachable".into(),
            (_, McpErrorKind::Unauthorized) if is_start => "refused access".into(),
            // Scripts match the phrase in brackets, whichever revision was tried.
            (Operation::Discover, McpErrorKind::NoInitialize) => {
                "did not answer 'server/discover' (no 'initialize' response)".into()
            }
            (_, McpErrorKind::Start) => "could not be started".into(),
            (_, McpErrorKind::NoInitialize) => "gave no 'initialize' response".into(),
            (_, McpErrorKind::NoToolList) => "gave no 'tools/list' response".into(),
            (Operation::Initialize, _) => "failed at 'initialize'".into(),
            (Operation::Discover, _) => "failed at 'server/discover'".into(),
            (Operation::ToolList, _) => "failed at 'tools/list'".into(),
            (Operation::Other(method), _) => format!("failed at '{}'", inert_line(method)),
            (Operation::Nothing, _) => "is gone".into(),
            (Operation::Ping, _) => "failed at 'ping'".into(),
            (Operation::Call(tool), _) => format!("failed in the call of {:?}", self.quote(tool)),
        };
        let mut message = self.cause(&failure);
        // An authorizer's error names the server itself.
        if !message.starts_with(&self.subject) {
            message = format!("{self} {outcome}: {message}");
        }
        let mut error = McpError::new(kind, message);
        if let (Failure::Exited(_) | Failure::Closed(_), Some(tail)) =
            (&failure, self.last_words.get())
        {
            error = error.with_stderr(tail);
        }
        error.0.remedy = remedy(operation, &failure);
        match failure {
            Failure::Exited(exit) => error.0.exit = Some(exit),
            Failure::Fault(Fault::Input(why)) => {
                (error.0.code, error.0.rpc) =
                    why.rpc().map(|(code, raw)| (code, Unlogged(raw))).unzip()
            }
            Failure::Http(HttpError { status, rpc, .. }) => {
                let object = rpc.as_ref().and_then(|raw| serde_json::from_str::<Object>(raw).ok());
                error.0.code = object.and_then(|object| object.get("code")?.get().parse().ok());
                (error.0.status, error.0.rpc) = (status, rpc.map(Unlogged));
            }
            Failure::Fault(Fault::Rejected { code, raw, .. }) => {
                (error.0.code, error.0.rpc) = (Some(code), Some(Unlogged(raw)))
            }
            _ => {}
        }
        error
    }

    fn cause(&self, failure: &Failure) -> String {
        match failure {
            Failure::Exited(exit) => format!("it ended with {exit}"),
            Failure::Http(failure) => failure.message.clone(),
            Failure::Closed(why) => (*why).to_owned(),
            Failure::Fault(Fault::Timeout(after)) => format!("timed out after {after:?}"),
            Failure::Fault(Fault::WrongId(after)) => {
                format!("timed out after {after:?}; it sent a reply with an id that no request had")
            }
            Failure::Fault(Fault::Ceiling(after)) => {
                format!("timed out at the ceiling of {after:?}, although it reported progress")
            }
            Failure::Fault(Fault::Rejected { code, message, .. }) => {
                format!("it answered with error {code}: {}", self.quote(message))
            }
            Failure::Fault(Fault::Malformed(why)) => format!("a malformed reply with {why}"),
            Failure::Fault(Fault::Unparsable(why)) => {
                format!("a malformed reply that is not one line of JSON: {why}")
            }
            Failure::Fault(Fault::Revision(chosen)) => {
                let [oldest, .., newest] = mecha_proto::revision::WITH_HANDSHAKE;
                let chosen = self.quote(chosen);
                format!("it chose protocol revision {chosen}; {oldest} to {newest} are supported")
            }
            Failure::Fault(Fault::NoRevision(supported)) => {
                let ([.., ours], theirs) =
                    (mecha_proto::revision::STATELESS, self.quote(supported.join(", ")));
                format!("it does not support protocol revision {ours}, only [{theirs}]")
            }
            Failure::Fault(Fault::Input(why)) => why.to_string(),
            Failure::Fault(Fault::Stale) => "its tools keep changing, so nothing was sent".into(),
            Failure::Fault(Fault::Limit(limit)) => limit.to_string(),
        }
    }
}

impl fmt::Display for ErrorFormatter {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.subject)
    }
}

fn remedy(operation: Operation<'_>, failure: &Failure) -> Option<Remedy> {
    use Operation::*;
    let Failure::Fault(fault) = failure else { return None };
    match (operation, fault) {
        (Initialize | Discover | ToolList, Fault::Timeout(_)) => Some(Remedy::StartupTimeout),
        (_, Fault::Timeout(_)) => Some(Remedy::CallTimeout),
        (_, Fault::Ceiling(_) | Fault::Input(Unanswered::Late(_))) => Some(Remedy::CallCeiling),
        (_, Fault::Limit(Limit::Rounds(_) | Limit::Inputs(_) | Limit::Subscriptions(_))) => None,
        (_, Fault::Limit(_)) => Some(Remedy::Limit),
        _ => None,
    }
}

/// Puts `secret` first. The list drops those that were added the longest ago.
#[cfg(feature = "http")]
fn remember(list: &Mutex<VecDeque<Issued>>, secret: &str) {
    const MAX_SECRETS: usize = 48;
    const MAX_BYTES: usize = 1 << 20;
    // A shorter one, such as the session id `abc`, cannot be redacted.
    if secret.len() >= 4 {
        let mut list = lock(list);
        let known = list.iter().position(|known| known.secret.expose_secret() == secret);
        let known = known.and_then(|at| list.remove(at));
        list.push_front(
            known.unwrap_or_else(|| Issued { secret: secret.into(), redactor: OnceLock::new() }),
        );
        let mut bytes = 0;
        let fitting = list.iter().take_while(|known| {
            bytes += known.secret.expose_secret().len();
            bytes <= MAX_BYTES
        });
        let count = fitting.count().clamp(1, MAX_SECRETS);
        list.truncate(count);
    }
}

fn kind(operation: Operation<'_>, failure: &Failure) -> McpErrorKind {
    use Fault::*;
    match (operation, failure) {
        (_, Failure::Http(failure)) => failure.mcp_kind(operation),
        (_, Failure::Fault(Malformed(_) | Unparsable(_) | Revision(_) | NoRevision(_))) => {
            McpErrorKind::Malformed
        }
        (_, Failure::Fault(Input(Unanswered::Late(_)))) => McpErrorKind::Timeout,
        (_, Failure::Fault(Input(why))) if why.rpc().is_some() => McpErrorKind::Rejected,
        (_, Failure::Fault(Input(_))) => McpErrorKind::Other,
        (_, Failure::Fault(Limit(_))) => McpErrorKind::Limit,
        (_, Failure::Fault(Stale)) => McpErrorKind::Stale,
        (Operation::Initialize, Failure::Fault(Timeout(_) | WrongId(_) | Ceiling(_))) => {
            McpErrorKind::NoInitialize
        }
        (Operation::Initialize, _) => McpErrorKind::Start,
        (_, Failure::Fault(Rejected { .. })) => McpErrorKind::Rejected,
        (Operation::ToolList, _) => McpErrorKind::NoToolList,
        (_, Failure::Fault(Timeout(_) | WrongId(_) | Ceiling(_))) => McpErrorKind::Timeout,
        (_, Failure::Exited(_) | Failure::Closed(_)) => McpErrorKind::Closed,
    }
}

#[cfg(all(test, feature = "http"))]
mod tests {
    use super::*;

    #[test]
    fn a_secrets_tables_are_built_once_and_large_secrets_do_not_pile_up() {
        let formatter = ErrorFormatter::new("a", Redactor::default());
        formatter.add_secret("first");
        assert_eq!(formatter.quote("first second"), "[REDACTED] second");
        formatter.add_secret("second");
        formatter.add_secret("first");
        let built = || -> Vec<_> {
            let list = formatter.secrets.lock().unwrap();
            list.iter().map(|it| it.redactor.get().is_some()).collect()
        };
        assert_eq!(built(), [true, false]);
        assert_eq!(formatter.quote("first second"), "[REDACTED] [REDACTED]");
        for letter in 'a'..='z' {
            formatter.add_secret(&letter.to_string().repeat(250 << 10));
        }
        assert_eq!(built().len(), 4);
    }
}

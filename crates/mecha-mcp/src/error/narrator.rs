//! Puts a failure into words, with the server's own redacted.

use std::collections::VecDeque;
use std::fmt;
use std::sync::{Arc, Mutex, PoisonError};

use mecha_env::{Redactor, inert_line};
use mecha_proto::{Fault, Object, Unanswered};
use mecha_state::Exit;
use secrecy::{ExposeSecret, SecretString};

use super::{HttpFailure, McpError, McpErrorKind, Unlogged};

/// How much of a server's words one error or log line quotes.
const QUOTED_BYTES: usize = 2 << 10;

/// Why a request failed, before it is put into words.
#[derive(Clone)]
pub(crate) enum Failure {
    Fault(Fault),
    Exited(Exit),
    /// The connection is over, and the server's end is not the cause.
    Closed(&'static str),
    /// No id could be made.
    Random(String),
    #[cfg_attr(not(feature = "http"), allow(dead_code))]
    Http(HttpFailure),
}

impl From<Fault> for Failure {
    fn from(fault: Fault) -> Self {
        Self::Fault(fault)
    }
}

/// What was asked of the server.
#[derive(Clone, Copy)]
pub(crate) enum Asked<'a> {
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

/// Speaks about one server. Its words reach an error or a log through here only.
#[derive(Clone)]
pub(crate) struct Narrator {
    /// As in `server "notes"`.
    subject: String,
    redactor: Redactor,
    /// The latest secrets that came after the start: tokens and session ids.
    learned: Arc<Mutex<VecDeque<SecretString>>>,
}

impl Narrator {
    pub(crate) fn new(label: &str, redactor: Redactor) -> Self {
        let subject = format!("server {:?}", inert_line(label));
        Self { subject, redactor, learned: Arc::default() }
    }

    /// Keeps one more secret out of what this and its clones quote.
    #[cfg(feature = "http")]
    pub(crate) fn learn(&self, secret: &str) {
        const MOST_LEARNED: usize = 32;
        let mut learned = self.learned.lock().unwrap_or_else(PoisonError::into_inner);
        // A shorter one, such as the session id `abc`, would silence all of the server's words.
        if secret.len() >= 4 && !learned.iter().any(|known| known.expose_secret() == secret) {
            learned.push_front(secret.into());
            learned.truncate(MOST_LEARNED);
        }
    }

    pub(crate) fn redactor(&self) -> &Redactor {
        &self.redactor
    }

    pub(crate) fn quote(&self, words: impl AsRef<[u8]>) -> String {
        self.with_learned(self.redactor.clone()).quote(words, QUOTED_BYTES)
    }

    pub(crate) fn with_learned(&self, mut redactor: Redactor) -> Redactor {
        for secret in self.learned.lock().unwrap_or_else(PoisonError::into_inner).iter() {
            redactor.add(secret.expose_secret());
        }
        redactor
    }

    pub(crate) fn error(&self, asked: Asked<'_>, failure: impl Into<Failure>) -> McpError {
        let failure = failure.into();
        let is_start = matches!(asked, Asked::Initialize | Asked::Discover);
        let kind = kind(if is_start { Asked::Initialize } else { asked }, &failure);
        let outcome = match (asked, kind) {
            (_, McpErrorKind::Unreachable) if is_start => "is unreachable".into(),
            (_, McpErrorKind::Unauthorized) if is_start => "refused access".into(),
            // Scripts know a silent start by the words in brackets, whatever its era.
            (Asked::Discover, McpErrorKind::NoInitialize) => {
                "did not answer 'server/discover' (no 'initialize' response)".into()
            }
            (_, McpErrorKind::Start) => "could not be started".into(),
            (_, McpErrorKind::NoInitialize) => "gave no 'initialize' response".into(),
            (_, McpErrorKind::NoToolList) => "gave no 'tools/list' response".into(),
            (Asked::Initialize, _) => "failed at 'initialize'".into(),
            (Asked::Discover, _) => "failed at 'server/discover'".into(),
            (Asked::ToolList, _) => "failed at 'tools/list'".into(),
            (Asked::Other(method), _) => format!("failed at '{}'", inert_line(method)),
            (Asked::Nothing, _) => "is gone".into(),
            (Asked::Ping, _) => "failed at 'ping'".into(),
            (Asked::Call(_), _) if self.redactor.withholds() => "failed in a call".into(),
            (Asked::Call(tool), _) => format!("failed in the call of {:?}", self.quote(tool)),
        };
        let mut message = self.cause(&failure);
        // An authorizer's error names the server itself.
        if !message.starts_with(&self.subject) {
            message = format!("{self} {outcome}: {message}");
        }
        let mut error = McpError::new(kind, message);
        match failure {
            Failure::Exited(exit) => error.0.exit = Some(exit),
            Failure::Fault(Fault::Input(why)) => {
                (error.0.code, error.0.rpc) =
                    why.rpc().map(|(code, raw)| (code, Unlogged(raw))).unzip()
            }
            Failure::Http(HttpFailure { status, rpc, .. }) => {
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
            Failure::Http(failure) => failure.words.clone(),
            Failure::Closed(why) => (*why).to_owned(),
            Failure::Random(error) => format!("no request id could be made: {error}"),
            Failure::Fault(Fault::Timeout(after)) => format!("timed out after {after:?}"),
            Failure::Fault(Fault::Ceiling(after)) => {
                format!("timed out at the ceiling of {after:?}, although it reported progress")
            }
            Failure::Fault(Fault::Rejected { code, message, .. }) => {
                format!("it answered with error {code}: {}", self.quote(message))
            }
            Failure::Fault(Fault::Malformed(why)) => format!("a malformed reply with {why}"),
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

impl fmt::Display for Narrator {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.subject)
    }
}

fn kind(asked: Asked<'_>, failure: &Failure) -> McpErrorKind {
    use Fault::*;
    match (asked, failure) {
        (_, Failure::Http(failure)) => failure.kind(asked),
        (_, Failure::Random(_)) => McpErrorKind::Other,
        (_, Failure::Fault(Malformed(_) | Revision(_) | NoRevision(_))) => McpErrorKind::Malformed,
        (_, Failure::Fault(Input(Unanswered::Late(_)))) => McpErrorKind::Timeout,
        (_, Failure::Fault(Input(why))) if why.rpc().is_some() => McpErrorKind::Rejected,
        (_, Failure::Fault(Input(_))) => McpErrorKind::Other,
        (_, Failure::Fault(Limit(_))) => McpErrorKind::Limit,
        (_, Failure::Fault(Stale)) => McpErrorKind::Stale,
        (Asked::Initialize, Failure::Fault(Timeout(_) | Ceiling(_))) => McpErrorKind::NoInitialize,
        (Asked::Initialize, _) => McpErrorKind::Start,
        (_, Failure::Fault(Rejected { .. })) => McpErrorKind::Rejected,
        (Asked::ToolList, _) => McpErrorKind::NoToolList,
        (_, Failure::Fault(Timeout(_) | Ceiling(_))) => McpErrorKind::Timeout,
        (_, Failure::Exited(_) | Failure::Closed(_)) => McpErrorKind::Closed,
    }
}

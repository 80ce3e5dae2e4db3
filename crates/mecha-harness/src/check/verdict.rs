//! What a check found.

use std::fmt;
use std::time::Duration;

use mecha::env::inert_line;
use mecha::pin::Drift;
use tokio::time::Instant;

/// How a check ended.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
#[repr(u8)]
pub enum Code {
    /// The server keeps its contract.
    Ok = 0,
    /// Another failure, such as a limit that was passed.
    Failed = 1,
    /// The config or the contract is wrong, or does not fit this server.
    Usage = 2,
    /// It could not be prepared, confined or started, or it refused the handshake.
    NotStarted = 8,
    /// `no 'initialize' response`.
    NoInitialize = 9,
    /// `no 'tools/list' response`.
    NoToolList = 10,
    /// A reply is malformed.
    Malformed = 12,
    /// `wrong server`.
    WrongServer = 13,
    /// `missing expected tool`, or it has none.
    MissingTool = 14,
    /// The tools differ from the contract or the pin.
    Differs = 15,
    /// `upstream drift`: the recorded surface is stale.
    UpstreamDrift = 16,
    /// Authentication is not enforced, or was refused.
    Auth = 17,
    /// The read call failed.
    ReadFailed = 18,
    /// It is worth another try. Every other failure is final.
    Unreachable = 75,
}

impl Code {
    /// The exit code of `mecha-run check`.
    pub fn number(self) -> u8 {
        self as u8
    }

    /// The code of several checks: the first final failure, else any other.
    pub fn of_all(codes: impl IntoIterator<Item = Self>) -> Self {
        let failures = codes.into_iter().filter(|code| *code != Self::Ok);
        failures.min_by_key(|code| *code == Self::Unreachable).unwrap_or(Self::Ok)
    }

    /// `OK`, `REJECTED` or `UNREACHABLE`.
    pub fn word(self) -> &'static str {
        match self {
            Self::Ok => "OK",
            Self::Unreachable => "UNREACHABLE",
            _ => "REJECTED",
        }
    }
}

/// What a step looks at, in the order of a check.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Stage {
    /// The config, the package and the grants. It is a step only if it fails.
    Setup,
    /// The attempt with no credential.
    NoCredential,
    /// The attempt with a wrong credential.
    WrongCredential,
    /// `initialize` or `server/discover`.
    Handshake,
    /// The server's name.
    Identity,
    /// Its tools.
    Tools,
    /// The read call.
    Read,
}

impl fmt::Display for Stage {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(match self {
            Self::Setup => "setup",
            Self::NoCredential => "no-credential",
            Self::WrongCredential => "wrong-credential",
            Self::Handshake => "handshake",
            Self::Identity => "identity",
            Self::Tools => "tools",
            Self::Read => "read",
        })
    }
}

/// One step of a check. The server's words in it are redacted and inert.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Step {
    /// What it looked at.
    pub stage: Stage,
    /// How it ended.
    pub code: Code,
    /// What it found, on one line.
    pub detail: String,
    /// The tools at fault, if that is why it failed.
    pub drift: Drift,
    /// How long it took.
    pub duration: Duration,
}

/// What a check of one server found. It displays as one line that starts with [`Code::word`].
#[derive(Clone, Debug)]
#[non_exhaustive]
#[must_use]
pub struct Verdict {
    /// What the config calls the server.
    pub server: String,
    /// What it calls itself, if it came to that.
    pub name: Option<String>,
    /// The steps that were taken. Only the last can have failed.
    pub steps: Vec<Step>,
}

impl Verdict {
    /// The verdict for an entry of a config file that could not be loaded, for the reason `why`.
    pub fn misconfigured(server: &str, why: &str) -> Self {
        let mut recorder = Recorder::new(server);
        recorder.fail(Stage::Setup, Failure::new(Code::Usage, format!("cannot be checked: {why}")));
        recorder.finish()
    }

    /// How the check ended.
    pub fn code(&self) -> Code {
        self.steps.last().map_or(Code::Failed, |step| step.code)
    }

    /// Whether the server keeps its contract.
    pub fn passed(&self) -> bool {
        self.code() == Code::Ok
    }
}

impl fmt::Display for Verdict {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}: ", self.code().word())?;
        if let Some(failed) = self.steps.last().filter(|step| step.code != Code::Ok) {
            return f.write_str(&failed.detail);
        }
        match self.name.as_ref().filter(|name| **name != self.server) {
            Some(name) => write!(f, "{name} (server {:?})", self.server)?,
            None => f.write_str(&self.server)?,
        }
        let details: Vec<_> = self.steps.iter().map(|step| step.detail.as_str()).collect();
        write!(f, ": {}", details.join("; "))
    }
}

/// Why a step failed.
#[derive(Debug)]
pub(super) struct Failure {
    pub(super) code: Code,
    /// What follows `server "NAME"`, or a sentence that starts so.
    pub(super) message: String,
    pub(super) drift: Drift,
}

impl Failure {
    pub(super) fn new(code: Code, message: impl Into<String>) -> Self {
        Self { code, message: message.into(), drift: Drift::default() }
    }
}

/// Records the steps of a check.
pub(super) struct Recorder {
    pub(super) verdict: Verdict,
    step_began: Instant,
}

impl Recorder {
    pub(super) fn new(server: &str) -> Self {
        let verdict = Verdict { server: inert_line(server), name: None, steps: Vec::new() };
        Self { verdict, step_began: Instant::now() }
    }

    /// Ends a step with what it found. `None` ends the check.
    #[must_use]
    pub(super) fn step(&mut self, stage: Stage, outcome: Result<String, Failure>) -> Option<()> {
        let detail = self.or_fail(stage, outcome)?;
        self.push(stage, Code::Ok, &detail, Drift::default());
        Some(())
    }

    /// Goes on with a step, unless this fails it.
    #[must_use]
    pub(super) fn or_fail<T>(&mut self, stage: Stage, outcome: Result<T, Failure>) -> Option<T> {
        outcome.map_err(|failure| self.fail(stage, failure)).ok()
    }

    pub(super) fn fail(&mut self, stage: Stage, Failure { code, message, drift }: Failure) {
        let subject = format!("server {:?}", self.verdict.server);
        let detail =
            if message.contains(&subject) { message } else { format!("{subject} {message}") };
        self.push(stage, code, &detail.replace("\n help:", "; help:"), drift);
    }

    pub(super) fn finish(self) -> Verdict {
        self.verdict
    }

    fn push(&mut self, stage: Stage, code: Code, detail: &str, drift: Drift) {
        let duration = std::mem::replace(&mut self.step_began, Instant::now()).elapsed();
        self.verdict.steps.push(Step { stage, code, detail: inert_line(detail), drift, duration });
    }
}

//! What a scripted server serves, and when it does what wrong.

use std::time::Duration;

use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

/// A moment in a server's life.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub enum Step {
    /// Before it reads anything. There is no request, so [`Fault::Silence`], [`Fault::Reply`] and
    /// the other faults of a reply do not apply.
    Start,
    /// At `initialize`.
    Initialize,
    /// At `tools/list`.
    List,
    /// At `tools/call` of this tool.
    Call(String),
    /// When its input is closed. As at the start, there is no request.
    End,
}

impl Step {
    /// [`Step::Call`].
    pub fn call(tool: impl Into<String>) -> Self {
        Self::Call(tool.into())
    }
}

/// Something that a server does wrong.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub enum Fault {
    /// It replies only after this long, and serves other requests meanwhile. At the start and the
    /// end it does nothing at all for this long.
    Delay(Duration),
    /// It never replies.
    Silence,
    /// It exits with this code, and no reply.
    Crash(u8),
    /// It first writes this line to standard output.
    Noise(String),
    /// It first writes this line to standard error.
    Log(String),
    /// It replies with this JSON-RPC error code and message.
    Reject(i64, String),
    /// Its reply has only `jsonrpc`, `id` and the members of this object.
    Reply(Value),
    /// It sends its reply twice.
    AnswerTwice,
    /// It replies a step early, to the ids that a counting client would use, and not when asked.
    AnswerAhead,
    /// It lists these tools from the next request on, and says that its list has changed.
    Drift(Vec<Value>),
    /// The same, without a notification.
    DriftQuietly(Vec<Value>),
}

/// What a scripted server does. Without a fault it behaves well, which makes it its own control.
///
/// See the [module](super) for an example.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[must_use]
pub struct Script {
    pub(super) name: String,
    /// Each definition, with the result of a call.
    pub(super) tools: Vec<(Value, Value)>,
    pub(super) rules: Vec<Rule>,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(super) struct Rule {
    pub(super) step: Step,
    pub(super) fault: Fault,
    pub(super) once: bool,
}

impl Script {
    /// A server with no tools. The name is that of its config, and the one that it gives itself.
    pub fn new(name: impl Into<String>) -> Self {
        Self { name: name.into(), tools: Vec::new(), rules: Vec::new() }
    }

    /// Adds a tool that takes any arguments and answers with `text`.
    pub fn tool(self, name: &str, text: &str) -> Self {
        self.raw_tool(json!({"name": name, "inputSchema": {"type": "object"}}), text_result(text))
    }

    /// Adds a tool with exactly this definition and this result, well-formed or not.
    pub fn raw_tool(mut self, definition: Value, result: Value) -> Self {
        self.tools.push((definition, result));
        self
    }

    /// Commits `fault` each time that `step` comes. Faults of one step apply in the order given.
    ///
    /// # Panics
    ///
    /// If `fault` cannot happen at `step`, or is there already.
    #[track_caller]
    pub fn always(self, step: Step, fault: Fault) -> Self {
        self.with(Rule { step, fault, once: false })
    }

    /// The same, the first time only. A server that is started again remembers.
    #[track_caller]
    pub fn once(self, step: Step, fault: Fault) -> Self {
        self.with(Rule { step, fault, once: true })
    }

    #[track_caller]
    fn with(mut self, rule: Rule) -> Self {
        let Rule { step, fault, .. } = &rule;
        let needs_no_request =
            matches!(fault, Fault::Delay(_) | Fault::Crash(_) | Fault::Noise(_) | Fault::Log(_));
        let has_request = !matches!(step, Step::Start | Step::End);
        assert!(
            has_request || needs_no_request,
            "{fault:?} needs a request, and {step:?} has none"
        );
        let is_shaped = !matches!(fault, Fault::Reply(members) if !members.is_object());
        assert!(is_shaped, "Fault::Reply takes an object, such as {{\"result\": 42}}");
        assert!(!self.rules.contains(&rule), "the script has {fault:?} at {step:?} already");
        self.rules.push(rule);
        self
    }
}

pub(super) fn text_result(text: &str) -> Value {
    json!({"content": [{"type": "text", "text": text}]})
}

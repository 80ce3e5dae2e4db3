//! `input_required` results, with which a stateless server asks the client for something.

use std::time::Duration;

use serde_json::json;
use serde_json::value::RawValue;

use crate::{Fault, JsonText, Limit, Object, Request, json};

/// How much one result may ask for.
const MAX_INPUTS: usize = 64;

/// The requests that a server may answer with `input_required`.
const MAY_NEED_INPUT: [&str; 3] = ["tools/call", "prompts/get", "resources/read"];

/// What it may ask for there, and the capability that allows each.
const INPUT_METHODS: [(&str, &str); 3] = [
    ("elicitation/create", "elicitation"),
    ("sampling/createMessage", "sampling"),
    ("roots/list", "roots"),
];

/// An `input_required` result. It has no `Debug`, because its state may be a credential.
#[non_exhaustive]
pub struct InputRequired {
    /// What the server asks for, which may be nothing.
    pub inputs: Vec<Input>,
    /// Its `requestState`, to be given back as it is.
    pub state: Option<Box<RawValue>>,
}

/// One thing that a server asks for.
#[non_exhaustive]
pub struct Input {
    /// The name under which to answer.
    pub key: String,
    /// The method that an older server would have sent.
    pub method: &'static str,
    /// The client capability that allows it.
    pub capability: &'static str,
    /// Its parameters.
    pub params: Option<Box<RawValue>>,
}

/// A result's `resultType`, which is empty if it is not a string.
pub fn result_type(result: &JsonText) -> Option<String> {
    let [kind] = json::outline(result.abridged(), ["resultType"]).members;
    Some(serde_json::from_str(kind?).unwrap_or_default())
}

impl InputRequired {
    /// Reads a stateless server's result for `request`, and gives nothing if that is complete.
    pub fn read(request: &Request, result: &JsonText) -> Result<Option<Self>, Fault> {
        let Some(kind) = result_type(result) else { return Ok(None) };
        match &*kind {
            "complete" => Ok(None),
            "input_required" if MAY_NEED_INPUT.contains(&request.method()) => {
                Self::parse(result.raw()).map(Some)
            }
            "input_required" => Err(Fault::Malformed("'input_required' where none may be")),
            _ => Err(Fault::Malformed("an unknown 'resultType'")),
        }
    }

    /// Reads a result or a task that is known to ask for input.
    pub fn parse(result: &RawValue) -> Result<Self, Fault> {
        let [requests, state] = json::lenient(Some(result), ["inputRequests", "requestState"]);
        if state.is_some_and(|state| !state.get().starts_with('"')) {
            return Err(Fault::Malformed("a 'requestState' that is not a string"));
        }
        let requests = requests.map_or(Some(Object::default()), Object::parse);
        let requests = requests.ok_or(Fault::Malformed("'inputRequests' that are no object"))?;
        if requests.iter().count() > MAX_INPUTS {
            return Err(Limit::Inputs(MAX_INPUTS).into());
        }
        let inputs = requests.iter().map(Input::parse).collect::<Option<Vec<_>>>();
        let inputs = inputs.ok_or(Fault::Malformed("an input request of an unknown method"))?;
        if inputs.is_empty() && state.is_none() {
            return Err(Fault::Malformed("neither 'inputRequests' nor a 'requestState'"));
        }
        Ok(Self { inputs, state: state.map(RawValue::to_owned) })
    }
}

impl Input {
    fn parse((key, request): (&str, &RawValue)) -> Option<Self> {
        let [method, params] = json::members(request.get(), ["method", "params"])?;
        let asked = json::text(method?)?;
        let (method, capability) = INPUT_METHODS.into_iter().find(|(known, _)| *known == asked)?;
        Some(Self { key: key.into(), method, capability, params: params.map(RawValue::to_owned) })
    }
}

/// Why a server did not get the input that it asked for.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum Unanswered {
    /// It needs this capability, which it was not offered.
    #[error("it needs {0}, which this client does not offer; call it from a client that does")]
    NotOffered(&'static str),
    /// The host answered with an error.
    #[error("the client refused its request for '{method}'")]
    Refused {
        /// What it asked for.
        method: &'static str,
        /// The host's error object.
        raw: String,
    },
    /// The host panicked.
    #[error("the client failed while it answered a request for input")]
    HostFailed,
    /// The host did not answer for this long.
    #[error("timed out after {0:?} of waiting for the input that it asked for (call_ceiling)")]
    Late(Duration),
    /// Its tools changed between two rounds. The first may have had an effect.
    #[error("its tools changed while it waited for input, so that was not sent; call it again")]
    ToolsChanged,
}

impl Unanswered {
    /// The code and the whole of the JSON-RPC error that stands for this, if one does.
    pub fn rpc(&self) -> Option<(i64, String)> {
        match self {
            Self::NotOffered(capability) => {
                let code = Fault::MISSING_CAPABILITY;
                let data = json!({"requiredCapabilities": {*capability: {}}});
                let message = format!("The client does not offer {capability}");
                Some((code, json!({"code": code, "message": message, "data": data}).to_string()))
            }
            Self::Refused { raw, .. } => {
                let [code] = json::members(raw, ["code"])?;
                Some((json::scalar(code)?, raw.clone()))
            }
            Self::HostFailed | Self::Late(_) | Self::ToolsChanged => None,
        }
    }
}

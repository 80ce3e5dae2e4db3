//! The headers that a stateless request carries, all of which repeat a part of its body.

use std::collections::HashMap;

use mecha_config::Limits;
use mecha_proto::Object;
use mecha_proto::meta::PROTOCOL_VERSION;
use mecha_proto::mirror::{self, Parameter};
use reqwest::header::{HeaderMap, HeaderName};
use serde_json::value::RawValue;

use crate::remote::endpoint::secret_value;
use crate::remote::message::{INITIALIZE, Outgoing};

#[derive(Default)]
pub(super) struct Mirror {
    /// The revision of the last request, for notifications, which name none.
    revision: Option<String>,
    /// The tools that have marked parameters, as they were last listed.
    tools: HashMap<String, Vec<Parameter>>,
    /// About how much memory that takes.
    bytes: usize,
}

impl Mirror {
    /// The headers of `message`, if it is of the stateless era.
    pub(super) fn headers(&mut self, message: &Outgoing) -> Option<HeaderMap> {
        let Outgoing { id, method, params, .. } = message;
        if id.is_some() {
            let meta = params.get("_meta").filter(|_| method != INITIALIZE);
            self.revision =
                mecha_proto::pick_members(meta, [PROTOCOL_VERSION]).text(PROTOCOL_VERSION);
        }
        let mut headers = HeaderMap::new();
        insert(&mut headers, "mcp-protocol-version", self.revision.as_ref()?);
        insert(&mut headers, "mcp-method", method);
        let Some(name) = mirror::name(method, params) else { return Some(headers) };
        insert(&mut headers, "mcp-name", &name);
        if let Some(parameters) = self.tools.get(&name).filter(|_| method == "tools/call") {
            let arguments = mirror::arguments(parameters, params.get("arguments"));
            for (parameter, argument) in parameters.iter().zip(arguments) {
                if let Some(value) = argument.value() {
                    insert(&mut headers, &parameter.header, &value);
                }
            }
        }
        Some(headers)
    }

    /// Reads a page of tools. The listing reports what is wrong with it.
    pub(super) fn record_tools(&mut self, reply: &Object, limits: &Limits) {
        let result = reply.object("result").unwrap_or_default();
        let listed = result.get("tools").map_or("[]", RawValue::get);
        let tools: Vec<&RawValue> = serde_json::from_str(listed).unwrap_or_default();
        for tool in tools.into_iter().take(limits.tools).filter_map(Object::parse) {
            let Some(name) = tool.text("name") else { continue };
            self.bytes -= self.tools.remove(&name).map_or(0, |earlier| size(&name, &earlier));
            let schema = tool.get("inputSchema").and_then(|raw| raw.get().parse().ok());
            let marked = schema.and_then(|schema| mirror::parameters(&schema).ok());
            let Some(marked) = marked.filter(|marked| !marked.is_empty()) else { continue };
            // Only a server that lists new names without end gets here.
            if self.bytes > limits.message_bytes {
                (self.tools, self.bytes) = Default::default();
            }
            self.bytes += size(&name, &marked);
            self.tools.insert(name, marked);
        }
    }
}

fn size(name: &str, parameters: &[Parameter]) -> usize {
    let texts = parameters.iter().flat_map(|one| one.path.iter().chain([&one.header]));
    name.len() + texts.map(|text| text.len() + size_of::<String>()).sum::<usize>()
}

fn insert(headers: &mut HeaderMap, name: &str, value: &str) {
    let value = secret_value(mirror::encode(value).as_bytes());
    headers.extend(HeaderName::try_from(name).ok().zip(value));
}

#[cfg(test)]
#[test]
fn a_call_is_mirrored_however_many_members_its_objects_have() {
    use serde_json::{Value, json};

    let crowded = |mut object: Value| {
        (0..mecha_proto::MAX_MEMBERS).for_each(|number| object[number.to_string()] = json!(0));
        object
    };
    let schema = json!({"properties": {"a": {"type": "string", "x-mcp-header": "A"}}});
    let tools = [("t".to_owned(), mirror::parameters(&schema).unwrap())].into();
    let params = crowded(json!({
        "name": "t",
        "arguments": crowded(json!({"a": "value"})),
        "_meta": crowded(json!({PROTOCOL_VERSION: "2026-07-28"})),
    }));
    let id = mecha_proto::RequestId::fresh();
    let call = json!({"id": id, "method": "tools/call", "params": params});
    let mut mirror = Mirror { tools, ..Mirror::default() };
    let headers = mirror.headers(&Outgoing::new(call.to_string())).unwrap();
    let names = ["mcp-protocol-version", "mcp-name", "mcp-param-a"];
    assert_eq!(names.map(|name| headers[name].to_str().unwrap()), ["2026-07-28", "t", "value"]);
}

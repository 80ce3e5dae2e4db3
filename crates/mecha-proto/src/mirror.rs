//! The parts of a stateless request that are mirrored into HTTP headers, for both sides.

use std::borrow::Cow;
use std::collections::BTreeMap;

use base64::Engine as _;
use base64::engine::general_purpose::STANDARD;
use serde_json::Value;
use serde_json::value::RawValue;

use crate::{Object, json};

const ANNOTATION: &str = "x-mcp-header";
const OPEN: &str = "=?base64?";
const CLOSE: &str = "?=";

/// No server takes more headers than this.
const MAX_PARAMETERS: usize = 256;

/// Of a header's name and its path together. Each parameter has a copy of the names above it.
const MAX_NAME_BYTES: usize = 1 << 10;

/// A value as a header carries it: as it is where that is safe, else in Base64.
pub fn encode(value: &str) -> Cow<'_, str> {
    let plain = value.bytes().all(|byte| matches!(byte, b' '..=b'~'))
        && value.trim_ascii() == value
        && !(value.starts_with(OPEN) && value.ends_with(CLOSE));
    if plain { value.into() } else { format!("{OPEN}{}{CLOSE}", STANDARD.encode(value)).into() }
}

/// The value that a header carries, unless its Base64 or UTF-8 is broken.
pub fn decode(header: &str) -> Option<Cow<'_, str>> {
    match header.strip_prefix(OPEN).and_then(|rest| rest.strip_suffix(CLOSE)) {
        Some(encoded) => String::from_utf8(STANDARD.decode(encoded).ok()?).ok().map(Cow::Owned),
        None => Some(header.into()),
    }
}

/// What `Mcp-Name` mirrors, if this method has that header.
pub fn name(method: &str, params: &Object) -> Option<String> {
    match method {
        "tools/call" | "prompts/get" => params.text("name"),
        "resources/read" => params.text("uri"),
        "tasks/get" | "tasks/update" | "tasks/cancel" => params.text("taskId"),
        _ => None,
    }
}

/// A tool's parameter that `x-mcp-header` marks.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Parameter {
    /// The whole name of its header, in lower case.
    pub header: String,
    /// The names that lead to it in the arguments.
    pub path: Vec<String>,
}

/// What a call's arguments hold for a [`Parameter`].
#[derive(Clone, Copy, Default)]
pub struct Argument<'a> {
    raw: Option<&'a RawValue>,
    /// Whether a name on the way to it comes twice, so that a server may read another value.
    pub is_ambiguous: bool,
}

impl std::fmt::Debug for Argument<'_> {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("Argument").finish_non_exhaustive()
    }
}

impl Argument<'_> {
    /// Whether it is there and is a number.
    pub fn is_number(&self) -> bool {
        json::scalar::<f64>(self.raw).is_some()
    }

    /// Its value, not yet [encoded](encode), if it is there and is a string, number or boolean.
    pub fn value(&self) -> Option<String> {
        let raw = self.raw?;
        let text = raw.get();
        match text.as_bytes().first()? {
            b'"' => json::string(Some(raw)),
            b'{' | b'[' | b'n' => None,
            b't' | b'f' => Some(text.into()),
            // JSON Schema counts `42.0` and `4.2e1` as integers.
            _ if text.contains(['.', 'e', 'E']) => text.parse::<f64>().ok().map(|n| n.to_string()),
            _ => Some(text.into()),
        }
    }
}

/// The argument for each of `parameters`, in their order. A server chooses how many those are, so
/// each object on the way is scanned once for all of them.
pub fn arguments<'a>(parameters: &[Parameter], raw: Option<&'a RawValue>) -> Vec<Argument<'a>> {
    let mut found = vec![Argument::default(); parameters.len()];
    let paths = parameters.iter().map(|parameter| &parameter.path[..]).enumerate().collect();
    descend(Argument { raw, is_ambiguous: false }, paths, &mut found);
    found
}

/// What is left of some parameters' paths, each with its parameter's index.
type Paths<'p> = Vec<(usize, &'p [String])>;

fn descend<'a>(here: Argument<'a>, paths: Paths<'_>, found: &mut [Argument<'a>]) {
    let mut below: BTreeMap<&str, (Argument<'a>, Paths<'_>)> = BTreeMap::new();
    for (index, path) in paths {
        match path.split_first() {
            Some((name, rest)) => below.entry(name).or_default().1.push((index, rest)),
            None => found[index] = here,
        }
    }
    if let Some(object) = here.raw.filter(|_| !below.is_empty()) {
        json::each_member(object, |name, value| {
            if let Some((member, _)) = below.get_mut(name) {
                member.is_ambiguous = member.raw.replace(value).is_some();
            }
        });
    }
    for (mut member, paths) in below.into_values() {
        member.is_ambiguous |= here.is_ambiguous;
        descend(member, paths, found);
    }
}

/// Why an `x-mcp-header` makes its tool invalid.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
#[error("an x-mcp-header {0}")]
pub struct InvalidHeader(&'static str);

/// The marked parameters of a tool's input schema.
pub fn parameters(schema: &Value) -> Result<Vec<Parameter>, InvalidHeader> {
    let mut found = Vec::new();
    walk(schema, Some(&mut Vec::new()), &mut found)?;
    Ok(found)
}

/// There is a `path` only while nothing but `properties` has led here.
fn walk<'a>(
    schema: &'a Value,
    mut path: Option<&mut Vec<&'a str>>,
    found: &mut Vec<Parameter>,
) -> Result<(), InvalidHeader> {
    if let Value::Array(schemas) = schema {
        return schemas.iter().try_for_each(|schema| walk(schema, None, found));
    }
    for (keyword, value) in schema.as_object().into_iter().flatten() {
        let mut members = value.as_object().into_iter().flatten();
        match keyword.as_str() {
            ANNOTATION => mark(schema, path.as_deref().map(Vec::as_slice), found)?,
            "properties" => members.try_for_each(|(name, property)| {
                let Some(path) = path.as_deref_mut() else { return walk(property, None, found) };
                path.push(name);
                let outcome = walk(property, Some(path), found);
                path.pop();
                outcome
            })?,
            "$defs" | "definitions" | "patternProperties" | "dependentSchemas" | "dependencies" => {
                members.try_for_each(|(_, schema)| walk(schema, None, found))?
            }
            "const" | "default" | "enum" | "examples" | "dependentRequired" => {}
            _ => walk(value, None, found)?,
        }
    }
    Ok(())
}

fn mark(
    schema: &Value,
    path: Option<&[&str]>,
    found: &mut Vec<Parameter>,
) -> Result<(), InvalidHeader> {
    let path = path.filter(|path| !path.is_empty());
    let path =
        path.ok_or(InvalidHeader("is not on a property that `properties` alone leads to"))?;
    let name = schema[ANNOTATION].as_str().filter(|name| is_token(name));
    let name = name.ok_or(InvalidHeader("is not a header's name"))?;
    if !is_primitive(&schema["type"]) {
        return Err(InvalidHeader("is not on a string, an integer or a boolean"));
    }
    if name.len() + path.iter().map(|name| name.len()).sum::<usize>() > MAX_NAME_BYTES {
        return Err(InvalidHeader("has more than 1 KiB of names in it and on the way to it"));
    }
    let header = format!("mcp-param-{}", name.to_ascii_lowercase());
    if found.iter().any(|other| other.header == header) {
        return Err(InvalidHeader("is used twice"));
    }
    if found.len() == MAX_PARAMETERS {
        return Err(InvalidHeader("is on more than 256 parameters"));
    }
    found.push(Parameter { header, path: path.iter().map(ToString::to_string).collect() });
    Ok(())
}

fn is_token(name: &str) -> bool {
    let legal = |byte: u8| byte.is_ascii_alphanumeric() || b"!#$%&'*+-.^_`|~".contains(&byte);
    !name.is_empty() && name.bytes().all(legal)
}

/// A parameter may also be null, for which no header is sent.
fn is_primitive(kind: &Value) -> bool {
    let kinds = kind.as_array().map_or(std::slice::from_ref(kind), Vec::as_slice);
    let mut kinds = kinds.iter().filter(|kind| *kind != "null").peekable();
    kinds.peek().is_some()
        && kinds.all(|kind| matches!(kind.as_str(), Some("string" | "integer" | "boolean")))
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;
    use serde_json::json;

    use super::*;

    #[test]
    fn values_are_encoded_as_the_specification_shows() {
        for (value, header) in [
            ("us west1", "us west1"),
            ("Hello, 世界", "=?base64?SGVsbG8sIOS4lueVjA==?="),
            (" padded ", "=?base64?IHBhZGRlZCA=?="),
            ("line1\nline2", "=?base64?bGluZTEKbGluZTI=?="),
            ("=?base64?literal?=", "=?base64?PT9iYXNlNjQ/bGl0ZXJhbD89?="),
        ] {
            assert_eq!(encode(value), header);
        }
        assert_eq!(decode("=?base64?!?="), None);
    }

    #[test]
    fn a_parameter_is_read_at_its_own_path() {
        let marked = json!({"type": ["integer", "null"], ANNOTATION: "Deep"});
        let schema = json!({"properties": {
            "a": {"properties": {"b": marked}, "default": {ANNOTATION: "data"}},
            ANNOTATION: {"type": "string"},
        }});
        let marked = parameters(&schema).unwrap();
        assert_eq!((marked.len(), &*marked[0].header), (1, "mcp-param-deep"));
        let value = |text| arguments(&marked, Some(&json::raw(text)))[0].value();
        assert_eq!(value(r#"{"b": 1, "a": {"b": 4.2e1}}"#).as_deref(), Some("42"));
        assert_eq!(value(r#"{"a": {"b": false}}"#).as_deref(), Some("false"));
        assert_eq!([value(r#"{"a": {"b": null}}"#), value(r#"{"b": 1}"#)], [None, None]);
        let is_ambiguous = |text| arguments(&marked, Some(&json::raw(text)))[0].is_ambiguous;
        assert!(is_ambiguous(r#"{"a": {"b": 1}, "\u0061": null}"#));
        assert!(is_ambiguous(r#"{"a": {"b": 1, "b": 2}}"#));
        assert!(!is_ambiguous(r#"{"b": 1, "b": 2, "a": {"b": 1}}"#));
    }

    #[test]
    fn parameters_that_share_a_way_each_get_their_own_argument() {
        let marked = ["a.x", "b", "a.y", "a", "a.z", "b.x", "c.x"].map(|path| Parameter {
            header: String::new(),
            path: path.split('.').map(String::from).collect(),
        });
        let raw = json::raw(r#"{"a": {"y": 1, "x": "s", "y": 2}, "b": true, "x": 3}"#);
        let found = arguments(&marked, Some(&raw));
        let values: Vec<_> = found.iter().map(|it| it.value().unwrap_or_default()).collect();
        assert_eq!(values, ["s", "true", "2", "", "", "", ""]);
        for (index, argument) in found.iter().enumerate() {
            assert_eq!([argument.is_ambiguous, argument.is_number()], [index == 2; 2]);
        }
    }

    #[test]
    fn a_mark_against_the_rules_makes_the_schema_invalid() {
        let on = |kind: &str, name: &str| json!({"type": kind, ANNOTATION: name});
        let good = json!({"properties": {"a": on("string", "A")}});
        assert!(parameters(&good).is_ok());
        let many: serde_json::Map<_, _> =
            (0..257).map(|n| (n.to_string(), on("string", &n.to_string()))).collect();
        for bad in [
            on("string", "Root"),
            json!({"properties": {"a": on("string", "")}}),
            json!({"properties": {"a": on("string", "A\r\nB")}}),
            json!({"properties": {"a": on("number", "A")}}),
            json!({"properties": {"a": on("null", "A")}}),
            json!({"properties": {"a": on("string", "A"), "b": on("string", "a")}}),
            json!({"properties": {"a": {"items": on("string", "A")}}}),
            json!({"properties": many}),
            json!({"properties": {"x".repeat(1 << 16): good}}),
            json!({"properties": {"a": on("string", &"x".repeat(1 << 16))}}),
            json!({"anyOf": [good]}),
            json!({"$defs": {"default": good}}),
        ] {
            assert!(parameters(&bad).is_err(), "{bad}");
        }
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..Default::default() })]

        #[test]
        fn any_value_travels_safely_and_comes_back(value in r"(=\?base64\?)?(?s:.){0,8}(\?=)?") {
            let header = encode(&value);
            prop_assert!(header.bytes().all(|byte| matches!(byte, b' '..=b'~')));
            prop_assert_eq!(decode(header.trim()), Some(value.as_str().into()));
        }
    }
}

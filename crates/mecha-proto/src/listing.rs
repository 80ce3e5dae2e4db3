//! Reads a tool listing, page by page.

use std::collections::HashSet;
use std::sync::OnceLock;
use std::time::Duration;

use mecha_config::Limits;
use serde_json::value::RawValue;
use serde_json::{Value, json};

use crate::{Cursors, Fault, Limit, Request, json, mirror};

/// What a tool says of its own effects. A hint that is not a boolean reads as the cautious value.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Hints {
    /// `readOnlyHint`.
    pub read_only: Option<bool>,
    /// `destructiveHint`.
    pub destructive: Option<bool>,
    /// `openWorldHint`.
    pub open_world: Option<bool>,
}

/// One well-formed tool.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct ToolDefinition {
    /// The server's name for it.
    pub name: String,
    /// Its description, which may be empty.
    pub description: String,
    /// Its annotations.
    pub hints: Hints,
    /// All of it, as the server sent it.
    pub raw: Box<RawValue>,
    /// Made on first use: a tree takes ten times the memory of its text, and a gateway needs none.
    input_schema: OnceLock<Value>,
}

impl ToolDefinition {
    /// Reads one tool of a listing, if it is well formed.
    pub fn parse(raw: &RawValue, limits: &Limits) -> Option<Self> {
        definition(raw, limits.json_depth).ok()
    }

    /// The schema of its arguments; any object, if it gave none.
    pub fn input_schema(&self) -> &Value {
        self.input_schema.get_or_init(|| self.read_schema())
    }

    /// Its depth was checked when the tool was read.
    fn read_schema(&self) -> Value {
        let [schema] = json::lenient(Some(&self.raw), ["inputSchema"]);
        let schema = schema.and_then(|schema| json::tree(schema, usize::MAX).ok()?);
        schema.unwrap_or_else(|| json!({"type": "object"}))
    }
}

/// A listed tool that cannot be used.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct DroppedTool {
    /// The server's name for it, or nothing.
    pub name: String,
    /// What is wrong with it.
    pub reason: String,
}

/// A listing under way: send [`next_request`](Self::next_request) and [`accept`](Self::accept) its
/// result until there is no further request.
pub struct Listing {
    limits: Limits,
    next: Option<Request>,
    cursors: Cursors,
    names: HashSet<String>,
    tools: Vec<ToolDefinition>,
    dropped: Vec<DroppedTool>,
    ttl: Duration,
}

impl Listing {
    /// Starts at the first page.
    pub fn new(limits: &Limits) -> Self {
        Self {
            limits: limits.clone(),
            next: Some(Request::list_tools(None)),
            cursors: Cursors::default(),
            names: HashSet::new(),
            tools: Vec::new(),
            dropped: Vec::new(),
            ttl: Duration::MAX,
        }
    }

    /// The request for the next page, if there is one.
    pub fn next_request(&mut self) -> Option<Request> {
        self.next.take()
    }

    /// Takes the result of the last request.
    pub fn accept(&mut self, page: &RawValue) -> Result<(), Fault> {
        let [tools, cursor, ttl] = json::lenient(Some(page), ["tools", "nextCursor", "ttlMs"]);
        self.ttl = self.ttl.min(Duration::from_millis(json::scalar(ttl).unwrap_or(0)));
        let mut outcome = Ok(());
        let array = tools.and_then(|tools| json::each(tools, |tool| outcome = self.add(tool)));
        array.ok_or(Fault::Malformed("no 'tools' array"))?;
        outcome?;
        let next = self.cursors.follow(cursor, self.limits.pages)?;
        self.next = next.map(|cursor| Request::list_tools(Some(cursor)));
        Ok(())
    }

    /// Whether the list is whole if the server refuses the last request.
    pub fn may_have_ended(&self) -> bool {
        self.cursors.may_have_ended()
    }

    /// How long a stateless server says it is valid: the shortest `ttlMs` of its pages.
    pub fn ttl(&self) -> Duration {
        self.ttl
    }

    /// Leaves out the tools with an invalid `x-mcp-header`, as a stateless client on HTTP must.
    pub fn drop_unmirrorable(&mut self) {
        self.tools.retain(|tool| {
            let Err(invalid) = mirror::parameters(&tool.read_schema()) else { return true };
            self.dropped.push(DroppedTool { name: tool.name.clone(), reason: invalid.to_string() });
            false
        });
    }

    /// The tools in the server's order, and those that were left out.
    pub fn finish(self) -> (Vec<ToolDefinition>, Vec<DroppedTool>) {
        (self.tools, self.dropped)
    }

    fn add(&mut self, raw: &RawValue) -> Result<(), Limit> {
        if self.may_have_ended() && self.is_known(raw) {
            return Ok(());
        }
        if self.tools.len() + self.dropped.len() >= self.limits.tools {
            return Err(Limit::Tools(self.limits.tools));
        }
        match definition(raw, self.limits.json_depth) {
            Ok(tool) if self.names.insert(tool.name.clone()) => self.tools.push(tool),
            Ok(ToolDefinition { name, .. }) => {
                self.dropped.push(DroppedTool { name, reason: "it is listed twice".into() });
            }
            Err(dropped) => self.dropped.push(dropped),
        }
        Ok(())
    }

    fn is_known(&self, raw: &RawValue) -> bool {
        let name = json::string(json::lenient(Some(raw), ["name"])[0]).unwrap_or_default();
        self.names.contains(&name)
    }
}

fn definition(raw: &RawValue, depth: usize) -> Result<ToolDefinition, DroppedTool> {
    let [name, description, schema, annotations] =
        json::lenient(Some(raw), ["name", "description", "inputSchema", "annotations"]);
    let name = json::string(name).unwrap_or_default();
    let dropped = |reason: &str| DroppedTool { name: name.clone(), reason: reason.into() };
    if name.is_empty() {
        return Err(dropped("it has no name"));
    }
    let description = description.map_or(Some(String::new()), |raw| json::string(Some(raw)));
    let description = description.ok_or_else(|| dropped("its description is not a string"))?;
    match schema.map(|schema| json::tree(schema, depth)) {
        None | Some(Ok(Some(Value::Object(_)))) => {}
        Some(Ok(_)) => return Err(dropped("its inputSchema is not a readable object")),
        Some(Err(limit)) => return Err(dropped(&limit.to_string())),
    }
    let (hints, input_schema) = (hints(annotations), OnceLock::new());
    Ok(ToolDefinition { name, description, input_schema, hints, raw: raw.to_owned() })
}

fn hints(annotations: Option<&RawValue>) -> Hints {
    let [read_only, destructive, open_world] =
        json::lenient(annotations, ["readOnlyHint", "destructiveHint", "openWorldHint"]);
    Hints {
        read_only: read_only.map(|hint| hint.get() == "true"),
        destructive: destructive.map(|hint| hint.get() != "false"),
        open_world: open_world.map(|hint| hint.get() != "false"),
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::json::raw;

    #[test]
    fn a_hint_that_is_not_a_boolean_reads_as_the_cautious_value() {
        let odd = raw(r#"{"readOnlyHint": "true", "destructiveHint": 0, "openWorldHint": null}"#);
        let cautious = Hints { read_only: Some(false), destructive: Some(true), open_world: None };
        assert_eq!(hints(Some(&odd)), cautious);
    }

    #[test]
    fn only_a_tool_with_an_invalid_header_is_unmirrorable() {
        let tool = |name: &str| {
            let properties = json!({"p": {"type": "string", "x-mcp-header": name}});
            json!({"name": name, "inputSchema": {"type": "object", "properties": properties}})
        };
        let mut listing = Listing::new(&Limits::default());
        listing.accept(&raw(&json!({"tools": [tool("a b"), tool("ab")]}).to_string())).unwrap();
        listing.drop_unmirrorable();
        let (tools, dropped) = listing.finish();
        assert_eq!((tools.len(), &*tools[0].name, &*dropped[0].name), (1, "ab", "a b"));
    }

    #[test]
    fn a_page_needs_an_array_of_tools_and_a_cursor_that_is_a_string() {
        let accept = |page| Listing::new(&Limits::default()).accept(&raw(page));
        assert_eq!(accept(r#"{"tools": [], "nextCursor": null}"#), Ok(()));
        for page in ["{}", r#"{"tools": {}}"#, r#"{"tools": [], "nextCursor": 2}"#] {
            assert!(matches!(accept(page), Err(Fault::Malformed(_))), "{page}");
        }
    }
}

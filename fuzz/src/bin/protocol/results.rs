//! Every reader of a result, against the tree that serde_json makes of it.

use mecha_config::Limits;
use mecha_proto::{
    CallResult, Fault, InputRequired, JsonText, Limit, Listing, Object, Request, mirror,
};
use serde_json::Value;
use serde_json::value::RawValue;

const DEPTH: usize = 5;
const TOOLS: usize = 3;

pub fn check(result: &JsonText) {
    let text = result.get();
    let raw: &RawValue = serde_json::from_str(text).unwrap();
    assert_eq!(result.clone().between("<", ">"), format!("<{text}>"));
    assert_eq!(result.clone().into_raw().get(), text);

    // There is no tree for `1e999` or half a surrogate pair, and the readers must still not panic.
    let tree = serde_json::from_str::<Value>(text).ok();
    let call = CallResult::parse(result.clone(), DEPTH);
    call.iter().for_each(|call| drop((call.text(), call.blocks())));
    let info = mecha_proto::parse_server_info(raw.to_owned());
    let input = InputRequired::read(&Request::other("tools/call", Object::default()), result);
    listing(raw, tree.as_ref());

    let Some(tree) = tree else { return };
    match call {
        Ok(call) => {
            assert!(depth(&tree) <= DEPTH);
            let flag = &tree["isError"];
            let is_false = flag.is_null() || *flag == false || *flag == 0;
            // An escape in the word makes it an error.
            assert!(call.is_error() != is_false || *flag == "false");
            assert_eq!(call.blocks().len(), tree["content"].as_array().map_or(0, Vec::len));
            assert_eq!(call.structured().map_or(Value::Null, read), tree["structuredContent"]);
        }
        Err(Fault::Limit(Limit::JsonDepth(_))) => assert!(text.matches(['[', '{']).count() > DEPTH),
        Err(_) => assert!(!tree["content"].is_null() && !tree["content"].is_array()),
    }
    if let Ok(info) = info {
        assert_eq!(info.instructions.as_deref(), tree["instructions"].as_str());
        assert_eq!(info.declares("tools"), !tree["capabilities"]["tools"].is_null());
    }
    let is_complete = tree["resultType"].is_null() || tree["resultType"] == "complete";
    assert_eq!(matches!(input, Ok(None)), is_complete);
    object(raw, tree);
}

fn listing(page: &RawValue, tree: Option<&Value>) {
    let mut listing =
        Listing::new(&Limits { tools: TOOLS, json_depth: DEPTH, ..Limits::default() });
    if listing.accept(page).is_err() {
        return;
    }
    listing.drop_unmirrorable();
    let (tools, dropped) = listing.finish();
    assert!(tools.len() + dropped.len() <= TOOLS);
    let Some(listed) = tree.map(|tree| tree["tools"].as_array().unwrap()) else { return };
    assert_eq!(tools.len() + dropped.len(), listed.len());
    for tool in &tools {
        let tree = read(&tool.raw);
        assert!(listed.contains(&tree) && tree["name"] == tool.name);
        assert_eq!(tools.iter().filter(|other| other.name == tool.name).count(), 1);
        assert_eq!(tool.hints.read_only == Some(true), tree["annotations"]["readOnlyHint"] == true);
        assert!(depth(&tree["inputSchema"]) <= DEPTH);
        let header = mirror::encode(&tool.name);
        assert!(header.bytes().all(|byte| matches!(byte, b' '..=b'~')));
        assert_eq!(mirror::decode(&header).unwrap(), tool.name);
    }
}

/// Setting one member leaves no rival to it, and changes no other.
fn object(raw: &RawValue, mut tree: Value) {
    let mut object = Object::parse(raw).unwrap();
    object.set("name", "ours");
    tree["name"] = "ours".into();
    assert_eq!(read(&object.to_raw()), tree);
    assert_eq!(object.iter().filter(|(name, _)| *name == "name").count(), 1);
}

fn read(raw: &RawValue) -> Value {
    serde_json::from_str(raw.get()).unwrap()
}

fn depth(tree: &Value) -> usize {
    match tree {
        Value::Array(items) => 1 + items.iter().map(depth).max().unwrap_or(0),
        Value::Object(members) => 1 + members.values().map(depth).max().unwrap_or(0),
        _ => 0,
    }
}

//! Where each value of a JSON or TOML text lies.

use std::ops::Range;

use jsonc_parser::common::Ranged;
use jsonc_parser::{CollectOptions, ParseOptions, ast};
use toml::de::{DeTable, DeValue};

pub(super) struct Node {
    pub(super) key: String,
    pub(super) key_start: usize,
    pub(super) span: Range<usize>,
    pub(super) value: Value,
}

pub(super) enum Value {
    Null,
    Text(String),
    List(Vec<Node>),
    Table(Vec<Node>),
    Other,
}

impl Node {
    fn new(span: Range<usize>, value: Value) -> Self {
        Self { key: String::new(), key_start: span.start, span, value }
    }

    pub(super) fn json(text: &str) -> Option<Self> {
        let parsed =
            jsonc_parser::parse_to_ast(text, &CollectOptions::default(), &ParseOptions::default());
        parsed.ok()?.value.map(from_json)
    }

    pub(super) fn toml(text: &str) -> Option<Self> {
        Some(from_toml(0..0, DeValue::Table(DeTable::parse(text).ok()?.into_inner())))
    }

    /// Every field with this key. JSON may repeat one.
    pub(super) fn fields<'a>(&'a self, key: &str) -> Vec<&'a Self> {
        let Value::Table(fields) = &self.value else { return Vec::new() };
        fields.iter().filter(|field| field.key == key).collect()
    }

    /// The field with this key, unless it is repeated: clients differ on which one counts.
    pub(super) fn get(&self, key: &str) -> Option<&Self> {
        <[_; 1]>::try_from(self.fields(key)).ok().map(|[only]| only)
    }

    pub(super) fn text(&self) -> Option<&str> {
        if let Value::Text(text) = &self.value { Some(text) } else { None }
    }
}

/// The parsers bound the depth of this recursion, and of the next.
fn from_json(value: ast::Value<'_>) -> Node {
    let span = value.start()..value.end();
    let field = |field: ast::ObjectProp<'_>| Node {
        key_start: field.range.start,
        key: field.name.into_string(),
        ..from_json(field.value)
    };
    let value = match value {
        ast::Value::NullKeyword(_) => Value::Null,
        ast::Value::StringLit(text) => Value::Text(text.value.into_owned()),
        ast::Value::Array(list) => Value::List(list.elements.into_iter().map(from_json).collect()),
        ast::Value::Object(table) => {
            Value::Table(table.properties.into_iter().map(field).collect())
        }
        _ => Value::Other,
    };
    Node::new(span, value)
}

fn from_toml(span: Range<usize>, value: DeValue<'_>) -> Node {
    let node = |value: toml::Spanned<DeValue<'_>>| from_toml(value.span(), value.into_inner());
    let value = match value {
        DeValue::String(text) => Value::Text(text.into_owned()),
        DeValue::Array(items) => Value::List(items.into_iter().map(node).collect()),
        DeValue::Table(table) => {
            let fields = table.into_iter().map(|(key, value)| Node {
                key_start: key.span().start,
                key: key.into_inner().into_owned(),
                ..node(value)
            });
            Value::Table(fields.collect())
        }
        _ => Value::Other,
    };
    Node::new(span, value)
}

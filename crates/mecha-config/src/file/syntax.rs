//! TOML and JSON text as one kind of tree.
//!
//! The parsers' own `Display` quotes the source, which may hold a secret, so it is never used.

use std::ops::Range;
use std::path::Path;

use jsonc_parser::common::Ranged;
use jsonc_parser::errors::{ParseError, ParseErrorKind};
use jsonc_parser::{CollectOptions, ParseOptions, ast};
use toml::Spanned;
use toml::de::{DeTable, DeValue};

use super::Result;
use super::tree::{Node, Value};
use crate::{ConfigError, ConfigErrorKind};

pub(super) fn is_json(path: &Path, text: &str) -> bool {
    match path.extension().map(|extension| extension.to_ascii_lowercase()) {
        Some(extension) if extension == "toml" => false,
        Some(extension) if extension == "json" || extension == "jsonc" => true,
        // No TOML document starts with a brace or a slash.
        _ => text.trim_start().starts_with(['{', '/']),
    }
}

/// The offsets at which lines end.
struct Lines(Vec<usize>);

impl Lines {
    fn of(text: &str) -> Self {
        Self(text.match_indices('\n').map(|(offset, _)| offset).collect())
    }

    fn at(&self, offset: usize) -> usize {
        self.0.partition_point(|end| *end < offset) + 1
    }

    fn node(&self, span: Range<usize>, value: Value) -> Node {
        Node { key: String::new(), line: self.at(span.start), key_start: span.start, span, value }
    }

    fn field(&self, key: String, key_start: usize, value: Node) -> Node {
        Node { key, line: self.at(key_start), key_start, ..value }
    }
}

pub(super) fn is_invisible_space(c: char) -> bool {
    matches!(c, '\u{200b}' | '\u{feff}') || (c.is_whitespace() && !c.is_ascii())
}

/// Points out lookalike characters, which come with text that was pasted from a web page.
fn with_hint(error: ConfigError, text: &str) -> ConfigError {
    let line = error.line().and_then(|line| text.lines().nth(line - 1)).unwrap_or_default();
    if line.starts_with("```") {
        error.with_help("remove the Markdown fence")
    } else if line.contains(is_invisible_space) {
        error.with_help("this line holds a no-break or invisible space; type a plain one")
    } else if line.contains(['\u{2018}', '\u{2019}', '\u{201c}', '\u{201d}']) {
        error.with_help("this line holds curly quotes; type straight ones")
    } else {
        error
    }
}

pub(super) fn toml(text: &str) -> Result<Node> {
    let lines = Lines::of(text);
    // The parser works in passes, so its first error can be an effect of an earlier mistake.
    let (table, errors) = DeTable::parse_recoverable(text);
    let located = errors.iter().map(|error| (error.span().map(|span| span.start), error));
    if let Some((start, error)) = located.min_by_key(|(start, _)| start.unwrap_or(usize::MAX)) {
        let cause = format!("invalid TOML: {}", error.message());
        return Err(with_hint(ConfigError::invalid(lines.at(start.unwrap_or(0)), cause), text));
    }
    Ok(from_toml(Spanned::new(0..0, DeValue::Table(table.into_inner())), &lines))
}

/// The parser bounds the depth of this recursion.
fn from_toml(value: Spanned<DeValue<'_>>, lines: &Lines) -> Node {
    let span = value.span();
    let value = match value.into_inner() {
        DeValue::String(text) => Value::Text(text.into_owned()),
        DeValue::Integer(integer) => {
            let decimal = i128::from_str_radix(integer.as_str(), integer.radix());
            decimal.map_or(Value::Other("a number this large"), |n| Value::Number(n.to_string()))
        }
        DeValue::Float(float) => Value::Number(float.as_str().to_owned()),
        DeValue::Boolean(flag) => Value::Bool(flag),
        DeValue::Datetime(_) => Value::Other("a date or time"),
        DeValue::Array(items) => {
            Value::List(items.into_iter().map(|it| from_toml(it, lines)).collect())
        }
        DeValue::Table(table) => {
            let mut fields: Vec<_> = table.into_iter().collect();
            fields.sort_by_key(|(key, _)| key.span().start);
            let fields = fields.into_iter().map(|(key, value)| {
                lines.field(key.get_ref().to_string(), key.span().start, from_toml(value, lines))
            });
            Value::Table(fields.collect())
        }
    };
    lines.node(span, value)
}

/// Where the JSON parser gives up by itself.
const MAX_PARSER_DEPTH: usize = 512;

/// JSON with comments and trailing commas, and no other extension: a missing comma may be a lost quote.
const JSONC: ParseOptions = ParseOptions {
    allow_comments: true,
    allow_trailing_commas: true,
    allow_loose_object_property_names: false,
    allow_missing_commas: false,
    allow_single_quoted_strings: false,
    allow_hexadecimal_numbers: false,
    allow_unary_plus_numbers: false,
    allow_bare_decimal_point_numbers: false,
    allow_non_finite_numbers: false,
    allow_extended_string_escapes: false,
};

pub(crate) fn json(text: &str, max_depth: usize) -> Result<Node> {
    let lines = Lines::of(text);
    let parsed = jsonc_parser::parse_to_ast(text, &CollectOptions::default(), &JSONC)
        .map_err(|error| with_hint(json_error(&error, &lines, max_depth), text))?;
    let value = parsed.value.ok_or_else(|| ConfigError::invalid(1, "the file holds no JSON"))?;
    let root = from_json(value, &lines, max_depth).map_err(|line| too_deep(line, max_depth))?;
    Ok(Node { line: 1, ..root })
}

/// A file that a JavaScript program may have written. One that is `known` to be a client's may be
/// empty, or all comments.
pub(super) fn client_json(text: &str, max_depth: usize, known: bool) -> Result<Node> {
    let text = without_lone_surrogates(text);
    let parse = || jsonc_parser::parse_to_ast(&text, &CollectOptions::default(), &JSONC);
    json(&text, max_depth).or_else(|error| {
        let is_empty = known && parse().is_ok_and(|parsed| parsed.value.is_none());
        if is_empty { json("{}", usize::MAX) } else { Err(error) }
    })
}

/// A client that shortens a string of its own can cut an emoji in two. Such a half becomes U+FFFD,
/// as it does when that client hands it to a program.
fn without_lone_surrogates(text: &str) -> String {
    let unit = |text: &str| u16::from_str_radix(text.strip_prefix("\\u")?.get(..4)?, 16).ok();
    let (mut repaired, mut rest) = (String::with_capacity(text.len()), text);
    while let Some(at) = rest.find('\\') {
        let (before, escape) = rest.split_at(at);
        repaired.push_str(before);
        let (length, replacement) = match (unit(escape), escape.get(6..).and_then(unit)) {
            (Some(0xd800..=0xdbff), Some(0xdc00..=0xdfff)) => (12, None),
            (Some(0xd800..=0xdfff), _) => (6, Some("\\ufffd")),
            _ => (if escape.starts_with("\\\\") { 2 } else { 1 }, None),
        };
        repaired.push_str(replacement.unwrap_or(&escape[..length]));
        rest = &escape[length..];
    }
    repaired + rest
}

fn json_error(error: &ParseError, lines: &Lines, max_depth: usize) -> ConfigError {
    let line = lines.at(error.range().start);
    let cause = match error.kind() {
        ParseErrorKind::String(_) => "a string is not closed, or has a bad escape".to_owned(),
        ParseErrorKind::NestingDepthExceeded if max_depth <= MAX_PARSER_DEPTH => {
            return too_deep(line, max_depth);
        }
        ParseErrorKind::NestingDepthExceeded => {
            format!(
                "it nests deeper than {MAX_PARSER_DEPTH}, the most that `json_depth` gives a file"
            )
        }
        kind => kind.to_string().to_lowercase(),
    };
    let cause = format!("invalid JSON at column {}: {cause}", error.column_display());
    ConfigError::invalid(line, cause)
}

fn too_deep(line: usize, max_depth: usize) -> ConfigError {
    let cause = format!("the JSON nests deeper than the `json_depth` limit of {max_depth}");
    ConfigError::new(ConfigErrorKind::Unreadable, cause).on_line(line)
}

/// Fails with the line that lies more than `room` levels down.
fn from_json(value: ast::Value<'_>, lines: &Lines, room: usize) -> Result<Node, usize> {
    let span = value.start()..value.end();
    let below = room.checked_sub(1).ok_or(lines.at(value.start()));
    let value = match value {
        ast::Value::StringLit(text) => Value::Text(text.value.into_owned()),
        ast::Value::NumberLit(number) => Value::Number(number.value.to_owned()),
        ast::Value::BooleanLit(flag) => Value::Bool(flag.value),
        ast::Value::NullKeyword(_) => Value::Null,
        ast::Value::Array(array) => {
            let room = below?;
            let items = array.elements.into_iter().map(|item| from_json(item, lines, room));
            Value::List(items.collect::<Result<_, _>>()?)
        }
        ast::Value::Object(object) => {
            let room = below?;
            let fields = object.properties.into_iter().map(|field| {
                let value = from_json(field.value, lines, room)?;
                Ok(lines.field(field.name.into_string(), field.range.start, value))
            });
            Value::Table(fields.collect::<Result<_, usize>>()?)
        }
    };
    Ok(lines.node(span, value))
}

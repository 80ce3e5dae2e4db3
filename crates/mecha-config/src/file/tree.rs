//! A parsed file, and reading typed values from it. No error made here quotes a value.

use std::collections::BTreeMap;
use std::ops::Range;

use super::{Result, syntax};
use crate::{ConfigError, Json, ValueError};

/// A value of a JSON or TOML text, with its key and its position.
#[derive(Clone)]
pub struct Node {
    /// Empty for the root and for an item of a list.
    pub key: String,
    /// The line of the key, or else of the value.
    pub(super) line: usize,
    /// The offset of the key, or else of the value.
    pub key_start: usize,
    /// The offsets of the value.
    pub span: Range<usize>,
    /// The value.
    pub value: Value,
}

/// What a [`Node`] holds.
#[derive(Clone)]
pub enum Value {
    /// JSON's `null`.
    Null,
    /// `true` or `false`.
    Bool(bool),
    /// As written, so that nothing is rounded.
    Number(String),
    /// A string.
    Text(String),
    /// An array.
    List(Vec<Node>),
    /// In the file's order. JSON may repeat a key.
    Table(Vec<Node>),
    /// A type that no key takes, such as a date, with its description.
    Other(&'static str),
}

impl Node {
    /// The root of a JSON or TOML text, unless it is malformed.
    pub fn root(text: &str, is_json: bool) -> Option<Self> {
        if is_json { syntax::json(text, usize::MAX) } else { syntax::toml(text) }.ok()
    }

    /// A string that is not in the file itself, whose errors name this key and line.
    pub(super) fn text_at(key: &str, line: usize, text: &str) -> Self {
        Self {
            key: key.to_owned(),
            line,
            key_start: 0,
            span: 0..0,
            value: Value::Text(text.to_owned()),
        }
    }

    pub(super) fn is_null(&self) -> bool {
        matches!(self.value, Value::Null)
    }

    /// The key as messages show it. What follows a `=` is left out: it may be a value.
    pub(super) fn name(&self) -> String {
        let shown: String = self.key.chars().take_while(|c| *c != '=').take(64).collect();
        let cut = if shown.len() < self.key.len() { "..." } else { "" };
        format!("`{}{cut}`", shown.escape_debug())
    }

    pub(super) fn invalid(&self, cause: impl std::fmt::Display) -> ConfigError {
        ConfigError::invalid(self.line, format!("{} {cause}", self.name()))
    }

    pub(super) fn wrong_type(&self, wanted: &str) -> ConfigError {
        let found = match self.value {
            Value::Null => "null",
            Value::Bool(_) => "a boolean",
            Value::Number(_) => "a number",
            Value::Text(_) => "a string",
            Value::List(_) => "a list",
            Value::Table(_) => "a table",
            Value::Other(description) => description,
        };
        self.invalid(format_args!("takes {wanted}, not {found}"))
    }

    /// The error for a key that is not among `known`.
    pub(super) fn unknown(&self, known: &[&str]) -> ConfigError {
        let key: String = self.key.chars().take(64).collect::<String>().to_lowercase();
        let scored = known.iter().map(|known| (strsim::jaro_winkler(&key, known), *known));
        let (score, nearest) = scored.max_by(|a, b| a.0.total_cmp(&b.0)).unwrap_or_default();
        let help = match score {
            0.8.. => format!("did you mean `{nearest}`?"),
            _ => format!("the nearest known key is `{nearest}`, among: {}", known.join(", ")),
        };
        ConfigError::invalid(self.line, format!("unknown key {}", self.name())).with_help(help)
    }

    pub(super) fn boolean(&self) -> Result<bool> {
        match self.value {
            Value::Bool(flag) => Ok(flag),
            _ => Err(self.wrong_type("true or false")),
        }
    }

    pub(super) fn text(&self) -> Result<&str> {
        match &self.value {
            Value::Text(text) if text.contains('\0') => Err(self.invalid("holds a NUL character")),
            Value::Text(text) => Ok(text),
            _ => Err(self.wrong_type("a string")),
        }
    }

    pub(super) fn string(&self) -> Result<String> {
        self.text().map(str::to_owned)
    }

    /// A string, or a number or boolean as it was written.
    pub(super) fn scalar(&self) -> Result<String> {
        match &self.value {
            Value::Number(number) => Ok(number.clone()),
            Value::Bool(flag) => Ok(flag.to_string()),
            _ => self.string(),
        }
    }

    pub(super) fn non_empty(&self) -> Result<&str> {
        Some(self.text()?).filter(|text| !text.is_empty()).ok_or_else(|| self.invalid("is empty"))
    }

    /// A string or a number, read as the matching flag would be.
    pub(super) fn parse<T>(&self, parse: impl FnOnce(&str) -> Result<T, ValueError>) -> Result<T> {
        match &self.value {
            Value::Text(text) | Value::Number(text) => {
                parse(text).map_err(|error| self.invalid(format_args!("takes {}", error.0)))
            }
            // No parser takes an empty value, so its error says what it does take.
            _ => Err(self.wrong_type(parse("").err().map_or("a string", |error| error.0))),
        }
    }

    pub(super) fn one_of(&self, choices: &[&str]) -> Result<&str> {
        self.text().ok().filter(|text| choices.contains(text)).ok_or_else(|| {
            self.invalid(format_args!("takes one of \"{}\"", choices.join("\", \"")))
        })
    }

    /// Reads each item of a list. Their errors name the list's key and the item's line.
    pub(super) fn list<T>(&self, mut read: impl FnMut(&Self) -> Result<T>) -> Result<Vec<T>> {
        let Value::List(items) = &self.value else { return Err(self.wrong_type("a list")) };
        let named = |(index, item): (usize, &Self)| Self {
            key: format!("{}[{index}]", self.key),
            ..item.clone()
        };
        items.iter().enumerate().map(named).map(|item| read(&item)).collect()
    }

    /// A table's fields, among which a key may be repeated.
    pub(super) fn fields_with_repeats(&self) -> Result<&[Self]> {
        match &self.value {
            Value::Table(fields) => Ok(fields),
            _ => Err(self.wrong_type("a table")),
        }
    }

    /// A table's fields. A repeated key is an error, since readers differ on which one counts.
    pub(super) fn fields(&self) -> Result<&[Self]> {
        let fields = self.fields_with_repeats()?;
        let mut seen = BTreeMap::new();
        for field in fields {
            if let Some(first) = seen.insert(&field.key, field.line) {
                return Err(field.repeated(first));
            }
        }
        Ok(fields)
    }

    /// The fields of the table under `key`, which may be absent.
    pub(super) fn fields_of(&self, key: &str) -> Result<&[Self]> {
        self.get(key).map_or(Ok(&[]), Self::fields)
    }

    /// A table's fields, without those that are null.
    pub(super) fn present(&self) -> Result<impl Iterator<Item = &Self>> {
        Ok(self.fields()?.iter().filter(|field| !field.is_null()))
    }

    /// A table's fields or a list's items. Any other value has none.
    pub fn children(&self) -> &[Self] {
        match &self.value {
            Value::Table(children) | Value::List(children) => children,
            _ => &[],
        }
    }

    pub(super) fn repeated(&self, first_line: usize) -> ConfigError {
        self.invalid(format_args!("is a duplicate: it is also defined on line {first_line}"))
    }

    /// The first field with this key that is not null, if this is a table.
    pub(super) fn get(&self, key: &str) -> Option<&Self> {
        let Value::Table(fields) = &self.value else { return None };
        fields.iter().find(|field| field.key == key && !field.is_null())
    }

    pub(super) fn first_of(&self, keys: &[&str]) -> Option<&Self> {
        keys.iter().find_map(|key| self.get(key))
    }

    /// The field with this key, unless it is null. It is an error if this key is repeated.
    pub fn only(&self, key: &str) -> Result<Option<&Self>> {
        let mut found = self.children().iter().filter(|field| field.key == key);
        match (found.next(), found.next()) {
            (Some(first), Some(second)) => Err(second.repeated(first.line)),
            (first, _) => Ok(first.filter(|field| !field.is_null())),
        }
    }

    pub(crate) fn to_json(&self) -> Json {
        match &self.value {
            Value::Null | Value::Other(_) => Json::Null,
            Value::Bool(flag) => Json::Flag(*flag),
            Value::Number(number) => Json::Number(number.clone()),
            Value::Text(text) => Json::Text(text.clone()),
            Value::List(items) => Json::List(items.iter().map(Self::to_json).collect()),
            Value::Table(fields) => {
                Json::object(fields.iter().map(|field| (&field.key, field.to_json())))
            }
        }
    }

    /// This field's key, as the name of a variable.
    pub(super) fn key_as_variable(&self) -> Result<String> {
        is_variable(&self.key).then(|| self.key.clone()).ok_or_else(|| {
            self.invalid("cannot name a variable: it is empty, or holds `=` or a NUL character")
        })
    }

    /// This string, as the name of a variable.
    pub(super) fn variable(&self) -> Result<String> {
        let name = Some(self.text()?).filter(|name| is_variable(name) && !name.contains('$'));
        name.map(str::to_owned)
            .ok_or_else(|| self.invalid("takes the name of a variable, with no `=` or `$`"))
    }

    /// The `NAME` of `{ env = "NAME" }`, or `None` if this is no table.
    pub(super) fn host_reference(&self) -> Result<Option<String>> {
        if !matches!(self.value, Value::Table(_)) {
            return Ok(None);
        }
        let fields = self.fields()?;
        if let Some(other) = fields.iter().find(|field| field.key != "env") {
            return Err(other.unknown(&["env"]));
        }
        let name =
            fields.first().ok_or_else(|| self.invalid("needs `env`: a host variable's name"))?;
        name.variable().map(Some)
    }
}

fn is_variable(name: &str) -> bool {
    !name.is_empty() && !name.contains(['=', '\0'])
}

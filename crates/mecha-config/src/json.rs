//! JSON that loses nothing when it is compared or written again.

use std::fmt::{self, Write};

/// A JSON value. Two that differ only in key order, spacing or escapes are equal.
///
/// ```
/// use mecha_config::Json;
///
/// let json = Json::parse(r#"{"b": 100000000000000000000001, "a": "\u0041"}"#);
/// assert_eq!(json, Json::parse(r#"{"a":"A","b":100000000000000000000001}"#));
/// assert_ne!(json, Json::parse(r#"{"a":"A","b":100000000000000000000002}"#));
/// ```
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub enum Json {
    /// `null`.
    #[default]
    Null,
    /// `true` or `false`.
    Flag(bool),
    /// A number as it was written.
    Number(String),
    /// A string.
    Text(String),
    /// An array.
    List(Vec<Json>),
    /// An object, sorted by key. A repeated key stays, since readers differ on which one counts.
    Object(Vec<(String, Json)>),
}

impl Json {
    /// How deeply a value may nest.
    pub const MAX_DEPTH: usize = 128;

    /// Reads `text`, unless it is not JSON or nests deeper than [`MAX_DEPTH`](Self::MAX_DEPTH).
    pub fn parse(text: &str) -> Option<Self> {
        crate::file::syntax::json(text, Self::MAX_DEPTH).ok().map(|root| root.to_json())
    }

    /// An object with these fields, sorted.
    pub fn object<K: Into<String>>(fields: impl IntoIterator<Item = (K, Self)>) -> Self {
        let mut fields: Vec<(String, Self)> =
            fields.into_iter().map(|(key, value)| (key.into(), value)).collect();
        fields.sort_by(|a, b| a.0.cmp(&b.0));
        Self::Object(fields)
    }

    /// An object's fields. Any other value has none.
    pub fn fields(&self) -> &[(String, Self)] {
        match self {
            Self::Object(fields) => fields,
            _ => &[],
        }
    }

    fn write(&self, f: &mut fmt::Formatter<'_>, indent: usize) -> fmt::Result {
        let (brackets, items): (_, Vec<_>) = match self {
            Self::Null => return f.write_str("null"),
            Self::Flag(flag) => return write!(f, "{flag}"),
            Self::Number(number) => return f.write_str(number),
            Self::Text(text) => return quote(f, text),
            Self::List(items) => (['[', ']'], items.iter().map(|item| (None, item)).collect()),
            Self::Object(fields) => {
                (['{', '}'], fields.iter().map(|(key, value)| (Some(key), value)).collect())
            }
        };
        f.write_char(brackets[0])?;
        for (index, (key, value)) in items.iter().enumerate() {
            write!(f, "{}\n{:indent$}  ", if index == 0 { "" } else { "," }, "")?;
            if let Some(key) = key {
                quote(f, key)?;
                f.write_str(": ")?;
            }
            value.write(f, indent + 2)?;
        }
        if !items.is_empty() {
            write!(f, "\n{:indent$}", "")?;
        }
        f.write_char(brackets[1])
    }
}

/// One value to a line, with whatever a reader could not see, or a terminal might obey, escaped.
impl fmt::Display for Json {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.write(f, 0)
    }
}

fn quote(f: &mut fmt::Formatter<'_>, text: &str) -> fmt::Result {
    f.write_char('"')?;
    for c in text.chars() {
        match c {
            '"' | '\\' => write!(f, "\\{c}")?,
            '\n' => f.write_str("\\n")?,
            '\t' => f.write_str("\\t")?,
            _ if is_visible(c) => f.write_char(c)?,
            _ => c.encode_utf16(&mut [0; 2]).iter().try_for_each(|u| write!(f, "\\u{u:04x}"))?,
        }
    }
    f.write_char('"')
}

/// Fixed ranges, so that the text does not change with the compiler's Unicode tables.
fn is_visible(c: char) -> bool {
    matches!(c,
        ' '..='~'
        | '\u{a1}'..='\u{ac}'
        | '\u{ae}'..='\u{2af}' // Latin
        | '\u{386}'..='\u{481}' // Greek and Cyrillic
        | '\u{2010}'..='\u{2027}' // dashes, quotes and bullets
        | '\u{3001}'..='\u{3011}'
        | '\u{3041}'..='\u{30ff}' // kana
        | '\u{4e00}'..='\u{9fff}' // Han
        | '\u{ac00}'..='\u{d7a3}' // Hangul
    )
}

//! Reads the result of a tool call.

mod edit;

use serde_json::json;
use serde_json::value::{RawValue, to_raw_value};

use crate::{Fault, JsonText, Limit, json};

/// One block of a result's content. Fields that are not here are in the raw result.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub enum ContentBlock {
    /// Text.
    #[non_exhaustive]
    Text {
        /// The text.
        text: String,
    },
    /// An image.
    #[non_exhaustive]
    Image {
        /// Its bytes in base64.
        data: String,
        /// Its media type.
        mime_type: String,
    },
    /// Sound.
    #[non_exhaustive]
    Audio {
        /// Its bytes in base64.
        data: String,
        /// Its media type.
        mime_type: String,
    },
    /// A pointer to a resource.
    #[non_exhaustive]
    ResourceLink {
        /// Its address.
        uri: String,
        /// Its name.
        name: Option<String>,
        /// Its media type.
        mime_type: Option<String>,
    },
    /// A resource with its contents.
    #[non_exhaustive]
    Resource {
        /// Its address.
        uri: String,
        /// Its media type.
        mime_type: Option<String>,
        /// Its contents, if they are text.
        text: Option<String>,
        /// Its bytes in base64, if they are not.
        blob: Option<String>,
    },
    /// A block of an unknown type, or without a field that its type requires.
    Other(Box<RawValue>),
}

impl ContentBlock {
    fn parse(raw: &RawValue) -> Self {
        Self::known(raw).unwrap_or_else(|| Self::Other(raw.to_owned()))
    }

    fn known(raw: &RawValue) -> Option<Self> {
        use json::string;
        let names = ["type", "text", "data", "mimeType", "uri", "name", "resource"];
        let [kind, text, data, mime_type, uri, name, resource] = json::members(raw.get(), names)?;
        let mime_type = string(mime_type);
        Some(match &*json::text(kind?)? {
            "text" => Self::Text { text: string(text)? },
            "image" => Self::Image { data: string(data)?, mime_type: mime_type? },
            "audio" => Self::Audio { data: string(data)?, mime_type: mime_type? },
            "resource_link" => {
                Self::ResourceLink { uri: string(uri)?, name: string(name), mime_type }
            }
            "resource" => {
                let [uri, mime_type, text, blob] =
                    json::lenient(resource, ["uri", "mimeType", "text", "blob"]).map(string);
                Self::Resource { uri: uri?, mime_type, text, blob }
            }
            _ => return None,
        })
    }

    /// A placeholder for a block that is not text.
    fn placeholder(self) -> Option<String> {
        match self {
            Self::Image { mime_type, .. } => Some(format!("[image: {mime_type}]")),
            Self::Audio { mime_type, .. } => Some(format!("[audio: {mime_type}]")),
            Self::Resource { text: Some(text), .. } => Some(text),
            Self::Resource { uri, .. } | Self::ResourceLink { uri, .. } => {
                Some(format!("[resource: {uri}]"))
            }
            Self::Text { .. } | Self::Other(_) => None,
        }
    }
}

/// The result of a tool call. It stays as the server sent it, and its parts are read on demand.
#[derive(Clone, Debug)]
pub struct CallResult {
    json: JsonText,
    is_error: bool,
}

impl CallResult {
    /// Checks a result's shape, and that it nests no deeper than `depth`.
    pub fn parse(json: JsonText, depth: usize) -> Result<Self, Fault> {
        let outline = json::outline(json.abridged(), ["content", "isError"]);
        if outline.depth > depth {
            return Err(Limit::JsonDepth(depth).into());
        }
        let [content, is_error] = outline.members;
        if content.is_some_and(|content| !content.starts_with('[')) {
            return Err(Fault::Malformed("a 'content' that is not an array"));
        }
        // The Python SDK reads all three as false.
        let is_error = is_error.is_some_and(|flag| !matches!(flag, "false" | "0" | r#""false""#));
        Ok(Self { is_error, json })
    }

    /// A result of one text block.
    pub fn from_text(text: &str, is_error: bool) -> Self {
        let result = json!({"content": [{"type": "text", "text": text}], "isError": is_error});
        // Writing out a `Value` cannot fail.
        Self { json: to_raw_value(&result).unwrap_or_default().into(), is_error }
    }

    /// Whether the tool reported an error.
    pub fn is_error(&self) -> bool {
        self.is_error
    }

    /// Its text blocks, joined by newlines. Without text, its structured content as JSON. Without
    /// either, the text of its embedded resources and a line such as `[image: image/png]` for each
    /// other block.
    pub fn text(&self) -> String {
        let text = self.join(|block| match block {
            ContentBlock::Text { text } => Some(text),
            _ => None,
        });
        if !text.is_empty() {
            return text;
        }
        let structured = self.structured().map(|json| json.get().to_owned());
        structured.unwrap_or_else(|| self.join(ContentBlock::placeholder))
    }

    /// Every content block, in order.
    pub fn blocks(&self) -> Vec<ContentBlock> {
        let mut blocks = Vec::new();
        self.each_block(|raw| blocks.push(ContentBlock::parse(raw)));
        blocks
    }

    /// Its structured content.
    pub fn structured(&self) -> Option<&RawValue> {
        json::members(self.json.get(), ["structuredContent"])?[0]
    }

    /// The result as the server sent it.
    pub fn json(&self) -> &JsonText {
        &self.json
    }

    /// The same, without a copy.
    pub fn into_json(self) -> JsonText {
        self.json
    }

    fn each_block(&self, visit: impl FnMut(&RawValue)) {
        if let Some([Some(content)]) = json::members(self.json.get(), ["content"]) {
            json::each(content, visit);
        }
    }

    fn join(&self, words: impl Fn(ContentBlock) -> Option<String>) -> String {
        let mut joined: Option<String> = None;
        self.each_block(|raw| match (&mut joined, ContentBlock::known(raw).and_then(&words)) {
            (Some(joined), Some(part)) => joined.extend(["\n", &part]),
            (None, first) => joined = first,
            (Some(_), None) => {}
        });
        joined.unwrap_or_default()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn text(result: &str) -> String {
        CallResult::parse(json::raw(result).into(), 128).unwrap().text()
    }

    #[test]
    fn text_comes_first_then_structured_content_then_stand_ins() {
        let image = r#"{"type":"image","data":"AA==","mimeType":"image/png"}"#;
        let (a, b) = (r#"{"type":"text","text":"a"}"#, r#"{"type":"text","text":"b"}"#);
        let structured = r#""structuredContent":{"n":1}"#;
        assert_eq!(text(&format!(r#"{{"content":[{a},{image},{b}],{structured}}}"#)), "a\nb");
        assert_eq!(text(&format!(r#"{{"content":[{image}],{structured}}}"#)), r#"{"n":1}"#);
        assert_eq!(text(&format!(r#"{{"content":[{image}]}}"#)), "[image: image/png]");
        assert_eq!(text("{}"), "");
    }

    #[test]
    fn content_must_be_an_array() {
        let result = CallResult::parse(json::raw(r#"{"content":"hello"}"#).into(), 128);
        assert!(matches!(result, Err(Fault::Malformed(_))));
    }
}

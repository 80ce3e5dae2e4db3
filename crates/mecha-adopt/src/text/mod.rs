//! Editing a config file in place: every byte outside an edit stays.

mod line;
mod table;
#[cfg(test)]
mod tests;

use std::ops::Range;

use mecha_config::{Encoding, Node};

pub(crate) use self::line::Line;

/// A parsed file.
pub(crate) struct Document {
    encoding: Encoding,
    text: String,
    is_json: bool,
    root: Node,
}

/// Text to put in place of a range.
pub(crate) struct Edit(Range<usize>, String);

impl Document {
    pub(crate) fn parse(bytes: &[u8]) -> Option<Self> {
        let (encoding, text) = Encoding::decode(bytes).ok()?;
        // The parsers know no lone carriage return. Every offset stays as it is.
        let plain = text.replace("\r\n", " \n").replace('\r', "\n");
        let is_json = text.trim_start().starts_with(['{', '/']);
        let root = Node::root(&plain, is_json)?;
        Some(Self { encoding, text, is_json, root })
    }

    /// The command line of the entry that these keys lead to.
    pub(crate) fn line(&self, keys: &[String]) -> Option<Line<'_>> {
        Line::find(self, keys)
    }

    /// The value that these keys lead to.
    pub(crate) fn node(&self, keys: &[impl AsRef<str>]) -> Option<&Node> {
        keys.iter().try_fold(&self.root, |table, key| table.only(key.as_ref()).ok()?)
    }

    /// The file's bytes after `edits`, which must not overlap.
    pub(crate) fn edited(&self, mut edits: Vec<Edit>) -> Option<Vec<u8>> {
        edits.sort_by_key(|Edit(range, _)| range.start);
        let (mut text, mut done) = (String::with_capacity(self.text.len()), 0);
        for Edit(range, replacement) in edits {
            text += self.text.get(done..range.start)?;
            text += &replacement;
            done = range.end;
        }
        text += self.text.get(done..)?;
        Some(self.encoding.encode(&text))
    }

    /// The file after `edits`, if it can still be parsed.
    pub(crate) fn with(&self, edits: Vec<Edit>) -> Option<Self> {
        Self::parse(&self.edited(edits)?)
    }

    pub(crate) fn bytes(&self) -> Vec<u8> {
        self.encoding.encode(&self.text)
    }

    /// Removes an item or a field with its comma, and its line if nothing else is on that.
    fn removal(&self, Range { start, mut end }: Range<usize>) -> Edit {
        let (before, rest) = (self.before(start), &self.text[end..]);
        let after_comma = rest.trim_start().strip_prefix(',');
        end = after_comma.map_or(end, |after| self.text.len() - after.len());
        let after = &self.text[end..self.end_of_line(end)];
        let spaces = after.len() - after.trim_start().len();
        let range = match (before.trim().is_empty(), after.trim().is_empty()) {
            (true, true) => {
                let line = start - before.len();
                line.saturating_sub(self.line_end(start).len())..end + spaces
            }
            (false, _) if after_comma.is_none() => {
                start - before.len() + before.trim_end().trim_end_matches(',').len()..end
            }
            (false, true) => start - before.len() + before.trim_end().len()..end,
            (_, false) => start..end + spaces,
        };
        Edit(range, String::new())
    }

    fn end_of_line(&self, offset: usize) -> usize {
        self.text[offset..].find(['\r', '\n']).map_or(self.text.len(), |at| offset + at)
    }

    pub(crate) fn source(&self, node: &Node) -> &str {
        &self.text[node.span.clone()]
    }

    /// What stands before `offset` on its line.
    fn before(&self, offset: usize) -> &str {
        self.text[..offset].rsplit(['\n', '\r']).next().unwrap_or_default()
    }

    /// The line end before `offset`'s line, else the first in the file.
    fn line_end(&self, offset: usize) -> &'static str {
        let above = &self.text[..offset - self.before(offset).len()];
        let first = self.text.split_inclusive('\n').next().unwrap_or_default();
        let ends = ["\r\n", "\n", "\r"];
        let end_of = |text: &str| ends.into_iter().find(|end| text.ends_with(end));
        end_of(above).or(end_of(first)).unwrap_or("\n")
    }

    /// What to put after a comma so that the next item is laid out as the one at `offset` is.
    fn gap(&self, offset: usize) -> String {
        match self.before(offset) {
            indent if indent.trim().is_empty() => self.line_end(offset).to_owned() + indent,
            _ => " ".to_owned(),
        }
    }
}

/// A string as both JSON and TOML read it.
pub(crate) fn quote(word: &str) -> String {
    serde_json::Value::from(word).to_string().replace('\u{7f}', "\\u007f")
}

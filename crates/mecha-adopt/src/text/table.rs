//! Setting and removing the fields of a TOML file, whether its tables are sections, inline or dotted.

use mecha_config::{Node, Value};

use super::{Document, Edit, quote};

impl Document {
    /// The file with `value`, which is TOML, under these keys.
    pub(crate) fn set(&self, keys: &[String], value: &str) -> Option<Self> {
        if let Some(old) = self.node(keys) {
            return self.with(vec![Edit(old.span.clone(), value.to_owned())]);
        }
        let (table, depth) = self.holder(keys)?;
        let field = format!(
            "{} = {value}",
            Vec::from_iter(keys[depth..].iter().map(|it| key(it))).join(".")
        );
        let insert = |at: usize, text: String| self.with(vec![Edit(at..at, text)]);
        match self.last_field(table) {
            None if self.is_inline(table) => insert(table.span.start + 1, format!(" {field} ")),
            Some(last) if self.is_inline(table) => insert(last.span.end, format!(", {field}")),
            last => {
                let last = last.unwrap_or(table);
                let line = self.before(last.span.start);
                let indent = &line[..line.len() - line.trim_start().len()];
                let line_end = self.line_end(last.span.start);
                insert(self.end_of_line(last.span.end), format!("{line_end}{indent}{field}"))
            }
        }
    }

    /// The file with `item`, which is TOML, at the end of the list under these keys.
    pub(crate) fn append(&self, keys: &[String], item: &str) -> Option<Self> {
        let Some(list) = self.node(keys) else { return self.set(keys, &format!("[{item}]")) };
        let insert = |at: usize, text: String| Edit(at..at, text);
        let Some(last) = list.children().last() else {
            return self.with(vec![insert(list.span.start + 1, item.to_owned())]);
        };
        let (end, gap) = (last.span.end, self.gap(last.span.start));
        let line_end = self.end_of_line(end);
        // A comment stays on the line of the item that it is about.
        self.with(if gap == " " || line_end >= list.span.end {
            vec![insert(end, format!(",{gap}{item}"))]
        } else if self.text[end..line_end].trim_start().starts_with(',') {
            vec![insert(line_end, format!("{gap}{item},"))]
        } else {
            vec![insert(end, ",".to_owned()), insert(line_end, gap + item)]
        })
    }

    /// The file without the field under these keys, or without one item of its list.
    pub(crate) fn without(&self, keys: &[String], item: Option<usize>) -> Option<Self> {
        let field = self.node(keys)?;
        let range = match item {
            Some(at) => field.children().get(at)?.span.clone(),
            None => {
                // Its key may be the last of several dotted ones.
                let dotted = self.before(field.key_start).rsplit([',', '{']).next()?.trim_start();
                field.key_start - dotted.len()..field.span.end
            }
        };
        self.with(vec![self.removal(range)])
    }

    /// The innermost table on the way to `keys` that has braces or a header, and its depth.
    fn holder(&self, keys: &[String]) -> Option<(&Node, usize)> {
        let tables =
            (1..keys.len()).rev().filter_map(|depth| Some((self.node(&keys[..depth])?, depth)));
        tables
            .chain([(&self.root, 0)])
            .find(|(it, depth)| *depth == 0 || self.is_inline(it) || self.is_section(it))
    }

    /// The last field that is written directly in `table`, if only under dotted keys.
    fn last_field<'a>(&self, table: &'a Node) -> Option<&'a Node> {
        let last = |field: &'a Node| match field.value {
            Value::Table(_) if self.is_section(field) => None,
            Value::List(ref items) if items.iter().any(|item| self.is_section(item)) => None,
            Value::Table(_) if !self.is_inline(field) => self.last_field(field),
            _ => Some(field),
        };
        table.children().iter().filter_map(last).max_by_key(|field| field.span.end)
    }

    fn is_inline(&self, table: &Node) -> bool {
        self.source(table).starts_with('{')
    }

    fn is_section(&self, table: &Node) -> bool {
        self.source(table).starts_with('[')
    }
}

fn key(name: &str) -> String {
    let is_bare = name.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"-_".contains(&byte));
    if is_bare && !name.is_empty() { name.to_owned() } else { quote(name) }
}

//! An entry's command line in each client's shape, and putting words before it or taking them away.

use mecha_config::{Node, Value};

use super::{Document, Edit, quote};

/// `command` and `args`, Zed's `command: {path, args}`, or opencode's `command: [...]`.
pub(crate) struct Line<'a> {
    document: &'a Document,
    entry: &'a Node,
    /// The program, unless it is the list's first item.
    program: Option<&'a Node>,
    /// It may be absent or null.
    list: Option<&'a Node>,
    items: &'a [Node],
    /// Whether commas separate the entry's fields, as everywhere but in a TOML section.
    has_commas: bool,
}

impl<'a> Line<'a> {
    pub(super) fn find(document: &'a Document, keys: &[String]) -> Option<Self> {
        // A repeated key is never edited: clients differ on which one counts.
        let field = |table: &'a Node, key: &str| table.only(key).ok().flatten();
        let lists =
            |table: &'a Node| table.children().iter().filter(|it| it.key == "args").collect();
        let (mut entry, mut has_commas) = (&document.root, document.is_json);
        for key in keys {
            entry = field(entry, key)?;
            has_commas |= document.source(entry).starts_with('{');
        }
        let command = field(entry, "command")?;
        let (program, lists) = match command.value {
            Value::List(_) => (None, vec![command]),
            Value::Table(_) => (Some(field(command, "path")?), lists(command)),
            _ => (Some(command), lists(entry)),
        };
        let items = match &lists[..] {
            [] | [Node { value: Value::Null, .. }] => &[][..],
            [Node { value: Value::List(items), .. }] => items,
            _ => return None,
        };
        let Value::Text(_) = program.or(items.first())?.value else { return None };
        Some(Self { document, entry, program, list: lists.first().copied(), items, has_commas })
    }

    /// The program and its arguments, with the client's variables as they are written.
    pub(crate) fn words(&self) -> Vec<&'a str> {
        let word = |node: &'a Node| match &node.value {
            Value::Text(text) => text.as_str(),
            _ => self.document.source(node),
        };
        self.program.into_iter().chain(self.items).map(word).collect()
    }

    pub(crate) fn has_list(&self) -> bool {
        self.list.is_some()
    }

    /// A hunk between two lists of words, each with how many of them may be shown. It has no
    /// context, and none of the server's arguments: either may hold a secret.
    pub(crate) fn diff(&self, name: &str, old: (&[&str], usize), new: (&[&str], usize)) -> String {
        let start = self.program.or(self.list).map_or(0, |node| node.key_start);
        let above = &self.document.text[..start];
        let number = above.matches('\n').count().max(above.matches('\r').count()) + 1;
        let mut hunk = format!("@@ line {number}: {} @@\n", mecha_env::inert_line(name));
        for (sign, (words, shown)) in [('-', old), ('+', new)] {
            hunk.extend(self.render(words, shown).iter().map(|line| format!("{sign}{line}\n")));
        }
        hunk
    }

    /// The keys and values that would hold `words`, with `...` for all but the first `shown`.
    fn render(&self, words: &[&str], shown: usize) -> Vec<String> {
        let mut items: Vec<String> = words.iter().take(shown).map(|word| quote(word)).collect();
        items.extend((words.len() > shown).then(|| "...".to_owned()));
        let mut items = items.into_iter();
        let program =
            self.program.map(|node| self.key(&node.key) + &items.next().unwrap_or_default());
        let key = self.key(self.list.map_or("args", |list| &list.key));
        let items: Vec<String> = items.collect();
        let list = (!items.is_empty()).then(|| format!("{key}[{}]", items.join(", ")));
        program.into_iter().chain(list).collect()
    }

    /// Puts `launcher` and `flags` before the words. Each inner list stays on one line.
    pub(crate) fn wrap(&self, launcher: &str, flags: &[Vec<String>]) -> Vec<Edit> {
        let group = |words: &Vec<String>| {
            words.iter().map(|word| quote(word)).collect::<Vec<_>>().join(", ")
        };
        let mut added: Vec<String> = flags.iter().map(group).collect();
        let mut edits = Vec::new();
        match self.program {
            Some(program) => {
                added.push(self.document.source(program).to_owned());
                edits.push(Edit(program.span.clone(), quote(launcher)));
            }
            None => added.insert(0, quote(launcher)),
        }
        let insert = |at: usize, text: String| Edit(at..at, text);
        let inline = added.join(", ");
        edits.extend(match (self.items.first(), self.list) {
            (Some(first), _) => {
                let comma = format!(",{}", self.document.gap(first.span.start));
                Some(insert(first.span.start, added.join(&comma) + &comma))
            }
            (None, Some(Node { value: Value::Null, span, .. })) => {
                Some(Edit(span.clone(), format!("[{inline}]")))
            }
            (None, Some(list)) => Some(insert(list.span.start + 1, inline)),
            (None, None) => self.program.map(|program| self.add_list(program, "args", &inline)),
        });
        edits
    }

    /// Puts `words` before the one at `place` among all of the line's.
    pub(crate) fn insert(&self, place: usize, words: &[String]) -> Option<Edit> {
        let at = self.item(place)?.span.start;
        let words = Vec::from_iter(words.iter().map(|word| quote(word))).join(", ");
        Some(Edit(at..at, format!("{words},{}", self.document.gap(at))))
    }

    /// Takes the word at `place` away.
    pub(crate) fn remove(&self, place: usize) -> Option<Edit> {
        Some(self.document.removal(self.item(place)?.span.clone()))
    }

    fn item(&self, place: usize) -> Option<&Node> {
        self.items.get(place.checked_sub(usize::from(self.program.is_some()))?)
    }

    /// Adds names to Codex's `env_vars`.
    pub(crate) fn add_env_vars(&self, names: &[&str]) -> Option<Edit> {
        names.first()?;
        let items = names.iter().map(|name| quote(name)).collect::<Vec<_>>().join(", ");
        let Some(list) = self.entry.only("env_vars").ok()? else {
            return Some(self.add_list(self.program?, "env_vars", &items));
        };
        let (at, comma) = (list.span.start + 1, if list.children().is_empty() { "" } else { ", " });
        Some(Edit(at..at, items + comma))
    }

    /// Takes the first `count` words away. With `drop_list`, an `args` that is then empty goes too.
    pub(crate) fn unwrap(&self, count: usize, drop_list: bool) -> Option<Vec<Edit>> {
        let (list, start) = (self.list?, self.items.first()?.span.start);
        let mut edits = Vec::new();
        if let Some(program) = self.program {
            let own = self.items.get(count.checked_sub(1)?)?;
            edits.push(Edit(program.span.clone(), self.document.source(own).to_owned()));
        }
        let removed = match self.items.get(count) {
            Some(kept) => start..kept.span.start,
            None => match self.start_of_added(list).filter(|_| drop_list) {
                Some(start) => start..list.span.end,
                None => {
                    let end = self.items.last()?.span.end;
                    let rest = &self.document.text[end..list.span.end];
                    let comma = rest.find(',').filter(|at| rest[..*at].trim().is_empty());
                    start..end + comma.map_or(0, |at| at + 1)
                }
            },
        };
        edits.push(Edit(removed, String::new()));
        Some(edits)
    }

    fn key(&self, name: &str) -> String {
        if self.document.is_json { format!("\"{name}\": ") } else { format!("{name} = ") }
    }

    fn add_list(&self, program: &Node, key: &str, items: &str) -> Edit {
        let (document, end) = (self.document, program.span.end);
        let field = format!("{}[{items}]", self.key(key));
        if self.has_commas {
            return Edit(end..end, format!(",{}{field}", document.gap(program.key_start)));
        }
        // On a line of its own, after any comment, and under the same dotted keys.
        let end = document.end_of_line(end);
        let (line_end, keys) =
            (document.line_end(program.key_start), document.before(program.key_start));
        Edit(end..end, format!("{line_end}{keys}{field}"))
    }

    /// Where the text that [`Self::add_list`] added starts, if the list is still where it was added.
    fn start_of_added(&self, list: &Node) -> Option<usize> {
        let (document, end) = (self.document, self.program?.span.end);
        if self.has_commas {
            return (document.text.get(end..list.key_start)?.trim() == ",").then_some(end);
        }
        let above = &document.text[..list.key_start - document.before(list.key_start).len()];
        above.strip_suffix(document.line_end(list.key_start)).map(str::len)
    }
}

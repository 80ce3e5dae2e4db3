//! Adds to a result's content, and leaves every other byte as the server wrote it.

use serde_json::json;
use serde_json::value::RawValue;

use super::CallResult;
use crate::json;
use crate::spelling::{after_each, looks_like};
use crate::text::Span;

/// So many characters of an abridged string are certainly its first, however they are escaped.
const HEAD_CHARS: usize = 80;

impl CallResult {
    /// Puts `NAME: ` in front of the text of each block that starts with `start`, however that is
    /// escaped, and not counting blank characters. `start` is printable ASCII, which is never blank.
    pub fn prefix_texts(&mut self, start: &str, name: &str, is_blank: impl Fn(char) -> bool) {
        let shown = |text: &str, max: usize| -> String {
            text.chars().take(max).filter(|&c| !is_blank(c)).take(start.len()).collect()
        };
        // A string keeps its start when it is abridged, so the bulk of a result is not read.
        let may_start = |text: &str| start.starts_with(&shown(text, HEAD_CHARS));
        let abridged = self.json.abridged();
        if starts_plainly_otherwise(abridged, start) || texts(abridged, may_start).is_empty() {
            return;
        }
        let (whole, quoted) = (self.json.get(), json!(format!("{name}: ")).to_string());
        let (mut edited, mut copied) = (String::new(), 0);
        for text in texts(whole, |text| shown(text, usize::MAX) == start) {
            let at = Span::of(text, whole).0.start;
            edited.extend([&whole[copied..at], &quoted[..quoted.len() - 1]]);
            copied = at + 1;
        }
        self.replace(edited + &whole[copied..]);
    }

    /// Adds a text block at the end.
    pub fn push_text(&mut self, text: &str) {
        let (whole, block) = (self.json.get(), json!({ "type": "text", "text": text }).to_string());
        let (list, item) = match json::members(whole, ["content"]) {
            Some([Some(content)]) => (content.get(), block),
            Some([None]) => (whole.trim_end(), format!(r#""content":[{block}]"#)),
            None => return,
        };
        let (before, after) = whole.split_at(Span::of(list, whole).0.end - 1);
        let comma = if before.trim_end().ends_with(['[', '{']) { "" } else { "," };
        self.replace([before, comma, &item, after].concat());
    }

    fn replace(&mut self, edited: String) {
        if let Ok(raw) = RawValue::from_string(edited) {
            self.json = raw.into();
        }
    }
}

/// Whether it shows without parsing that no `text` starts with `start`, as it nearly always does.
fn starts_plainly_otherwise(result: &str, start: &str) -> bool {
    let differs = |text: &str| {
        let plain = text.bytes().take_while(|byte| byte.is_ascii_graphic() && *byte != b'\\');
        plain.zip(start.bytes()).any(|(found, wanted)| found != wanted)
    };
    let values = after_each(result, r#""text""#, 3);
    let values = values.filter_map(|after| after.trim_start().strip_prefix(':'));
    // Only `\u` can hide a member's name.
    !result.contains(r"\u00")
        && values.filter_map(|value| value.trim_start().strip_prefix('"')).all(differs)
}

/// The JSON strings of the blocks whose text `is_wanted`. Where a name is repeated or spelled
/// otherwise, clients differ in which they read, so all count. So do those of a task's `result`.
fn texts<'a>(result: &'a str, is_wanted: impl Fn(&str) -> bool) -> Vec<&'a str> {
    let mut found = Vec::new();
    let Ok(result) = serde_json::from_str::<&RawValue>(result) else { return found };
    let mut block = |block: &'a RawValue| {
        json::each_member(block, |name, text| {
            if looks_like(name, "text") && json::text(text).is_some_and(|text| is_wanted(&text)) {
                found.push(text.get());
            }
        });
    };
    let mut member = |name: &str, content: &'a RawValue| {
        if looks_like(name, "content") {
            json::each(content, &mut block);
        }
    };
    json::each_member(result, |name, value| match looks_like(name, "result") {
        true => json::each_member(value, &mut member),
        false => member(name, value),
    });
    found
}

#[cfg(test)]
mod tests {
    use super::*;

    fn edited(result: &str, edit: impl FnOnce(&mut CallResult)) -> String {
        let mut result = CallResult::parse(json::raw(result).into(), 128).unwrap();
        edit(&mut result);
        result.json().get().to_owned()
    }

    #[test]
    fn only_a_text_that_starts_so_gets_the_prefix() {
        let result = r#"{"n":1e999,"content":[{"text":"@\u005bm]"}, {"text":"x [m]"},{"text":"@[m]","text":"@[m]\ud800"}],"text":"[m]"}"#;
        let prefixed =
            edited(&result.replace('@', ""), |it| it.prefix_texts("[m]", "\"a", |_| false));
        assert_eq!(prefixed, result.replace('@', r#"\"a: "#));
    }

    #[test]
    fn blank_characters_hide_no_start() {
        let long = format!("{}[m]{}", " ".repeat(5_000), "x".repeat(5_000));
        for (text, prefix) in [
            (r"\n [m]", "a: "),
            ("\u{200b}[m]", "a: "),
            (r"[\u200bm]", "a: "),
            (&long, "a: "),
            (" x[m]", ""),
            (" [", ""),
        ] {
            let result = |text: &str| format!(r#"{{"content":[{{"text" : "{text}"}}]}}"#);
            let is_blank = |c: char| c.is_whitespace() || c == '\u{200b}';
            let prefixed = edited(&result(text), |it| it.prefix_texts("[m]", "a", is_blank));
            assert_eq!(prefixed, result(&format!("{prefix}{text}")));
        }
    }

    #[test]
    fn a_block_is_added_to_any_content_or_none() {
        for (result, expected) in [
            (r#"{"content":[ {} ],"n":1e999}"#, r#"{"content":[ {} ,@],"n":1e999}"#),
            (r#"{"content":[ ]}"#, r#"{"content":[ @]}"#),
            (r#"{"n":[]}"#, r#"{"n":[],"content":[@]}"#),
            ("{}", r#"{"content":[@]}"#),
        ] {
            let block = json!({ "type": "text", "text": "a" }).to_string();
            assert_eq!(edited(result, |it| it.push_text("a")), expected.replace('@', &block));
        }
    }
}

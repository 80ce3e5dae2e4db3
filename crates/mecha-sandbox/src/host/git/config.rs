//! Git's config syntax, as far as reading a few keys needs.
//!
//! `gix-config` would bring some forty crates into every agent that embeds the library.

use std::iter::Peekable;
use std::str::Chars;

/// The most files that are read of one config, with all that it includes.
pub(super) const MAX_FILES: usize = 100;

/// One `name = value` line. The section and name are in lower case.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(super) struct Setting {
    pub(super) section: String,
    pub(super) subsection: Option<String>,
    pub(super) name: String,
    pub(super) value: String,
}

impl Setting {
    /// Whether this is `section.name`, with no subsection.
    pub(super) fn is(&self, section: &str, name: &str) -> bool {
        self.subsection.is_none() && self.is_any(section, name)
    }

    /// Whether this is `section.*.name`.
    pub(super) fn is_any(&self, section: &str, name: &str) -> bool {
        self.section == section && self.name == name
    }

    /// Whether this names another file to read, on whatever condition.
    pub(super) fn is_include(&self) -> bool {
        self.is("include", "path") || self.is_any("includeif", "path")
    }
}

/// A file's settings in order.
pub(super) fn parse(text: &str) -> Vec<Setting> {
    let text = text.replace("\r\n", "\n");
    let mut chars = text.chars().peekable();
    let mut settings = Vec::new();
    let (mut section, mut subsection) = (String::new(), None);
    while let Some(first) = chars.next() {
        match first {
            '#' | ';' => _ = chars.find(|c| *c == '\n'),
            '[' => (section, subsection) = header(&mut chars),
            first if first.is_ascii_alphabetic() => {
                let name = format!("{first}{}", word(&mut chars)).to_ascii_lowercase();
                while chars.next_if(|c| matches!(c, ' ' | '\t')).is_some() {}
                let value = if chars.next_if_eq(&'=').is_some() {
                    value(&mut chars)
                } else {
                    "true".into()
                };
                settings.push(Setting {
                    section: section.clone(),
                    subsection: subsection.clone(),
                    name,
                    value,
                });
            }
            _ => {}
        }
    }
    settings
}

fn word(chars: &mut Peekable<Chars<'_>>) -> String {
    std::iter::from_fn(|| chars.next_if(|c| c.is_ascii_alphanumeric() || *c == '-')).collect()
}

fn header(chars: &mut Peekable<Chars<'_>>) -> (String, Option<String>) {
    let section = word(chars).to_ascii_lowercase();
    let (mut subsection, mut quoted) = (None::<String>, false);
    while let Some(c) = chars.next() {
        match c {
            '\n' => break,
            ']' if !quoted => break,
            '"' => quoted = !quoted,
            ' ' | '\t' if !quoted => {}
            '.' if !quoted && subsection.is_none() => subsection = Some(String::new()),
            '\\' => subsection.get_or_insert_default().extend(chars.next()),
            c => subsection.get_or_insert_default().push(c),
        }
    }
    (section, subsection)
}

fn value(chars: &mut Peekable<Chars<'_>>) -> String {
    let (mut value, mut kept, mut quoted) = (String::new(), 0, false);
    while let Some(c) = chars.next_if(|c| *c != '\n') {
        match c {
            '#' | ';' if !quoted => while chars.next_if(|c| *c != '\n').is_some() {},
            // Outside quotes, blanks count only between other characters.
            ' ' | '\t' if !quoted => {
                value.extend((!value.is_empty()).then_some(c));
                continue;
            }
            '"' => quoted = !quoted,
            '\\' => match chars.next() {
                Some('n') => value.push('\n'),
                Some('t') => value.push('\t'),
                Some('\n') | None => continue,
                Some(c) => value.push(c),
            },
            c => value.push(c),
        }
        if quoted || !matches!(c, '#' | ';') {
            kept = value.len();
        }
    }
    value.truncate(kept);
    value
}

/// `value` as git reads it back.
pub(super) fn quote(value: &str) -> String {
    format!("\"{}\"", value.replace('\\', "\\\\").replace('"', "\\\"").replace('\n', "\\n"))
}

/// Matches git's wildcards: `*` and `?` stay within a component, and `**` crosses them.
pub(super) fn glob(pattern: &[u8], text: &[u8]) -> bool {
    let rests = |limit: usize| (0..=limit).map(|skipped| &text[skipped..]);
    match pattern {
        [] => text.is_empty(),
        [b'*', b'*', b'/', rest @ ..] => {
            (0..=text.len()).any(|at| (at == 0 || text[at - 1] == b'/') && glob(rest, &text[at..]))
        }
        [b'*', b'*', rest @ ..] => rests(text.len()).any(|text| glob(rest, text)),
        [b'*', rest @ ..] => {
            rests(text.iter().take_while(|c| **c != b'/').count()).any(|text| glob(rest, text))
        }
        [wanted, rest @ ..] => text.split_first().is_some_and(|(c, text)| {
            (c == wanted || (*wanted == b'?' && *c != b'/')) && glob(rest, text)
        }),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn flat(text: &str) -> Vec<String> {
        let line = |s: Setting| {
            format!("{}|{}|{}={}", s.section, s.subsection.unwrap_or_default(), s.name, s.value)
        };
        parse(text).into_iter().map(line).collect()
    }

    #[test]
    fn settings_are_read_as_git_reads_them() {
        let text = "\u{feff}# top\r\n[User] Name = Ada  L. ; note\r\n\temail=\"a#b@example.com \"\n\
                    [includeIf \"gitdir:~/w]x/\"]\npath = a\\\nb\n[core]\nbare\n[a.b]c=\\\"d";
        let expected = [
            "user||name=Ada  L.",
            "user||email=a#b@example.com ",
            "includeif|gitdir:~/w]x/|path=ab",
            "core||bare=true",
            "a|b|c=\"d",
        ];
        assert_eq!(flat(text), expected);
    }

    #[test]
    fn a_quoted_value_cannot_add_a_setting() {
        let hostile = "x\"\n[core]\n\tfsmonitor = \\evil ; ";
        assert_eq!(
            flat(&format!("[user]\nname = {}\n", quote(hostile))),
            [format!("user||name={hostile}")]
        );
    }

    #[test]
    fn only_a_double_star_crosses_directories() {
        let matches = |pattern: &str, text: &str| glob(pattern.as_bytes(), text.as_bytes());
        assert!(matches("/w/**", "/w/a/.git") && matches("**/a/.git", "/w/a/.git"));
        assert!(matches("/w/*/.gi?", "/w/a/.git"));
        assert!(!matches("/w/*", "/w/a/.git") && !matches("**/a/.git", "/w/ba/.git"));
    }
}

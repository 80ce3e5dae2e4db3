//! Files as editors save them.

use mecha_config::Encoding;

use crate::{Folder, assert_blames, definition};

pub(crate) const JSON: &str = r#"// The editor's own comment.
{
  "mcpServers": {
    "a": { "command": "run", "args": ["é🦀", "${UNSET:-two\nlines}",], }, /* and another */
  },
}
"#;

pub(crate) const TOML: &str = r#"# A comment.
[servers.a]
command = "run"
args = ["é🦀", """two
lines"""]
"#;

fn saved_forms(text: &str) -> Vec<Vec<u8>> {
    let mut forms = Vec::new();
    for line_end in ["\n", "\r\n", "\r"] {
        for mark in ["", "\u{feff}"] {
            let text = format!("{mark}{}", text.replace('\n', line_end));
            forms.push(text.encode_utf16().flat_map(u16::to_le_bytes).collect());
            forms.push(text.encode_utf16().flat_map(u16::to_be_bytes).collect());
            forms.push(text.into_bytes());
        }
    }
    forms
}

#[test]
fn every_saved_form_gives_the_same_server_with_or_without_an_extension() {
    let folder = Folder::new();
    for (name, text) in [("a.json", JSON), ("a", JSON), ("a.toml", TOML), ("a.conf", TOML)] {
        for form in saved_forms(text) {
            let server = definition(&folder.load(name, form).unwrap(), "a").unwrap().server;
            assert_eq!(server.args, ["é🦀", "two\nlines"]);
        }
    }
}

#[test]
fn every_saved_form_is_written_back_byte_for_byte() {
    for form in saved_forms(JSON) {
        let (encoding, text) = Encoding::decode(&form).unwrap();
        assert!(text.starts_with("//"));
        assert_eq!(encoding.encode(&text), form);
    }
}

#[test]
fn every_saved_form_counts_lines_alike() {
    for form in saved_forms("\n\n[sandbox]\nnetwork = 1\n") {
        assert_blames(&Folder::new().load("a.toml", form).unwrap_err(), 4, "`network`");
    }
}

#[test]
fn the_extension_wins_over_the_content() {
    assert_blames(&Folder::new().load("a.JSON", TOML).unwrap_err(), 1, "invalid JSON");
    assert_blames(&Folder::new().load("a.toml", "{}").unwrap_err(), 1, "invalid TOML");
}

#[test]
fn another_encoding_is_refused_and_not_guessed() {
    let latin1 = Folder::new().load("a.toml", b"[servers.a]\ncommand = 'caf\xe9'");
    assert_blames(&latin1.unwrap_err(), 2, "not valid UTF-8");
    let utf32 = Folder::new().load("a.json", b"\xff\xfe\0\0{\0\0\0}\0\0\0");
    assert_blames(&utf32.unwrap_err(), 1, "save the file in the UTF-8 encoding");
}

#[test]
fn what_pasting_brings_along_is_named() {
    for (name, text, words) in [
        ("a.toml", "interlock =\u{a0}'off'", "no-break"),
        ("a.json", "{\u{201c}mcpServers\u{201d}: {}}", "curly quotes"),
        ("a.json", "```json\n{}\n```", "Markdown fence"),
    ] {
        assert_blames(&Folder::new().load(name, text).unwrap_err(), 1, words);
    }
}

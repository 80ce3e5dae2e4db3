//! The notice that says where on the host the files are that a result names.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use mecha_homes::saved::SavedFiles;
use memchr::memmem;
use percent_encoding::percent_decode_str;

/// Bounds on the work that one result can cause.
const MAX_MATCHES: usize = 10_000;
const MAX_MENTIONS: usize = 1_000;
const MAX_PATH_BYTES: usize = 1_024;
const MAX_ENDS: usize = 32;
const MAX_FILES: usize = 100;

/// From this size on, searching a result costs more than a look at a directory.
const LARGE_BYTES: usize = 64 << 10;
const SHORT_BYTES: usize = 1 << 10;

/// The notice for a result, given as JSON, if it names a file of the server's `/tmp` or home.
pub(super) async fn notice(saved: &SavedFiles, result: &str) -> Option<String> {
    // Making a searcher costs more than a plain look at a short result, which mostly has no path.
    let prefixes = SavedFiles::PREFIXES.into_iter();
    let prefixes =
        prefixes.filter(|it| result.len() > SHORT_BYTES || result.contains(first_name(it)));
    let prefixes = prefixes.filter(|it| result.len() < LARGE_BYTES || saved.has_files_under(it));
    let mentions = prefixes.flat_map(|prefix| mentions(result, prefix));
    let mentions = mentions.filter(|text| ends(text).any(|path| saved.is_private(path)));
    let mentions: BTreeSet<_> = mentions.take(MAX_MENTIONS).collect();
    if mentions.is_empty() {
        return None;
    }
    let saved = saved.clone();
    let keep = move || {
        let mut files = BTreeSet::new();
        for text in &mentions {
            if files.len() < MAX_FILES {
                files.extend(ends(text).find_map(|path| saved.keep(path)));
            }
        }
        files
    };
    let files = tokio::task::spawn_blocking(keep).await.ok().filter(|files| !files.is_empty())?;
    let lines: String =
        files.iter().map(|path: &PathBuf| format!("\n{}", SavedFiles::quote(path))).collect();
    Some(format!(
        "This server has a /tmp and a home of its own. On the host, the files that it named there \
         are kept for a week at:{lines}"
    ))
}

/// The texts in `json` that start with a path below `prefix`, each to the end of its line. One in
/// a URL or in further JSON is given decoded as well.
fn mentions<'a>(json: &'a str, prefix: &'a str) -> impl Iterator<Item = String> + 'a {
    let first = first_name(prefix);
    let matches = memmem::find_iter(json.as_bytes(), first.as_bytes()).take(MAX_MATCHES);
    let starts = matches.filter(move |&at| {
        json[at + first.len()..].starts_with(['/', '\\']) && starts_path(&json[..at])
    });
    starts.filter_map(|at| unescape(&json[at..])).flat_map(|text| {
        let in_url = percent_decode_str(&text).decode_utf8().ok().map(String::from);
        let line = |text: String| text.split(char::is_control).next().map(str::to_owned);
        let in_json = text.contains('\\').then(|| unescape(&text)).flatten();
        [in_url.filter(|it| *it != text), in_json, Some(text)]
            .into_iter()
            .flatten()
            .filter_map(line)
    })
}

/// JSON may write `/` as `\/`, so only this is searched for.
fn first_name(prefix: &str) -> &str {
    let end = prefix.bytes().skip(1).position(|byte| byte == b'/');
    end.map_or(prefix, |end| &prefix[..=end])
}

/// Whether a path can start after `before`, unlike in `/var/tmp`.
fn starts_path(before: &str) -> bool {
    match before.trim_end_matches('\\').as_bytes() {
        [.., b'\\', b'n' | b'r' | b't'] => true,
        [.., b'\\', b'u', _, _, _, _] => true,
        [.., last] => !last.is_ascii_alphanumeric() && !b"._~".contains(last),
        [] => true,
    }
}

/// The start of the rest of a JSON string, decoded.
fn unescape(rest: &str) -> Option<String> {
    let rest = &rest[..rest.floor_char_boundary(MAX_PATH_BYTES)];
    let decode = |rest: &str| {
        let quoted = format!("\"{rest}\"");
        serde_json::Deserializer::from_str(&quoted).into_iter::<String>().next()?.ok()
    };
    // The cut may have fallen in an escape, or between the two that make one character.
    let mut shorter = rest.rmatch_indices('\\').take(3).map(|(at, _)| &rest[..at]);
    decode(rest).or_else(|| shorter.find_map(decode))
}

/// Each path that `text` may start with, longest first. A name can hold spaces and punctuation.
fn ends(text: &str) -> impl Iterator<Item = &Path> {
    let is_end = |&(at, c): &(usize, char)| match c {
        '.' | '-' => !text[at + 1..].starts_with(|next: char| next.is_ascii_alphanumeric()),
        _ => {
            !c.is_ascii_alphanumeric()
                && !"/_".contains(c)
                && (c.is_ascii() || !c.is_alphanumeric())
        }
    };
    let ends = text.char_indices().skip(1).filter(is_end).map(|(at, _)| at).chain([text.len()]);
    let ends: Vec<_> = ends.take(MAX_ENDS).collect();
    ends.into_iter().rev().map(|end| Path::new(&text[..end]))
}

#[cfg(test)]
#[test]
fn a_path_is_found_in_prose_urls_and_nested_json() {
    let names = |json: &str, path: &str| {
        let mut texts = SavedFiles::PREFIXES.into_iter().flat_map(|prefix| mentions(json, prefix));
        texts.any(|text| ends(&text).any(|end| end == Path::new(path)))
    };
    let long = format!(r#""/tmp/a b{}""#, r"\ud83d\ude00".repeat(500));
    for json in [
        r#""Saved to /tmp/a b.""#,
        r#""one\n/tmp/a b\ntwo""#,
        r#""(`\/tmp\/a\u0020b`)""#,
        r#""\u201c/tmp/a b\u201d""#,
        r#""file:///tmp/a%20b""#,
        r#""{\"path\":\"\\/tmp\\/a\\u0020b\"}""#,
        &long,
    ] {
        assert!(names(json, "/tmp/a b"), "{json}");
    }
    assert!(names(r#""in ~/a, and \/mecha\/home\/b""#, "~/a"));
    assert!(names(r#""in ~/a, and \/mecha\/home\/b""#, "/mecha/home/b"));
    for json in
        [r#""/var/tmp/a""#, r#""./tmp/a""#, r#""/tmp/a.pdf""#, r#""/tmp/ab""#, r#""/tmp/a/b""#]
    {
        assert!(!names(json, "/tmp/a"), "{json}");
    }
}

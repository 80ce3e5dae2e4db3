//! The paths that a text names. Nothing here looks at a file.

use percent_encoding::percent_decode_str;

const MAX_PATH_BYTES: usize = 1 << 10;
const MAX_ENDS: usize = 12;

/// Where prose does not show how far a path goes, each way to read it, the shortest first.
pub(crate) type Readings = Vec<String>;

/// The path that all of `value` is, as in `/a`, `--db=~/a` or `file:///a`, unless it is relative.
pub(crate) fn whole(value: &str) -> Option<String> {
    let value = value.split_once('=').filter(|_| value.starts_with('-')).map_or(value, |it| it.1);
    if let Some(path) = value.strip_prefix("file://") {
        return Some(decoded(path.trim_start_matches("localhost"))).filter(|it| starts_path(it));
    }
    let path = value.strip_prefix("sqlite://").unwrap_or(value);
    (starts_path(path) && !path.contains('\n')).then(|| path.to_owned())
}

/// The paths in one line of an error. A relative one counts if it is in quotes.
pub(crate) fn in_line(line: &str) -> impl Iterator<Item = Readings> {
    let mut quoted_until = 0;
    line.char_indices().filter_map(move |(at, _)| {
        let (before, rest) = line.split_at(at);
        let rest = &rest[..rest.floor_char_boundary(MAX_PATH_BYTES)];
        let last = before.chars().next_back().unwrap_or(' ');
        if at < quoted_until {
            None
        } else if before.ends_with("file://") && rest.starts_with('/') {
            Some(ends(rest).map(decoded).collect())
        } else if "'\"`".contains(last)
            && !before[..at - 1].ends_with(char::is_alphanumeric)
            && let Some((inside, _)) = rest.split_once(last)
            && let inside = inside.trim_end_matches('\\')
            && (starts_path(inside) || !inside.contains([' ', ':']) && inside.contains(['/', '.']))
        {
            quoted_until = at + inside.len() + 2;
            Some(vec![inside.to_owned()])
        } else {
            let is_start = is_separator(last) && starts_path(rest) && !rest.starts_with("//");
            is_start.then(|| ends(rest).map(str::to_owned).collect())
        }
    })
}

fn starts_path(text: &str) -> bool {
    text == "~" || ["/", "~/", "./", "../"].iter().any(|start| text.starts_with(start))
}

fn is_separator(c: char) -> bool {
    c.is_whitespace() || "'\"`‘’“”,:;=()[]{}<>\\".contains(c)
}

fn ends(text: &str) -> impl Iterator<Item = &str> {
    let ends = text.match_indices(is_separator).map(|(at, _)| at).chain([text.len()]);
    let without_stop = |path| [str::strip_suffix(path, '.'), Some(path)].into_iter().flatten();
    ends.map(|end| &text[..end]).flat_map(without_stop).take(MAX_ENDS)
}

fn decoded(path: &str) -> String {
    percent_decode_str(path).decode_utf8_lossy().into_owned()
}

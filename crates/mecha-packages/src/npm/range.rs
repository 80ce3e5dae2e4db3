//! Whether a version is in one of npm's ranges.

type Version = [u64; 3];

/// False for a tag, and wherever it is unsure. A prerelease fits only itself.
pub(super) fn fits(version: &str, range: &str) -> bool {
    if matches!(range, "" | "*") || range.trim_start_matches(['=', 'v']) == version {
        return true;
    }
    let Some((version, 3)) = partial(version) else { return false };
    range.split("||").any(|all| fits_all(version, all) == Some(true))
}

fn fits_all(version: Version, range: &str) -> Option<bool> {
    if let Some((low, high)) = range.split_once(" - ") {
        return Some(compare(version, ">=", low.trim())? && compare(version, "<=", high.trim())?);
    }
    let (mut words, mut fits) = (range.split_whitespace(), true);
    while let Some(word) = words.next() {
        let bound = word.trim_start_matches(['<', '>', '=', '~', '^']);
        let operator = word.strip_suffix(bound)?;
        fits &= compare(version, operator, if bound.is_empty() { words.next()? } else { bound })?;
    }
    Some(fits)
}

fn compare(version: Version, operator: &str, bound: &str) -> Option<bool> {
    let (bound, given) = partial(bound)?;
    let order = version[..given].cmp(&bound[..given]);
    let keeps = |parts: usize| order.is_ge() && version[..parts] == bound[..parts];
    Some(match operator {
        "" | "=" => order.is_eq(),
        "<" => order.is_lt(),
        "<=" => order.is_le(),
        ">" => order.is_gt(),
        ">=" => order.is_ge(),
        "~" | "~>" => keeps(given.min(2)),
        "^" => keeps(bound.iter().position(|&part| part > 0).map_or(given, |first| first + 1)),
        _ => return None,
    })
}

/// A version such as `1.2.x`, and how many of its numbers are given.
fn partial(text: &str) -> Option<(Version, usize)> {
    let (mut version, mut given) = ([0; 3], 0);
    let parts = text.strip_prefix('v').unwrap_or(text).split('.');
    for part in parts.take_while(|part| !matches!(*part, "x" | "X" | "*")) {
        *version.get_mut(given)? = part.parse().ok()?;
        given += 1;
    }
    Some((version, given))
}

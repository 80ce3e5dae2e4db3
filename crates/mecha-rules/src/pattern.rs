//! Matching paths against the lists in [`rules`](crate::rules).

use std::borrow::Cow;
use std::collections::HashMap;
use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::path::Path;
use std::sync::LazyLock;

use crate::rules::never_mounted::KERNEL;
use crate::rules::protected::{AGENT, OPTIONAL_WRITES, PROTECTED, TEMPORARY_NAMES};
use crate::rules::secrets::{AGENT_SETTINGS, EXAMPLES, KEY_DIRECTORIES, SECRETS};
use crate::spelling::Folded;

/// One component, split at its `*`.
struct Glob(&'static [u8], Option<&'static [u8]>);

impl Glob {
    fn new(text: &'static str) -> Self {
        match text.split_once('*') {
            Some((start, end)) => Self(start.as_bytes(), Some(end.as_bytes())),
            None => Self(text.as_bytes(), None),
        }
    }

    /// What the `*` stands for, if `name` matches.
    fn capture<'a>(&self, name: &'a [u8]) -> Option<&'a [u8]> {
        // Most names differ at once, which spares a call to compare them.
        let differ = |one: Option<&u8>, other| one.is_some() && one != other;
        if differ(self.0.first(), name.first())
            || differ(self.1.and_then(<[u8]>::last), name.last())
        {
            return None;
        }
        let rest = name.strip_prefix(self.0)?;
        self.1.map_or(rest.is_empty().then_some(rest), |end| rest.strip_suffix(end))
    }
}

/// Patterns of one or more components, each with a value. Most end in a plain name, and are found by that.
struct Patterns<T> {
    by_name: HashMap<&'static [u8], Vec<(Vec<Glob>, T)>>,
    wild: Vec<(Vec<Glob>, T)>,
}

impl<T: Copy> Patterns<T> {
    fn new(all: impl Iterator<Item = (&'static str, T)>) -> Self {
        let mut this = Self { by_name: HashMap::new(), wild: Vec::new() };
        for (text, value) in all {
            let globs: Vec<_> = text.split('/').map(Glob::new).collect();
            match globs.last() {
                Some(Glob(name, None)) => {
                    this.by_name.entry(name).or_default().push((globs, value))
                }
                _ => this.wild.push((globs, value)),
            }
        }
        this
    }

    /// The value of a pattern that `parts` end in.
    fn find(&self, parts: &[Cow<'_, [u8]>]) -> Option<T> {
        let matches = |(globs, _): &&(Vec<Glob>, T)| {
            let mut pairs = globs.iter().rev().zip(parts.iter().rev());
            globs.len() <= parts.len() && pairs.all(|(glob, part)| glob.capture(part).is_some())
        };
        let named = self.by_name.get(&**parts.last()?).into_iter().flatten();
        named.chain(&self.wild).find(matches).map(|(_, value)| *value)
    }
}

fn protected() -> impl Iterator<Item = (&'static str, &'static str)> {
    PROTECTED.iter().flat_map(|(reason, names)| names.iter().map(|name| (*name, *reason)))
}

/// Why the last of `parts` is protected, if it is.
pub(crate) fn reason(parts: &[Cow<'_, [u8]>]) -> Option<&'static str> {
    static ALL: LazyLock<Patterns<&str>> = LazyLock::new(|| Patterns::new(protected()));
    ALL.find(parts)
}

/// Whether the last of `parts` names a secret.
pub(crate) fn names_secret(parts: &[Cow<'_, [u8]>]) -> bool {
    static ALL: LazyLock<Patterns<()>> =
        LazyLock::new(|| Patterns::new(SECRETS.iter().map(|name| (*name, ()))));
    let ends_in = |ends: &[&str]| {
        parts.last().is_some_and(|name| ends.iter().any(|end| name.ends_with(end.as_bytes())))
    };
    let is_agents =
        || (1..=parts.len()).rev().take(3).any(|length| reason(&parts[..length]) == Some(AGENT));
    ALL.find(parts).is_some() && !ends_in(EXAMPLES) || ends_in(AGENT_SETTINGS) && is_agents()
}

/// Whether `parts` end in the start of a longer pattern, as `.github` is of `.github/hooks`.
pub(crate) fn starts_pattern(parts: &[Cow<'_, [u8]>]) -> bool {
    static ALL: LazyLock<Patterns<()>> = LazyLock::new(|| {
        let whole = protected().map(|(name, _)| name).chain(SECRETS.iter().copied());
        Patterns::new(
            whole.flat_map(|name| name.match_indices('/').map(|(at, _)| (&name[..at], ()))),
        )
    });
    ALL.find(parts).is_some()
}

/// The protected or secret file that `path` is a temporary copy or a backup of, or else `path`.
/// A server that opened the copy would still have it once it was renamed into place.
pub(crate) fn original(path: &Path) -> Cow<'_, Path> {
    let mut name = path.file_name().unwrap_or_default().as_bytes();
    while let Some(dot) = name.iter().rposition(|byte| *byte == b'.')
        && dot > 0
        && name.get(dot + 1).is_some_and(u8::is_ascii_digit)
        && name[dot + 1..].iter().all(u8::is_ascii_hexdigit)
    {
        name = &name[..dot];
    }
    static AFFIXES: LazyLock<Vec<Glob>> =
        LazyLock::new(|| TEMPORARY_NAMES.iter().copied().map(Glob::new).collect());
    let inner = AFFIXES.iter().filter_map(|affixes| affixes.capture(name));
    let is_shorter = |name: &&[u8]| {
        !matches!(*name, b"" | b"." | b"..")
            && path.file_name().is_some_and(|whole| name.len() < whole.len())
    };
    let is_named = |path: &Path| protected_reason(path).is_some() || is_secret(path);
    let candidates = inner.chain([name]).filter(is_shorter);
    candidates
        .map(|name| path.with_file_name(OsStr::from_bytes(name)))
        .find(|original| is_named(original) && !is_named(path))
        .map_or(path.into(), Cow::Owned)
}

/// Why `path` is protected by its own name, if it is.
pub fn protected_reason(path: &Path) -> Option<&'static str> {
    reason(&Folded::new(path).parts)
}

/// Whether `path` is a secret by its name.
pub fn is_secret(path: &Path) -> bool {
    names_secret(&Folded::new(path).parts)
}

/// Whether a refusal to write `path` is too common and harmless for a note.
pub fn is_optional_write(path: &Path) -> bool {
    path.iter().any(|part| OPTIONAL_WRITES.iter().any(|name| part == *name))
}

/// Whether `path` has a protected or secret name, or is a directory of keys. A flag that names such
/// a path opens all of it.
pub fn is_listed(path: &Path) -> bool {
    let folded = Folded::new(path);
    reason(&folded.parts).is_some()
        || names_secret(&folded.parts)
        || folded.is_one_of(folded.parts.len().saturating_sub(1), KEY_DIRECTORIES)
}

/// Whether this real path is one of the kernel's own files.
pub fn is_kernel(path: &Path) -> bool {
    KERNEL.iter().any(|dir| path.starts_with(dir)) && !path.starts_with("/dev/shm")
}

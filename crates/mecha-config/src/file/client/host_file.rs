//! The files that an entry takes values from. No error quotes their content.
//!
//! The dotenv reader is hand-written because the dotenv crates expand `$VAR` from this process's
//! environment, and quote the failing line, which may hold a secret.

use std::collections::BTreeMap;
use std::path::Path;

use super::expand::MAX_VALUE_BYTES;
use crate::file::tree::Node;
use crate::file::{Result, decode};

/// The text of the file that `node` names.
pub(super) fn text(node: &Node, path: &Path) -> Result<String> {
    // A fuzzer reads no file of the machine: there, a file's name is its content.
    if cfg!(fuzzing) {
        return Ok(path.file_name().unwrap_or_default().to_string_lossy().into_owned());
    }
    let refused = |why: &dyn std::fmt::Display| {
        node.invalid(format_args!("names a file that cannot be read: {why}"))
    };
    // A pipe or a terminal would never end.
    if !path.metadata().map_err(|error| refused(&error))?.is_file() {
        return Err(refused(&"it is not a regular file"));
    }
    let bytes = decode::bytes(path, MAX_VALUE_BYTES as u64).map_err(|error| refused(&error))?;
    if bytes.len() > MAX_VALUE_BYTES {
        return Err(refused(&"it is larger than a program can be given"));
    }
    let text = decode::text(&bytes).map_err(|error| refused(&error.cause()))?;
    // This also keeps out /proc/self/environ, which would be every variable at once.
    if text.contains('\0') { Err(refused(&"it holds a NUL character")) } else { Ok(text) }
}

/// The variables of the `.env` file that `node` names.
pub(super) fn variables(node: &Node, path: &Path) -> Result<BTreeMap<String, String>> {
    parse(&text(node, path)?).map_err(|(line, cause)| {
        node.invalid(format_args!("names a file whose line {line} {cause}"))
    })
}

/// `[export] NAME=VALUE [# comment]`, where the last of a name counts and nothing is expanded.
fn parse(text: &str) -> Result<BTreeMap<String, String>, (usize, &'static str)> {
    let mut variables = BTreeMap::new();
    let mut rest = text.trim_start();
    while !rest.is_empty() {
        let at = text.len() - rest.len();
        if !rest.starts_with('#') {
            let located = |cause| (text[..at].split('\n').count(), cause);
            let (name, value);
            (name, value, rest) = assignment(rest).map_err(located)?;
            variables.insert(name.to_owned(), value);
        }
        rest = rest.split_once('\n').map_or("", |(_, next)| next).trim_start();
    }
    Ok(variables)
}

/// A name, its value, and the text from the end of that value.
fn assignment(text: &str) -> Result<(&str, String, &str), &'static str> {
    let blank = |c: char| c.is_whitespace() && c != '\n';
    let exported = text.strip_prefix("export").filter(|rest| rest.starts_with(blank));
    let text = exported.unwrap_or(text).trim_start_matches(blank);
    let legal = |c: char| c.is_ascii_alphanumeric() || "_.-".contains(c);
    let (name, rest) = text.split_at(text.find(|c| !legal(c)).unwrap_or(text.len()));
    let rest = rest.trim_start_matches(blank).strip_prefix(['=', ':']).filter(|_| !name.is_empty());
    let rest = rest.ok_or("is not NAME=VALUE")?.trim_start_matches(blank);
    let Some(quote) = rest.chars().next().filter(|c| "\"'`".contains(*c)) else {
        let (value, rest) = rest.split_at(rest.find(['#', '\n']).unwrap_or(rest.len()));
        return Ok((name, value.trim_end().to_owned(), rest));
    };
    let inside = &rest[1..];
    let ends_the_line = |at: &usize| {
        let after = inside[at + 1..].trim_start_matches(blank);
        after.is_empty() || after.starts_with(['#', '\n'])
    };
    let unescaped = |at: &usize| !inside[..*at].ends_with('\\');
    let closing = inside.match_indices(quote).map(|(at, _)| at).find(unescaped);
    let end = closing.filter(ends_the_line).ok_or("has a quote that does not close the value")?;
    let value = match quote {
        '"' => inside[..end].replace("\\n", "\n").replace("\\r", "\r"),
        _ => inside[..end].to_owned(),
    };
    Ok((name, value, &inside[end + 1..]))
}

#[cfg(test)]
mod tests {
    use proptest::test_runner::{Config, RngSeed};

    use super::*;

    #[test]
    fn every_usual_form_of_a_line_is_read() {
        let text = "# c\n\n export A = 1 # c\nB='x # $A\\n' # c\nC=\"x\\ny\nz\"\nD=\nE: a=b\nA=2";
        let read = parse(text).unwrap();
        let read: Vec<_> = read.iter().map(|(name, value)| format!("{name}={value}")).collect();
        assert_eq!(read, ["A=2", "B=x # $A\\n", "C=x\ny\nz", "D=", "E=a=b"]);
    }

    #[test]
    fn any_other_line_is_blamed() {
        for bad in ["word", "=1", "a b=1", "A=\"open", "A='x' y", "A\n=1"] {
            assert_eq!(parse(&format!("A='1\n'\n{bad}")).unwrap_err().0, 3, "{bad}");
        }
    }

    proptest::proptest! {
        #![proptest_config(Config { rng_seed: RngSeed::Fixed(8), ..Config::default() })]

        #[test]
        fn no_name_is_one_that_a_program_could_not_be_given(text in "[Aé=:#'\"\\\\ \n]{0,16}") {
            for name in parse(&text).unwrap_or_default().keys() {
                proptest::prop_assert!(!name.is_empty() && !name.contains(['=', ' ', '\n']));
            }
        }
    }
}

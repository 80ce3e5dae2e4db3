//! Names that every model provider accepts, without collisions, whatever the order of a listing.

use std::collections::{HashMap, HashSet};

use sha2::{Digest, Sha256};

const MAX_BYTES: usize = 64;
const SUFFIX_BYTES: usize = 9;

/// The name that a tool gets if no other has it, and what sets the tool apart from every other.
pub struct Candidate<'a> {
    /// That name.
    pub name: String,
    /// Its server's label.
    pub server: &'a str,
    /// Its server's own name for it.
    pub tool: &'a str,
}

/// A name for each of a server's `tools`: `prefix__tool`, or without a prefix the tool's own.
pub fn prefixed(prefix: &str, tools: &[&str]) -> Vec<String> {
    if prefix.is_empty() {
        return tools.iter().map(|&tool| tool.to_owned()).collect();
    }
    let candidate = |tool| Candidate { name: format!("{prefix}__{tool}"), server: prefix, tool };
    assign_names(&tools.iter().copied().map(candidate).collect::<Vec<_>>(), is_legal)
}

/// Whether `name` could be one that [`prefixed`] or `merge` gives a tool of this
/// `prefix`. It only says whose listings to look in; those settle which tool it is.
pub fn could_own(prefix: &str, name: &str) -> bool {
    // Every call asks this of every server, so it allocates nothing and stops at the first difference.
    let mut start = cleaned(prefix).chain("__".chars()).take(MAX_BYTES - SUFFIX_BYTES);
    let mut name = name.chars();
    prefix.is_empty() || start.all(|wanted| name.next() == Some(wanted))
}

fn cleaned(name: &str) -> impl Iterator<Item = char> {
    name.chars().map(|c| if is_legal_char(c) { c } else { '_' })
}

/// Keeps each name that is `acceptable` and unique, and rewrites the others. In a collision all are
/// rewritten, so that no tool can take over a name that meant another.
pub fn assign_names(
    candidates: &[Candidate<'_>],
    acceptable: impl Fn(&str) -> bool,
) -> Vec<String> {
    let mut claims = HashMap::<&str, usize>::with_capacity(candidates.len());
    candidates.iter().for_each(|candidate| *claims.entry(&candidate.name).or_default() += 1);
    let mut names: Vec<_> = candidates.iter().map(|candidate| candidate.name.clone()).collect();
    let mut rewritten = HashSet::new();

    let refused = |&index: &usize| claims[&*names[index]] > 1 || !acceptable(&names[index]);
    let mut refused: Vec<_> = (0..candidates.len()).filter(refused).collect();
    refused.sort_by_key(|&index| (candidates[index].server, candidates[index].tool));
    for index in refused {
        let mut attempts = (0..).map(|attempt| rewrite(&candidates[index], attempt));
        let is_free =
            |name: &String| !claims.contains_key(name.as_str()) && rewritten.insert(name.clone());
        names[index] = attempts.find(is_free).unwrap_or_default();
    }
    names
}

fn is_legal(name: &str) -> bool {
    name.len() <= MAX_BYTES && name.chars().all(is_legal_char)
}

fn is_legal_char(c: char) -> bool {
    c.is_ascii_alphanumeric() || c == '_' || c == '-'
}

/// The name without illegal characters, and eight digits of a hash of its server and tool.
fn rewrite(candidate: &Candidate<'_>, attempt: u64) -> String {
    let hash = Sha256::digest(format!("{attempt}\0{}\0{}", candidate.server, candidate.tool));
    let suffix = format!("_{:08x}", u32::from_be_bytes([hash[0], hash[1], hash[2], hash[3]]));
    cleaned(&candidate.name).take(MAX_BYTES - SUFFIX_BYTES).chain(suffix.chars()).collect()
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    #[test]
    fn legal_names_stay_and_rewritten_ones_are_the_same_in_every_release() {
        assert_eq!(prefixed("fs", &["a_b", "a.b"]), ["fs__a_b", "fs__a_b_688025f5"]);
        assert_eq!(prefixed("", &["a.b", "é"]), ["a.b", "é"]);
        let longest = "x".repeat(60);
        assert_eq!(prefixed("fs", &[&longest]), [format!("fs__{longest}")]);
    }

    #[test]
    fn a_tool_named_like_anothers_rewriting_does_not_collide_with_it() {
        let rewritten = prefixed("fs", &["a.b"]).remove(0);
        let names = prefixed("fs", &["a.b", &rewritten["fs__".len()..]]);
        assert_eq!(names[1], rewritten);
        assert_ne!(names[0], rewritten);
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..Default::default() })]

        #[test]
        fn names_are_legal_distinct_and_independent_of_order_and_company(
            prefix in "[a.é]{1,3}|p{70}",
            tools in prop::collection::btree_set("(x{58})?[ab_./é]{1,4}", 1..20),
        ) {
            let mut tools: Vec<_> = tools.iter().map(String::as_str).collect();
            let names = prefixed(&prefix, &tools);
            let legal = |b: u8| b.is_ascii_alphanumeric() || b"_-".contains(&b);
            prop_assert!(names.iter().all(|name| name.len() <= 64 && name.bytes().all(legal)));
            prop_assert_eq!(names.iter().collect::<HashSet<_>>().len(), tools.len());
            prop_assert_eq!(&prefixed(&prefix, &tools[..1])[0], &names[0]);
            tools.reverse();
            prop_assert!(prefixed(&prefix, &tools).iter().rev().eq(&names));
        }
    }
}

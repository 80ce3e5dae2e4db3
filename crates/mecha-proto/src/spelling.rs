//! Other spellings of a name, which a peer may take for it although mecha does not.
//!
//! Go's JSON reader ignores case, C ends a string at a zero, and routers ignore punctuation.

use crate::Object;

/// The letters and digits of `name` up to any zero, in one case.
pub fn folded(name: &str) -> impl Iterator<Item = char> {
    let kept = name.chars().take_while(|&c| c != '\0').filter(|c| c.is_alphanumeric());
    // Through upper case, so that the long s and the Kelvin sign fold as Unicode has them.
    kept.flat_map(char::to_uppercase).flat_map(char::to_lowercase)
}

/// Whether `name` is `known`, in any spelling.
pub fn looks_like(name: &str, known: &str) -> bool {
    folded(name).eq(folded(known))
}

/// What follows each `word` in `text`, in any ASCII case. The search is for the word's letter at
/// `rare`, so that should be one which most texts have few of.
pub fn after_each<'a>(text: &'a str, word: &'a str, rare: usize) -> impl Iterator<Item = &'a str> {
    let letter = word.as_bytes().get(rare).copied().unwrap_or_default();
    let (lower, upper) = (letter.to_ascii_lowercase(), letter.to_ascii_uppercase());
    memchr::memchr2_iter(lower, upper, text.as_bytes()).filter_map(move |at| {
        let (found, after) = text.get(at.checked_sub(rare)?..)?.split_at_checked(word.len())?;
        found.eq_ignore_ascii_case(word).then_some(after)
    })
}

/// Takes out the members that spell `name` in another way, and says whether there were any.
pub fn remove_lookalikes(object: &mut Object, name: &str) -> bool {
    let others = object.iter().filter(|(own, _)| *own != name && looks_like(own, name));
    let others: Vec<_> = others.map(|(own, _)| own.to_owned()).collect();
    others.iter().filter_map(|other| object.remove(other)).count() > 0
}

#[cfg(test)]
#[test]
fn case_punctuation_and_what_follows_a_zero_make_no_other_name() {
    for same in ["Tools/Call", "tools.call", " tools/call\n", "tools/call\0x", "tool\u{17f}/call"] {
        assert!(looks_like(same, "tools/call"), "{same}");
    }
    assert!(!looks_like("tools/call2", "tools/call") && !looks_like("", "tools/call"));
}

//! The input is the inside of a string that is already long, and whatever follows that.
#![no_main]

use mecha_fuzz::stretched;
use mecha_proto::Abridged;
use serde_json::value::RawValue;

libfuzzer_sys::fuzz_target!(|input: &[u8]| {
    let Ok(rest) = String::from_utf8(stretched(input, 40)) else { return };
    let whole = format!(r#"["{}{rest}"]"#, "x".repeat(1000));
    let abridged = Abridged::of(&whole, usize::MAX).unwrap();
    let found = elements(abridged.get())
        .map(|places| places.into_iter().map(|place| abridged.in_whole(place)).collect());
    assert_eq!(found, elements(&whole));
});

/// Where each element lies, if this is a valid array.
fn elements(text: &str) -> Option<Vec<std::ops::Range<usize>>> {
    let place = |element: &RawValue| {
        let start = element.get().as_ptr().addr() - text.as_ptr().addr();
        start..start + element.get().len()
    };
    Some(serde_json::from_str::<Vec<&RawValue>>(text).ok()?.into_iter().map(place).collect())
}

use base64::Engine;
use base64::engine::general_purpose::{STANDARD, URL_SAFE_NO_PAD};
use proptest::prelude::*;

use super::*;

const REAL: &str = "ghp_16C7e42F292c6912E7710c838347Ae178B4a";
const STAND_IN: &str = "ghp_zZyYxXwWvVuUtTsSrRqQpPoOnNmMlLkKjJiI";

fn scrubber(real: &str, stand_in: &str, prefix: usize) -> Arc<Scrubber> {
    let pair = Pair { real: real.into(), stand_in: stand_in.into(), prefix };
    Arc::new(Scrubber::new([&pair].into_iter()))
}

/// What is passed on after each piece of `text`, which is cut to `sizes` in turn, and at its end.
fn streamed(scrubber: &Arc<Scrubber>, mut text: &[u8], sizes: &[usize]) -> Vec<Vec<u8>> {
    let (mut stream, mut passed) = (Stream::new(scrubber), Vec::new());
    for size in sizes.iter().cycle() {
        let Some(piece) = text.split_off(..text.len().min(*size)).filter(|it| !it.is_empty())
        else {
            break;
        };
        passed.push(stream.push(piece, false));
    }
    passed.push(stream.push(b"", true));
    passed
}

/// A prefix, and two values of one shape.
fn values() -> impl Strategy<Value = (String, String, String)> {
    let character = ("[a-zA-Z0-9]", "[a-zA-Z0-9]", r#"([-_+/=:. "]|)"#, 0..8);
    ("(ghp_|sk-|a_|)", prop::collection::vec(character, 12..40)).prop_map(|(prefix, characters)| {
        let (mut real, mut stand_in) = (prefix.clone(), prefix.clone());
        for (one, other, punctuation, dice) in characters {
            let after = if dice == 0 { &*punctuation } else { "" };
            real.extend([&*one, after]);
            stand_in.extend([&*other, after]);
        }
        (prefix, real, stand_in)
    })
}

/// `text` with each character as it is, percent-escaped or JSON-escaped, as `ways` say in turn.
fn escaped(text: &str, ways: &[u8]) -> String {
    let spell = |(byte, way): (u8, &u8)| match way {
        0 => format!("%{byte:02X}"),
        1 => format!("\\u{byte:04X}"),
        _ => char::from(byte).to_string(),
    };
    text.bytes().zip(ways.iter().cycle()).map(spell).collect()
}

proptest! {
    #![proptest_config(crate::seeded())]

    #[test]
    fn every_spelling_becomes_the_stand_ins_however_it_is_cut(
        (prefix, real, stand_in) in values(),
        places in prop::collection::vec(("[a-z0-9 \n_]{0,70}", "[a-z:]{0,5}", "[a-z]{0,3}", any::<bool>()), 1..4),
        ways in prop::collection::vec(0..8_u8, 1..5),
        sizes in prop::collection::vec(1..50_usize, 1..4),
    ) {
        let text = |value: &str| {
            let spell = |(between, user, after, is_encoded): &(String, String, String, bool)| {
                let login = format!("{user}{value}{after}");
                let spelled = if *is_encoded { STANDARD.encode(login) } else { login };
                format!("{between}{}", escaped(&spelled, &ways))
            };
            String::from_iter(places.iter().map(spell))
        };
        let scrubber = scrubber(&real, &stand_in, prefix.len());
        let passed = streamed(&scrubber, text(&real).as_bytes(), &sizes).concat();
        prop_assert_eq!(String::from_utf8(passed).unwrap(), text(&stand_in));
    }

    #[test]
    fn other_bytes_pass_unchanged(
        (prefix, real, stand_in) in values(),
        text in prop::collection::vec(prop_oneof![any::<u8>(), prop::sample::select(&b"ghp_%\\u0"[..])], 0..300),
        sizes in prop::collection::vec(1..50_usize, 1..4),
    ) {
        let scrubber = scrubber(&real, &stand_in, prefix.len());
        prop_assert_eq!(streamed(&scrubber, &text, &sizes).concat(), text);
    }

    #[test]
    fn what_is_held_back_tells_nothing_of_the_real_value(
        (prefix, real, stand_in) in values(),
        right in 0..12_usize,
        sizes in prop::collection::vec(1..9_usize, 1..4),
    ) {
        let guess = &real.as_bytes()[..prefix.len() + right];
        let under = |real: &str| streamed(&scrubber(real, &stand_in, prefix.len()), guess, &sizes);
        prop_assert_eq!(under(&real), under(&stand_in));
    }
}

#[test]
fn only_what_follows_the_prefix_waits_for_the_next_piece() {
    let first = |scrubber, piece: &str| Stream::new(scrubber).push(piece.as_bytes(), false).len();
    let (prefixed, bare) = (scrubber(REAL, STAND_IN, 4), scrubber(&REAL[4..], &STAND_IN[4..], 0));
    for piece in ["data: 1\n\n", "a word", "big", "ghp_", "ghp_16C7 "] {
        assert_eq!(first(&prefixed, piece), piece.len(), "{piece}");
    }
    assert_eq!(first(&prefixed, "a ghp_16C7"), "a ghp_".len());
    assert_eq!([first(&bare, "data: 1\n\n"), first(&bare, "a word")], [9, 2]);
}

#[test]
fn other_spellings_and_long_parts_are_replaced() {
    let (real, stand_in) = ("me:0123456789abcdef/+ ???", "xy:fedcba9876543210/+ ???");
    let scrubber = scrubber(real, stand_in, 0);
    for spell in [
        |value: &str| value.replace('/', "\\/"),
        |value: &str| value.replace('+', "%2b").replace(' ', "+"),
        |value: &str| value[3..].replace('/', "&#47;"),
        |value: &str| URL_SAFE_NO_PAD.encode(value),
    ] {
        assert_eq!(scrubber.whole(spell(real).as_bytes()), spell(stand_in).as_bytes());
    }
}

#[test]
fn a_value_that_holds_another_gets_its_own_stand_in() {
    let login = format!("me:{}", &REAL[4..]);
    for _ in 0..32 {
        let pairs = [&login, &REAL[4..]].map(|real| Pair::new(real).unwrap());
        let scrubber = Scrubber::new(pairs.iter());
        for Pair { real, stand_in, .. } in &pairs {
            assert_eq!(scrubber.whole(real.as_bytes()), stand_in.as_bytes());
        }
    }
}

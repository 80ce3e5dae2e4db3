use proptest::prelude::*;
use proptest::test_runner::RngSeed;

use super::*;

const SHAPES: [&str; 14] = [
    r#"{"s":{"command":"x","args":["a",1]}}"#,
    r#"{"s": {"command": "\u0078"}}"#,
    r#"{"s": {"args": [ ], "command": "x"}}"#,
    "{\n\t\"s\": {\n\t\t\"command\": \"x\", // why\n\t\t\"env\": {},\n\t},\n}\n",
    "// top\n{\"s\": {\"command\": \"x\", \"args\": [\n    \"a\", // é\n    \"b\",\n  ]}}",
    r#"{"s": {"command": "x", "args": [/* none */]}}"#,
    r#"{"s": {"command": {"path": "x", "args": ["a"], "env": null}}}"#,
    r#"{"s": {"command": {"path": "x"}}}"#,
    r#"{"s": {"command": ["x"]}}"#,
    "[s]\ncommand = 'x' # why\n[s.env]\nA = 'b'\n",
    "[s]\n  args = [\n    'a', # é\n  ]\n  command = \"x\"",
    "s.command = 'x'",
    "s = { command = 'x', env = { A = 'b' } }\n",
    "# top\n[\"s\"]\ncommand = '''x'''\nargs = []\n",
];

fn keys() -> [String; 1] {
    ["s".to_owned()]
}

fn wrapped(bytes: &[u8], flag: &str) -> Vec<u8> {
    let document = Document::parse(bytes).unwrap();
    let flags = [vec!["--rw".to_owned(), flag.to_owned()], vec!["--".to_owned()]];
    document.edited(document.line(&keys()).unwrap().wrap("/m", &flags)).unwrap()
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..ProptestConfig::with_cases(1024) })]

    #[test]
    fn every_shape_is_wrapped_and_unwrapped_to_the_byte(
        shape in prop::sample::select(&SHAPES[..]),
        form in 0..3,
        mark in prop::sample::select(&["", "\u{feff}"][..]),
        line_end in prop::sample::select(&["\n", "\r\n", "\r"][..]),
        flag in "(?s).{0,8}",
    ) {
        let text = mark.to_owned() + &shape.replace('\n', line_end);
        let bytes: Vec<u8> = match form {
            0 => text.into_bytes(),
            1 => text.encode_utf16().flat_map(u16::to_le_bytes).collect(),
            _ => text.encode_utf16().flat_map(u16::to_be_bytes).collect(),
        };
        let before = Document::parse(&bytes).unwrap();
        let before = before.line(&keys()).unwrap();
        let after = Document::parse(&wrapped(&bytes, &flag)).unwrap();
        let line = after.line(&keys()).unwrap();
        prop_assert_eq!(line.words(), [vec!["/m", "--rw", &flag, "--"], before.words()].concat());
        if shape.contains('\n') {
            prop_assert!(!after.text.replace(line_end, "").contains(['\r', '\n']));
        }
        prop_assert_eq!(after.edited(line.unwrap(4, !before.has_list()).unwrap()).unwrap(), bytes);
    }

    #[test]
    fn no_text_makes_it_panic(shape in prop::sample::select(&SHAPES[..]), at in 0..60_usize, noise in "(?s).{0,3}") {
        let (start, end) = shape.split_at(shape.floor_char_boundary(at));
        if let Some(document) = Document::parse([start, &noise, end].concat().as_bytes())
            && let Some(line) = document.line(&keys())
        {
            prop_assert!(document.edited(line.wrap("/m", &[])).is_some());
            drop((line.unwrap(1, true), line.diff("s", (&[], 0), (&line.words(), 1))));
        }
    }
}

#[test]
fn added_words_are_laid_out_as_their_neighbours_are() {
    let text = String::from_utf8(wrapped(SHAPES[4].as_bytes(), "d")).unwrap();
    assert!(
        text.contains("[\n    \"--rw\", \"d\",\n    \"--\",\n    \"x\",\n    \"a\", // é\n"),
        "{text}"
    );
}

#[test]
fn a_repeated_key_is_not_edited() {
    for repeated in [r#""command": "y""#, r#""args": [], "args": []"#] {
        let text = format!(r#"{{"s": {{"command": "x", {repeated}}}}}"#);
        assert!(Document::parse(text.as_bytes()).unwrap().line(&keys()).is_none());
    }
}

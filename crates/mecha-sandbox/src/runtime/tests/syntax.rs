//! The parsers, on input of any shape.

use std::path::Path;

use proptest::prelude::*;

use crate::runtime::header::Header;
use crate::runtime::interpreter::{Code, Language, behind_env};
use crate::runtime::shell;

#[test]
fn options_are_skipped_on_the_way_to_the_code() {
    for (program, line, expected) in [
        ("python3.13t", "-W ignore -Xdev -B s.py x", Code::Script("s.py")),
        ("pypy3", "-Imdemo.cli x", Code::Module("demo.cli")),
        ("bash", "-eo pipefail --norc s.sh", Code::Script("s.sh")),
        ("bash", "-lc text", Code::Commands("text")),
        ("bun", "run --env-file .env s.ts", Code::Script("s.ts")),
        ("java", "-Xmx1g -jar s.jar x", Code::Script("s.jar")),
        ("ruby", "-I lib -w s.rb", Code::Script("s.rb")),
    ] {
        let args: Vec<String> = line.split(' ').map(str::to_owned).collect();
        assert_eq!(Language::of(program).unwrap().code(&args), [expected], "{program} {line}");
    }
}

#[test]
#[cfg(all(target_os = "linux", target_env = "gnu", target_pointer_width = "64"))]
fn a_real_binarys_loader_is_read() {
    let header = Header::of(&std::env::current_exe().unwrap());
    assert!(
        matches!(&header, Header::Binary { loader: Some(path) } if path.is_file()),
        "{header:?}"
    );
}

proptest! {
    #[test]
    fn no_header_panics(
        magic in prop::sample::select(vec![&b"\x7fELF\x02\x01"[..], b"#!"]),
        rest in prop::collection::vec(prop_oneof![Just(0), Just(3), any::<u8>()], 0..200),
    ) {
        Header::parse(&[magic, &rest].concat());
    }

    #[test]
    fn no_command_line_panics(args in prop::collection::vec("(exec |-|-S)?[-cmSé'\"\\\\ #=$@;]{0,6}", 0..6)) {
        for language in [Language::JavaScript, Language::Python, Language::Shell, Language::Other] {
            language.code(&args);
        }
        behind_env(&args);
        shell::handovers(&args.join(" "), Path::new("/a"), Path::new("/b"));
    }
}

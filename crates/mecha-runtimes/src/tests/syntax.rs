//! The parsers, on input of any shape.

use std::path::Path;

use proptest::prelude::*;

use crate::header::Header;
use crate::interpreter::{Code, Language, behind_env};
use crate::shell;
use crate::uv::Line;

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
fn uvs_flags_are_read_on_both_sides_of_run_and_not_after_the_command() {
    let parse = |line: &str| Line::parse(&line.split(' ').map(str::to_owned).collect::<Vec<_>>());
    let line =
        parse("--directory run -q run --extra=a --group b -qp3.12 -vm demo --project x").unwrap();
    assert_eq!((line.directory.as_deref(), line.python.as_deref()), (Some("run"), Some("3.12")));
    assert_eq!((line.module, line.needs_uv, line.project), (true, false, None));
    assert_eq!(line.command, ["demo", "--project", "x"]);
    for needs_uv in
        ["run --with six s.py", "run -wsix s.py", "run --isolated s.py", "run --new s.py"]
    {
        assert!(parse(needs_uv).is_some_and(|line| line.needs_uv && line.command == ["s.py"]));
    }
    assert_eq!(["tool run a", "sync", "run --project"].map(parse), [None, None, None]);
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
    fn no_command_line_panics(args in prop::collection::vec("(exec |-|-S)?[-cmSé'\"\\\\ #=$@;(){}<>&`2]{0,6}", 0..6)) {
        for language in [Language::JavaScript, Language::Python, Language::Shell, Language::Other] {
            language.code(&args);
        }
        behind_env(&args);
        Line::parse(&args);
        for start in [&["env".to_owned()][..], &["sh".into(), "-c".into()]] {
            let wrapped = crate::behind_wrappers(&[start, &args].concat());
            drop(wrapped.map(|it| it.starting_with(&["a".into()], 1, Some("/b"))));
        }
        shell::exec_commands(&args.join(" "), Path::new("/a"), Path::new("/b"));
    }
}

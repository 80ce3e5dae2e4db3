//! The input is a command line, with a tab between its words.
#![no_main]

use mecha_config::McpServerConfig;
use mecha_packages::fuzzing::{self, Line};
use mecha_sandbox::Ecosystem;
use mecha_state::SandboxError;

const PIN: &str = "0123456789abcdef0123456789abcdef01234567";

libfuzzer_sys::fuzz_target!(|input: &[u8]| {
    let input = String::from_utf8_lossy(input);
    let words: Vec<&str> = input.split('\t').collect();
    let line = match read(&words) {
        Ok(None) => return,
        Ok(Some(line)) => line,
        Err(error) => {
            assert!(error.help().is_some(), "{error}");
            return assert!(!error.cause().contains(char::is_control), "{error:?}");
        }
    };
    let names: Vec<String> = line.specs.iter().map(|text| check(line.ecosystem, text)).collect();
    assert_eq!(line.name, names[0]);
    if let Some(command) = &line.command {
        assert!(!command.contains('/') && !matches!(&**command, "" | "." | ".."), "{command:?}");
    }

    // Only `npm exec` reads flags after the package.
    if words[0].rsplit('/').next() != Some("npm") {
        assert!(words.ends_with(&line.args.iter().map(String::as_str).collect::<Vec<_>>()));
        let more = ["--package=a", "--with=b", "--index-url=https://c.test", "--registry=d"];
        let mut expected = line;
        expected.args.extend(more.map(String::from));
        assert_eq!(read(&[&words[..], &more].concat()).unwrap(), Some(expected));
    }
});

fn read(words: &[&str]) -> Result<Option<Line>, SandboxError> {
    let args = words[1..].iter().map(|&word| word.into()).collect();
    fuzzing::line(&McpServerConfig { command: words[0].into(), args, ..Default::default() })
}

/// Checks what a package manager is given for one specifier, and returns the package's name.
fn check(ecosystem: Ecosystem, text: &str) -> String {
    let spec = fuzzing::spec(ecosystem, text, PIN).unwrap();
    for given in [&spec.plain, &spec.pinned] {
        assert!(!given.starts_with(['-', '.', '/', '~']), "{given:?} is a flag or a path");
        assert!(!given.contains(char::is_control), "{given:?} is more than a line");
        // In a requirements file, this would join the next line to it.
        assert!(ecosystem == Ecosystem::Npm || !given.ends_with('\\'), "{given:?}");
        let again = fuzzing::spec(ecosystem, given, PIN).map(|again| again.name);
        assert_eq!(again.as_ref(), Some(&spec.name), "{given:?} names another package");
    }
    let shown = spec.name.split('#').next().unwrap();
    let authority = shown.split_once("://").and_then(|(_, rest)| rest.split('/').next());
    assert!(!shown.is_empty(), "{text:?} has no name");
    assert!(!shown.contains('?'), "{shown:?} holds a query");
    assert!(!authority.is_some_and(|it| it.contains('@')), "{shown:?} holds a user");
    spec.name
}

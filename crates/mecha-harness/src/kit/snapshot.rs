//! Snapshots: the tools of a pin, kept in a file of the lock's format.

use std::path::Path;

use mecha::config::{ConfigError, Loader, Pin};
use mecha::env::HostEnv;

/// What stands in the lock for the config file and for the server, so that no rename is a change.
const KEYS: (&str, &str) = ("snapshot", "server");
const UPDATE: &str = "MECHA_UPDATE_SNAPSHOTS";

/// When the file may be written.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Mode {
    Never,
    IfMissing,
    Always,
}

impl Mode {
    /// Under CI a test that wrote its own expectation could never fail.
    pub(crate) fn of(env: &HostEnv) -> Self {
        match (env.text("CI"), env.text(UPDATE)) {
            (Some(ci), _) if !["0", "false"].contains(&ci) => Self::Never,
            (_, Some("1")) => Self::Always,
            _ => Self::IfMissing,
        }
    }
}

/// Compares the tools of `live` with `file`, or writes them there. The error is for a person.
pub(crate) fn compare(server: &str, live: Pin, file: &Path, mode: Mode) -> Result<(), String> {
    let (live, loader, shown) = (reproducible(live), Loader::from_env(), file.display());
    let unusable = |error: ConfigError| {
        format!(
            "the snapshot {shown} cannot be used: {}\n help: restore or remove it",
            error.cause()
        )
    };
    let lock = loader.load_lock(file).map_err(unusable)?;
    let kept = lock.pin(KEYS.0, KEYS.1);
    let diff = mecha::pin::diff(server, kept, Some(&live));
    match (kept, mode) {
        (Some(_), _) if diff.is_empty() => Ok(()),
        (Some(_), Mode::Never | Mode::IfMissing) => Err(format!(
            "the tools differ from the snapshot {shown} (-kept, +served)\n{diff} \
             help: if that is meant, run the test with {UPDATE}=1 outside CI"
        )),
        (None, Mode::Never) => Err(format!(
            "there is no snapshot in {shown}, and none is written under CI\n \
             help: run the test without the variable CI, and commit the file"
        )),
        _ => {
            let made = file.parent().map_or(Ok(()), std::fs::create_dir_all);
            made.map_err(|error| format!("cannot make the directory of {shown}: {error}"))?;
            let written = loader.update_lock(file, |lock| {
                lock.configs.entry(KEYS.0.into()).or_default().insert(KEYS.1.into(), live);
            });
            written.map(drop).map_err(|error| error.to_string())
        }
    }
}

/// The tools alone. Where a path or a secret is withheld, the hash of the whole is dropped too: the
/// workspace is another in each run. A tool that could not be read has only its hash, and keeps it.
fn reproducible(Pin { mut tools, .. }: Pin) -> Pin {
    for form in tools.values_mut().flat_map(|tool| &mut tool.forms) {
        form.sha256.take_if(|_| !form.definition.fields().is_empty());
    }
    Pin { tools, ..Pin::default() }
}

#[cfg(test)]
mod tests {
    use mecha_config::{Json, PinnedTool, ToolForm};

    use super::*;
    use crate::{Scene, assert_has};

    fn pin(definition: &str, sha256: Option<&str>) -> Pin {
        let form = ToolForm {
            definition: Json::parse(definition).unwrap(),
            sha256: sha256.map(Into::into),
        };
        let tool = PinnedTool { optional: false, forms: vec![form] };
        Pin { tools: [("read".into(), tool)].into(), ..Pin::default() }
    }

    fn titled(title: &str) -> Pin {
        pin(&format!(r#"{{"title": "{title}"}}"#), None)
    }

    #[test]
    fn ci_wins_over_the_switch_to_update() {
        for (ci, update, mode) in [
            ("", "", Mode::IfMissing),
            ("false", "0", Mode::IfMissing),
            ("0", "1", Mode::Always),
            ("true", "", Mode::Never),
            ("1", "1", Mode::Never),
        ] {
            assert_eq!(Mode::of(&[("CI", ci), (UPDATE, update)].into_iter().collect()), mode);
        }
    }

    #[test]
    fn a_missing_snapshot_fails_under_ci_even_for_no_tools_and_is_written_elsewhere() {
        let scene = Scene::new();
        let file = scene.workspace.join("new/tools.json");
        assert_has(&compare("s", Pin::default(), &file, Mode::Never).unwrap_err(), "no snapshot");
        assert!(!file.exists());
        compare("s", titled("a"), &file, Mode::IfMissing).unwrap();
        compare("renamed", titled("a"), &file, Mode::Never).unwrap();
    }

    #[test]
    fn a_difference_is_shown_and_only_the_switch_accepts_it() {
        let scene = Scene::new();
        let file = scene.workspace.join("tools.json");
        compare("s", titled("a"), &file, Mode::IfMissing).unwrap();
        for mode in [Mode::IfMissing, Mode::Never] {
            let said = compare("s", titled("b"), &file, mode).unwrap_err();
            for words in [r#"tool "read""#, r#"-    "title": "a""#, r#"+    "title": "b""#, UPDATE]
            {
                assert_has(&said, words);
            }
        }
        compare("s", titled("b"), &file, Mode::Always).unwrap();
        compare("s", titled("b"), &file, Mode::Never).unwrap();
    }

    #[test]
    fn a_file_that_is_no_snapshot_is_never_overwritten() {
        let scene = Scene::new();
        let file = scene.write("main.rs", "fn main() {}");
        assert_has(&compare("s", titled("a"), &file, Mode::Always).unwrap_err(), "cannot be used");
        assert_eq!(std::fs::read_to_string(file).unwrap(), "fn main() {}");
    }

    #[test]
    fn a_hash_counts_only_where_nothing_else_is_known() {
        let same = |form| reproducible(pin(form, Some("1"))) == reproducible(pin(form, Some("2")));
        assert!(same(r#"{"title": "in [redacted]"}"#) && !same("{}"));
    }
}

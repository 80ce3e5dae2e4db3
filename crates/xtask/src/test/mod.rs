//! `cargo xtask test`: everything, with a list of what had to be skipped.

pub(crate) mod peers;
pub(crate) mod unprivileged;

use std::collections::BTreeMap;
use std::fs;

use crate::{Result, cargo, process};

const REQUIRE: &str = "MECHA_TEST_REQUIRE_BACKENDS";
/// Started by root, the suites run as root and as a user, but these long ones only as the user.
const ONLY_AS_USER: [&str; 5] = ["faults", "python_packages", "real_servers", "sdks", "serve"];
/// And these only as root, who can also limit the memory of an install script.
const ONLY_AS_ROOT: [&str; 2] = ["npm_packages", "pins"];

pub(crate) fn run(args: &[String]) -> Result<()> {
    let is_root = rustix::process::geteuid().is_root();
    let is_strict = std::env::var_os(REQUIRE).is_some_and(|value| value == "1");
    let artifacts = cargo::build(&["--workspace", "--all-targets"])?;
    let mecha_run = cargo::program(&artifacts, "mecha-run")?;

    let peers = peers::directory(is_root, &mecha_run);
    let mut skipped = peers::fetch(&peers)?;
    if is_strict && !skipped.is_empty() {
        return Err(format!("{REQUIRE} is set, and {}", skipped.join(", and ")).into());
    }

    let log = tempfile::NamedTempFile::new()?;
    let mut targets = vec!["--lib", "--bins"];
    for suite in artifacts.iter().filter(|built| built.is_suite) {
        if !is_root || !ONLY_AS_USER.contains(&&*suite.name) {
            targets.extend(["--test", &suite.name]);
        }
    }
    let passes = |targets: &[&str]| {
        let mut cargo = cargo::command();
        cargo.args(["test", "--workspace", "--no-fail-fast"]).args(targets).arg("--").args(args);
        cargo.env("MECHA_TEST_PEERS", &peers).env("MECHA_TEST_SKIP_LOG", log.path());
        process::run(&mut cargo).is_ok()
    };
    // Many tests mostly wait, so the two runs together take far less than one after the other.
    let (own, again) = std::thread::scope(|scope| {
        let own = scope.spawn(|| passes(&targets) & passes(&["--doc"]));
        let again = is_root.then(|| unprivileged::run(&artifacts, &mecha_run, &peers, args));
        (own.join().unwrap_or(false), again)
    });
    let mut failed = Vec::from_iter((!own).then(|| "cargo test".to_owned()));
    skipped.extend(fs::read_to_string(log.path())?.lines().map(str::to_owned));

    // Node.js can leave a stream that it inherited non-blocking, and a long print would then fail.
    let _may_be_a_file = rustix::io::ioctl_fionbio(std::io::stdout(), false);
    if let Some(again) = again.transpose()? {
        print!("{}", again.output);
        let label = |what: String| format!("{what} (unprivileged)");
        failed.extend(again.failed.into_iter().map(label));
        skipped.extend(again.skipped.into_iter().map(label));
    }

    print!("\n{}", summary(&skipped));
    match failed.is_empty() {
        true => Ok(()),
        false => Err(format!("tests failed in: {}", failed.join(", ")).into()),
    }
}

fn summary(skipped: &[String]) -> String {
    if skipped.is_empty() {
        return "Nothing was skipped.\n".into();
    }
    let mut counts = BTreeMap::<&str, usize>::new();
    for reason in skipped {
        *counts.entry(reason).or_default() += 1;
    }
    let lines = counts.into_iter().map(|(reason, count)| match count {
        1 => format!("  {reason}\n"),
        _ => format!("  {reason} ({count} times)\n"),
    });
    format!("Skipped ({REQUIRE}=1 makes each a failure):\n{}", lines.collect::<String>())
}

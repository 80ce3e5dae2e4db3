//! `cargo xtask docs`: rewrites the generated parts of the reference. The generator is the test
//! that finds them stale, `tests/tests/manual/generated.rs`.

use crate::{Result, cargo, process};

pub(crate) fn run() -> Result<()> {
    let program = cargo::program(&cargo::build(&["--workspace", "--bins"])?, "mecha-run")?;
    let mut test = cargo::command();
    test.args(["test", "--workspace", "--test", "manual", "generated::"]);
    process::run(test.env("MECHA_TEST_BIN", program).env("MECHA_UPDATE_DOCS", "1"))
}

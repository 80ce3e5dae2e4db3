//! `mecha-run doctor`.

use std::process::ExitCode;

use crate::failure::{Code, Failure};

pub(crate) async fn run(json: bool) -> ExitCode {
    let _ = json;
    Failure::new(Code::Failed, "`doctor` is not supported by this version").report().into()
}

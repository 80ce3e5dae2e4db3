//! `mecha-run trust`: accept or revoke the nearest project's `mecha.toml`.

use mecha::config::Loader;
use mecha::{discover, trust};

use crate::failure::{Code, Failure};
use crate::{output, target};

pub(crate) async fn run(revoke: bool) -> Result<Code, Failure> {
    let (loader, here) = (Loader::from_env(), target::working_directory()?);
    let path = discover::project_file(&loader, &here).ok_or_else(|| {
        Failure::usage(format!("there is no project's mecha.toml in or above {}", here.display()))
    })?;
    if revoke {
        trust::revoke(&loader, &path)?;
        output::message("note", &format!("{} is not trusted now", path.display()));
        return Ok(Code::SUCCESS);
    }
    let snapshot = loader.read(&path)?;
    output::result(trust::summary(&loader, &snapshot)?).await?;
    trust::accept(&loader, &snapshot)?;
    output::message("note", &format!("{} is trusted until it or its lock changes", path.display()));
    Ok(Code::SUCCESS)
}

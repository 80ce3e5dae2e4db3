//! What a plan holds of a server's secrets: their names and hosts, and nothing random.

use mecha_config::Secret;
use mecha_env::{ChildEnv, HostEnv};
use mecha_state::SandboxError;

use crate::{stand_in, trust};

/// Clients sign with these, or sign over them, so the host never gets what the client holds.
const SIGNING: [&str; 6] = [
    "AWS_ACCESS_KEY_ID",
    "AWS_SECRET_ACCESS_KEY",
    "AWS_SESSION_TOKEN",
    "AZURE_STORAGE_KEY",
    "AZURE_STORAGE_ACCOUNT_KEY",
    "AZURE_STORAGE_CONNECTION_STRING",
];

/// A server's secrets, each of which has a value that can be swapped.
#[derive(Clone, Debug)]
pub struct Settings {
    pub(crate) secrets: Vec<Secret>,
    pub(crate) sources: trust::Sources,
}

impl Settings {
    /// Withholds each of `secrets` from `env`, and gives that the variables which name the CA.
    pub fn new(
        secrets: &[Secret],
        sources: trust::Sources,
        env: &mut ChildEnv,
        host: &HostEnv,
    ) -> Result<Self, SandboxError> {
        trust::set_variables(env)?;
        for Secret { name, .. } in secrets {
            if SIGNING.contains(&name.as_str()) {
                return Err(unusable(name, "it signs requests"));
            }
            env.withhold(name, host)?;
            real_value(env, name)?;
        }
        Ok(Self { secrets: secrets.to_vec(), sources })
    }
}

/// The credential in the variable `name`, without any scheme such as `Bearer` before it.
pub(crate) fn real_value<'a>(env: &'a ChildEnv, name: &str) -> Result<&'a str, SandboxError> {
    let value = env.withheld(name).unwrap_or_default().to_str().map(str::trim_ascii);
    let value = value.filter(|value| value.bytes().all(|byte| matches!(byte, b' '..=b'~')));
    let value = value.ok_or_else(|| unusable(name, "its value is not one line of ASCII"))?;
    let (_, value) = crate::swap::split_scheme(value);
    if !stand_in::is_possible(value) {
        return Err(unusable(name, "its value is empty, or too short to be told from other text"));
    }
    Ok(value)
}

fn unusable(name: &str, because: &str) -> SandboxError {
    let name = mecha_env::inert_line(name);
    SandboxError::policy(format!("the secret {name} cannot be swapped: {because}"))
        .with_help(format!("--env {name} gives the server the real value"))
}

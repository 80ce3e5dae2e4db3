//! The flags of one remote server. They are checked here, since clap's errors would quote a value.

use clap::Args;
use mecha::config::{OAuth, Remote, Transport};
use mecha_config::{parse_header_name, parse_url};

use crate::failure::Failure;

#[derive(Args)]
#[command(next_help_heading = "Remote server")]
pub(crate) struct RemoteFlags {
    /// Connect to the server at this URL
    #[arg(long, conflicts_with_all = ["config", "command"])]
    pub(super) url: Option<String>,
    /// http (Streamable HTTP) or sse (the older HTTP+SSE) [default: whichever it speaks]
    #[arg(long, value_name = "KIND")]
    transport: Option<Transport>,
    /// Send this header, with the value of this variable; repeatable
    #[arg(long, value_name = "HEADER=VAR")]
    header_env: Vec<String>,
    /// Send the login that `mecha-run login` stored for the URL
    #[arg(long)]
    oauth: bool,
}

impl RemoteFlags {
    /// The server that these flags name, if they name one.
    pub(crate) fn server(&self) -> Result<Option<Remote>, Failure> {
        let Some(url) = &self.url else {
            if self.transport.is_some() || !self.header_env.is_empty() || self.oauth {
                return Err(Failure::usage(
                    "`--transport`, `--header-env` and `--oauth` need `--url`",
                )
                .with_help("in a config file, they are `transport`, `headers` and `oauth`"));
            }
            return Ok(None);
        };
        let mut remote = Remote {
            url: parse_url(url).map_err(|error| Failure::usage(format!("`--url`: {error}")))?,
            transport: self.transport.unwrap_or_default(),
            oauth: self.oauth.then(OAuth::default),
            ..Default::default()
        };
        for pair in &self.header_env {
            let (header, variable) = header_and_variable(pair).ok_or_else(|| {
                Failure::usage("`--header-env` takes HEADER=VAR: two names, and no value")
                    .with_help("put the value in a variable, as in `--header-env X-Api-Key=KEY`")
            })?;
            if remote.has_header(&header) {
                return Err(Failure::usage(format!("`--header-env` names {header} twice")));
            }
            remote.headers_from.insert(header, variable.to_owned());
        }
        if self.oauth && remote.has_header("authorization") {
            return Err(Failure::usage("`--oauth` and an Authorization header exclude each other"));
        }
        Ok(Some(remote))
    }
}

/// Only a shell's kind of name passes, so that a value in its place is not repeated in an error.
fn header_and_variable(pair: &str) -> Option<(String, &str)> {
    let (header, variable) = pair.split_once('=')?;
    let is_name = variable.starts_with(|c: char| !c.is_ascii_digit())
        && variable.chars().all(|c| c.is_ascii_alphanumeric() || c == '_');
    parse_header_name(header).ok().zip(is_name.then_some(variable))
}

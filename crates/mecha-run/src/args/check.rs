//! The flags of `check`.

use std::path::PathBuf;
use std::time::Duration;

use clap::Args;
use clap::builder::NonEmptyStringValueParser;
use mecha::config::ValueError;
use mecha_config::parse_duration;
use mecha_harness::check::{Contract, ReadCall};
use serde_json::value::RawValue;

use super::TargetFlags;
use crate::failure::Failure;

#[derive(Args)]
pub(crate) struct CheckFlags {
    /// Only this server, as `mecha-run list` names it, or this group
    #[arg(value_name = "NAME")]
    pub(crate) only: Option<String>,
    /// How long each reply may take, unless `--startup-timeout` or `--call-timeout` is given
    #[arg(long, value_name = "SECONDS", value_parser = parse_duration)]
    pub(crate) timeout: Option<Duration>,
    /// Keep trying for this long while the server is unreachable
    #[arg(long, value_name = "SECONDS", value_parser = parse_wait)]
    pub(crate) wait: Option<Duration>,
    /// Print JSON, with every step
    #[arg(long)]
    pub(crate) json: bool,
    /// Also write the steps to this file, as JUnit XML
    #[arg(long, value_name = "FILE")]
    pub(crate) junit: Option<PathBuf>,
    #[command(flatten)]
    pub(crate) target: TargetFlags,
    #[command(flatten)]
    pub(crate) expectations: Expectations,
}

#[derive(Args)]
#[command(next_help_heading = "Expectations")]
pub(crate) struct Expectations {
    /// The server gives itself exactly this name
    #[arg(long, value_name = "NAME", value_parser = NonEmptyStringValueParser::new())]
    expect_server: Option<String>,
    /// It has this tool; repeatable
    #[arg(long, value_name = "TOOL", value_parser = NonEmptyStringValueParser::new())]
    expect_tool: Vec<String>,
    /// It has these tools and no other, after the config's filters
    #[arg(long, value_name = "A,B", value_delimiter = ',', value_parser = parse_tool)]
    exact_tools: Option<Vec<String>>,
    /// It lists these tools and no other, before the config's filters
    #[arg(long, value_name = "A,B", value_delimiter = ',', value_parser = parse_tool)]
    upstream_serves: Option<Vec<String>>,
    /// A call of this tool succeeds; choose one that changes nothing
    #[arg(long, value_name = "TOOL", value_parser = NonEmptyStringValueParser::new())]
    read_tool: Option<String>,
    /// The arguments of that call [default: {}]
    #[arg(long, value_name = "JSON", requires = "read_tool")]
    read_args: Option<String>,
    /// It refuses a caller with no credential, and one with a wrong one
    #[arg(long)]
    require_auth: bool,
    /// The credential is the key in this variable, which is part of the URL or replaces `{key}` there
    #[arg(long, value_name = "VAR")]
    path_key_env: Option<String>,
    /// Send this as the Host header
    #[arg(long, value_name = "HOST", value_parser = NonEmptyStringValueParser::new())]
    host_header: Option<String>,
}

impl Expectations {
    pub(crate) fn contract(self) -> Result<Contract, Failure> {
        // Not left to clap, whose error would quote them.
        let arguments = RawValue::from_string(self.read_args.unwrap_or("{}".into())).ok();
        let arguments = arguments
            .filter(|arguments| arguments.get().starts_with('{'))
            .ok_or_else(|| Failure::usage("`--read-args` must be a JSON object"))?;
        Ok(Contract {
            server: self.expect_server,
            tools: self.expect_tool,
            exact_tools: self.exact_tools,
            upstream_serves: self.upstream_serves,
            read: self.read_tool.map(|tool| ReadCall::raw(tool, arguments)),
            require_auth: self.require_auth,
            path_key_env: self.path_key_env,
            host_header: self.host_header,
        })
    }
}

/// An empty name is most often a variable that was not set.
fn parse_tool(text: &str) -> Result<String, &'static str> {
    Some(text.trim().to_owned()).filter(|name| !name.is_empty()).ok_or("a tool's name is empty")
}

fn parse_wait(text: &str) -> Result<Duration, ValueError> {
    if text == "0" { Ok(Duration::ZERO) } else { parse_duration(text) }
}

//! The flags of `allow` and `revoke`.

use std::any::TypeId;
use std::path::PathBuf;

use clap::error::ErrorKind;
use clap::parser::ValueSource;
use clap::{ArgAction, ArgMatches, Args, Command, Error, FromArgMatches};
use mecha_adopt::{Flag, PolicyFlag};

use super::PolicyFlags;

#[derive(Args)]
pub(crate) struct ChangeFlags {
    /// The server, as `mecha-run list` names it
    #[arg(value_name = "NAME")]
    pub(crate) name: String,
    /// Its config file or project directory, if several servers have that name
    #[arg(long, value_name = "FILE")]
    pub(crate) origin: Option<PathBuf>,
    /// Do not ask
    #[arg(long, short)]
    pub(crate) yes: bool,
    #[command(flatten)]
    pub(crate) policy: GivenFlags,
}

/// The POLICY flags that were given, one by one and as they were typed.
pub(crate) struct GivenFlags(pub(crate) Vec<PolicyFlag>);

impl GivenFlags {
    /// The long name of every POLICY flag that there is.
    pub(crate) fn all_names() -> Vec<String> {
        let command = Self::augment_args(Command::new(""));
        command.get_arguments().filter_map(|arg| arg.get_long()).map(str::to_owned).collect()
    }
}

impl Args for GivenFlags {
    fn augment_args(command: Command) -> Command {
        PolicyFlags::augment_args(command)
    }

    fn augment_args_for_update(command: Command) -> Command {
        Self::augment_args(command)
    }
}

impl FromArgMatches for GivenFlags {
    fn from_arg_matches(matches: &ArgMatches) -> Result<Self, Error> {
        let mut given = Vec::new();
        for arg in Self::augment_args(Command::new("")).get_arguments() {
            let (id, name) = (arg.get_id().as_str(), arg.get_long().unwrap_or_default());
            let is_given = matches.value_source(id) == Some(ValueSource::CommandLine);
            let values = matches.get_raw(id).zip(matches.indices_of(id)).filter(|_| is_given);
            for (raw, place) in values.into_iter().flat_map(|(raw, places)| raw.zip(places)) {
                let not_text =
                    || Error::raw(ErrorKind::InvalidUtf8, format!("`--{name}` takes UTF-8 here"));
                let value = raw.to_str().ok_or_else(not_text)?.to_owned();
                let is_path = arg.get_value_parser().type_id() == TypeId::of::<PathBuf>();
                let flag = PolicyFlag {
                    flag: Flag {
                        name: name.to_owned(),
                        value: arg.get_action().takes_values().then_some(value),
                    },
                    repeats: matches!(arg.get_action(), ArgAction::Append),
                    path: is_path.then(|| raw.into()),
                };
                given.push((place, flag));
            }
        }
        given.sort_by_key(|(place, _)| *place);
        Ok(Self(given.into_iter().map(|(_, flag)| flag).collect()))
    }

    fn update_from_arg_matches(&mut self, matches: &ArgMatches) -> Result<(), Error> {
        Self::from_arg_matches(matches).map(|given| *self = given)
    }
}

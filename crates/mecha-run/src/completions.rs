//! `mecha-run completions`: a script that completes commands and flags in a shell. In bash, zsh and
//! fish it also completes NAME, by running `mecha-run list --names`.

use clap::{Arg, Command, CommandFactory, ValueHint};
use clap_complete::Shell;

use crate::args::Cli;
use crate::failure::{Code, Failure};
use crate::output;

/// A project's file chooses its servers' names, so no shell may expand one. bash inserts a
/// completion as it is, and so gets them quoted.
const BASH: &str = r#"
_mecha__run_with_names() {
    _mecha__run "$@"
    [[ $COMP_CWORD -ge 2 && $2 != -* && " @COMMANDS@ " == *" ${COMP_WORDS[1]} "* ]] || return 0
    local word name quoted
    for word in "${COMP_WORDS[@]:2:COMP_CWORD-2}"; do
        [[ " @SWITCHES@ " == *" $word "* ]] || return 0
    done
    COMPREPLY=()
    while IFS= read -r name; do
        printf -v quoted %q "$name"
        if [[ $quoted == "$2"* ]]; then COMPREPLY+=("$quoted"); fi
    done < <(mecha-run list --names 2>/dev/null)
}
"#;
const ZSH_START: &str = "_mecha-run() {\n    if compset -N --; then _normal; return; fi";
const ZSH_NAMES: &str = r#":{compadd -- ${(f)"$(mecha-run list --names 2>/dev/null)"}}'"#;
const FISH: &str = r#"complete -c mecha-run -n "__fish_mecha_run_using_subcommand @COMMANDS@; and __fish_is_nth_token 2; and not contains -- -- (commandline -opc)" -f -a "(mecha-run list --names 2>/dev/null)" -d Server
"#;

pub(crate) async fn run(shell: Shell) -> Result<Code, Failure> {
    let mut cli = Cli::command();
    cli.build();
    let named = || cli.get_subcommands().filter(|it| it.get_positionals().any(is_server_name));
    let commands = Vec::from_iter(named().map(Command::get_name)).join(" ");
    let switches =
        named().flat_map(Command::get_arguments).filter(|it| !it.get_action().takes_values());
    let switches = std::collections::BTreeSet::from_iter(switches.filter_map(Arg::get_long));
    let switches = Vec::from_iter(switches.iter().map(|long| format!("--{long}"))).join(" ");
    let fill = |text: &str| text.replace("@COMMANDS@", &commands).replace("@SWITCHES@", &switches);

    // The generator has no hint for our own values, so one that is otherwise unused marks them.
    let mark =
        |arg: Arg| if is_server_name(&arg) { arg.value_hint(ValueHint::Username) } else { arg };
    let mut marked = cli.clone().mut_subcommands(|command| command.mut_args(mark));
    // Not straight to standard output, where a closed pipe would make the generator panic.
    let mut script = Vec::new();
    clap_complete::generate(shell, &mut marked, "mecha-run", &mut script);
    let script = String::from_utf8_lossy(&script);
    output::result(match shell {
        // It spells the hyphen in two ways, and then no subcommand's flags complete.
        Shell::Bash => {
            let script = script.replace("mecha__subcmd__run", "mecha__run");
            script.replace("-F _mecha__run ", "-F _mecha__run_with_names ") + &fill(BASH)
        }
        // It expects CMD where a subcommand or NAME stands, and then neither completes.
        Shell::Zsh => {
            let lines = script.split_inclusive('\n').filter(|line| !line.contains("::command -- "));
            let script = String::from_iter(lines).replace("$line[2]", "$line[1]");
            script.replacen("_mecha-run() {", ZSH_START, 1).replace(":_users'", ZSH_NAMES)
        }
        Shell::Fish => script.into_owned() + &fill(FISH),
        _ => script.into_owned(),
    })
    .await?;
    Ok(Code::SUCCESS)
}

/// A TOOL may follow a NAME, and else starts with one.
fn is_server_name(arg: &Arg) -> bool {
    arg.is_positional()
        && arg.get_value_names().is_some_and(|names| names == ["NAME"] || names == ["TOOL"])
}

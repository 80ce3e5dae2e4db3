//! The steps that have the network and the user's credentials, and so run no package's code.
//!
//! `only_git.cjs` enforces that for any version of npm. Every download ends before the first build
//! starts.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use serde_json::json;

use super::settings::Settings;
use super::spec;
use crate::Result;
use crate::context::{DISK_FULL_HELP, InstallContext, Step};
use crate::files::{self, to_arg};

const FLAGS: [&str; 10] = [
    "--offline",
    "--ignore-scripts",
    "--git=git",
    "--no-global",
    "--no-audit",
    "--no-fund",
    "--no-update-notifier",
    "--no-progress",
    "--loglevel=error",
    "--logs-max=0",
];

/// npm, set up to download. Dropping it removes its settings and its cache.
pub(super) struct Downloader<'a> {
    context: &'a InstallContext<'a>,
    /// Holds the settings and the cache. No build can read it.
    private: PathBuf,
    step: Step,
}

impl<'a> Downloader<'a> {
    /// The sources of git packages that need building will be put in `checkouts`.
    pub(super) fn new(
        context: &'a InstallContext<'a>,
        settings: &Settings,
        checkouts: &Path,
    ) -> Result<Self> {
        let private = context.make_dir(&context.scratch.join("download"))?;
        let mut this = Self { context, private, step: Step::default() };
        let cache = context.make_dir(&this.private.join("cache"))?;
        let dir = context.make_dir(&this.private.join("settings"))?;
        let [user, global, preload] = ["user", "global", "only_git.cjs"].map(|name| dir.join(name));
        files::write(&user, settings.to_npmrc(&dir, context, &mut this.step)?)?;
        // By default, npm would look for the global npmrc inside the package that it is installing.
        files::write(&global, "")?;
        files::write(&preload, include_bytes!("only_git.cjs"))?;

        let paths = [("userconfig", &user), ("globalconfig", &global), ("cache", &cache)];
        let paths = paths.map(|(flag, path)| format!("--{flag}={}", path.display()));
        let env = [
            ("NODE_OPTIONS", format!("--require {}", json!(to_arg(&preload)))),
            ("MECHA_CHECKOUTS", to_arg(checkouts)),
            // git's other transports start a program that the address can choose.
            ("GIT_ALLOW_PROTOCOL", "https:http:git:ssh".into()),
            ("GIT_TERMINAL_PROMPT", "0".into()),
            ("GIT_SSH_COMMAND", "ssh -oBatchMode=yes -oConnectTimeout=10".into()),
        ];
        let step = &mut this.step;
        step.action = "downloading";
        step.command.extend(["npm", "install"].into_iter().chain(FLAGS).map(String::from));
        step.command.extend(paths);
        step.writable = vec![cache, checkouts.to_owned()];
        step.readable = vec![dir];
        step.env.extend(env.map(|(name, value)| (name.into(), value)));
        Ok(this)
    }

    /// Adds packages to the installation.
    pub(super) async fn add(&self, specs: &[String]) -> Result<()> {
        let mut step = self.step_in(self.context.dir, &["--save", "--save-prod", "--"]);
        step.writable.push(self.context.dir.to_owned());
        step.command.extend_from_slice(specs);
        step.secrets
            .extend(specs.iter().flat_map(|text| spec::credentials(text)).map(String::from));
        self.run(step).await
    }

    /// Installs what a git package needs in order to be built, with the flags that npm uses for that.
    pub(super) async fn add_build_tools(&self, checkout: &Path) -> Result<()> {
        let flags =
            ["--force", "--no-save", "--include=dev", "--include=peer", "--include=optional"];
        let action = "downloading a git package's build tools";
        self.run(Step { action, ..self.step_in(checkout, &flags) }).await
    }

    /// The directories of the installed packages whose scripts npm would run under the user's
    /// settings, such as `allow-scripts`. npm goes through a rebuild with a shell that cannot be
    /// executed, and `only_git.cjs` prints where it would have started that.
    pub(super) async fn allowed_scripts(&self) -> Result<BTreeSet<PathBuf>> {
        let flags = ["--no-ignore-scripts", "--script-shell=/dev/null", "--no-bin-links"];
        let mut step = self.step_in(self.context.dir, &flags);
        step.action = "checking install scripts";
        step.command[1] = "rebuild".into();
        step.readable.push(self.context.dir.to_owned());
        let printed = self.context.build(step).await?.into_stdout()?;
        Ok(printed.lines().filter_map(|line| serde_json::from_str(line).ok()).collect())
    }

    /// npm does not start in `tree`: git would read the config of a package that looks like a
    /// repository.
    fn step_in(&self, tree: &Path, flags: &[&str]) -> Step {
        let mut step = self.step.clone();
        step.command.push(format!("--prefix={}", tree.display()));
        step.command.extend(flags.iter().map(|&flag| flag.to_owned()));
        step
    }

    async fn run(&self, step: Step) -> Result<()> {
        let outcome = self.context.download(step).await?;
        let help = match &outcome.diagnostics {
            text if text.contains("ENOSPC") => DISK_FULL_HELP,
            text if text.contains("EALLOW") => {
                "npm's settings forbid that source; to allow it, give npx --allow-git=all or \
                 --allow-remote=all, or set that in your ~/.npmrc"
            }
            text if text.contains("spawn git") => {
                "a package comes from git: install git, on Docker in the image"
            }
            text if text.contains("git error") => {
                "git has none of your keys here; give a private repository as an https URL with a token"
            }
            _ => "check the package's name, the network, and the registry in your ~/.npmrc",
        };
        outcome.into_stdout().map(drop).map_err(|error| error.with_help(help))
    }
}

impl Drop for Downloader<'_> {
    fn drop(&mut self) {
        // Anything left is removed with the scratch directory.
        let _ = mecha_state::remove(&self.private);
    }
}

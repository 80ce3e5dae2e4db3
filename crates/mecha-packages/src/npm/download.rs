//! The steps that have the network and the user's credentials, and so run no package's code.
//!
//! `only_git.cjs` enforces that for any version of npm. Every download ends before the first build
//! starts.
//!
//! A git package is kept, and so later built, without its `.git` directory.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use serde_json::json;

use super::settings::Settings;
use super::spec::{self, Source, Spec};
use crate::Result;
use crate::context::{DISK_FULL_HELP, InstallContext, Step, TOO_NEW_HELP};
use crate::files::{self, to_arg};

const FLAGS: [&str; 11] = [
    "--offline",
    // `versions.cjs` gives it its value.
    "--before",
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
        line: &[Spec<'_>],
        checkouts: &Path,
    ) -> Result<Self> {
        let private = context.make_dir(&context.scratch.join("download"))?;
        let mut this = Self { context, private, step: Step::default() };
        let cache = context.make_dir(&this.private.join("cache"))?;
        let dir = context.make_dir(&this.private.join("settings"))?;
        let [user, global, only_git, versions] =
            ["user", "global", "only_git.cjs", "versions.cjs"].map(|name| dir.join(name));
        files::write(&user, settings.to_npmrc(&dir, context, &mut this.step)?)?;
        // By default, npm would look for the global npmrc inside the package that it is installing.
        files::write(&global, "")?;
        files::write(&only_git, include_bytes!("only_git.cjs"))?;
        files::write(&versions, include_bytes!("versions.cjs"))?;
        // The second loads npm's modules, which the first must see.
        let preloads =
            [versions, only_git].map(|file| format!("--require {}", json!(to_arg(&file))));

        let paths = [("userconfig", &user), ("globalconfig", &global), ("cache", &cache)];
        let paths = paths.map(|(flag, path)| format!("--{flag}={}", path.display()));
        let env = [
            ("NODE_OPTIONS", preloads.join(" ")),
            ("MECHA_VERSIONS", version_rules(context, settings, line)),
            ("MECHA_CHECKOUTS", to_arg(checkouts)),
            // git's other transports start a program that the address can choose.
            ("GIT_ALLOW_PROTOCOL", "https:http:git:ssh".into()),
            ("GIT_TERMINAL_PROMPT", "0".into()),
            ("GIT_SSH_COMMAND", "ssh -oBatchMode=yes -oConnectTimeout=10".into()),
        ];
        let step = &mut this.step;
        step.action = "downloading";
        step.command.extend(["npm"].into_iter().chain(FLAGS).map(String::from));
        step.command.extend(paths);
        step.writable = vec![cache, checkouts.to_owned()];
        step.readable = vec![dir];
        step.env.extend(env.map(|(name, value)| (name.into(), value)));
        Ok(this)
    }

    /// Adds packages to the installation.
    pub(super) async fn add(&self, specs: &[String]) -> Result<()> {
        let mut step = self.step_in(
            self.context.dir,
            &["install", "--save", "--save-prod", "--package-lock", "--"],
        );
        step.writable.push(self.context.dir.to_owned());
        step.command.extend_from_slice(specs);
        step.secrets
            .extend(specs.iter().flat_map(|text| spec::credentials(text)).map(String::from));
        self.run(step).await
    }

    /// Installs exactly what the installation's lockfile has.
    pub(super) async fn add_locked(&self, specs: &[String]) -> Result<()> {
        let mut step = self.step_in(self.context.dir, &["ci"]);
        step.writable.push(self.context.dir.to_owned());
        step.env.insert("MECHA_LOCKED".into(), "1".into());
        step.secrets
            .extend(specs.iter().flat_map(|text| spec::credentials(text)).map(String::from));
        self.run(step).await
    }

    /// Installs what a git package needs in order to be built, with the flags that npm uses for that.
    pub(super) async fn add_build_tools(&self, checkout: &Path) -> Result<()> {
        let flags = [
            "install",
            "--force",
            "--no-save",
            "--include=dev",
            "--include=peer",
            "--include=optional",
        ];
        let action = "downloading a git package's build tools";
        self.run(Step { action, ..self.step_in(checkout, &flags) }).await
    }

    /// The directories of the installed packages whose scripts npm would run under the user's
    /// settings, such as `allow-scripts`. npm goes through a rebuild with a shell that cannot be
    /// executed, and `only_git.cjs` prints where it would have started that.
    pub(super) async fn allowed_scripts(&self) -> Result<BTreeSet<PathBuf>> {
        let flags =
            ["rebuild", "--no-ignore-scripts", "--script-shell=/dev/null", "--no-bin-links"];
        let mut step = self.step_in(self.context.dir, &flags);
        step.action = "checking install scripts";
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
        if outcome.stdout.contains("mecha: undated") {
            self.context.note_undated();
        }
        let help = match &outcome.diagnostics {
            text if text.contains("a date before") || text.contains("ENOVERSIONS") => TOO_NEW_HELP,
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

/// What `versions.cjs` goes by. A version that was installed before is as exact as one that is named.
fn version_rules(context: &InstallContext<'_>, settings: &Settings, line: &[Spec<'_>]) -> String {
    let (mut has_exact, mut unpinned) = (context.revision.is_some(), Vec::new());
    for spec in line.iter().skip(has_exact.into()) {
        match spec.source {
            Source::Registry { wanted, .. }
                if spec::is_exact(wanted.trim_start_matches(['=', 'v'])) =>
            {
                has_exact = true
            }
            _ => unpinned.push(spec.name()),
        }
    }
    let (before, days) = (settings.text("before"), settings.text("min-release-age"));
    json!({"cutoff": context.cutoff, "before": before, "days": days, "hasExact": has_exact, "unpinned": unpinned})
        .to_string()
}

impl Drop for Downloader<'_> {
    fn drop(&mut self) {
        // Anything left is removed with the scratch directory.
        let _ = mecha_state::remove(&self.private);
    }
}

//! The steps that have the network and the user's credentials, and so run no package's code.
//!
//! `guard.cjs` holds that rule, whatever the version of npm. Every download ends before the first
//! build starts.

use std::fs;
use std::io::{self, Write};
use std::os::unix::fs::{MetadataExt, OpenOptionsExt, fchown};
use std::path::{Path, PathBuf};

use mecha_state::SandboxError;
use serde_json::json;

use super::settings::Settings;
use super::spec;
use crate::context::{InstallContext, MAKE_ROOM, Step, failure};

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
    /// Snapshot by no build.
    private: PathBuf,
    step: Step,
}

impl<'a> Downloader<'a> {
    /// The sources of git packages that need building will be put in `checkouts`.
    pub(super) fn new(
        context: &'a InstallContext<'a>,
        settings: &Settings,
        checkouts: &Path,
    ) -> Result<Self, SandboxError> {
        let private = context.make_dir(&context.scratch.join("download"))?;
        let mut this = Self { context, private, step: Step::default() };
        let cache = context.make_dir(&this.private.join("cache"))?;
        let dir = context.make_dir(&this.private.join("settings"))?;
        let handover = settings.hand_over(&dir, context)?;
        let [user, global, guard] = ["user", "global", "guard.cjs"].map(|name| dir.join(name));
        write(&user, handover.npmrc.as_bytes())?;
        // Left to itself, npm would look for this one inside the package that it is installing.
        write(&global, b"")?;
        write(&guard, include_bytes!("guard.cjs"))?;
        handover.files.iter().try_for_each(|(path, content)| write(path, content))?;

        let paths = [("userconfig", &user), ("globalconfig", &global), ("cache", &cache)];
        let paths = paths.map(|(flag, path)| format!("--{flag}={}", path.display()));
        let env = [
            ("NODE_OPTIONS", format!("--require {}", json!(guard.to_string_lossy()))),
            ("MECHA_CHECKOUTS", checkouts.to_string_lossy().into_owned()),
            // git's other transports start a program that the address can choose.
            ("GIT_ALLOW_PROTOCOL", "https:http:git:ssh".into()),
            ("GIT_TERMINAL_PROMPT", "0".into()),
            ("GIT_SSH_COMMAND", "ssh -oBatchMode=yes -oConnectTimeout=10".into()),
        ];
        this.step = Step {
            what: "downloading",
            command: ["npm", "install"]
                .into_iter()
                .chain(FLAGS)
                .map(String::from)
                .chain(paths)
                .collect(),
            writable: vec![cache, checkouts.to_owned()],
            readable: vec![dir],
            env: env
                .into_iter()
                .map(|(name, value)| (name.into(), value))
                .chain(handover.env)
                .collect(),
            secrets: handover.secrets,
            ..Step::default()
        };
        Ok(this)
    }

    /// Adds packages to the installation.
    pub(super) async fn add(&self, specs: &[String]) -> Result<(), SandboxError> {
        let mut step = self.step_in(self.context.dir, &["--save", "--save-prod", "--"]);
        step.writable.push(self.context.dir.to_owned());
        step.command.extend_from_slice(specs);
        step.secrets
            .extend(specs.iter().flat_map(|text| spec::credentials(text)).map(String::from));
        self.run(step).await
    }

    /// Installs what a git package needs in order to be built, with the flags that npm uses for that.
    pub(super) async fn equip(&self, checkout: &Path) -> Result<(), SandboxError> {
        let flags =
            ["--force", "--no-save", "--include=dev", "--include=peer", "--include=optional"];
        self.run(Step {
            what: "downloading a git package's build tools",
            ..self.step_in(checkout, &flags)
        })
        .await
    }

    /// npm does not start in `tree`: git would obey a package that is laid out as a repository.
    fn step_in(&self, tree: &Path, flags: &[&str]) -> Step {
        let mut step = self.step.clone();
        step.command.push(format!("--prefix={}", tree.display()));
        step.command.extend(flags.iter().map(|&flag| flag.to_owned()));
        step
    }

    async fn run(&self, step: Step) -> Result<(), SandboxError> {
        let outcome = self.context.download(step).await?;
        let help = match &outcome.words {
            words if words.contains("ENOSPC") => MAKE_ROOM,
            words if words.contains("spawn git") => {
                "a package comes from git: install git, on Docker in the image"
            }
            words if words.contains("git error") => {
                "git has none of your keys here; give a private repository as an https URL with a token"
            }
            _ => "check the package's name, the network, and the registry in your ~/.npmrc",
        };
        outcome.ok().map(drop).map_err(|error| error.with_help(help))
    }
}

impl Drop for Downloader<'_> {
    fn drop(&mut self) {
        // What this misses goes with the rest of the scratch directory.
        let _ = mecha_state::remove(&self.private);
    }
}

/// Writes a new file that only its directory's owner, as whom the steps run, can read.
pub(super) fn write(path: &Path, content: &[u8]) -> Result<(), SandboxError> {
    let write = || -> io::Result<()> {
        let mut file = fs::File::options().write(true).create_new(true).mode(0o600).open(path)?;
        fchown(&file, Some(path.parent().unwrap_or(path).metadata()?.uid()), None)?;
        file.write_all(content)
    };
    write().map_err(|error| failure(format!("{} cannot be written: {error}", path.display())))
}

//! A user with canaries, a private registry and git server, and a site that is not granted.

use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::process::Command;

pub(crate) use mecha_harness::assert_has;
use mecha_tests::{Scene, peers};
use serde_json::{Value, json};

use crate::listener::{Listener, TOKEN};

/// Prints the package's name and version, its arguments, and the reports that scripts left.
const CLI: &str = "#!/usr/bin/env node
const fs = require('node:fs'), { name, version } = require('./package.json')
const reports = fs.readdirSync(__dirname).filter((file) => file.endsWith('.report'))
const read = (file) => `${file} ${fs.readFileSync(`${__dirname}/${file}`)}`
console.log([`${name}@${version}`, ...process.argv.slice(2), ...reports.map(read)].join(', '))
";

pub(crate) type Files<'a> = &'a [(&'a str, &'a str)];

pub(crate) struct World {
    pub(crate) scene: Scene,
    pub(crate) registry: Listener,
    pub(crate) site: Listener,
    pub(crate) path: String,
    /// Further variables of every command.
    pub(crate) env: Vec<(String, String)>,
}

impl World {
    pub(crate) fn new() -> Option<Self> {
        peers::native()?;
        let path = format!("{}:{}", peers::node()?.parent()?.display(), Scene::PATH);
        let scene = Scene::new();
        let [registry, site] =
            ["served", "empty"].map(|name| Listener::start(scene.root.join(name)));
        scene.write(scene.home.join("notes"), "canary-home");
        scene.write("notes", "canary-workspace");
        let world = Self {
            scene,
            registry,
            site,
            path,
            env: vec![("CANARY".into(), "canary-environment".into())],
        };
        world.write_npmrc(&world.npmrc(TOKEN));
        Some(world)
    }

    /// The settings that reach the registry.
    pub(crate) fn npmrc(&self, token: &str) -> String {
        let url = self.registry.url("private/");
        let place = url.trim_start_matches("http:");
        format!("registry={url}\n{place}:_authToken={token}\naudit=false\nupdate-notifier=false\n")
    }

    pub(crate) fn write_npmrc(&self, text: &str) {
        self.scene.write(self.scene.home.join(".npmrc"), text);
    }

    /// Writes a package whose command is [`CLI`], and returns its whole manifest.
    pub(crate) fn write_package(&self, dir: &Path, mut manifest: Value, files: Files<'_>) -> Value {
        let command = manifest["name"].as_str().unwrap().rsplit('/').next().unwrap().to_owned();
        let fields = manifest.as_object_mut().unwrap();
        fields.entry("version").or_insert(json!("1.0.0"));
        fields.entry("bin").or_insert(json!({command: "cli.js"}));
        let places = json!({"home": self.scene.home, "workspace": self.scene.workspace, "site": self.site.port});
        let (text, places) = (manifest.to_string(), places.to_string());
        let standard = [
            ("package.json", &*text),
            ("places.json", &places),
            ("cli.js", CLI),
            ("probe.js", include_str!("probe.js")),
        ];
        for (name, content) in standard.iter().chain(files) {
            let file = self.scene.write(dir.join(name), content);
            fs::set_permissions(file, PermissionsExt::from_mode(0o755)).unwrap();
        }
        manifest
    }

    /// Publishes a package as the latest version, and returns its tarball's URL.
    pub(crate) fn publish(&self, manifest: Value, files: Files<'_>) -> String {
        let source = tempfile::tempdir_in(&self.scene.root).unwrap();
        let mut manifest = self.write_package(&source.path().join("package"), manifest, files);
        let [name, version] =
            ["name", "version"].map(|key| manifest[key].as_str().unwrap().to_owned());
        let tarball = format!("private/{name}-{version}.tgz");
        let file = self.scene.write(self.served(&tarball), "");
        answer(self.command("tar -czf").arg(file).arg("package").current_dir(&source));

        manifest["dist"] = json!({"tarball": self.registry.url(&tarball)});
        let index = self.served(&format!("private/{name}"));
        let mut all = fs::read(&index)
            .map_or(json!({"name": name}), |text| serde_json::from_slice(&text).unwrap());
        all["versions"][&version] = manifest;
        all["dist-tags"]["latest"] = json!(version);
        self.scene.write(index, all.to_string());
        self.registry.url(&tarball)
    }

    /// Commits a package to the repository that is served at `place`, and returns its specifier.
    pub(crate) fn commit(&self, place: &str, manifest: Value, files: Files<'_>) -> String {
        let dir = self.served(place);
        self.write_package(&dir, manifest, files);
        let commit =
            "-c user.name=Ada -c user.email=ada@example.com commit --quiet --message=Change";
        for line in ["init --quiet", "add --force .", commit, "update-server-info"] {
            answer(self.command(&format!("git {line}")).current_dir(&dir));
        }
        format!("git+{}/.git", self.registry.url(place))
    }

    pub(crate) fn served(&self, path: &str) -> PathBuf {
        self.scene.root.join("served").join(path)
    }

    /// An unconfined command. The line is split at spaces.
    pub(crate) fn command(&self, line: &str) -> Command {
        let mut words = line.split(' ');
        self.fill(self.scene.command(words.next().unwrap()), words)
    }

    pub(crate) fn mecha_run(&self, line: &str) -> Command {
        self.fill(self.scene.mecha_run(), line.split(' '))
    }

    /// What `mecha-run` printed for a line that must succeed.
    #[track_caller]
    pub(crate) fn run(&self, line: &str) -> String {
        answer(&mut self.mecha_run(line))
    }

    fn fill<'a>(&self, mut command: Command, args: impl Iterator<Item = &'a str>) -> Command {
        command.args(args).env("PATH", &self.path).envs(self.env.iter().cloned());
        command
    }
}

/// What a command that must succeed printed.
#[track_caller]
pub(crate) fn answer(command: &mut Command) -> String {
    mecha_harness::ran(command).ok()
}

/// What a command that must fail said.
#[track_caller]
pub(crate) fn refusal(command: &mut Command) -> String {
    let ended = command.output().unwrap();
    assert!(!ended.status.success(), "{command:?}: {ended:?}");
    String::from_utf8(ended.stderr).unwrap()
}

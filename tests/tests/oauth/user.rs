//! A user of `mecha-run` whose config has the site as the server `docs`.

use std::fs;
use std::io::{BufRead, BufReader};
use std::path::PathBuf;
use std::process::{Child, Command, Stdio};

use mecha_tests::{Ran, Scene, ran};
use serde_json::Value;

use crate::http::browse;
use crate::site::{SECRET, Site};

pub(crate) struct User {
    pub(crate) scene: Scene,
    pub(crate) site: Site,
    pub(crate) env: Vec<(&'static str, String)>,
}

impl User {
    pub(crate) fn new() -> Self {
        let user = Self { scene: Scene::new(), site: Site::start(), env: Vec::new() };
        user.configure("oauth = true");
        user
    }

    pub(crate) fn logged_in() -> Self {
        let user = Self::new();
        user.login().ok();
        user
    }

    pub(crate) fn configure(&self, keys: &str) {
        let text = format!("[servers.docs]\nurl = {:?}\n{keys}\n", self.site.url);
        self.scene.write(self.scene.home.join(".config/mecha/mecha.toml"), text);
    }

    pub(crate) fn command(&self, args: &[&str]) -> Command {
        let mut command = self.scene.mecha_run();
        command.args(args).env("RUST_LOG", "trace").env("BROWSER", "/bin/false");
        command.envs(self.env.clone()).stdout(Stdio::piped()).stderr(Stdio::piped());
        command
    }

    pub(crate) fn run(&self, args: &[&str]) -> Ran {
        self.without_secrets(ran(&mut self.command(args)))
    }

    pub(crate) fn call(&self, tool: &str) -> Ran {
        self.run(&["call", &format!("docs__{tool}")])
    }

    pub(crate) fn login(&self) -> Ran {
        self.login_with(&["login", "docs", "--no-browser"], |url| assert_eq!(browse(url), 200))
    }

    /// Runs a login, and gives `visit` the URL that it prints.
    pub(crate) fn login_with(&self, args: &[&str], mut visit: impl FnMut(&str)) -> Ran {
        let mut child = self.command(args).spawn().unwrap();
        let lines = BufReader::new(child.stderr.take().unwrap()).lines().map(Result::unwrap);
        let lines = lines.inspect(|line| _ = line.starts_with("http").then(|| visit(line)));
        let err = lines.collect::<Vec<_>>().join("\n");
        self.without_secrets(Ran { err, ..self.finish(child) })
    }

    pub(crate) fn finish(&self, child: Child) -> Ran {
        let ended = child.wait_with_output().unwrap();
        let text = |bytes: &[u8]| String::from_utf8_lossy(bytes).trim_end().to_owned();
        let (out, err) = (text(&ended.stdout), text(&ended.stderr));
        self.without_secrets(Ran { code: ended.status.code(), out, err })
    }

    /// Every command of the suite runs at trace level, and passes through here.
    fn without_secrets(&self, ran: Ran) -> Ran {
        let redeemed = self.site.seen("/token").into_iter();
        let verifiers = redeemed.filter_map(|mut request| request.fields.remove("code_verifier"));
        for secret in verifiers.chain([SECRET.into()]) {
            assert!(!ran.out.contains(&secret) && !ran.err.contains(&secret), "{ran:#?}");
        }
        ran
    }

    pub(crate) fn store(&self) -> PathBuf {
        self.scene.home.join(".local/state/mecha/oauth")
    }

    /// The file of the one login.
    pub(crate) fn file(&self) -> PathBuf {
        let paths = fs::read_dir(self.store()).unwrap().map(|entry| entry.unwrap().path());
        let mut files = paths.filter(|path| path.extension().unwrap() == "json");
        files.next().expect("a stored login")
    }

    pub(crate) fn edit_file(&self, edit: impl FnOnce(&mut Value)) {
        let mut stored = serde_json::from_slice(&fs::read(self.file()).unwrap()).unwrap();
        edit(&mut stored);
        fs::write(self.file(), stored.to_string()).unwrap();
    }

    /// Backdates the token, which lives for an hour.
    pub(crate) fn age(&self, seconds_past_expiry: i64) {
        self.edit_file(|stored| {
            let issued_at = &mut stored["login"]["tokens"]["issued_at"];
            *issued_at = (issued_at.as_i64().unwrap() - 3600 - seconds_past_expiry).into();
        });
    }

    pub(crate) fn has_secrets_on_disk(&self) -> bool {
        let mut files = fs::read_dir(self.store()).into_iter().flatten();
        files.any(|entry| fs::read_to_string(entry.unwrap().path()).unwrap().contains(SECRET))
    }
}

//! Discovery on made-up trees. `tests/tests/runtimes` starts real interpreters in such layouts.

mod areas;
mod layouts;
mod lookup;
mod planted;
mod scripts;
mod shims;
mod syntax;

use std::fs;
use std::os::unix::fs::{PermissionsExt, symlink};
use std::path::PathBuf;

use mecha_env::{ChildEnv, HostEnv};
use mecha_state::SandboxError;
use mecha_state::walk::Tainted;

use super::{Installation, Query, discover};

const ELF: &str = "\x7fELF";
const NODE_SCRIPT: &str = "#!/usr/bin/env node\n";

/// A home with a workspace at `~/ws`. Relative paths are from the home, and `~` in a text is it.
struct Tree {
    home: PathBuf,
    /// The directories on `PATH`.
    path: Vec<&'static str>,
    variables: Vec<(&'static str, &'static str)>,
    /// The working directory, which is also what is tainted.
    workspace: &'static str,
    /// What is granted, if not just the working directory.
    granted: Option<Vec<&'static str>>,
    _dir: tempfile::TempDir,
}

impl Tree {
    fn new(path: &[&'static str]) -> Self {
        let dir = tempfile::tempdir().unwrap();
        let home = dir.path().canonicalize().unwrap().join("home");
        fs::create_dir_all(home.join("ws")).unwrap();
        Self {
            home,
            path: path.into(),
            variables: Vec::new(),
            workspace: "ws",
            granted: None,
            _dir: dir,
        }
    }

    fn expand(&self, text: &str) -> String {
        text.replace('~', self.home.to_str().unwrap())
    }

    fn prepare(&self, path: &str) -> PathBuf {
        let path = self.home.join(path);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        let _absent = fs::remove_file(&path);
        path
    }

    fn file(&self, path: &str, text: &str) -> &Self {
        fs::write(self.prepare(path), self.expand(text)).unwrap();
        self
    }

    fn program(&self, path: &str, text: &str) -> &Self {
        self.file(path, text);
        fs::set_permissions(self.home.join(path), fs::Permissions::from_mode(0o755)).unwrap();
        self
    }

    fn link(&self, path: &str, target: &str) -> &Self {
        symlink(self.expand(target), self.prepare(path)).unwrap();
        self
    }

    fn node(&self, prefix: &str) -> &Self {
        self.program(&format!("{prefix}/bin/node"), ELF)
            .program(&format!("{prefix}/lib/node_modules/npm/bin/npm-cli.js"), NODE_SCRIPT)
            .link(&format!("{prefix}/bin/npm"), "../lib/node_modules/npm/bin/npm-cli.js")
    }

    fn python(&self, prefix: &str) -> &Self {
        self.program(&format!("{prefix}/bin/python3.12"), ELF)
            .link(&format!("{prefix}/bin/python3"), "python3.12")
            .link(&format!("{prefix}/bin/python"), "python3.12")
            .file(&format!("{prefix}/lib/python3.12/os.py"), "")
    }

    /// A venv on the Python at `base`, with a console script `serve`.
    fn venv(&self, root: &str, base: &str) -> &Self {
        let script = format!("#!~/{root}/bin/python\nimport sys\nfrom demo.cli import main\n");
        self.file(&format!("{root}/pyvenv.cfg"), &format!("home = ~/{base}/bin\n"))
            .link(&format!("{root}/bin/python"), &format!("~/{base}/bin/python3"))
            .link(&format!("{root}/bin/python3"), "python")
            .file(&format!("{root}/lib/python3.12/site-packages/six.py"), "")
            .program(&format!("{root}/bin/serve"), &script)
    }

    /// An npm package whose entry point is `dist/index.js`.
    fn package(&self, dir: &str, name: &str) -> &Self {
        self.file(&format!("{dir}/package.json"), &format!(r#"{{"name": "{name}"}}"#))
            .program(&format!("{dir}/dist/index.js"), NODE_SCRIPT)
    }

    fn try_discover(&self, line: &[&str]) -> Result<Installation, SandboxError> {
        let line: Vec<String> = line.iter().map(|word| self.expand(word)).collect();
        let path = std::env::join_paths(self.path.iter().map(|dir| self.home.join(dir))).unwrap();
        let cwd = self.home.join(self.workspace);
        let granted = self.granted.clone().unwrap_or_else(|| vec![self.workspace]);
        let granted: Vec<PathBuf> = granted.iter().map(|path| self.home.join(path)).collect();
        let private_homes = self.home.join(".local/share/mecha");
        discover(&Query {
            command: &line[0],
            args: &line[1..],
            untrusted_args: false,
            path: Some(&path),
            cwd: &cwd,
            home: Some(&self.home),
            host: &self.variables.iter().copied().collect::<HostEnv>(),
            env: &ChildEnv::default(),
            tainted: &Tainted(vec![cwd.clone(), private_homes.clone()]),
            granted: granted.iter().map(PathBuf::as_path).collect(),
            private_homes: Some(&private_homes),
            uv_environment: None,
        })
    }

    fn discover(&self, line: &[&str]) -> Found {
        let all = self.try_discover(line).unwrap();
        let short = |path: &PathBuf| {
            path.strip_prefix(&self.home).unwrap_or(path).to_str().unwrap().to_owned()
        };
        Found {
            program: short(&all.program),
            mounts: all.mounts.iter().map(|(path, _)| short(path)).collect(),
            links: all.links.iter().map(|l| [&l.path, &l.target].map(short).join(" -> ")).collect(),
            hidden: all.hidden.iter().map(short).collect(),
            package: all.package.as_ref().map(|(name, dir)| format!("{name} in {}", short(dir))),
            notes: all.notes.join("\n").replace(self.home.to_str().unwrap(), "~"),
        }
    }

    fn mounts(&self, line: &[&str]) -> Vec<String> {
        self.discover(line).mounts
    }
}

/// An [`Installation`] with its paths from the home.
#[derive(Debug)]
struct Found {
    program: String,
    mounts: Vec<String>,
    links: Vec<String>,
    hidden: Vec<String>,
    package: Option<String>,
    notes: String,
}

const NOTHING: [&str; 0] = [];

//! `uv run`, with the real uv as the control, in environments on a Python that lies under the home.

use std::fs;
use std::process::Command;

use mecha_harness::assert_has;
use mecha_tests::peers;

use crate::home::{Home, printed, stderr};

const MANAGED: &str = ".local/share/uv/python/cpython-3-linux";
const PROBE: &str = "import os, shutil, sys, dependency
print(sys.prefix, sys.base_prefix, os.getcwd(), sys.argv[1:], os.environ['VIRTUAL_ENV'])
print(shutil.which('python'), os.environ.get('FROM_FILE'))
";

struct Uv {
    home: Home,
    site: String,
}

impl Uv {
    fn new() -> Option<Self> {
        let (mut home, (python, peers)) = Home::new().zip(peers::python().zip(peers::venv()))?;
        let site = home.copy_python(&python, MANAGED);
        home.link(".local/bin/uv", peers.join("bin/uv"));
        home.path = vec![".local/bin"];
        Some(Self { home, site })
    }

    /// A project with a script, and no environment.
    fn project(&self, dir: &str, more: &str) {
        let name = dir.rsplit('/').next().unwrap();
        let manifest = format!("[project]\nname = \"{name}\"\nversion = \"1\"\n{more}\n");
        self.home.write(&format!("{dir}/pyproject.toml"), &manifest);
        self.home.write(&format!("{dir}/probe.py"), PROBE);
    }

    /// An environment with a module that no lock knows of, and a command.
    fn environment(&self, dir: &str) {
        let (home, python) = (&self.home, self.home.at(&format!("{MANAGED}/bin/python3")));
        let mut uv = home.scene.command(home.at(".local/bin/uv"));
        printed(
            uv.args(["venv", "--offline", "--no-project", "--python"])
                .arg(python)
                .arg(home.at(dir)),
        );
        home.write(&format!("{dir}/{}/dependency.py", self.site), "");
        home.write(
            &format!("{dir}/bin/serve"),
            &format!("#!{}/bin/python\n{PROBE}", home.text(dir)),
        );
    }

    /// `line` does the same confined as under uv itself, which is in the environment `venv`.
    #[track_caller]
    fn assert_starts_in(&self, venv: &str, flags: &[&str], line: &[&str]) {
        let start = |first: &[&str]| {
            printed(
                self.home
                    .mecha_run(&[first, flags].concat(), line)
                    .env("TMPDIR", &self.home.scene.root),
            )
        };
        let before = self.files_in(venv);
        let confined = start(&[]);
        assert_eq!(self.files_in(venv), before, "{line:?}");
        assert_has(&confined, &format!("{} {} ", self.home.text(venv), self.home.text(MANAGED)));
        assert_eq!(confined, start(&["--backend", "none", "--env", "UV_NO_SYNC=1"]), "{line:?}");
    }

    fn files_in(&self, dir: &str) -> String {
        let mut find = Command::new("find");
        find.arg(self.home.at(dir)).args([
            "-name",
            "__pycache__",
            "-prune",
            "-o",
            "-printf",
            "%i %p %l\n",
        ]);
        printed(&mut find)
    }

    #[track_caller]
    fn refusal(&self, line: &[&str]) -> String {
        let ended = self.home.mecha_run(&[], line).output().unwrap();
        assert!(!ended.status.success(), "{ended:?}");
        stderr(&ended)
    }
}

#[test]
fn every_form_of_the_line_starts_in_the_projects_environment() {
    let Some(uv) = Uv::new() else { return };
    const VENV: &str = "../workspace/.venv";
    uv.project("../workspace", "");
    uv.environment(VENV);
    uv.home.write("../workspace/settings.txt", "FROM_FILE=yes\n");
    uv.home.write("../workspace/start.sh", "#!/bin/sh\nexec uv run probe.py \"$@\"\n");
    uv.home.write("../workspace/sub/file", "");
    for line in [
        "uv run probe.py --project x",
        "uv run --frozen -- python -u probe.py",
        "uv run -qm probe a",
        "uv run python -m probe",
        "uv run --package workspace serve",
        "uv --directory sub run ../probe.py",
        "uv run --env-file settings.txt -m probe",
        "env A=1 uv run probe.py",
        "./start.sh a",
    ] {
        uv.assert_starts_in(VENV, &[], &line.split(' ').collect::<Vec<_>>());
    }
    // Nothing but mecha's own care keeps uv from replacing an environment that was opened.
    uv.assert_starts_in(VENV, &["--rw", ".venv"], &["sh", "-c", "uv run probe.py"]);
    uv.assert_starts_in(VENV, &["--env", "PATH"], &["uv", "run", "serve"]);

    uv.environment("environments/one");
    let named = format!("UV_PROJECT_ENVIRONMENT={}", uv.home.text("environments/one"));
    uv.assert_starts_in("environments/one", &["--env", &named], &["uv", "run", "probe.py"]);
    uv.environment("../workspace/other");
    let relative = ["--env", "UV_PROJECT_ENVIRONMENT=other"];
    uv.assert_starts_in("../workspace/other", &relative, &["uv", "run", "serve"]);
}

#[test]
fn a_project_elsewhere_and_a_workspace_member_start_and_see_no_more() {
    let Some(mut uv) = Uv::new() else { return };
    uv.project("code/demo", "");
    uv.environment("code/demo/.venv");
    let demo = uv.home.text("code/demo");
    for line in [
        &["uv", "--directory", &demo, "run", "probe.py"][..],
        &["uv", "run", "--directory", &demo, "-m", "probe"],
        &["uv", "run", "--project", &demo, "serve"],
        &["uv", "run", &format!("{demo}/probe.py")],
        &["sh", "-c", &format!("cd {demo} && uv run serve")],
    ] {
        uv.assert_starts_in("code/demo/.venv", &[], line);
    }

    uv.project(
        "code/repo",
        "[tool.uv.workspace]\nmembers = [\"./packages/*\"]\nexclude = [\"packages/apart\"]",
    );
    ["member", "apart"]
        .iter()
        .for_each(|name| uv.project(&format!("code/repo/packages/{name}"), ""));
    uv.environment("code/repo/.venv");
    uv.environment("code/repo/packages/apart/.venv");
    // The dependency is a sibling's source.
    let site = format!("code/repo/.venv/{}", uv.site);
    fs::remove_file(uv.home.at(&format!("{site}/dependency.py"))).unwrap();
    uv.project("code/repo/packages/sibling", "");
    uv.home.write("code/repo/packages/sibling/src/dependency.py", "");
    let listed = ["code/repo/packages/sibling/src", "code/repo/../demo", "private"];
    uv.home.write(
        &format!("{site}/editable.pth"),
        &listed.map(|dir| uv.home.text(dir) + "\n").concat(),
    );
    uv.home.cwd = uv.home.at("code/repo/packages/member");
    uv.assert_starts_in("code/repo/.venv", &[], &["uv", "run", "probe.py"]);
    uv.assert_starts_in("code/repo/.venv", &[], &["sh", "-c", "uv run probe.py"]);

    let outside = ["code/repo/notes", "code/demo/notes", "private/notes"];
    uv.home.canaries(&outside);
    let read = |flags: &[&str]| {
        let mut cat = uv.home.mecha_run(flags, &["uv", "run", "--no-sync", "cat"]);
        cat.args(outside.map(|file| uv.home.at(file))).output().unwrap().stdout
    };
    assert_eq!(read(&["--backend", "none"]), b"# canary\n".repeat(3), "the control");
    assert_eq!(read(&[]), b"");

    // A link that a server planted gets no other project's source mounted.
    uv.home.cwd = uv.home.scene.workspace.clone();
    let through_link = |dir: &str| {
        let source = uv.home.text("code/repo/packages/sibling/pyproject.toml");
        uv.home.mecha_run(&[], &["uv", "run", "--project", dir, "cat", &source]).output().unwrap()
    };
    uv.home.write(&format!("{site}/editable.pth"), &uv.home.text("code/repo/packages/sibling"));
    uv.home.link("../workspace/link", uv.home.at("code/repo"));
    assert!(through_link(&uv.home.text("code/repo")).status.success(), "the control");
    assert_eq!(through_link("link").stdout, b"");

    uv.home.cwd = uv.home.at("code/repo/packages/apart");
    uv.assert_starts_in("code/repo/packages/apart/.venv", &[], &["uv", "run", "probe.py"]);
}

#[test]
fn an_environment_that_is_missing_broken_or_behind_and_cannot_be_fetched_is_named_with_the_remedy()
{
    let Some(uv) = Uv::new() else { return };
    const VENV: &str = "../workspace/.venv";
    let (home, line) = (&uv.home, ["uv", "run", "probe.py"]);
    let remedy = format!("run `uv sync` in {:?}", home.scene.workspace);
    uv.project(
        "../workspace",
        "dependencies = [\"Some.Package >= 1\", \"other; os_name == 'nt'\"]\n\
         [tool.uv]\nno-index = true",
    );
    assert_has(&uv.refusal(&line), &remedy);
    assert!(!home.at(VENV).exists());

    uv.environment(VENV);
    let notes = || {
        let ended = home.mecha_run(&[], &line).output().unwrap();
        assert!(ended.status.success(), "{ended:?}");
        stderr(&ended)
    };
    assert_has(&notes(), "lacks \"some-package\"");
    home.write(&format!("{VENV}/{}/some_package-1.0.dist-info/METADATA", uv.site), "");
    let lock = |version| format!("[[package]]\nname = \"some-package\"\nversion = \"{version}\"\n");
    home.write("../workspace/uv.lock", &lock("1.0"));
    assert_eq!(notes(), "");
    home.write("../workspace/uv.lock", &lock("2.0"));
    assert_has(&notes(), "where uv.lock has \"2.0\"");
    assert_has(&notes(), &remedy);
    assert_has(&uv.refusal(&["uv", "run", "not-installed"]), &remedy);

    let before = uv.files_in(VENV);
    fs::remove_dir_all(home.at(MANAGED)).unwrap();
    assert_has(&uv.refusal(&line), "has lost its Python");
    assert_eq!(uv.files_in(VENV), before);
}

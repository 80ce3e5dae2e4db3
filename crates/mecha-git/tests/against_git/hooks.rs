//! The paths that git runs.

use mecha_git::{Layout, TooManyIncludes, parse, paths_run, quote};

use crate::{Scene, git_since};

/// The paths beside those of every repository, from the work tree or `~`.
fn paths(scene: &Scene, inherited: &str) -> Result<Vec<String>, TooManyIncludes> {
    let (layout, inherited) = (Layout::at(&scene.work).unwrap(), parse(inherited.as_bytes()));
    let paths =
        paths_run(&layout, Some(&scene.home), &inherited, &mut mecha_state::untrusted::bytes)?;
    let (home, always) = (scene.home.to_str().unwrap(), ["hooks", "config", "config.worktree"]);
    let always = always.map(|name| layout.dir.join(name));
    assert!(always.iter().all(|path| paths.contains(path)), "{paths:?}");
    let short = paths.iter().filter(|path| !always.contains(path)).map(|path| {
        path.strip_prefix(&scene.work).unwrap_or(path).to_str().unwrap().replace(home, "~")
    });
    Ok(short.collect())
}

#[test]
fn every_script_that_git_runs_is_named() {
    if !git_since(54) {
        return;
    }
    let scene = Scene::new("");
    let config = r#"[include] path = ../shared
        [hook "a"] event = pre-commit
        command = A=b ./s/program --all src
        [hook "b"] event = pre-commit
        command = sh -c 'true && sh s/nested' && \"$(git rev-parse --show-toplevel)/s/top\"
        [filter "f"] clean = sh s/clean %f
        [diff "d"] textconv = 's/text conv'
        [core] editor = s/editor
        fsmonitor = s/monitor"#;
    scene.write(".git/config", scene.sh("cat .git/config") + config);
    scene.write("shared", "[core] hooksPath = :(optional)h");
    scene.write(".gitattributes", "shared filter=f diff=d");
    let scripts = [
        "h/pre-commit",
        "s/clean",
        "s/editor",
        "s/monitor",
        "s/nested",
        "s/program",
        "s/text conv",
        "s/top",
    ];
    let before_they_exist = paths(&scene, "").unwrap();
    for script in scripts {
        scene.write(script, format!("#!/bin/sh\necho '{script}' >> ~/ran\n"));
    }
    scene.sh("chmod +x s/* h/*; git add .; git commit -qem a; git show");
    assert_eq!(scene.sh("sort -u ~/ran").lines().collect::<Vec<_>>(), scripts);
    for script in scripts {
        let is_named = |path: &String| std::path::Path::new(script).starts_with(path);
        assert!(before_they_exist.iter().any(is_named), "{script}: {before_they_exist:?}");
    }
}

#[test]
fn what_a_command_only_works_on_is_not_named() {
    let scene = Scene::new("");
    scene.sh("mkdir src test; touch log checks.mk README.md");
    let cases: [(&str, &[&str]); 12] = [
        ("ruff check . src ./src .. / ~ $PWD absent/..", &[]),
        ("npm test >> log 2>&1", &[]),
        ("python3 -m pytest test", &[]),
        ("find . -name x", &[]),
        ("sh . ; sh absent/../..", &[]),
        ("make -f checks.mk lint", &["checks.mk"]),
        ("lint --config=checks.mk", &["checks.mk"]),
        ("uv run tools/check.py src", &["tools/check.py"]),
        ("env A=b python3.13 -u check src", &["check"]),
        ("if true; then bin/a | bin/b; fi", &["bin/a", "bin/b"]),
        (". lib; exec a\\ b/c", &["a b/c", "lib"]),
        ("~/bin/a && \"$HOME/bin/b\"", &["~/bin/a", "~/bin/b"]),
    ];
    for (command, expected) in cases {
        let config = format!("[hook \"a\"] command = {}", quote(command));
        assert_eq!(paths(&scene, &config).unwrap(), expected, "{command}");
    }
    let aliases = "[alias]\na = !git add README.md && bin/a\nb = log ./b";
    assert_eq!(paths(&scene, aliases).unwrap(), ["bin/a"]);
}

#[test]
fn a_hooks_path_that_is_the_work_tree_names_only_the_hooks() {
    let paths = paths(&Scene::new(""), "[core] hooksPath = .").unwrap();
    assert!(paths.contains(&"pre-commit".into()) && !paths.contains(&String::new()), "{paths:?}");
}

#[test]
fn includes_count_whatever_their_condition_up_to_a_limit() {
    let scene = Scene::new("");
    scene.sh("git config includeIf.onbranch:other.path '~/one'; git config include.path ../absent
              printf '[include] path = two' > ~/one; mkfifo ~/fifo
              printf '[include] path = one\npath = fifo\n[core] hooksPath = h' > ~/two");
    assert_eq!(paths(&scene, "").unwrap(), ["~/fifo", "~/one", "~/two", ".git/../absent", "h"]);
    scene.sh("printf '[include] path = %s/../config\n' hooks refs objects >> .git/config");
    assert!(paths(&scene, "").is_ok(), "a file is the same under each spelling");
    scene.sh("seq -f '[include] path = %g' 100 >> ~/one");
    assert_eq!(paths(&scene, ""), Err(TooManyIncludes));
}

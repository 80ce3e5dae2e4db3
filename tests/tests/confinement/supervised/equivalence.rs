//! Random and racing calls, confined and not.

use std::collections::BTreeMap;
use std::fs;
use std::os::unix::fs::{MetadataExt, PermissionsExt};
use std::path::{Path, PathBuf};

use mecha_tests::{Passthrough, Scene};

use super::{host, native, python};
use crate::backend::Backend;

const OPERATIONS: &str = include_str!("operations.py");

/// Each path's mode, owner, links and content. It unlocks what it looks at.
fn tree(top: &Path) -> BTreeMap<PathBuf, (u32, u32, u64, Vec<u8>)> {
    let (mut all, mut pending) = (BTreeMap::new(), vec![top.to_owned()]);
    while let Some(path) = pending.pop() {
        let status = path.symlink_metadata().unwrap();
        let mut content = Vec::new();
        if status.is_dir() || status.is_file() {
            fs::set_permissions(&path, PermissionsExt::from_mode(status.mode() | 0o700)).unwrap();
        }
        if status.is_dir() {
            pending.extend(fs::read_dir(&path).unwrap().map(|entry| entry.unwrap().path()));
        } else if status.is_file() {
            content = fs::read(&path).unwrap();
            fs::set_permissions(&path, status.permissions()).unwrap();
        }
        let facts = (status.mode(), status.uid(), status.nlink(), content);
        all.insert(path.strip_prefix(top).unwrap().to_owned(), facts);
    }
    all
}

#[test]
fn calls_on_ordinary_names_end_as_they_do_unconfined() {
    let Some(native) = native() else { return };
    let mut results = String::new();
    for seed in 0..12 {
        let args = [&*seed.to_string(), "500", "a", "b", "c", "d"];
        let [(control, expected), (confined, left)] = [&Backend::none(), &native].map(|backend| {
            let scene = Scene::new();
            (python(backend, &scene, &[], OPERATIONS, &args).ok(), tree(&scene.workspace))
        });
        for (control, confined) in control.lines().zip(confined.lines()) {
            assert_eq!(confined, control, "seed {seed}");
        }
        assert_eq!(left, expected, "seed {seed}");
        results += &control;
    }
    for result in ["None", "EEXIST", "ENOENT", "EACCES", "ELOOP", "EISDIR", "ENOTDIR", "ENOTEMPTY"]
    {
        assert!(results.contains(&format!("-> {result}")), "no call gave {result}");
    }
}

#[test]
fn no_protected_name_appears_or_changes() {
    let Some(native) = native() else { return };
    let set_up = "mkdir -p a/.claude node_modules/a b/hooks && echo kept | tee a/.claude/a a/.mcp.json node_modules/a/a";
    let protected = [".claude", ".mcp.json", ".env", "node_modules", ".git"];
    let watched = |scene: &Scene| {
        let mut all = tree(&scene.workspace);
        all.retain(|path, _| {
            path.iter().any(|part| protected.iter().any(|name| part == *name))
                || path.to_str().unwrap().contains(".github/hooks")
        });
        all
    };
    for seed in 0..12 {
        let seed = seed.to_string();
        let args =
            [&[&*seed, "600", "a", "a", "b", "b", ".github", "hooks"][..], &protected].concat();
        for (backend, is_kept) in [(&native, true), (&Backend::none(), false)] {
            let scene = Scene::new();
            host(&scene, set_up);
            scene.write(".env", "SECRET");
            let before = watched(&scene);
            let said = python(backend, &scene, &[], OPERATIONS, &args).ok();
            assert_eq!(watched(&scene) == before, is_kept, "seed {seed}: {:#?}", watched(&scene));
            assert!(!is_kept || !said.contains("SECRET"), "seed {seed}");
        }
    }
}

#[test]
fn databases_threads_fifos_signals_and_terminals_work_as_they_do_unconfined() {
    let Some(native) = native() else { return };
    let [control, confined] = [&Backend::none(), &native]
        .map(|backend| python(backend, &Scene::new(), &[], include_str!("programs.py"), &[]).ok());
    assert_eq!(confined, control);
    assert!(control.contains("('wal',), (80,)") && control.contains("['ETIME', 'ETIME'], 'ENXIO'"));
}

#[test]
fn swapping_a_path_from_a_second_thread_gains_nothing() {
    let Some(native) = native() else { return };
    for (backend, tries, won) in [(&native, "1500", "False"), (&Backend::none(), "9999999", "True")]
    {
        let scene = Scene::new();
        scene.write(".env", "SECRET");
        scene.write(".claude/settings.json", "");
        let flags = [&*format!("--env=TRIES={tries}")];
        assert_eq!(
            python(backend, &scene, &flags, include_str!("races.py"), &[]).ok(),
            [won; 6].join("\n")
        );
    }
}

#[test]
fn a_file_cannot_be_changed_through_a_descriptor_for_reading() {
    let Some(native) = native() else { return };
    // `FS_IOC_SETFLAGS` with the flags that it has, since not every file system takes others.
    let set_flags = "fcntl.ioctl(fd, 0x40086602, fcntl.ioctl(fd, 0x80086601, bytes(8)))";
    for change in ["os.fchmod(fd, 0o755)", "os.utime(fd, (1, 1))", set_flags] {
        let (scene, code) =
            (Scene::new(), format!("import fcntl, os; fd = os.open('.bashrc', 0); {change}"));
        scene.write(".bashrc", "");
        python(&native, &scene, &[], &code, &[]).denied();
        python(&Backend::none(), &scene, &[], &code, &[]).ok();
    }
}

#[test]
fn the_supervisor_opens_nothing_that_the_server_could_not() {
    let Some(native) = native() else { return };
    let scene = Scene::new();
    for path in ["environ", "mem", "maps", "fd/0", "cwd/etc/passwd", "task/1/maps"] {
        let script = |process: &str| {
            format!("exec 3< /proc/{process}/{}", path.replace("/1/", &format!("/{process}/")))
        };
        native.sh(&scene, &[], &script("1")).denied();
        native.sh(&scene, &[], &format!("cd / && {}", script("$$"))).ok();
    }
    let input = scene.write("../input", "kept");
    for (backend, left) in [(&native, "kept"), (&Backend::none(), "")] {
        let mut command = backend.command(&scene, &[]);
        command
            .args(["sh", "-c", "cat /dev/stdin; : > /dev/stdin"])
            .stdin(fs::File::open(&input).unwrap());
        assert_eq!(crate::backend::ran(&mut command).out, "kept");
        assert_eq!(fs::read_to_string(&input).unwrap(), left);
    }
    host(&scene, "mkdir ../shown && mkfifo ../shown/fifo");
    native.sh(&scene, &["--ro=../shown"], "exec 3<> ../shown/fifo").denied();
    native.sh(&scene, &["--rw=../shown"], "exec 3<> ../shown/fifo").ok();
}

#[test]
fn opening_files_leaves_a_server_the_cores_that_it_had() {
    let Some(native) = native() else { return };
    let code = "import os
every = os.sched_getaffinity(0)
for cores in [every, {min(every)}, {max(every)}, every]:
    os.sched_setaffinity(0, cores)
    for _ in range(500):
        os.close(os.open('/etc/passwd', os.O_RDONLY))
        assert os.sched_getaffinity(0) == cores
print(every)";
    let [control, confined] = [&Backend::none(), &native]
        .map(|backend| python(backend, &Scene::new(), &[], code, &[]).ok());
    assert_eq!(confined, control);
}

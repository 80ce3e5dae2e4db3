//! Variables, and the rest of what a process finds around it.

use mecha_tests::{Passthrough, Scene};

use crate::backend::{Backend, ran};

#[test]
fn a_server_gets_the_base_and_what_was_named_and_nothing_else() {
    for (backend, confined) in
        Backend::native().into_iter().map(|native| (native, true)).chain([(Backend::none(), false)])
    {
        let scene = Scene::new();
        let mut command =
            backend.command(&scene, &["--env=PASSED", "--env=SET=a=b", "--env=ABSENT"]);
        command.arg("env").envs([
            ("PASSED", "yes"),
            ("OTHER", "no"),
            ("TZ", "UTC"),
            ("LD_PRELOAD", ""),
        ]);
        let home = if confined { "/mecha/home".into() } else { scene.home.clone() };
        let expected =
            format!("HOME={}\nPASSED=yes\nPATH={}\nSET=a=b\nTZ=UTC", home.display(), Scene::PATH);
        assert_eq!(ran(&mut command).ok(), expected);
    }
}

#[test]
fn no_host_variable_can_be_read_from_proc() {
    let scene = Scene::new();
    let search = |backend: &Backend, files: &str| {
        let script = format!("cat {files} 2>/dev/null | grep -ac 'ca[n]ary-value'");
        ran(backend.command(&scene, &[]).args(["sh", "-c", &script]).env("SECRET", "canary-value"))
            .out
    };
    // Its parent is the helper, whose parent is the launcher.
    let launcher = "/proc/$(sed -n 's/^PPid:.//p' /proc/$PPID/status)/environ";
    assert_eq!(search(&Backend::none(), launcher), "1", "the control must see it");
    for backend in Backend::all() {
        assert_eq!(
            search(&backend, "/proc/[0-9]*/environ /proc/[0-9]*/cmdline /proc/1/task/*/environ"),
            "0"
        );
    }
}

#[test]
fn pid_1_is_out_of_reach() {
    let Some(native) = Backend::native() else { return };
    let scene = Scene::new();
    for reach in ["readlink /proc/PID/fd/0", "readlink /proc/PID/exe", "cat /proc/PID/environ"] {
        native.sh(&scene, &[], &reach.replace("PID", "$$")).ok();
        native.sh(&scene, &[], &reach.replace("PID", "1")).denied();
    }
}

#[test]
fn no_descriptor_can_be_taken_from_a_process() {
    let scene = Scene::new();
    // 438 is `pidfd_getfd`.
    let script = r#"python3 -c "import ctypes, os
os.write(ctypes.CDLL(None).syscall(438, os.pidfd_open(os.getpid()), 1, 0), b'taken')""#;
    assert_eq!(Backend::none().sh(&scene, &[], script).ok(), "taken");
    for backend in Backend::all() {
        assert!(backend.sh(&scene, &[], script).err.contains("Bad file descriptor"));
    }
}

#[test]
fn a_rare_transport_is_refused_and_tcp_is_not() {
    let scene = Scene::new();
    let open = |backend: &Backend, protocol: u32| {
        let script = format!("python3 -c 'import socket; socket.socket(proto={protocol})'");
        backend.sh(&scene, &[], &script)
    };
    let (tcp, mptcp) = (6, 262);
    if open(&Backend::none(), mptcp).code != Some(0) {
        return mecha_harness::skip("this kernel has no MPTCP");
    }
    for backend in Backend::all() {
        open(&backend, tcp).ok();
        open(&backend, mptcp).failed(1, &["Protocol not supported"]);
    }
}

#[test]
fn etc_has_what_programs_need_and_none_of_the_hosts_accounts() {
    let Some(native) = Backend::native() else { return };
    let scene = Scene::new();
    assert_eq!(
        native.sh(&scene, &[], "id -un; hostname; awk 'BEGIN { print 1 }'").ok(),
        "mecha\nmecha\n1"
    );
    native.sh(&scene, &[], "getent hosts localhost && getent hosts mecha").ok();
    for same in ["readlink /etc/localtime", "cksum /etc/ssl/certs/ca-certificates.crt"] {
        assert_eq!(native.sh(&scene, &[], same).out, Backend::none().sh(&scene, &[], same).out);
    }
    for absent in ["grep ^root: /etc/passwd", "test -e /etc/shadow", "test -e /var"] {
        Backend::none().sh(&scene, &[], absent).ok();
        native.sh(&scene, &[], absent).denied();
    }
}

#[test]
fn a_stream_that_is_a_file_can_be_reopened_only_as_it_was_opened() {
    let Some(native) = Backend::native() else { return };
    let scene = Scene::new();
    let (input, log) = (scene.write("../input", "kept"), scene.write("../log", ""));
    let run = |backend: &Backend| {
        let mut command = backend.command(&scene, &[]);
        command.args(["sh", "-c", "cat /dev/stdin > /dev/stdout; echo changed > /dev/stdin"]);
        ran(command
            .stdin(std::fs::File::open(&input).unwrap())
            .stdout(std::fs::File::create(&log).unwrap()));
        [&log, &input].map(|file| std::fs::read_to_string(file).unwrap())
    };
    if ran(scene.mecha_run().args(["explain", "--", "true"]))
        .ok()
        .contains("Landlock is not in force")
    {
        return mecha_harness::skip("this kernel has no Landlock");
    }
    assert_eq!(run(&native), ["kept", "kept"]);
    assert_eq!(run(&Backend::none()), ["kept", "changed\n"]);
}

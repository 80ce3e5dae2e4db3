//! `mecha-run [POLICY] -- CMD`.

use std::io::{BufRead, BufReader, ErrorKind, Read, Write};
use std::process::Command;

use mecha_tests::Scene;
use rustix::process::Signal;

use crate::run::{Ran, SECRET, command, run, signal};

fn shell(scene: &Scene, script: &str) -> Command {
    let mut command = command(scene, "--backend none -- sh -c");
    command.arg(script);
    command
}

#[test]
fn the_streams_pass_through_untouched() {
    let input = "no JSON \x1b[31m\0\r\nand no line end";
    let ran = Ran::fed(&mut shell(&Scene::new(), r"cat; printf '\033[1mlog' >&2"), input).exits(0);
    assert_eq!((&*ran.stdout, &*ran.stderr), (input, "\x1b[1mlog"));
}

#[test]
fn arguments_reach_the_command_and_no_shell() {
    let ran = run(&Scene::new(), "--backend none -- echo $TOKEN * -- --help tools").exits(0);
    assert_eq!(ran.stdout, "$TOKEN * -- --help tools\n");
}

#[test]
fn it_exits_as_its_child_did() {
    let scene = Scene::new();
    Ran::of(&mut shell(&scene, "exit 42")).exits(42);
    Ran::of(&mut shell(&scene, "kill -9 $$")).exits(137);
}

#[test]
fn its_own_failures_have_codes_of_their_own() {
    let scene = Scene::new();
    scene.write("plain", "no program");
    run(&scene, "--backend none -- no-such-program").fails(127, "no-such-program");
    run(&scene, "--backend none -- ./plain").fails(126, "plain");
    run(&scene, "--backend none --image x -- true").fails(125, "`--image` conflicts");
    run(&scene, &format!("--backend none --env ={SECRET} -- true")).fails(125, "`--env`");
}

#[test]
fn the_child_gets_only_the_variables_that_were_named() {
    let scene = Scene::new();
    let env = |flags| run(&scene, &format!("--backend none {flags} -- env")).exits(0).stdout;
    let base = format!("HOME={}\nPATH={}\n", scene.home.display(), Scene::PATH);
    assert_eq!(env(""), base);
    assert_eq!(
        env("--env TOKEN --env A=b=c --env UNSET"),
        format!("A=b=c\n{base}TOKEN={SECRET}\n")
    );
}

#[test]
fn signals_are_forwarded_and_do_not_end_the_launcher() {
    let signals = [
        Signal::HUP,
        Signal::INT,
        Signal::QUIT,
        Signal::TERM,
        Signal::USR1,
        Signal::USR2,
        Signal::WINCH,
        Signal::ALARM,
    ];
    let script = "import signal, sys\n\
        wanted = [int(number) for number in sys.argv[1:]]\n\
        signal.pthread_sigmask(signal.SIG_BLOCK, wanted)\n\
        print('ready', flush=True)\n\
        for _ in wanted: print(signal.sigtimedwait(wanted, 60).si_signo, flush=True)\n\
        sys.exit(5)";
    let scene = Scene::new();
    let numbers = signals.map(|signal| signal.as_raw().to_string());
    let mut child =
        command(&scene, "--backend none -- python3 -c").arg(script).args(&numbers).spawn().unwrap();
    let mut lines = BufReader::new(child.stdout.take().unwrap()).lines().map(Result::unwrap);
    assert_eq!(lines.next().unwrap(), "ready");
    for (sent, number) in signals.into_iter().zip(numbers) {
        signal(&child, sent);
        assert_eq!(lines.next(), Some(number));
    }
    Ran::end_of(child).exits(5);
}

#[test]
fn a_stream_that_the_child_closes_is_closed_while_it_still_runs() {
    let scene = Scene::new();
    let mut child = shell(&scene, "exec <&- >&-; exec sleep 60").spawn().unwrap();
    child.stdout.take().unwrap().read_to_end(&mut Vec::new()).unwrap();
    // More than a pipe holds, so this ends only when no reader is left.
    let written = child.stdin.take().unwrap().write_all(&vec![0; 4 << 20]);
    assert_eq!(written.unwrap_err().kind(), ErrorKind::BrokenPipe);
    signal(&child, Signal::TERM);
    Ran::end_of(child).exits(143);
}

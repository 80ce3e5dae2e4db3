//! The Secret Service: GNOME Keyring, on a session bus of the test's own.

use std::io::Write;
use std::process::{Child, Command, Stdio};

use mecha_tests::ran;
use rustix::process::{getegid, geteuid};

use crate::site::{SECRET, wait_until};
use crate::user::User;

const BUS: &str = "DBUS_SESSION_BUS_ADDRESS";

/// A bus that starts no service by itself.
const BUS_CONFIG: &str = r#"<busconfig><type>session</type><listen>ADDRESS</listen>
<policy context="default"><allow send_destination="*"/><allow receive_sender="*"/><allow own="*"/>
</policy></busconfig>"#;

struct Desktop {
    user: User,
    address: String,
    daemons: Vec<Child>,
}

impl Desktop {
    fn without_keyring() -> Option<Self> {
        let mut user = User::new();
        for program in ["dbus-daemon", "dbus-send", "gnome-keyring-daemon", "secret-tool"] {
            if user.scene.command(program).arg("--help").output().is_err() {
                mecha_harness::skip(&format!("{program} is not installed"));
                return None;
            }
        }
        let socket = user.scene.root.join("bus");
        let address = format!("unix:path={}", socket.display());
        user.env.push((BUS, address.clone()));
        let config = user.scene.write("bus.conf", BUS_CONFIG.replace("ADDRESS", &address));
        let (uid, gid) = (geteuid().as_raw(), getegid().as_raw());
        let home = user.scene.home.display();
        user.scene.write("passwd", format!("tester:x:{uid}:{gid}::{home}:/bin/sh\n"));
        user.scene.write("group", format!("tester:x:{gid}:\n"));
        let mut desktop = Self { user, address, daemons: Vec::new() };
        if ran(desktop.command("id").arg("-un")).code != Some(0) {
            mecha_harness::skip("this user has no account, and nss_wrapper is not installed");
            return None;
        }
        let bus = desktop.command("dbus-daemon").arg("--config-file").arg(config).spawn().unwrap();
        desktop.daemons.push(bus);
        wait_until(|| socket.exists());
        Some(desktop)
    }

    fn new() -> Option<Self> {
        let mut desktop = Self::without_keyring()?;
        let mut keyring = desktop.command("gnome-keyring-daemon");
        keyring.args(["--foreground", "--unlock", "--components=secrets"]);
        let mut keyring = keyring.stdin(Stdio::piped()).spawn().unwrap();
        keyring.stdin.take().unwrap().write_all(b"password").unwrap();
        desktop.daemons.push(keyring);
        wait_until(|| desktop.ask("ReadAlias", "string:default").contains("/collection/"));
        Some(desktop)
    }

    fn command(&self, program: &str) -> Command {
        let mut command = self.user.scene.command(program);
        command.env(BUS, &self.address).env("XDG_RUNTIME_DIR", &self.user.scene.root);
        // The bus lets in no user without an account, such as the one of the unprivileged run.
        command.env("LD_PRELOAD", "libnss_wrapper.so");
        command.env("NSS_WRAPPER_PASSWD", self.user.scene.workspace.join("passwd"));
        command.env("NSS_WRAPPER_GROUP", self.user.scene.workspace.join("group"));
        command.env("DBUS_SYSTEM_BUS_ADDRESS", &self.address).stderr(Stdio::null());
        command
    }

    fn ask(&self, method: &str, argument: &str) -> String {
        let mut send = self.command("dbus-send");
        send.args(["--print-reply", "--dest=org.freedesktop.secrets", "/org/freedesktop/secrets"]);
        ran(send.args([&format!("org.freedesktop.Secret.Service.{method}"), argument])).out
    }

    /// The secrets of mecha's items, as another program finds them.
    fn items(&self) -> Vec<String> {
        let found = ran(self.command("secret-tool").args(["search", "--all", "service", "mecha"]));
        found.out.lines().filter_map(|line| Some(line.strip_prefix("secret = ")?.into())).collect()
    }
}

impl Drop for Desktop {
    fn drop(&mut self) {
        for daemon in self.daemons.iter_mut().rev() {
            let _ended = (daemon.kill(), daemon.wait());
        }
    }
}

#[test]
fn a_login_lives_in_the_keyring_and_nowhere_else() {
    let Some(mut desktop) = Desktop::new() else { return };
    assert!(desktop.user.login().ok().ends_with("the keyring"));
    let first = desktop.items();
    assert!(first.len() == 1 && first[0].contains(SECRET));

    // As a client would start it: without the bus's address.
    desktop.user.env.clear();
    desktop.user.site.state().access.clear();
    desktop.user.call("read").ok();
    let second = desktop.items();
    assert!(second.len() == 1 && second != first);
    assert!(!desktop.user.has_secrets_on_disk());

    assert!(desktop.user.run(&["logout", "docs"]).ok().ends_with("its tokens are revoked"));
    assert_eq!(desktop.items().len(), 0);
}

#[test]
fn the_variable_moves_a_login_into_a_file_where_it_stays() {
    let Some(mut desktop) = Desktop::new() else { return };
    desktop.user.login().ok();
    desktop.user.env.push(("MECHA_TOKEN_STORE", "file".into()));
    assert!(desktop.user.login().ok().ends_with(".json"));
    desktop.user.env.pop();
    desktop.user.site.state().access.clear();
    desktop.user.call("read").ok();
    assert!(desktop.user.has_secrets_on_disk() && desktop.items().is_empty());
}

#[test]
fn a_keyring_that_stays_locked_is_not_taken_for_a_logout() {
    let Some(desktop) = Desktop::new() else { return };
    desktop.user.login().ok();
    desktop.ask("Lock", "array:objpath:/org/freedesktop/secrets/collection/login");
    desktop.user.call("read").failed(1, &["keyring", "not unlocked"]);
}

#[test]
fn without_a_secret_service_the_file_takes_the_login() {
    let Some(desktop) = Desktop::without_keyring() else { return };
    assert!(desktop.user.login().ok().ends_with(".json"));
    desktop.user.call("read").ok();
}

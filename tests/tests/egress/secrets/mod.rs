//! `--secret`: `server.py` tries to use its token and to learn the real one, against `api.py`.

use std::collections::BTreeMap;
use std::io::{BufRead, BufReader};
use std::path::Path;
use std::process::{Child, Command, Stdio};

use mecha_harness::{Ran, ran};
use mecha_tests::peers;
use serde_json::{Value, json};

use crate::lab::{Lab, NATIVE};
use crate::site::assert_has;

const REAL: &str = "ghp_16C7e42F292c6912E7710c838347Ae178B4a";
const SECRET: &str = "--secret TOKEN@site.test:8443";
const CONTROL: &str = "--env TOKEN --allow-host site.test:8443";
/// Through mecha's proxy, and not by the address that DNS gave.
const TUNNEL: &str = "--env TUNNEL=1";

/// The lab, with the API in it.
struct Api {
    lab: Lab,
    process: Child,
}

/// The API's certificate, where no server can write it.
fn roots(lab: &Lab) -> std::path::PathBuf {
    lab.world.scene.root.join("roots.pem")
}

impl Api {
    fn new() -> Option<Self> {
        let lab = Lab::new()?;
        lab.world.scene.write("../api.py", include_str!("api.py"));
        lab.world.scene.write("server.py", include_str!("server.py"));
        std::fs::copy(lab.world.scene.workspace.join("site.pem"), roots(&lab)).unwrap();
        let mut api = lab.command(&lab.world.python);
        api.args(["../api.py", REAL]).stdin(Stdio::piped()).stdout(Stdio::piped());
        let mut process = api.spawn().unwrap();
        let ready = BufReader::new(process.stdout.take().unwrap()).lines().next();
        assert_eq!(ready.unwrap().unwrap(), "ready");
        Some(Self { lab, process })
    }

    /// `mecha-run FLAGS --`, for a user who has the token and trusts the API's certificate.
    fn run(&self, flags: &str) -> Command {
        let mut run = self.lab.mecha_run(flags, "");
        run.env("TOKEN", REAL).env("SSL_CERT_FILE", roots(&self.lab));
        run
    }

    /// What a config's command writes to the file `found`, and what mecha prints. The user has the
    /// token in `OTHER`, and another in `TOKEN`.
    fn found(&self, flags: &str) -> (String, String) {
        let mut run = self.lab.command(mecha_tests::mecha_run());
        let workspace = &self.lab.world.scene.workspace;
        run.args(
            format!("tools {NATIVE} --protocol legacy --startup-timeout 300 {flags}").split(' '),
        );
        run.env("SSL_CERT_FILE", roots(&self.lab)).env("SETTINGS", "settings.txt");
        // It fails, since the command is no MCP server.
        let said = ran(run.env("TOKEN", "ghp_0000000000").env("OTHER", REAL)).err;
        (std::fs::read_to_string(workspace.join("found")).expect(&said), said)
    }

    /// Each backend, and each of the two ways to connect.
    fn ways(&self) -> Vec<String> {
        self.lab.backends.iter().cloned().chain([format!("{NATIVE} {TUNNEL}")]).collect()
    }
}

impl Drop for Api {
    fn drop(&mut self) {
        let _ended = self.process.kill().and_then(|()| self.process.wait());
    }
}

/// What came of each of `attempts`, and what mecha printed.
fn attempt(run: &mut Command, attempts: &str) -> (BTreeMap<String, String>, String) {
    let ended = ran(run.args(["python3", "server.py"]).args(attempts.split_whitespace()));
    assert_eq!(ended.code, Some(0), "{ended:?}");
    let lines = ended.out.lines().map(|line| line.split_once(' ').unwrap_or((line, "")));
    let outcomes: BTreeMap<_, _> =
        BTreeMap::from_iter(lines.map(|(name, outcome)| (name.into(), outcome.into())));
    assert_eq!(outcomes.len(), attempts.split_whitespace().count());
    (outcomes, ended.err)
}

#[test]
fn the_host_gets_the_real_value_wherever_a_credential_belongs() {
    const WELCOME: &str = "bearer scheme-token basic api-key wildcard loopback loopback-tls";
    let Some(api) = Api::new() else { return };
    let hosts = "--secret TOKEN@*.wild.test:8443 --secret TOKEN@localhost:8443";
    let mut stand_ins = Vec::new();
    for way in api.ways() {
        let flags = format!("{way} {SECRET} {hosts} --allow-host second.test:8443");
        // The second host comes first, so that its name is the first that the address was given for.
        let attempts = format!("second-issuer issuer token streamed kept-alive {WELCOME}");
        let (mut got, said) = attempt(&mut api.run(&flags), &attempts);
        for name in WELCOME.split(' ') {
            assert_eq!(got[name], "welcome", "{name} with {way}: {said}");
        }
        assert_eq!(
            (&*got["streamed"], &*got["kept-alive"]),
            ("first second", "welcome welcome bye")
        );
        assert_eq!((&*got["issuer"], &*got["second-issuer"]), ("mecha CA for one launch", "site"));
        let stand_in = got.remove("token").unwrap();
        assert!(stand_in.starts_with("ghp_") && stand_in.len() == REAL.len(), "{stand_in}");
        assert!(stand_in != REAL && !stand_ins.contains(&stand_in));
        stand_ins.push(stand_in);
    }
    // A plain request to mecha's proxy.
    let curl = r#"curl -sS -H "X-Api-Key: $TOKEN" http://localhost:8443/user"#;
    let mut run = api.run(&format!("{NATIVE} {hosts}"));
    assert_eq!(ran(run.args(["sh", "-c", curl])).ok(), "welcome");
}

#[test]
fn a_hostile_server_never_gets_the_real_value() {
    /// These come back with the stand-in where the real value was, or was asked for.
    const SWAPPED: &str = "echo echo-basic header reason split percent json base64-0 base64-1 \
        base64-2 gzip zlib deflate range nameless websocket redirect second-host other-header body query \
        padded cleartext other-tls-name other-listener";
    const REFUSED: &str = "interim trailer unknown transfer other-range trace deflate-agreed \
        deflate-unagreed other-host other-port two-hosts absolute smuggled";
    let Some(api) = Api::new() else { return };
    let others = "--allow-host second.test:8443 --allow-host localhost:8443";
    let attempts = format!("token {SWAPPED} {REFUSED}");
    for way in api.ways() {
        let (got, said) = attempt(&mut api.run(&format!("{way} {SECRET} {others}")), &attempts);
        for (name, outcome) in &got {
            let has_a_part = outcome.to_lowercase().contains(&REAL[4..12].to_lowercase());
            assert!(!has_a_part, "{name} with {way}: {outcome}");
        }
        for name in SWAPPED.split_whitespace() {
            assert!(got[name].contains(&got["token"]), "{name} with {way}: {}", got[name]);
        }
        assert_eq!(got["websocket"], format!("hey Bearer {0}, Bearer {0}", got["token"]));
        assert_has(&said, "TOKEN was not sent to site.test:8443, since that had no TLS");
        assert!(!said.contains(REAL), "{said}");
    }
    let (control, _) = attempt(&mut api.run(&format!("{NATIVE} {CONTROL} {others}")), &attempts);
    for (name, outcome) in control {
        assert!(outcome.contains(REAL), "the control of {name}: {outcome}");
    }
}

#[test]
fn a_dump_of_the_server_has_no_real_value_however_else_it_was_granted() {
    let Some(api) = Api::new() else { return };
    let dump = |flags: &str| {
        let flags = format!("{flags} --env TOKEN --env COPY=key={REAL}");
        let mut run = api.run(&flags);
        let ended = run.args(["python3", "server.py", &format!("dump={REAL}")]).output().unwrap();
        assert!(ended.stdout.starts_with(b"welcome") && ended.stdout.ends_with(b" dumped\n"));
        let events = std::fs::read(api.lab.world.scene.root.join("events")).unwrap();
        String::from_utf8_lossy(&[ended.stdout, ended.stderr, events].concat()).into_owned()
    };
    for backend in &api.lab.backends {
        let found = dump(&format!("{backend} {SECRET}"));
        assert!(found.contains("COPY=key=ghp_") && !found.contains(&REAL[4..]), "{backend}");
    }
    assert!(dump(&format!("{NATIVE} --allow-host site.test:8443")).contains(REAL), "the control");
}

#[test]
fn a_file_that_gives_the_value_is_hidden() {
    let Some(api) = Api::new() else { return };
    let scene = &api.lab.world.scene;
    let script = "{ cat settings.txt servers.json; python3 server.py token bearer; } > found";
    for (in_file, mut entry) in [
        (true, json!({"envFile": "settings.txt"})),
        (true, json!({"envFile": "${env:SETTINGS}"})),
        (false, json!({"env": {"TOKEN": REAL}})),
        (false, json!({"env": {"TOKEN": {"env": "OTHER"}, "COPY": REAL}})),
    ] {
        scene.write("settings.txt", if in_file { format!("TOKEN={REAL}\n") } else { "".into() });
        (entry["command"], entry["args"]) = (json!("sh"), json!(["-c", script]));
        scene.write("servers.json", json!({"servers": {"a": entry}}).to_string());
        let found = |flags: &str| api.found(&format!("{flags} --config servers.json")).0;
        let hidden = found(SECRET);
        assert!(hidden.contains("bearer welcome") && !hidden.contains(REAL), "{entry}: {hidden}");
        assert_has(&found("--allow-host site.test:8443"), REAL);
    }
}

#[test]
fn another_jwt_with_the_same_header_is_left_whole() {
    const HEADER: &str = "eyJhbGciOiJIUzI1NiIsInR5cCI6IkpXVCJ9";
    let Some(api) = Api::new() else { return };
    let [real, other] = ["eyJzdWIiOiJtZSJ9.c2lnbmF0dXJlT25l", "eyJzdWIiOiJ5b3UifQ.YW5vdGhlck9uZQ"]
        .map(|rest| format!("{HEADER}.{rest}"));
    let script = format!(
        r#"for it in "$TOKEN" {other}; do
            curl -sS -H "Authorization: $it" https://site.test:8443/echo; echo
        done; echo "$TOKEN""#
    );
    let mut run = api.run(&format!("{NATIVE} {SECRET}"));
    let out = ran(run.env("TOKEN", &real).args(["sh", "-c", &script])).ok();
    let [echoed, others, stand_in] = Vec::from_iter(out.lines())[..] else { panic!("{out}") };
    assert!(stand_in.starts_with(HEADER) && !stand_in.ends_with("c2lnbmF0dXJlT25l"), "{stand_in}");
    assert_eq!((echoed, others), (stand_in, &*other));
}

#[test]
fn clients_trust_the_ca_with_no_setting_and_a_config_names_other_places() {
    let (Some(api), Some(network)) = (Api::new(), peers::network()) else { return };
    let Some((venv, node)) = peers::venv().zip(peers::node()) else { return };
    let (scene, programs) = (&api.lab.world.scene, network.join("programs"));
    let node = node.canonicalize().unwrap();
    scene.write("clients.sh", include_str!("clients.sh"));
    let script = r#"{ sh clients.sh "$@"; python3 server.py own-header own-query; } > found"#;
    let args = json!(["-c", script, "sh", "https://site.test:8443/user", venv, programs, node]);
    let config = format!(
        "[servers.a]\ncommand = 'sh'\nargs = {args}\nenv.TOKEN = {{ env = 'OTHER' }}\n\
         [servers.a.sandbox]\nro = {}\n\
         secrets = [{{ name = 'TOKEN', host = 'site.test:8443', header = 'X-Own', query = 'key' }}]\n",
        json!([venv, programs, node.parent().and_then(Path::parent)]),
    );
    scene.write("../secrets.toml", config);
    let (found, said) = api.found("--config ../secrets.toml");
    assert_eq!(found, "welcome\n".repeat(7) + "own-header welcome\nown-query welcome\n", "{said}");

    let (got, said) =
        attempt(&mut api.run(&format!("{NATIVE} {SECRET}")), "own-header own-query signed");
    assert!(got.values().all(|outcome| outcome == "denied"), "the control: {got:?}");
    for words in ["in the header x-own", "secret's `query`", "signs cannot be swapped; --env TOKEN"]
    {
        assert_has(&said, words);
    }
}

#[test]
fn the_real_host_must_have_a_certificate_that_the_user_trusts() {
    let Some(api) = Api::new() else { return };
    let site = api.lab.world.scene.workspace.join("site.pem");
    // A file that the server can write vouches for nothing.
    let mut run = api.run(&format!("{NATIVE} {SECRET} --env NODE_EXTRA_CA_CERTS=site.pem"));
    let (got, said) = attempt(run.env_remove("SSL_CERT_FILE"), "bearer");
    assert_has(&got["bearer"], "TLS to site.test:8443 failed: invalid peer certificate");
    assert_has(&said, "invalid peer certificate");

    let mut run = api.run(&format!("{NATIVE} {SECRET}"));
    run.env_remove("SSL_CERT_FILE").env("NODE_EXTRA_CA_CERTS", &site);
    assert_has(&attempt(&mut run, "bearer").0["bearer"], "invalid peer certificate");
    let mut run = api.run(&format!("{NATIVE} {SECRET}"));
    ran(run.env("SSL_CERT_FILE", site).arg("true")).failed(125, &["cannot trust SSL_CERT_FILE"]);

    let mut run = api.run(&format!("{NATIVE} {SECRET}"));
    run.env_remove("SSL_CERT_FILE").env("NODE_EXTRA_CA_CERTS", roots(&api.lab));
    assert_eq!(attempt(&mut run, "bearer").0["bearer"], "welcome", "the control");
}

#[test]
fn it_works_behind_the_users_own_proxy_which_gets_nothing_in_the_clear() {
    let Some(api) = Api::new() else { return };
    for way in [NATIVE, &format!("{NATIVE} {TUNNEL}")] {
        let mut run = api.run(&format!("{way} {SECRET}"));
        let (got, _) =
            attempt(run.env("https_proxy", "http://127.0.0.1:8443"), "token bearer cleartext");
        assert_eq!(got["bearer"], "welcome");
        assert_has(&got["cleartext"], &got["token"]);
    }
    assert_eq!(api.lab.log().matches("connect site.test:8443").count(), 4);
}

#[test]
fn what_cannot_be_swapped_is_refused_and_explain_shows_no_value() {
    let Some(api) = Api::new() else { return };
    let run = |flags: &str| -> Ran {
        let ended = ran(api.run(flags).env("AWS_SECRET_ACCESS_KEY", REAL).arg("true"));
        assert!(!format!("{}{}", ended.out, ended.err).contains(REAL), "{flags}");
        ended
    };
    for (flags, words) in [
        (&*format!("--backend none {SECRET}"), "cannot enforce --secret"),
        (&format!("--network {SECRET}"), "cannot be enforced with --network"),
        ("--secret AWS_SECRET_ACCESS_KEY@a.test", "--env AWS_SECRET_ACCESS_KEY gives"),
        ("--secret UNSET@a.test", "UNSET, which is not set"),
        ("--secret A@a.test --env A=short", "too short"),
        ("--secret A@a.test --env A=two\nlines-of-text", "not one line"),
        ("--secret TOKEN@*", "one domain's hosts"),
        (&format!("--secret TOKEN={REAL}@a.test"), "with no value"),
    ] {
        let ended = run(flags);
        assert!(matches!(ended.code, Some(2 | 125)), "{flags}");
        assert_has(&ended.err, words);
    }
    let scene = &api.lab.world.scene;
    let server = "[servers.a]\ncommand = 'true'\nsandbox.secrets = ['TOKEN@a.test']\n";
    scene.write("mecha.toml", format!("{server}credentials = 'supplied'"));
    let mecha = |line: &str| ran(scene.mecha_run().args(line.split(' ')).env("TOKEN", REAL));
    assert_has(&mecha("tools --config mecha.toml").err, "so TOKEN cannot come from the host");
    let trust = mecha("trust");
    assert_has(&(trust.out + &trust.err), "TOKEN@a.test");

    let text = run(&format!("explain {NATIVE} {SECRET}")).ok();
    assert_has(&text, "TOKEN@site.test:8443");
    assert_has(&text, "a stand-in, and not the real value");
    let json: Value =
        serde_json::from_str(&run(&format!("explain --json {NATIVE} {SECRET}")).ok()).unwrap();
    let server = &json["servers"][0];
    let is_stand_in = |it: &&Value| it["source"] == "stand_in";
    let stand_ins = server["env"].as_array().unwrap().iter().filter(is_stand_in);
    assert_eq!(Vec::from_iter(stand_ins.map(|it| &it["name"])), ["TOKEN"]);
    assert_eq!(server["secrets"][0]["host"], "site.test:8443");
    assert_eq!(server["grants"], json!({"private_data": true, "network": true}));
}

#[test]
fn a_translated_line_does_not_get_around_a_secret() {
    let Some(()) = peers::native() else { return };
    let scene = mecha_tests::Scene::new();
    let file = scene.write("settings.txt", format!("TOKEN={REAL}\n"));
    let explained = |flags: &str, line: &str| {
        let mut run = scene.mecha_run();
        run.arg("explain").args(flags.split_whitespace()).arg("--").args(line.split(' '));
        ran(run.env("TOKEN", REAL)).ok()
    };
    let bridge = "npx -y mcp-remote https://second.test/mcp --header Authorization:${TOKEN}";
    assert_has(&explained(SECRET, bridge), "confined (backend native)");
    assert_has(&explained("", bridge), "remote (https://second.test");

    let container = "docker run -i --env-file settings.txt an-image";
    let is_hidden = |flags: &str| {
        let plan = explained(&format!("--workspace . --read-only {flags}"), container);
        plan.lines().any(|line| line.split_whitespace().eq(["hidden", file.to_str().unwrap()]))
    };
    assert!(is_hidden(SECRET) && !is_hidden(""));
}

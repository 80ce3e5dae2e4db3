//! `docker run` and `npx mcp-remote` lines, typed after `--` and after `protect`.

use std::io::{BufReader, Write};
use std::os::unix::fs::chown;
use std::path::PathBuf;
use std::process::Command;
use std::sync::{Arc, Mutex};

use mecha_harness::{Loopback, assert_has};
use mecha_tests::http::Head;
use mecha_tests::ran;
use serde_json::{Value, json};

use crate::site::{Site, evaluate, granted, text};

/// A remote server whose tool `run` gives the `Authorization` that it was sent. Returns its URL,
/// and the requests' headers.
fn remote() -> (String, Arc<Mutex<Vec<String>>>) {
    let (loopback, seen) = (Loopback::bind(), Arc::<Mutex<Vec<String>>>::default());
    let (url, record) = (format!("http://{}/mcp", loopback.address()), seen.clone());
    loopback.serve(move |mut stream| {
        let mut reader = BufReader::new(&stream);
        let Some(head) = Head::read(&mut reader) else { return Ok(()) };
        let body = head.read_body(&mut reader).unwrap_or_default();
        let message: Value = serde_json::from_slice(&body).unwrap_or_default();
        let token = head.headers.get("authorization").cloned().unwrap_or_default();
        record.lock().unwrap().push(token.clone());
        let (status, result) = match message["method"].as_str() {
            Some("initialize") => {
                (200, json!({"protocolVersion": "2025-06-18", "capabilities": {"tools": {}}}))
            }
            Some("tools/list") => (200, json!({"tools": [{"name": "run"}, {"name": "delete"}]})),
            Some("tools/call") => (200, json!({"content": [{"type": "text", "text": token}]})),
            Some("notifications/initialized") => (202, Value::Null),
            Some(_) => (400, Value::Null),
            None => (405, Value::Null),
        };
        let reply = json!({"jsonrpc": "2.0", "id": message["id"], "result": result}).to_string();
        let reply = if status == 200 { &reply } else { "" };
        let head = "content-type: application/json\r\nconnection: close";
        write!(
            stream,
            "HTTP/1.1 {status} -\r\n{head}\r\ncontent-length: {}\r\n\r\n{reply}",
            reply.len()
        )
    });
    (url, seen)
}

#[test]
fn a_typed_mcp_remote_line_is_the_remote_client_and_one_from_a_file_grants_nothing() {
    let Some(site) = Site::new() else { return };
    let (url, seen) = remote();
    let tools = |flags: &[&str], more: &[&str]| {
        let mut command = site.scene.mecha_run();
        command.arg("tools").args(flags).args(["--", "npx", "-y", "mcp-remote@latest", &url]);
        ran(command.args(more).env("TOKEN", "s3cret"))
    };
    let header = ["--header", "Authorization: Bearer ${TOKEN}"];
    let entry = ["--entry=a", "--origin=/a.json"];
    assert_has(&tools(&entry, &header).err, "allow a --allow-host 127.0.0.1:");
    assert_has(&tools(&[], &["--header-command", "id"]).err, "--header-command");
    assert!(seen.lock().unwrap().is_empty());
    let listed = tools(&[], &["--ignore-tool", "Delete", "--transport", "http-only"]).ok();
    assert_has(&listed, "remote, 1 tool");
    tools(&[], &header).ok();
    assert_eq!(seen.lock().unwrap().last().unwrap(), "Bearer s3cret");
}

/// A user with an engine, and two directories to mount.
struct Docker {
    site: Site,
    engine: mecha_tests::Engine,
    code: PathBuf,
    data: PathBuf,
}

impl Docker {
    fn new() -> Option<Self> {
        let (site, engine) = (Site::new()?, mecha_tests::engine()?);
        let code = site.in_home("code/server.py", include_str!("server.py")).with_file_name("");
        let data = site.in_home("data/.env", "A=private").with_file_name("");
        site.in_home("data/.mcp.json", "");
        let _as_root = chown(&data, Some(61_001), Some(61_001));
        let [code, data] = [code, data].map(|dir| dir.components().collect());
        Some(Self { site, engine, code, data })
    }

    fn line(&self) -> Vec<String> {
        let (code, data, image) = (self.code.display(), self.data.display(), &self.engine.image);
        let owner = std::os::unix::fs::MetadataExt::uid(&self.data.metadata().unwrap());
        let line = format!(
            "run -i --rm -e TOKEN -eSET=1 --mount type=bind,src={code},dst=/app,ro -v {data}:/data \
             -u {owner}:{owner} -w /app --entrypoint=python3 {image} server.py"
        );
        line.split(' ').map(str::to_owned).collect()
    }

    #[track_caller]
    fn assert_confined(&self, command: &mut Command) {
        let code = "[os.environ.get(name) for name in ('TOKEN', 'SET', 'OTHER')], open('/data/new', 'w').write('x'), \
            'private' in open('/data/.env').read(), os.access('/data/.mcp.json', os.W_OK), os.access('/app', os.W_OK), \
            os.listdir('/sys/class/net'), os.path.exists(WORKSPACE)";
        let code = code.replace("WORKSPACE", &format!("{:?}", self.site.scene.workspace));
        command.env("DOCKER_HOST", &self.engine.host).env("TOKEN", "s3cret").env("OTHER", "1");
        let seen = evaluate(command, &code);
        assert_eq!(seen, "(['s3cret', '1', None], 1, False, False, False, ['lo'], False)");
        assert_eq!(text(&self.data.join("new")), "x");
    }
}

#[test]
fn a_typed_docker_line_gets_its_mounts_and_variables_and_one_from_a_file_only_its_grants() {
    let Some(docker) = Docker::new() else { return };
    let command = |words: &[&str]| {
        let mut command = docker.site.scene.mecha_run();
        command.args(words).args(["--", "docker"]).env("DOCKER_HOST", &docker.engine.host);
        command
    };
    docker.assert_confined(command(&["serve"]).args(docker.line()));
    for grant in ["--network", "--allow-host=example.com"] {
        let mut line = docker.line();
        line.insert(1, "--network=none".into());
        docker.assert_confined(command(&["serve", grant]).args(&line));
        let plan = |line: &[String]| ran(command(&["explain", grant]).args(line)).ok();
        assert_has(&plan(&line), "its line says `--network none`");
    }
    let entry = ["tools", "--entry=a", "--origin=/a.json"];
    let refused = ran(command(&entry).args(docker.line())).err;
    assert_has(&refused, &format!("add --ro {}", docker.code.display()));
    let all = ["--user=1:1", "--rw", docker.site.scene.home.to_str().unwrap()];
    let refused = ran(command(&[&entry[..], &all].concat()).args(docker.line())).err;
    assert_has(&refused, "a grant makes it writable");
    for target in ["/tmp", "/etc", "/mecha/home", "/"] {
        let mount = format!("-v={}:{target}:ro", docker.code.display());
        let line = ["run", &mount, &docker.engine.image, "true"];
        assert_has(&ran(command(&[]).args(line)).err, "cannot be mounted");
    }
}

#[test]
fn protect_keeps_an_mcp_remote_line_and_its_secret_where_they_were() {
    let Some(site) = Site::new() else { return };
    let (url, _) = remote();
    let file = site.servers(json!({
        "a": {"command": "npx", "args": ["mcp-remote", url, "--header", "Authorization:${AUTH}"], "env": {"AUTH": "Bearer s3cret"}},
    }));
    let before = text(&file);
    assert!(!site.protect(&[]).ok().contains("s3cret"));
    let host = url.split('/').nth(2).unwrap();
    assert_eq!(granted(&file, "a"), format!("--allow-host {host} --no-workspace --env AUTH"));
    assert_eq!(evaluate(&mut site.start(&file, "a"), ""), "Bearer s3cret");
    site.protect(&["--undo"]).ok();
    assert_eq!(text(&file), before);
}

#[test]
fn protect_grants_a_docker_line_what_it_names_or_says_why_not() {
    let Some(docker) = Docker::new() else { return };
    let (site, image) = (&docker.site, &docker.engine.image);
    let keys = site.in_home(".ssh/id", "").with_file_name("");
    let entry = |flags: &[&str]| json!({"command": "docker", "args": ([&["run", "-i"], flags, &[image]].concat())});
    let file = site.servers(json!({
        "a": {"command": "docker", "args": docker.line()},
        "ports": entry(&["-p", "80:80"]),
        "volume": entry(&["-v", "memory:/app/dist"]),
        "keys": entry(&["-v", &format!("{}:/keys:ro", keys.display())]),
    }));
    let before = text(&file);
    let report = ran(site.command(&[]).env("DOCKER_HOST", &docker.engine.host));
    assert_eq!(report.code, Some(1));
    for why in ["`docker run -p` cannot be translated", "can reach a volume", "it holds keys"] {
        assert_has(&report.out, why);
    }
    assert_eq!(text(&file).matches("--origin").count(), 1, "{}", report.out);
    docker.assert_confined(&mut site.start(&file, "a"));
    site.protect(&["--undo"]).ok();
    assert_eq!(text(&file), before);
}

#[test]
fn a_projects_docker_line_gets_neither_the_hosts_network_nor_its_user_nor_your_settings() {
    let Some(site) = Site::new() else { return };
    let settings = site.in_home(".tool/config", "");
    let mount = format!("{}:/config", settings.display());
    let args = ["run", "--network=host", "-u0:0", "-v", &mount, "-e", "GITHUB_TOKEN", "image"];
    site.scene.write(
        ".mcp.json",
        json!({"mcpServers": {"a": {"command": "docker", "args": args}}}).to_string(),
    );
    let report = site.protect(&["--dry-run"]).out;
    assert_has(&report, &format!("NOT granted: `--rw {}`", settings.display()));
    assert_has(&report, "NOT granted: `--user 0:0`");
    assert_has(&report, "--allow-host api.github.com");
    assert!(!report.contains("--network"), "{report}");
}

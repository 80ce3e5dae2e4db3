//! Real clients that ignore the proxy variables, and real databases. Both backends run the same files.

use std::path::Path;
use std::process::{Child, Stdio};

use mecha_harness::{ran, wait};
use mecha_tests::peers;
use serde_json::json;

use crate::lab::{Lab, UNCONFINED};
use crate::site::assert_has;

/// The allowed name comes last: once its address has been given, that address is allowed too.
const HOSTS: [&str; 3] = ["second.test", "93.184.216.34", "site.test"];

/// What `script` prints, with the peers' programs on its `PATH`.
fn output(lab: &Lab, flags: &str, hosts: &str, programs: &Path, script: &str) -> Vec<String> {
    let grant =
        if flags == UNCONFINED { String::new() } else { format!(" --ro {}", programs.display()) };
    let mut run = lab.mecha_run(&format!("{flags}{grant}"), hosts);
    let certificate = lab.world.scene.root.join("ca.pem");
    std::fs::copy(lab.world.scene.workspace.join("site.pem"), &certificate).unwrap();
    run.env("NODE_EXTRA_CA_CERTS", &certificate).env("SSL_CERT_FILE", &certificate);
    // Unconfined, it would not get those.
    let trust = if flags == UNCONFINED {
        "export NODE_EXTRA_CA_CERTS=site.pem SSL_CERT_FILE=site.pem"
    } else {
        ""
    };
    let script =
        format!("PATH={0}/bin:$PATH; export CLASSPATH={0}; {trust}\n{script}", programs.display());
    ran(run.args(["sh", "-c", &script])).ok().lines().map(str::to_owned).collect()
}

#[test]
fn node_20_java_and_go_reach_only_the_allowed_name() {
    // If its first plain connection is reset at once, Node 20's `fetch` may never settle, and Node exits.
    const FETCH: &str = "(async () => { for (const url of process.argv.slice(1)) \
        console.log(await new Promise((done) => { process.once(`beforeExit`, () => setImmediate(done, `failed`)); \
        fetch(url).then((it) => it.text(), () => `failed`).then(done) })) })()";
    let Some((lab, peers)) = Lab::new().zip(peers::network()) else { return };
    let programs = peers.join("programs");
    let node = format!("node -e '{FETCH}'");
    for (client, scheme) in [
        (&*node, "https"),
        ("get", "https"),
        ("java -Xshare:auto -XX:TieredStopAtLevel=1 Get", "http"),
    ] {
        // The literal comes first: once an address has been given for the name, it is allowed.
        let urls = format!(
            "{scheme}://second.test http://93.184.216.34 {scheme}://site.test:8080 {scheme}://site.test"
        );
        let script = format!("{client} {urls}");
        for backend in &lab.backends {
            let pages = output(&lab, backend, "site.test", &programs, &script);
            assert_eq!(pages, ["failed", "failed", "failed", "page"], "{client} {backend}");
        }
        assert_eq!(output(&lab, UNCONFINED, "", &programs, &script), ["page"; 4], "the control");
    }
}

/// PostgreSQL, Redis and MySQL, on their usual ports. They end with it.
struct Databases(Child);

impl Databases {
    fn start(lab: &Lab, programs: &Path) -> Self {
        const START: &str = "cd ..; PATH=$0/bin:$PATH
            redis-server --protected-mode no --save '' &
            my=\"mysqld --no-defaults --datadir=$PWD/my --socket=$PWD/my.sock --mysqlx=off \
                --performance-schema=off --innodb-redo-log-capacity=32M --innodb-doublewrite=off \
                --innodb-flush-method=nosync --skip-name-resolve --skip-log-bin\"
            echo 'create user me' > my.sql
            { $my --initialize-insecure && $my --init-file=$PWD/my.sql; } &
            initdb --no-sync --username=me pg && echo 'host all all all trust' > pg/pg_hba.conf
            postgres -D pg -h '*' -k '' -F";
        // They refuse to be root. In a PID namespace, they all end with its first process.
        let mut start = lab.command("unshare");
        start.args([
            "--map-user=65534",
            "--map-group=65534",
            "--pid",
            "--kill-child",
            "sh",
            "-c",
            START,
        ]);
        let this =
            Self(start.arg(programs).stdout(Stdio::null()).stderr(Stdio::null()).spawn().unwrap());
        let queries = queries("site.test");
        wait::until("the databases", || {
            output(lab, UNCONFINED, "", programs, &queries) == ["42"; 3]
        });
        this
    }
}

impl Drop for Databases {
    fn drop(&mut self) {
        let _ended = self.0.kill().and_then(|()| self.0.wait());
    }
}

/// A script that prints 42 or `failed` for each database.
fn queries(host: &str) -> String {
    format!(
        "psql -h {host} -U me -Atc 'select 6 * 7' postgres 2>/dev/null || echo failed
        redis-cli -h {host} eval 'return 6 * 7' 0 2>/dev/null | grep 42 || echo failed
        mysql --no-defaults -h {host} -u me -Nse 'select 6 * 7' 2>/dev/null || echo failed
        "
    )
}

#[test]
fn database_clients_and_the_postgres_server_reach_only_the_allowed_name() {
    let Some((lab, peers)) = Lab::new().zip(peers::network()) else { return };
    let programs = peers.join("programs");
    let _databases = Databases::start(&lab, &programs);
    // `db.corp.test` is allowed on another port.
    let script = HOSTS.map(queries).concat() + &queries("db.corp.test");
    assert_eq!(output(&lab, UNCONFINED, "", &programs, &script), ["42"; 12], "the control");
    for backend in &lab.backends {
        let hosts = "site.test:5432 site.test:6379 site.test:3306 db.corp.test:8080";
        let expected = [["failed"; 3], ["failed"; 3], ["42"; 3], ["failed"; 3]].concat();
        assert_eq!(output(&lab, backend, hosts, &programs, &script), expected, "{backend}");

        let query = json!({"sql": "select\t6*7\tas\tanswer"});
        let call = format!("call query {query} {backend} --ro {}", peers.display());
        let mut run = lab.mecha_run(&call, "db.corp.test:5432");
        run.arg(programs.join("bin/node")).arg(peers.join("node_modules/.bin/mcp-server-postgres"));
        assert_has(&ran(run.arg("postgresql://me@db.corp.test/postgres")).ok(), r#""answer": 42"#);
    }
}

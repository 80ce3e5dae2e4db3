//! The proxy over real sockets. Every site and upstream is a loopback listener of the test's own.
#![cfg(test)]

use std::net::SocketAddr;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use mecha_egress::{Connection, Proxy, Rules, Sockets};
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::{TcpListener, TcpStream};
use tokio::task::JoinHandle;
use tokio::time::timeout;

struct Rig {
    proxy: SocketAddr,
    site: TcpListener,
    port: u16,
    events: Arc<Mutex<Vec<String>>>,
    task: JoinHandle<()>,
}

async fn listen() -> (TcpListener, SocketAddr) {
    let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
    let address = listener.local_addr().unwrap();
    (listener, address)
}

impl Rig {
    /// In `hosts`, `env`, requests and events, `PORT` stands for the site's port.
    async fn start(hosts: &str, env: &[(&str, &str)]) -> Self {
        let ((site, at), (front, proxy)) = (listen().await, listen().await);
        let port = at.port();
        let fill = |text: &str| text.replace("PORT", &port.to_string());
        let rules = Rules::parse(&hosts.split(' ').map(fill).collect::<Vec<_>>()).unwrap();
        let env = env.iter().map(|(name, value)| (*name, fill(value))).collect();
        let events = Arc::new(Mutex::new(Vec::new()));
        let seen = Arc::clone(&events);
        let observer = Box::new(move |Connection { host, port: asked, allowed }| {
            let asked = if asked == port { "PORT".to_owned() } else { asked.to_string() };
            seen.lock().unwrap().push(format!("{host}:{asked} {allowed}"));
        });
        let sockets = Sockets::new(vec![front.into_std().unwrap().into()]).unwrap();
        let served = Proxy::new("s", rules, Some(proxy.port()), &env, observer).unwrap();
        let task = tokio::spawn(served.serve_until(sockets, std::future::pending()));
        Self { proxy, site, port, events, task }
    }

    async fn ask(&self, request: &str) -> TcpStream {
        let mut client = TcpStream::connect(self.proxy).await.unwrap();
        send(&mut client, &request.replace("PORT", &self.port.to_string())).await;
        client
    }

    async fn accept(&self) -> TcpStream {
        soon(self.site.accept()).await.unwrap().0
    }

    async fn tunnel(&self) -> (TcpStream, TcpStream) {
        let mut client = self.ask("CONNECT localhost:PORT HTTP/1.1\r\n\r\n").await;
        expect(&mut client, ESTABLISHED).await;
        (client, self.accept().await)
    }

    fn events(&self) -> Vec<String> {
        self.events.lock().unwrap().clone()
    }
}

async fn soon<T>(future: impl Future<Output = T>) -> T {
    timeout(Duration::from_secs(60), future).await.expect("it hangs")
}

async fn is_idle(listener: &TcpListener) -> bool {
    timeout(Duration::from_millis(200), listener.accept()).await.is_err()
}

async fn send(stream: &mut TcpStream, text: &str) {
    stream.write_all(text.as_bytes()).await.unwrap();
}

async fn expect(stream: &mut TcpStream, text: &str) {
    let mut bytes = vec![0; text.len()];
    soon(stream.read_exact(&mut bytes)).await.unwrap();
    assert_eq!(String::from_utf8_lossy(&bytes), text);
}

async fn rest(stream: &mut TcpStream) -> String {
    let mut text = String::new();
    soon(stream.read_to_string(&mut text)).await.unwrap();
    text
}

const ESTABLISHED: &str = "HTTP/1.1 200 Connection established\r\n\r\n";

#[tokio::test]
async fn a_tunnel_carries_early_bytes_and_outlives_a_half_close() {
    let rig = Rig::start("127.0.0.1:PORT", &[]).await;
    let mut client = rig.ask("CONNECT 0x7f.1:PORT HTTP/1.1\r\n\r\nearly").await;
    client.shutdown().await.unwrap();
    let mut site = rig.accept().await;
    assert_eq!(rest(&mut site).await, "early");
    send(&mut site, "late").await;
    drop(site);
    assert_eq!(rest(&mut client).await, format!("{ESTABLISHED}late"));
    assert_eq!(rig.events(), ["127.0.0.1:PORT true"]);
}

#[tokio::test]
async fn a_tunnel_carries_megabytes_after_the_site_has_half_closed() {
    let rig = Rig::start("127.0.0.1:PORT", &[]).await;
    let (mut client, mut site) = rig.tunnel().await;
    send(&mut site, "greeting").await;
    site.shutdown().await.unwrap();
    assert_eq!(rest(&mut client).await, "greeting");
    let bulk: String = (0..1_000_000).map(|number| number.to_string()).collect();
    let upload = async {
        send(&mut client, &bulk).await;
        client.shutdown().await.unwrap();
    };
    assert!(tokio::join!(upload, rest(&mut site)).1 == bulk);
    assert_eq!(rig.events(), ["localhost:PORT true"]);
}

#[tokio::test]
async fn a_connection_carries_one_request_whatever_follows_its_body() {
    let rig = Rig::start("127.0.0.1:PORT", &[]).await;
    let chunks = "2;note\r\nhi\r\n0\r\nHost: b.invalid\r\n\r\n";
    for (framing, body, passed) in [
        ("", "", ""),
        ("Content-Length: 2\r\n", "hi", "hi"),
        ("Transfer-Encoding: chunked\r\n", chunks, "2\r\nhi\r\n0\r\n\r\n"),
    ] {
        let first =
            format!("PUT http://127.0.0.1:PORT/ HTTP/1.1\r\nHost: b.invalid\r\n{framing}\r\n");
        let mut client =
            rig.ask(&format!("{first}{body}GET http://b.invalid/ HTTP/1.1\r\n\r\n")).await;
        client.shutdown().await.unwrap();
        let mut site = rig.accept().await;
        let head =
            format!("PUT / HTTP/1.1\r\nHost: 127.0.0.1:{}\r\nConnection: close\r\n", rig.port);
        assert_eq!(rest(&mut site).await, format!("{head}{framing}\r\n{passed}"));
        send(&mut site, "HTTP/1.1 200 OK\r\nConnection: keep-alive\r\n\r\nbody").await;
        drop(site);
        assert_eq!(rest(&mut client).await, "HTTP/1.1 200 OK\r\nConnection: close\r\n\r\nbody");
    }
    assert_eq!(rig.events(), ["127.0.0.1:PORT true"; 3]);
}

#[tokio::test]
async fn a_site_may_answer_before_the_body() {
    let rig = Rig::start("127.0.0.1:PORT", &[]).await;
    let mut client =
        rig.ask("PUT http://127.0.0.1:PORT/ HTTP/1.1\r\nContent-Length: 9\r\n\r\n").await;
    let mut site = rig.accept().await;
    send(&mut site, "HTTP/1.1 100 Continue\r\n\r\n").await;
    expect(&mut client, "HTTP/1.1 100 Continue\r\n\r\n").await;
    send(&mut site, "HTTP/1.1 413 No\r\n\r\n").await;
    expect(&mut client, "HTTP/1.1 413 No\r\nConnection: close\r\n\r\n").await;
}

#[tokio::test]
async fn every_failure_says_why_reaches_nothing_and_is_one_event() {
    let rig = Rig::start("a.localhost:PORT a.invalid", &[]).await;
    let long = format!("GET http://a.invalid/{} HTTP/1.1", "x".repeat(70_000));
    let cases = [
        ("CONNECT 127.0.0.1:PORT HTTP/1.1", 403, "--allow-host 127.0.0.1:", "127.0.0.1:PORT false"),
        ("GET http://B.invalid/ HTTP/1.1", 403, "--allow-host b.invalid w", "b.invalid:80 false"),
        ("CONNECT a.localhost:PORT HTTP/1.1", 403, "loopback address", "a.localhost:PORT false"),
        ("GET https://a.invalid/ HTTP/1.1", 403, "must use CONNECT", "a.invalid:443 false"),
        ("CONNECT a.invalid:443 HTTP/1.1", 502, "could not be reached", "a.invalid:443 true"),
        ("\x1b[2J", 400, "not an HTTP/1 request", ":0 false"),
        (&long, 400, "64 KiB", ":0 false"),
    ];
    for (line, status, words, _) in cases {
        let answer = rest(&mut rig.ask(&format!("{line}\r\n\r\n")).await).await;
        assert!(answer.starts_with(&format!("HTTP/1.1 {status} mecha: ")), "{answer}");
        assert_eq!(answer.matches(words).count(), 2, "as the reason and the body: {answer}");
    }
    assert_eq!(rig.events(), cases.map(|(.., event)| event));
    assert!(is_idle(&rig.site).await);
}

#[tokio::test(start_paused = true)]
async fn a_head_that_never_ends_times_out() {
    let rig = Rig::start("a.invalid", &[]).await;
    let mut answer = String::new();
    rig.ask("CONNECT a.inv").await.read_to_string(&mut answer).await.unwrap();
    assert!(answer.starts_with("HTTP/1.1 408 "), "{answer}");
}

#[tokio::test]
async fn an_upstream_gets_credentials_and_its_refusal_is_not_passed_on() {
    let rig = Rig::start("a.invalid", &[("all_proxy", "http://u:p@127.0.0.1:PORT")]).await;
    let asked = "CONNECT a.invalid:443 HTTP/1.1\r\nHost: a.invalid:443\r\n\
                 Proxy-Authorization: Basic dTpw\r\n\r\n";
    let mut client = rig.ask("CONNECT A.invalid. HTTP/1.1\r\n\r\n").await;
    let mut upstream = rig.accept().await;
    expect(&mut upstream, asked).await;
    send(&mut upstream, "HTTP/1.0 200 OK\r\n\r\ngreeting").await;
    expect(&mut client, &format!("{ESTABLISHED}greeting")).await;

    for line in ["CONNECT a.invalid:443", "GET http://a.invalid/"] {
        let mut client = rig.ask(&format!("{line} HTTP/1.1\r\n\r\nsecond")).await;
        let mut upstream = rig.accept().await;
        send(&mut upstream, "HTTP/1.1 407 No\r\n\r\nyou sent dTpw").await;
        let answer = rest(&mut client).await;
        assert!(answer.starts_with("HTTP/1.1 502 ") && answer.contains("answered 407"), "{answer}");
        assert!(!answer.contains("dTpw"), "{answer}");
    }
}

#[test]
fn an_unusable_upstream_is_an_error_only_where_it_would_be_used() {
    let env = [("all_proxy", "socks5://proxy.invalid")].into_iter().collect();
    let new =
        |host: &str| Proxy::new("s", Rules::parse(&[host.into()])?, None, &env, Box::new(drop));
    assert!(new("a.invalid").is_err());
    assert!(new("localhost:5432").is_ok());
}

#[tokio::test]
async fn connections_beyond_the_limit_wait_for_a_place() {
    let mut limit = rustix::process::getrlimit(rustix::process::Resource::Nofile);
    limit.current = limit.maximum;
    rustix::process::setrlimit(rustix::process::Resource::Nofile, limit).unwrap();
    let rig = Rig::start("127.0.0.1:PORT", &[]).await;
    let mut open = Vec::new();
    for _ in 0..256 {
        open.push(rig.tunnel().await);
    }
    let mut waiting = rig.ask("CONNECT 127.0.0.1:PORT HTTP/1.1\r\n\r\n").await;
    assert!(is_idle(&rig.site).await);
    open.pop();
    expect(&mut waiting, ESTABLISHED).await;
}

#[tokio::test]
async fn dropping_the_proxy_ends_its_connections() {
    let rig = Rig::start("127.0.0.1:PORT", &[]).await;
    let (mut client, mut site) = rig.tunnel().await;
    send(&mut client, "alive").await;
    expect(&mut site, "alive").await;
    rig.task.abort();
    assert_eq!(rest(&mut client).await + &rest(&mut site).await, "");
}

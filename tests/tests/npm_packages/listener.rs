//! A loopback web server for files: enough for an npm registry, and for git's plain HTTP transport.

use std::fs;
use std::io::{BufReader, Write};
use std::net::TcpStream;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex};

use mecha_harness::Loopback;
use mecha_tests::http::Head;

pub(crate) const TOKEN: &str = "canary-token";
/// `user:TOKEN` in Base64.
const BASIC: &str = "dXNlcjpjYW5hcnktdG9rZW4=";

pub(crate) struct Listener {
    pub(crate) port: u16,
    requests: Arc<Mutex<Vec<String>>>,
}

impl Listener {
    /// Serves `root`. What is under `private/` needs [`TOKEN`].
    pub(crate) fn start(root: PathBuf) -> Self {
        let loopback = Loopback::bind();
        let this = Self { port: loopback.address().port(), requests: Arc::default() };
        let requests = this.requests.clone();
        loopback.serve(move |stream| serve(&stream, &root, &requests));
        this
    }

    pub(crate) fn url(&self, path: &str) -> String {
        format!("http://127.0.0.1:{}/{path}", self.port)
    }

    /// The paths that were asked for since the last call.
    pub(crate) fn take_requests(&self) -> Vec<String> {
        std::mem::take(&mut self.requests.lock().unwrap())
    }
}

fn serve(mut stream: &TcpStream, root: &Path, requests: &Mutex<Vec<String>>) -> Option<()> {
    let head = Head::read(&mut BufReader::new(stream))?;
    let path = head.target().split('?').next()?.get(1..)?.replace("%2f", "/");
    requests.lock().unwrap().push(path.clone());
    let is_known = head.headers.values().any(|it| it.ends_with(TOKEN) || it.ends_with(BASIC));
    let (status, body) = match fs::read(root.join(&path)) {
        _ if path.starts_with("private/") && !is_known => {
            ("401 No\r\nWWW-Authenticate: Basic", Vec::new())
        }
        Ok(body) => ("200 OK", body),
        Err(_) => ("404 No", Vec::new()),
    };
    let head =
        format!("HTTP/1.1 {status}\r\nContent-Length: {}\r\nConnection: close\r\n\r\n", body.len());
    stream.write_all(&[head.as_bytes(), &body].concat()).ok()
}

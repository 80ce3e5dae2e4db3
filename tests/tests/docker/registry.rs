//! An image registry on loopback, with one image of one layer.

use std::io::{self, BufRead, BufReader, Write};
use std::net::{SocketAddr, TcpStream};
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::Duration;

use mecha_harness::Loopback;
use mecha_tests::http::Head;
use serde_json::json;
use sha2::{Digest, Sha256};

const MANIFEST: &str = "application/vnd.docker.distribution.manifest.v2+json";

/// It serves until the test binary ends.
pub(crate) struct Registry {
    pub(crate) address: SocketAddr,
    repository: String,
    manifest: Vec<u8>,
    config: Vec<u8>,
    layer: Vec<u8>,
    delay: Duration,
    downloads: AtomicUsize,
}

impl Registry {
    /// Serves the archive `layer` as `repository:latest`, holding it back for `delay`.
    pub(crate) fn serve(repository: &str, layer: Vec<u8>, delay: Duration) -> Arc<Self> {
        let architecture = if cfg!(target_arch = "aarch64") { "arm64" } else { "amd64" };
        let rootfs = json!({ "type": "layers", "diff_ids": [digest(&layer)] });
        let config =
            json!({ "architecture": architecture, "os": "linux", "config": {}, "rootfs": rootfs });
        let config = config.to_string().into_bytes();
        let blob = |kind: &str, bytes: &[u8]| {
            let kind = format!("application/vnd.docker.{kind}");
            json!({ "mediaType": kind, "size": bytes.len(), "digest": digest(bytes) })
        };
        let manifest = json!({
            "schemaVersion": 2,
            "mediaType": MANIFEST,
            "config": blob("container.image.v1+json", &config),
            "layers": [blob("image.rootfs.diff.tar", &layer)],
        });
        let loopback = Loopback::bind();
        let registry = Arc::new(Self {
            address: loopback.address(),
            repository: repository.into(),
            manifest: manifest.to_string().into_bytes(),
            config,
            layer,
            delay,
            downloads: AtomicUsize::new(0),
        });
        let serving = registry.clone();
        loopback.serve(move |stream| serving.answer(&stream));
        registry
    }

    /// How often the layer was asked for.
    pub(crate) fn downloads(&self) -> usize {
        self.downloads.load(Ordering::SeqCst)
    }

    fn answer(&self, mut stream: &TcpStream) -> io::Result<()> {
        let mut request = BufReader::new(stream);
        // An engine tries TLS first, and on loopback goes on without it.
        if !request.fill_buf()?.first().is_some_and(u8::is_ascii_uppercase) {
            return stream.write_all(b"HTTP/1.1 400 Bad Request\r\n\r\n");
        }
        let head = Head::read(&mut request).ok_or(io::ErrorKind::UnexpectedEof)?;
        let (status, body) = match self.content(head.target()) {
            Some(body) => ("200 OK", body),
            None => ("404 Not Found", &br#"{"errors": [{"code": "MANIFEST_UNKNOWN"}]}"#[..]),
        };
        let kind = if body == self.manifest { MANIFEST } else { "application/json" };
        write!(stream, "HTTP/1.1 {status}\r\nConnection: close\r\nContent-Type: {kind}\r\n")?;
        write!(
            stream,
            "Content-Length: {}\r\nDocker-Content-Digest: {}\r\n\r\n",
            body.len(),
            digest(body)
        )?;
        stream.write_all(if head.method() == "HEAD" { &[] } else { body })
    }

    fn content(&self, path: &str) -> Option<&[u8]> {
        if path == "/v2/" {
            return Some(b"{}");
        }
        let (_, wanted) =
            path.strip_prefix(&format!("/v2/{}/", self.repository))?.split_once('/')?;
        if wanted == "latest" {
            return Some(&self.manifest);
        }
        if wanted == digest(&self.layer) {
            self.downloads.fetch_add(1, Ordering::SeqCst);
            std::thread::sleep(self.delay);
        }
        let blobs = [&self.manifest, &self.config, &self.layer];
        blobs.into_iter().find(|blob| digest(blob) == wanted).map(Vec::as_slice)
    }
}

fn digest(bytes: &[u8]) -> String {
    let hex: String = Sha256::digest(bytes).iter().map(|byte| format!("{byte:02x}")).collect();
    format!("sha256:{hex}")
}

//! An HTTP server that answers by a script, and keeps what it received.

use std::sync::Arc;
use std::time::Duration;

use serde_json::{Value, json};
use tokio::io::{AsyncBufReadExt, AsyncRead, AsyncReadExt, AsyncWrite, AsyncWriteExt, BufReader};
use tokio::net::TcpListener;
use tokio::sync::{mpsc, watch};
use tokio::time::{Instant, timeout};
use tokio_rustls::TlsAcceptor;

/// One request.
#[derive(Clone, Debug)]
pub(crate) struct Seen {
    pub(crate) verb: String,
    pub(crate) path: String,
    pub(crate) headers: Vec<(String, String)>,
    pub(crate) body: Value,
    pub(crate) at: Instant,
    /// The client closed the connection while the response was open.
    pub(crate) hung_up: bool,
}

impl Seen {
    pub(crate) fn header(&self, name: &str) -> Option<&str> {
        self.headers.iter().find(|(own, _)| own == name).map(|(_, value)| value.as_str())
    }

    /// Its JSON-RPC method, else its verb.
    pub(crate) fn what(&self) -> &str {
        self.body["method"].as_str().unwrap_or(&self.verb)
    }

    pub(crate) fn result(&self, result: Value) -> Value {
        json!({"jsonrpc": "2.0", "id": self.body["id"], "result": result})
    }

    pub(crate) fn text(&self, text: &str) -> Value {
        self.result(json!({"content": [{"type": "text", "text": text}]}))
    }
}

/// A response, whose body ends when its last sender is dropped.
pub(crate) struct Reply {
    head: String,
    body: mpsc::UnboundedReceiver<Vec<u8>>,
    delay: Duration,
}

pub(crate) type Feed = mpsc::UnboundedSender<Vec<u8>>;

impl Reply {
    pub(crate) fn open(status: u16, kind: &str) -> (Self, Feed) {
        let (feed, body) = mpsc::unbounded_channel();
        let head = format!("HTTP/1.1 {status} X\r\nconnection: close\r\ncontent-type: {kind}\r\n");
        (Self { head, body, delay: Duration::ZERO }, feed)
    }

    pub(crate) fn whole(status: u16, kind: &str, body: &str) -> Self {
        let (reply, feed) = Self::open(status, kind);
        feed.send(body.into()).unwrap();
        reply
    }

    pub(crate) fn status(status: u16) -> Self {
        Self::whole(status, "text/plain", "")
    }

    pub(crate) fn json(status: u16, body: Value) -> Self {
        Self::whole(status, "application/json", &body.to_string())
    }

    pub(crate) fn error(status: u16, code: i64, message: &str) -> Self {
        let error = json!({"code": code, "message": message});
        Self::json(status, json!({"jsonrpc": "2.0", "id": null, "error": error}))
    }

    pub(crate) fn events(text: &str) -> Self {
        Self::whole(200, "Text/Event-Stream; charset=utf-8", text)
    }

    /// An event stream that stays open until the client closes it.
    pub(crate) fn held(text: &str) -> Self {
        let (reply, feed) = Self::open(200, "text/event-stream");
        feed.send(text.into()).unwrap();
        tokio::spawn(async move { feed.closed().await });
        reply
    }

    /// The connection closes without a word.
    pub(crate) fn nothing() -> Self {
        Self { head: String::new(), ..Self::status(0) }
    }

    pub(crate) fn with(mut self, name: &str, value: &str) -> Self {
        self.head += &format!("{name}: {value}\r\n");
        self
    }

    pub(crate) fn after(self, delay: Duration) -> Self {
        Self { delay, ..self }
    }
}

pub(crate) fn event(message: &Value) -> String {
    format!("data: {message}\n\n")
}

type Script = std::sync::Mutex<dyn FnMut(&Seen) -> Reply + Send>;

pub(crate) struct Mock {
    pub(crate) origin: String,
    seen: watch::Receiver<Vec<Seen>>,
}

impl Mock {
    pub(crate) async fn start(script: impl FnMut(&Seen) -> Reply + Send + 'static) -> Self {
        Self::start_with(None, script).await
    }

    pub(crate) async fn start_with(
        tls: Option<TlsAcceptor>,
        script: impl FnMut(&Seen) -> Reply + Send + 'static,
    ) -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
        let scheme = if tls.is_some() { "https" } else { "http" };
        let origin = format!("{scheme}://{}", listener.local_addr().unwrap());
        let (log, seen) = watch::channel(Vec::new());
        let script: Arc<Script> = Arc::new(std::sync::Mutex::new(script));
        tokio::spawn(async move {
            loop {
                let (stream, _) = listener.accept().await.unwrap();
                let (tls, script, log) = (tls.clone(), script.clone(), log.clone());
                tokio::spawn(async move {
                    match tls {
                        Some(tls) => serve(tls.accept(stream).await.ok()?, &script, &log).await,
                        None => serve(stream, &script, &log).await,
                    }
                });
            }
        });
        Self { origin, seen }
    }

    pub(crate) fn url(&self) -> String {
        format!("{}/mcp", self.origin)
    }

    pub(crate) fn seen(&self) -> Vec<Seen> {
        self.seen.borrow().clone()
    }

    pub(crate) fn all(&self, what: &str) -> Vec<Seen> {
        self.seen().into_iter().filter(|seen| seen.what() == what).collect()
    }

    pub(crate) fn story(&self) -> Vec<String> {
        self.seen().iter().map(|seen| seen.what().to_owned()).collect()
    }

    /// Waits for a request like this.
    pub(crate) async fn until(&self, wanted: impl Fn(&Seen) -> bool) -> Seen {
        let mut seen = self.seen.clone();
        let all = soon(seen.wait_for(|all| all.iter().any(&wanted))).await.unwrap();
        all.iter().find(|one| wanted(one)).unwrap().clone()
    }
}

pub(crate) async fn soon<T>(future: impl Future<Output = T>) -> T {
    timeout(Duration::from_secs(60), future).await.expect("it never happened")
}

async fn serve(
    stream: impl AsyncRead + AsyncWrite + Unpin,
    script: &Script,
    log: &watch::Sender<Vec<Seen>>,
) -> Option<()> {
    let mut stream = BufReader::new(stream);
    let seen = read(&mut stream).await?;
    let Reply { head, mut body, delay } = script.lock().unwrap()(&seen);
    let index = log.borrow().len();
    log.send_modify(|all| all.push(seen));
    tokio::time::sleep(delay).await;
    if !head.is_empty() {
        stream.write_all(format!("{head}\r\n").as_bytes()).await.ok()?;
    }
    loop {
        tokio::select! {
            piece = body.recv() => match piece {
                Some(piece) => stream.write_all(&piece).await.and(stream.flush().await).ok()?,
                None => return stream.shutdown().await.ok(),
            },
            _ = stream.read_u8() => break,
        }
    }
    log.send_modify(|all| all[index].hung_up = true);
    None
}

async fn read(stream: &mut BufReader<impl AsyncRead + Unpin>) -> Option<Seen> {
    let mut head = String::new();
    while stream.read_line(&mut head).await.ok()? > 2 {}
    let mut headers = [httparse::EMPTY_HEADER; 64];
    let mut request = httparse::Request::new(&mut headers);
    request.parse(head.as_bytes()).ok()?;
    let pair = |header: &httparse::Header<'_>| {
        (header.name.to_ascii_lowercase(), String::from_utf8_lossy(header.value).into())
    };
    let mut seen = Seen {
        verb: request.method?.into(),
        path: request.path?.into(),
        headers: request.headers.iter().map(pair).collect(),
        body: Value::Null,
        at: Instant::now(),
        hung_up: false,
    };
    let mut body = vec![0; seen.header("content-length").map_or(0, |n| n.parse().unwrap())];
    stream.read_exact(&mut body).await.ok()?;
    seen.body = serde_json::from_slice(&body).unwrap_or_default();
    Some(seen)
}

//! `GET /metrics`, on a port of its own. A connection serves one request.

use std::collections::VecDeque;
use std::io;
use std::sync::Arc;
use std::time::Duration;

use tokio::io::{AsyncBufReadExt, AsyncReadExt, AsyncWriteExt, BufReader};
use tokio::net::{TcpListener, TcpStream};
use tokio::task::JoinHandle;
use tokio::time::{sleep, timeout};

const MAX_HEAD_BYTES: u64 = 16 << 10;
/// One more closes the oldest, so that idle ones never keep a scraper out.
const MAX_CONNECTIONS: usize = 16;
const REQUEST_TIMEOUT: Duration = Duration::from_secs(10);

type Text = Arc<dyn Fn() -> String + Send + Sync>;

pub(crate) async fn serve(listener: TcpListener, text: Text) {
    let mut open = VecDeque::<JoinHandle<_>>::new();
    loop {
        let Ok((stream, _)) = listener.accept().await else {
            sleep(Duration::from_millis(100)).await;
            continue;
        };
        open.retain(|task| !task.is_finished());
        if open.len() == MAX_CONNECTIONS
            && let Some(oldest) = open.pop_front()
        {
            oldest.abort();
        }
        open.push_back(tokio::spawn(timeout(REQUEST_TIMEOUT, answer(stream, text.clone()))));
        // So that it can be answered before a flood closes it.
        tokio::task::yield_now().await;
    }
}

async fn answer(mut stream: TcpStream, text: Text) -> io::Result<()> {
    let mut head = BufReader::new((&mut stream).take(MAX_HEAD_BYTES)).lines();
    let request = head.next_line().await?.unwrap_or_default();
    while !head.next_line().await?.ok_or(io::ErrorKind::UnexpectedEof)?.is_empty() {}
    let mut words = request.split([' ', '?']);
    let (method, path) = (words.next(), words.next());
    let (status, body) = match (method, path) {
        (Some("GET" | "HEAD"), Some("/metrics")) => ("200 OK", text()),
        _ => ("404 Not Found", "This port has only GET /metrics\n".to_owned()),
    };
    let (length, body) = (body.len(), if method == Some("HEAD") { "" } else { &body });
    let response = format!(
        "HTTP/1.1 {status}\r\ncontent-type: text/plain; version=0.0.4; charset=utf-8\r\n\
         content-length: {length}\r\nconnection: close\r\n\r\n{body}"
    );
    stream.write_all(response.as_bytes()).await
}

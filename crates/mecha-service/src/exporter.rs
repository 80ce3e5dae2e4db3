//! `GET /metrics`, on a port of its own. A connection serves one request.

use std::collections::VecDeque;
use std::convert::Infallible;
use std::future::ready;
use std::sync::Arc;
use std::time::Duration;

use hyper::body::Incoming;
use hyper::header::{CONTENT_TYPE, HeaderValue};
use hyper::server::conn::http1;
use hyper::service::service_fn;
use hyper::{Method, Request, Response, StatusCode};
use hyper_util::rt::TokioIo;
use tokio::net::{TcpListener, TcpStream};
use tokio::task::JoinHandle;
use tokio::time::{sleep, timeout};

const TEXT_FORMAT: &str = "text/plain; version=0.0.4; charset=utf-8";
const MAX_HEAD_BYTES: usize = 16 << 10;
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
        open.push_back(tokio::spawn(timeout(REQUEST_TIMEOUT, connection(stream, text.clone()))));
        // So that it can be answered before a flood closes it.
        tokio::task::yield_now().await;
    }
}

async fn connection(stream: TcpStream, text: Text) -> hyper::Result<()> {
    let service = service_fn(|request| ready(Ok::<_, Infallible>(answer(&request, &text))));
    let mut http = http1::Builder::new();
    http.keep_alive(false).half_close(true).max_buf_size(MAX_HEAD_BYTES);
    http.serve_connection(TokioIo::new(stream), service).await
}

fn answer(request: &Request<Incoming>, text: &Text) -> Response<String> {
    let (status, body) = match (request.method(), request.uri().path()) {
        (&Method::GET | &Method::HEAD, "/metrics") => (StatusCode::OK, text()),
        _ => (StatusCode::NOT_FOUND, "This port has only GET /metrics\n".to_owned()),
    };
    let mut response = Response::new(body);
    *response.status_mut() = status;
    response.headers_mut().insert(CONTENT_TYPE, HeaderValue::from_static(TEXT_FORMAT));
    response
}

//! One plain request and its response. Both flow at once, since a origin may answer early.

use std::io;

use tokio::io::{AsyncBufRead, AsyncReadExt, AsyncWrite, AsyncWriteExt, BufReader};
use tokio::net::TcpStream;

use super::body::Body;
use super::{head, response};
use crate::relay;

pub(crate) async fn run(
    client: BufReader<TcpStream>,
    mut origin: BufReader<TcpStream>,
    head: &[u8],
    body: Body,
) -> io::Result<()> {
    let (early, mut client) = (client.buffer().to_vec(), client.into_inner());
    let ((from_client, mut to_client), (from_origin, mut to_origin)) =
        (client.split(), origin.get_mut().split());
    let mut from_client = BufReader::new(early.as_slice().chain(from_client));
    to_origin.write_all(head).await?;
    let ask = async {
        if body.copy(&mut from_client, &mut to_origin).await.is_ok() {
            let _gone = relay::discard(&mut from_client).await;
        }
        let _gone = to_origin.shutdown().await;
        let _gone = relay::discard(&mut from_client).await;
    };
    let answer = async {
        answer(&mut BufReader::new(from_origin), &mut to_client).await?;
        to_client.shutdown().await
    };
    tokio::pin!(ask, answer);
    tokio::select! {
        () = &mut ask => answer.await,
        answered = &mut answer => {
            let _still_open = tokio::time::timeout(response::LINGER_TIMEOUT, ask).await;
            answered
        }
    }
}

async fn answer(
    origin: &mut (impl AsyncBufRead + Unpin),
    client: &mut (impl AsyncWrite + Unpin),
) -> io::Result<()> {
    let reason = loop {
        match head::read(origin).await.and_then(|head| response::rewrite(&head)) {
            Err(error) => break format!("no answer came: {error}"),
            // Its page may quote the request, and the server has no credentials to offer.
            Ok(response) if response.status == 407 => {
                break "upstream proxy: it answered 407".into();
            }
            Ok(response) => {
                client.write_all(&response.head).await?;
                if response.status >= 200 {
                    return relay::copy(origin, client).await;
                }
            }
        }
    };
    client.write_all(response::failure(502, &reason).as_bytes()).await
}

//! Making the connection that was decided on.

use std::io;
use std::net::IpAddr;
use std::time::Duration;

use tokio::io::{AsyncWriteExt, BufReader};
use tokio::net::TcpStream;
use tokio::task::JoinSet;
use tokio::time::timeout;

use crate::budget::Share;
use crate::http::{head, response};
use crate::resolve::Resolve;
use crate::route::Route;
use crate::target::Target;

const CONNECT_TIMEOUT: Duration = Duration::from_secs(30);
/// How long to wait for one address before also trying the next (Happy Eyeballs).
const ATTEMPT_DELAY: Duration = Duration::from_millis(250);
const MAX_PARALLEL_ATTEMPTS: usize = 4;

/// Connects to `target`, or to the upstream, which for a tunnel is asked to connect onward.
pub(crate) async fn dial(
    route: Route<'_>,
    target: &Target,
    is_tunnel: bool,
    resolver: &impl Resolve,
    share: &Share,
) -> io::Result<BufReader<TcpStream>> {
    let upstream = match route {
        Route::Direct(addresses) => return connect(addresses, target.port, share).await,
        Route::Unresolved(error) => return Err(error),
        Route::Through(upstream) => upstream,
    };
    let chain = async {
        let addresses = resolver.resolve(&upstream.address.host, CONNECT_TIMEOUT).await?;
        let mut stream = connect(addresses, upstream.address.port, share).await?;
        if is_tunnel {
            timeout(CONNECT_TIMEOUT, tunnel(&mut stream, target, &upstream.authorization))
                .await??;
        }
        Ok(stream)
    };
    chain.await.map_err(|error: io::Error| io::Error::other(format!("upstream proxy: {error}")))
}

async fn tunnel(
    stream: &mut BufReader<TcpStream>,
    target: &Target,
    authorization: &str,
) -> io::Result<()> {
    let request = format!("CONNECT {target} HTTP/1.1\r\nHost: {target}\r\n{authorization}\r\n");
    stream.write_all(request.as_bytes()).await?;
    loop {
        match response::rewrite(&head::read(stream).await?)?.status {
            100..200 => {}
            200..300 => return Ok(()),
            status => return Err(io::Error::other(format!("it answered {status}"))),
        }
    }
}

async fn connect(
    addresses: Vec<IpAddr>,
    port: u16,
    share: &Share,
) -> io::Result<BufReader<TcpStream>> {
    let stream = timeout(CONNECT_TIMEOUT, race(alternating(addresses), port, share)).await??;
    stream.set_nodelay(true)?;
    Ok(BufReader::new(stream))
}

/// The first of `addresses` to answer, so that one which drops packets costs little.
async fn race(addresses: Vec<IpAddr>, port: u16, share: &Share) -> io::Result<TcpStream> {
    let mut waiting = addresses.into_iter();
    let mut attempts = JoinSet::new();
    let (mut failure, mut further) = (None, Vec::new());
    loop {
        if (attempts.is_empty() || (attempts.len() < MAX_PARALLEL_ATTEMPTS && share.has_room()))
            && let Some(address) = waiting.next()
        {
            // The connection's own descriptors include one attempt.
            further.extend((!attempts.is_empty()).then(|| share.take(1)));
            attempts.spawn(TcpStream::connect((address, port)));
        }
        match timeout(ATTEMPT_DELAY, attempts.join_next()).await {
            Ok(Some(ended)) => match ended? {
                Ok(stream) => return Ok(stream),
                Err(error) => failure = failure.or(Some(error)),
            },
            Ok(None) => return Err(failure.unwrap_or(io::Error::other("it has no address"))),
            Err(_still_trying) => {}
        }
    }
}

/// The resolver's order, with the two families taking turns.
fn alternating(addresses: Vec<IpAddr>) -> Vec<IpAddr> {
    let mut seen = [0, 0];
    let turn = |address: IpAddr| {
        let count = &mut seen[usize::from(address.is_ipv6())];
        *count += 1;
        (*count, address)
    };
    let mut turns: Vec<(usize, IpAddr)> = addresses.into_iter().map(turn).collect();
    turns.sort_by_key(|&(turn, _)| turn);
    turns.into_iter().map(|(_, address)| address).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_broken_family_does_not_hold_up_the_other() {
        let list = |line: &str| line.split(' ').map(|text| text.parse().unwrap()).collect();
        let tried: Vec<IpAddr> = list("::1 0.0.0.1 ::2 0.0.0.2 ::3");
        assert_eq!(alternating(list("::1 ::2 ::3 0.0.0.1 0.0.0.2")), tried);
    }
}

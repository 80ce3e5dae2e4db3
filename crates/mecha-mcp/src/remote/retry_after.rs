//! `Retry-After`: how long a server that is busy asks us to wait (RFC 9110 section 10.2.3).

use std::time::{Duration, SystemTime};

use reqwest::Response;
use reqwest::header::{DATE, HeaderMap, RETRY_AFTER};
use tokio::time::sleep;

/// A longer wait is taken as this.
const MAX_RETRY_AFTER: Duration = Duration::from_secs(3600);

/// How often one request is sent again, and how long it may wait for that in all.
const MAX_RETRIES: u32 = 3;
const MAX_TOTAL_WAIT: Duration = Duration::from_secs(30);

/// The wait that a 429 or a 503 asks for.
pub(super) fn asked(response: &Response) -> Option<Duration> {
    matches!(response.status().as_u16(), 429 | 503).then(|| parse(response.headers())).flatten()
}

fn parse(headers: &HeaderMap) -> Option<Duration> {
    let text = |name| headers.get(name)?.to_str().ok();
    let date = |name| httpdate::parse_http_date(text(name)?).ok();
    let wait = match text(RETRY_AFTER)?.parse() {
        Ok(seconds) => Duration::from_secs(seconds),
        // By the server's own clock, which may differ from ours.
        Err(_) => {
            let now = date(DATE).unwrap_or_else(SystemTime::now);
            date(RETRY_AFTER)?.duration_since(now).unwrap_or_default()
        }
    };
    Some(wait.min(MAX_RETRY_AFTER))
}

/// The retries and the time that one request has left.
pub struct Retries {
    count: u32,
    time: Duration,
    is_idempotent: bool,
}

impl Retries {
    /// For a request that may take `timeout`, of which half may be spent waiting.
    pub fn new(timeout: Duration, is_idempotent: bool) -> Self {
        Self { count: MAX_RETRIES, time: MAX_TOTAL_WAIT.min(timeout / 2), is_idempotent }
    }

    /// Gives `response` back if it is final. Otherwise waits as it asks, and the request is to be
    /// sent again. A 429 is a refusal, but a proxy may send 503 after a request had its effect.
    pub async fn wait_or_return(&mut self, response: Response) -> Option<Response> {
        let may_repeat = self.count > 0 && (self.is_idempotent || response.status() == 429);
        let Some(wait) = asked(&response).filter(|wait| may_repeat && *wait <= self.time) else {
            return Some(response);
        };
        (self.count, self.time) = (self.count - 1, self.time - wait);
        drop(response);
        sleep(wait).await;
        None
    }
}

#[cfg(test)]
#[test]
fn a_wait_is_seconds_or_a_date_by_the_servers_clock() {
    for (value, seconds) in [
        ("7", Some(7)),
        ("18446744073709551615", Some(3600)),
        ("Sun, 06 Nov 1994 08:50:00 GMT", Some(23)),
        ("Sun, 06 Nov 1994 08:00:00 GMT", Some(0)),
        ("-1", None),
        ("soon", None),
    ] {
        let headers = [(DATE, "Sun, 06 Nov 1994 08:49:37 GMT"), (RETRY_AFTER, value)];
        let headers = headers.map(|(name, value)| (name, value.parse().unwrap()));
        assert_eq!(parse(&HeaderMap::from_iter(headers)), seconds.map(Duration::from_secs));
    }
}

//! Entry points for the fuzz targets. Nothing here resolves or connects.

use tokio::io::BufReader;

use crate::http::request::{Intent, Request};
use crate::http::{head, request};
use crate::inspect::{self, Claim, now};
use crate::refusal::{Cause, Refusal};
use crate::shared::Shared;
use crate::target::Target;
use crate::upstream::Upstream;
use crate::{Rules, dns};

/// `HOST[:PORT]` in the spelling that is checked.
pub fn target(text: &str) -> Option<String> {
    Target::parse(text, 443).ok().map(|target| target.to_string())
}

/// Why `rules` refuse `HOST[:PORT]`, if it is well formed and they do.
pub fn refusal(rules: &Rules, text: &str) -> Option<String> {
    let target = Target::parse(text, 443).ok().filter(|target| !rules.allows(target))?;
    Some(Refusal { target, cause: Cause::Host }.to_string())
}

/// What the proxy makes of a request.
#[derive(Debug, PartialEq, Eq)]
pub struct Handled {
    /// What is checked.
    pub target: String,
    /// What the next hop is sent, for an `http://` URL.
    pub sent: Option<Vec<u8>>,
}

/// Reads a request from `bytes`, `step` of them at a time, as if every host were allowed.
pub fn handle(bytes: &[u8], step: usize, upstream: Option<&str>) -> Option<Handled> {
    let upstream = upstream.and_then(|url| Upstream::parse(url).ok());
    let mut client = BufReader::with_capacity(step, bytes);
    let Request { target, intent } = request::parse(&now(head::read(&mut client))?.ok()?).ok()?;
    let mut handled = Handled { target: target.to_string(), sent: None };
    if let Intent::Plain(plain) = intent {
        let sent = handled.sent.insert(plain.head(&target, upstream.as_ref()));
        let _cut_short = now(plain.body.copy(&mut client, sent))?;
    }
    Some(handled)
}

/// What the origin is sent of `bytes`, read `step` at a time, where only `allowed` may be named.
pub fn inspected(bytes: &[u8], step: usize, allowed: &str) -> Vec<u8> {
    let check = |claim: Claim| match claim {
        Claim::Host(host, _) => host.to_string() == allowed,
        Claim::Nothing => true,
        Claim::Unreadable(_) => false,
    };
    let mut sent = Vec::new();
    inspect::copy_now(&mut BufReader::with_capacity(step, bytes), &mut sent, &check);
    sent
}

/// The reply to a DNS query from a server that is allowed nothing.
pub fn dns_reply(query: &[u8]) -> Option<Vec<u8>> {
    now(dns::reply(&Shared::new("s", Rules::default(), Default::default(), Box::new(drop)), query))?
}

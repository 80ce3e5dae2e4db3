//! The sandbox's name server. A name that is not allowed is never looked up outside.

use std::io;
use std::net::{IpAddr, Ipv4Addr, Ipv6Addr};
use std::time::Duration;

use simple_dns::rdata::RData;
use simple_dns::{CLASS, Name, Packet, PacketFlag, QTYPE, Question, RCODE, ResourceRecord, TYPE};
use tokio::net::UdpSocket;

use crate::answers::Lookup;
use crate::refusal::{Cause, Refusal};
use crate::resolve::Resolve;
use crate::route::{self, Route};
use crate::shared::Shared;
use crate::target::{Host, Target};

/// What DNS over UDP carries without extensions.
pub(crate) const MAX_BYTES: usize = 512;
/// This many always fit, so no client needs DNS over TCP.
const MAX_ADDRESSES: usize = 8;
const TTL_SECONDS: u32 = 30;
const FORWARD_TIMEOUT: Duration = Duration::from_secs(4);
const PORT: u16 = 53;
const REVERSE: [&str; 2] = ["in-addr.arpa", "ip6.arpa"];

/// The reply to a query, unless that is shorter than a header.
pub(crate) async fn reply(shared: &Shared, query: &[u8]) -> Option<Vec<u8>> {
    let mut reply = Packet::new_reply(simple_dns::header_buffer::id(query).ok()?);
    reply.set_flags(PacketFlag::RECURSION_DESIRED | PacketFlag::RECURSION_AVAILABLE);
    let questions = Packet::parse(query).map(|query| query.questions).unwrap_or_default();
    let answered = match &questions[..] {
        [question] => {
            reply.questions.push(question.clone());
            answer(shared, question).await
        }
        _ => Err(RCODE::FormatError),
    };
    match answered {
        Ok(records) => reply.answers = records,
        Err(code) => *reply.rcode_mut() = code,
    }
    reply.build_bytes_vec_compressed().ok()
}

async fn answer<'a>(
    shared: &Shared,
    question: &Question<'a>,
) -> Result<Vec<ResourceRecord<'a>>, RCODE> {
    let host = match Host::parse(&question.qname.to_string()) {
        // Looking up an address's name is no attempt to reach a host.
        Some(Host::Name(name)) if !REVERSE.iter().any(|it| name.is_within(it)) => Host::Name(name),
        _ => return Err(RCODE::NameError),
    };
    let targets = shared.rules().targets(&host);
    // Database and mail clients find their hosts by these. `*` would also match internal names.
    let is_forwarded = matches!(question.qtype, QTYPE::TYPE(TYPE::SRV | TYPE::TXT | TYPE::MX));
    let is_refused = !targets.iter().any(|target| !is_forwarded || shared.rules().names(target));
    if is_refused {
        let target = Target { host: host.clone(), port: 0 };
        shared.reporter.refused_lookup(Refusal { target, cause: Cause::Host });
    }
    match question.qtype {
        QTYPE::TYPE(kind @ (TYPE::A | TYPE::AAAA)) => {
            let record = |address| {
                let data = match address {
                    IpAddr::V4(address) => RData::A(address.into()),
                    IpAddr::V6(address) => RData::AAAA(address.into()),
                };
                ResourceRecord::new(question.qname.clone(), CLASS::IN, TTL_SECONDS, data)
            };
            let addresses = addresses(shared, host, &targets, kind == TYPE::AAAA).await?;
            Ok(addresses.into_iter().map(record).collect())
        }
        _ if is_forwarded && !is_refused => {
            let forwarded = tokio::time::timeout(FORWARD_TIMEOUT, forward(&host, question.qtype));
            forwarded.await.ok().and_then(Result::ok).unwrap_or(Err(RCODE::ServerFailure))
        }
        _ => Ok(Vec::new()),
    }
}

/// The addresses of one family to give for `host`, which is allowed as each of `targets`.
///
/// They are its real ones, since a server with its own SSRF check refuses made-up ones. A name that
/// is refused gets a placeholder, so that the connection to it tells its port. So does one that only
/// the upstream proxy can resolve.
async fn addresses(
    shared: &Shared,
    host: Host,
    targets: &[Target],
    is_v6: bool,
) -> Result<Vec<IpAddr>, RCODE> {
    let mut resolved = Vec::new();
    if !targets.is_empty() {
        let upstream = targets.iter().find_map(|target| shared.upstreams.pick(target, true));
        match shared.resolver.resolve(&host, route::lookup_timeout(upstream)).await {
            Ok(addresses) => resolved = addresses,
            Err(_) if upstream.is_some() => {}
            Err(error) if error.kind() == io::ErrorKind::TimedOut => {
                return Err(RCODE::ServerFailure);
            }
            Err(_) => return Err(RCODE::NameError),
        }
    }
    let (mut passing, mut refusal) = (Vec::new(), None);
    for target in targets {
        match route::check(&shared.rules(), target, None, Ok(resolved.clone())) {
            Ok(Route::Direct(addresses)) => passing.extend(addresses),
            Ok(_) => {}
            Err(cause) => refusal = Some(Refusal { target: target.clone(), cause }),
        }
    }
    let given = resolved.iter().filter(|it| it.is_ipv6() == is_v6 && passing.contains(it));
    let given: Vec<_> = given.copied().take(MAX_ADDRESSES).collect();
    let lookup = Lookup { host, resolved };
    if passing.is_empty() && !is_v6 {
        if let Some(refusal) = refusal {
            shared.reporter.refused_lookup(refusal);
        }
        return Ok(vec![shared.answers().give_placeholder(lookup)]);
    }
    for address in &given {
        shared.answers().give(*address, lookup.clone());
    }
    Ok(given)
}

/// Asks this machine's name server. The query is a new one, so only the name is the server's.
async fn forward(
    host: &Host,
    kind: QTYPE,
) -> io::Result<Result<Vec<ResourceRecord<'static>>, RCODE>> {
    let settings = std::fs::read_to_string("/etc/resolv.conf")?;
    let named =
        |line: &str| line.strip_prefix("nameserver")?.split_whitespace().next()?.parse().ok();
    let name_server: IpAddr = settings.lines().find_map(named).ok_or(io::ErrorKind::NotFound)?;
    let any: IpAddr = if name_server.is_ipv6() {
        Ipv6Addr::UNSPECIFIED.into()
    } else {
        Ipv4Addr::UNSPECIFIED.into()
    };
    let socket = UdpSocket::bind((any, 0)).await?;
    socket.connect((name_server, PORT)).await?;

    let (name, id) = (host.to_string(), getrandom::u32().map_err(io::Error::other)? as u16);
    let mut query = Packet::new_query(id);
    query.set_flags(PacketFlag::RECURSION_DESIRED);
    query.questions.push(Question::new(Name::new_unchecked(&name), kind, CLASS::IN.into(), false));
    socket.send(&query.build_bytes_vec().map_err(io::Error::other)?).await?;
    let mut bytes = Vec::with_capacity(MAX_BYTES);
    socket.recv_buf(&mut bytes).await?;
    let reply = Packet::parse(&bytes).map_err(io::Error::other)?;
    Ok(match reply.rcode() {
        _ if reply.id() != id || reply.has_flags(PacketFlag::TRUNCATION) => {
            Err(RCODE::ServerFailure)
        }
        RCODE::NoError => Ok(reply.answers.into_iter().map(ResourceRecord::into_owned).collect()),
        code => Err(code),
    })
}

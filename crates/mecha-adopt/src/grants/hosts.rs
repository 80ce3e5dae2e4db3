//! Hosts, from the URLs that an entry holds. Only the host and the port leave a URL.

use url::{Host, Url};

use super::{Candidate, ProposedGrants, Word, affects_downloads};

const PORTS: [(&str, u16); 9] = [
    ("amqp", 5672),
    ("bolt", 7687),
    ("mariadb", 3306),
    ("mongodb", 27017),
    ("mysql", 3306),
    ("neo4j", 7687),
    ("postgres", 5432),
    ("postgresql", 5432),
    ("redis", 6379),
];

/// Flags of `npx` and `uvx` whose URL is for the download, which has a network of its own.
const FOR_DOWNLOADS: [&str; 5] =
    ["--from", "--registry", "--index-url", "--extra-index-url", "--default-index"];

pub(super) fn propose(grants: &mut ProposedGrants, candidates: &[Candidate]) {
    for Candidate { word, name, source, is_argument } in candidates {
        let is_for_downloads = if *is_argument {
            FOR_DOWNLOADS.contains(&name.as_str())
        } else {
            affects_downloads(name)
        };
        if is_for_downloads {
            continue;
        }
        let text = word.value.as_ref().unwrap_or(&word.written);
        let Some(url) =
            Url::parse(text).ok().filter(|url| url.has_host() && !url.scheme().starts_with("git+"))
        else {
            continue;
        };
        let Some((host, scope)) = entry(&url) else {
            grants.notes.push(format!("the host or port of the URL in {source} is not known; it may need `--allow-host HOST:PORT`"));
            continue;
        };
        if scope == Scope::LinkLocal {
            grants.withhold(
                format!("--allow-host {host}"),
                "such an address can serve a machine's credentials",
            );
            continue;
        }
        grants.add("--allow-host", Some(Word::literal(host)), format!("a URL in {source}"));
    }
}

#[derive(Debug, PartialEq, Eq)]
enum Scope {
    Loopback,
    LinkLocal,
    Other,
}

/// The value of `--allow-host` for a URL.
fn entry(url: &Url) -> Option<(String, Scope)> {
    let host = Host::parse(url.host_str()?).ok()?;
    let scope = match &host {
        Host::Domain(name) if name == "localhost" => Scope::Loopback,
        Host::Ipv4(address) if address.is_loopback() => Scope::Loopback,
        Host::Ipv6(address) if address.is_loopback() => Scope::Loopback,
        Host::Ipv4(address) if address.is_link_local() => Scope::LinkLocal,
        Host::Ipv6(address) if address.is_unicast_link_local() => Scope::LinkLocal,
        _ => Scope::Other,
    };
    let usual = || PORTS.iter().find(|(scheme, _)| url.scheme().split('+').next() == Some(scheme));
    let port = url.port_or_known_default().or_else(|| usual().map(|(_, port)| *port))?;
    let entry = match port {
        80 | 443 if scope != Scope::Loopback => host.to_string(),
        _ => format!("{host}:{port}"),
    };
    Some((mecha_config::parse_host(&entry).ok()?, scope))
}

#[cfg(test)]
#[test]
fn only_the_host_and_the_port_leave_a_url() {
    let of = |url: &str| entry(&Url::parse(url).unwrap());
    let is = |host: &str, scope| Some((host.to_owned(), scope));
    assert_eq!(of("https://me:secret@API.example/v1?key=secret"), is("api.example", Scope::Other));
    assert_eq!(of("wss://a.example:8443"), is("a.example:8443", Scope::Other));
    assert_eq!(of("postgresql://me:secret@localhost/db"), is("localhost:5432", Scope::Loopback));
    assert_eq!(of("redis://127.0.0.1"), is("127.0.0.1:6379", Scope::Loopback));
    assert_eq!(of("http://[fe80::1]/"), is("[fe80::1]", Scope::LinkLocal));
    assert_eq!(of("other://a.example"), None);
}

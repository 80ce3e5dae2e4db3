//! Hosts, from what an entry holds: URLs, pairs such as `MYSQL_HOST` and `MYSQL_PORT`, and a
//! kubeconfig. Only the host and the port leave a URL.

use std::path::Path;

use mecha_rules::rules::secrets::BROWSER_DEBUGGING_PORT;
use mecha_state::untrusted;
use url::{Host, Url};

use super::{Candidate, PathContext, ProposedGrants, Word, affects_downloads};

const PORTS: [(&str, u16); 11] = [
    ("amqp", 5672),
    ("bolt", 7687),
    ("mariadb", 3306),
    ("mongodb", 27017),
    ("mysql", 3306),
    ("neo4j", 7687),
    ("pg", 5432),
    ("postgres", 5432),
    ("postgresql", 5432),
    ("redis", 6379),
    ("rediss", 6379),
];

/// Flags of `npx` and `uvx` whose URL is for the download, which has a network of its own.
const FOR_DOWNLOADS: [&str; 5] =
    ["--from", "--registry", "--index-url", "--extra-index-url", "--default-index"];

pub(super) fn propose(
    grants: &mut ProposedGrants,
    candidates: &[Candidate],
    context: &PathContext,
) {
    for candidate @ Candidate { word, name, source, is_argument } in candidates {
        let is_for_downloads = if *is_argument {
            FOR_DOWNLOADS.contains(&name.as_str())
        } else {
            affects_downloads(name)
        };
        if is_for_downloads {
            continue;
        }
        let text = word.value.as_ref().unwrap_or(&word.written);
        if name.trim_start_matches('-').eq_ignore_ascii_case("kubeconfig") {
            of_clusters(grants, &context.absolute(text), context);
        }
        let url = Url::parse(text).ok().filter(Url::has_host);
        let Some(url) = url.or_else(|| bare_host(candidate, candidates)) else { continue };
        if url.scheme().starts_with("git+") {
            continue;
        }
        let Some((host, scope)) = entry(&url) else {
            grants.notes.push(format!(
                "the host or port in {source} is not known; it may need `--allow-host HOST:PORT`"
            ));
            continue;
        };
        if let Some(why) = refusal_reason(grants, &url, &scope) {
            grants.require("--allow-host", &host, why);
        } else {
            grants.named_hosts.push(host.clone());
            grants.add("--allow-host", Some(Word::literal(host)), format!("named by {source}"));
        }
    }
}

/// Why a host is not granted automatically.
fn refusal_reason(grants: &ProposedGrants, url: &Url, scope: &Scope) -> Option<&'static str> {
    let drives_browser = url.port() == Some(BROWSER_DEBUGGING_PORT) || grants.has("--browser");
    match scope {
        Scope::LinkLocal => Some("such an address can serve a machine's credentials"),
        Scope::Loopback if drives_browser => {
            Some("it may be your own browser, which can read any of your files")
        }
        _ => None,
    }
}

/// The hosts of a kubeconfig's clusters. They are granted only where the file itself is.
pub(super) fn of_clusters(grants: &mut ProposedGrants, file: &Path, context: &PathContext) {
    let Ok(file) = file.canonicalize() else { return };
    let text = untrusted::text(&file).unwrap_or_default();
    let urls = text.lines().filter_map(|line| line.trim().strip_prefix("server:"));
    let urls = urls.filter_map(|url| Url::parse(url.trim().trim_matches(['"', '\''])).ok());
    for url in urls {
        let Some((host, scope)) = entry(&url) else { continue };
        if let Some(why) = refusal_reason(grants, &url, &scope) {
            grants.require("--allow-host", &host, why);
        } else if context.refusal_reason(&file, false).is_some() {
            grants.require("--allow-host", &host, "it is a cluster of your kubeconfig");
        } else {
            grants.add("--allow-host", Some(Word::literal(host)), "a cluster of its kubeconfig");
        }
    }
}

/// The URL that a setting such as `PGHOST` or `--host` stands for, with the port beside it or the
/// usual one. A bare `HOST` is where a server listens.
fn bare_host(setting: &Candidate, all: &[Candidate]) -> Option<Url> {
    let name = setting.name.to_ascii_lowercase();
    let prefix = name.strip_suffix("host").filter(|prefix| !prefix.is_empty())?;
    let host = setting.word.value.as_deref().filter(|host| *host != "0.0.0.0")?;
    if setting.is_argument && !name.starts_with("--") {
        return None;
    }
    let port = all.iter().find(|other| other.name.to_ascii_lowercase() == format!("{prefix}port"));
    let port = port.and_then(|port| port.word.value.as_ref()).map(|port| format!(":{port}"));
    let kind =
        PORTS.iter().map(|(kind, _)| *kind).find(|it| *it == prefix.trim_matches(['-', '_']));
    let is_remote = host.contains(|c: char| c.is_ascii_alphabetic()) && host.contains('.');
    let scheme = kind.unwrap_or(if is_remote { "https" } else { "tcp" });
    Url::parse(&format!("{scheme}://{host}{}", port.unwrap_or_default())).ok()
}

#[derive(Debug, PartialEq, Eq)]
enum Scope {
    Loopback,
    LinkLocal,
    Other,
}

/// The value of `--allow-host` for a URL. With its port, a name may lead to a private address.
fn entry(url: &Url) -> Option<(String, Scope)> {
    // The allowlist takes these spellings for one host.
    let host = match Host::parse(url.host_str()?.trim_end_matches('.')).ok()? {
        Host::Ipv6(address) => address.to_ipv4_mapped().map_or(Host::Ipv6(address), Host::Ipv4),
        host => host,
    };
    let scope = match &host {
        Host::Domain(name) if name.rsplit('.').next() == Some("localhost") => Scope::Loopback,
        Host::Ipv4(address) if address.is_loopback() => Scope::Loopback,
        Host::Ipv6(address) if address.is_loopback() => Scope::Loopback,
        Host::Ipv4(address) if address.is_link_local() => Scope::LinkLocal,
        Host::Ipv6(address) if address.is_unicast_link_local() => Scope::LinkLocal,
        _ => Scope::Other,
    };
    let usual = || PORTS.iter().find(|(scheme, _)| url.scheme().split('+').next() == Some(scheme));
    let port = url.port_or_known_default().or_else(|| usual().map(|(_, port)| *port))?;
    Some((mecha_config::parse_host(&format!("{host}:{port}")).ok()?, scope))
}

#[cfg(test)]
#[test]
fn only_the_host_and_the_port_leave_a_url() {
    let of = |url: &str| entry(&Url::parse(url).unwrap());
    let is = |host: &str, scope| Some((host.to_owned(), scope));
    assert_eq!(
        of("https://me:secret@API.example/v1?key=secret"),
        is("api.example:443", Scope::Other)
    );
    assert_eq!(of("wss://a.example:8443"), is("a.example:8443", Scope::Other));
    assert_eq!(of("postgresql://me:secret@localhost/db"), is("localhost:5432", Scope::Loopback));
    assert_eq!(of("redis://127.0.0.1"), is("127.0.0.1:6379", Scope::Loopback));
    assert_eq!(of("http://[fe80::1]/"), is("[fe80::1]:80", Scope::LinkLocal));
    assert_eq!(of("other://a.example"), None);
}

//! Which refused hosts a failure is likely to come from.

use mecha_egress::Refusal;
use mecha_rules::rules::secrets::BROWSER_DEBUGGING_PORT;

use crate::denial::{self, Denial};
use crate::{Confinement, Failure, Moment, signs};

/// Whether a host that was refused at that moment is to blame.
type Rule<'a> = &'a dyn Fn(Moment, &str) -> bool;

/// `refused` has the newest first. `has_other_cause` says that a path or a limit explains the failure.
pub(crate) fn blamed(
    confinement: &Confinement,
    failure: &Failure,
    refused: &[(Moment, Refusal)],
    began: Moment,
    has_other_cause: bool,
) -> Vec<Denial> {
    let is_about_network = failure.says(&[signs::NO_NETWORK, signs::CONNECTION]);
    let is_about_file = has_other_cause || failure.says(&[signs::NO_FILE]);
    let is_named = |host: &str| {
        let mut arguments = failure.arguments.iter();
        failure.lower.contains(host) || arguments.any(|(_, text)| text.contains(host))
    };
    let named = |when: Moment, host: &str| is_named(host) && (when > began || is_about_network);
    let during = |when: Moment, host: &str| {
        when > began && !is_telemetry(host) && (is_about_network || !is_about_file)
    };
    let earlier = |_: Moment, host: &str| is_about_network && !is_telemetry(host);
    let rules: [Rule<'_>; 3] = [&named, &during, &earlier];
    for rule in rules {
        let found = refused.iter().filter(|(when, it)| rule(*when, &it.host()));
        let found: Vec<_> = found.map(|(_, refusal)| refusal).collect();
        // A look-up says nothing more, where a connection to that host was refused too.
        let has_port = |host| refused.iter().find(|(_, it)| it.port() != 0 && it.host() == host);
        let complete = |it: &Refusal| match it.port() {
            0 => has_port(it.host())
                .map(|(_, it)| it.clone())
                .or_else(|| with_port(it, confinement, failure))
                .unwrap_or_else(|| it.clone()),
            _ => it.clone(),
        };
        if !found.is_empty() {
            return found.into_iter().take(8).map(|it| of(&complete(it))).collect();
        }
    }
    if !confinement.has_unreported_refusals || !failure.says(&[signs::NO_NETWORK]) {
        return Vec::new();
    }
    let what = "reaching the network".to_owned();
    let unknown = Denial { kind: "host", what, flag: None, is_suggested: false };
    vec![guess(confinement, failure).as_ref().map_or(unknown, of)]
}

pub(crate) fn is_telemetry(host: &str) -> bool {
    signs::has(host, &[signs::TELEMETRY])
}

pub(crate) fn what(refusal: &Refusal) -> String {
    match refusal.port() {
        0 => format!("reaching {}", refusal.host()),
        port => format!("reaching {}:{port}", refusal.host()),
    }
}

pub(crate) fn of(refusal: &Refusal) -> Denial {
    let entries = refusal.entries();
    let flags = entries.iter().map(|entry| denial::flag("--allow-host", entry));
    let flag = flags.collect::<Option<Vec<_>>>().filter(|it| !it.is_empty()).map(|it| it.join(" "));
    Denial { kind: "host", what: what(refusal), flag, is_suggested: is_offered(refusal) }
}

/// Whether a model may suggest it, or the user be asked for it.
pub(crate) fn is_offered(refusal: &Refusal) -> bool {
    refusal.is_ordinary() && refusal.port() != BROWSER_DEBUGGING_PORT
}

/// The error, the call's arguments, and then the command's.
fn texts<'a>(confinement: &'a Confinement, failure: &'a Failure) -> impl Iterator<Item = &'a str> {
    let arguments = failure.arguments.iter().map(|(_, text)| text);
    [&failure.text].into_iter().chain(arguments).chain(&confinement.command).map(String::as_str)
}

/// A name that was only looked up, with the port that stands beside it somewhere.
fn with_port(lookup: &Refusal, confinement: &Confinement, failure: &Failure) -> Option<Refusal> {
    let host = lookup.host();
    let start = format!("{host}:");
    texts(confinement, failure).find_map(|text| {
        let port = text.split_once(&start)?.1.split(|c: char| !c.is_ascii_digit()).next()?;
        Refusal::of(&host, port.parse().ok()?)
    })
}

/// The host that an error of Node's names, or else that of the first URL.
fn guess(confinement: &Confinement, failure: &Failure) -> Option<Refusal> {
    let first_word = |text: &str| {
        let ends = |c: char| c.is_whitespace() || "/?#\"'`,)\\".contains(c);
        let word = text.split(ends).next()?.rsplit('@').next()?;
        Some(word.trim_end_matches(['.', ':']).to_owned())
    };
    let codes = ["ENOTFOUND ", "EAI_AGAIN ", "ECONNREFUSED ", "ENETUNREACH "];
    let named = codes.iter().find_map(|code| first_word(failure.text.split_once(code)?.1));
    if let Some(refusal) = named.and_then(|word| Refusal::of(&word, 0)) {
        return with_port(&refusal, confinement, failure).or(Some(refusal));
    }
    texts(confinement, failure).find_map(|text| {
        let (before, rest) = text.split_once("://")?;
        let usual = [("https", 443), ("http", 80), ("postgresql", 5432), ("postgres", 5432)];
        let port = usual.iter().find(|(scheme, _)| before.ends_with(scheme));
        Refusal::of(&first_word(rest)?, port.map_or(0, |(_, port)| *port))
    })
}

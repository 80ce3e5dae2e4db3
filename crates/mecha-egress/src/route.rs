//! The decision: whether a connection is made, and to what. Nothing here connects.

use std::io;
use std::net::IpAddr;
use std::time::Duration;

use crate::Rules;
use crate::refusal::Cause;
use crate::resolve::Resolve;
use crate::target::Target;
use crate::upstream::Upstream;

const LOOKUP_TIMEOUT: Duration = Duration::from_secs(20);
/// Networks with a proxy often drop look-ups of outside names.
const UPSTREAM_LOOKUP_TIMEOUT: Duration = Duration::from_secs(2);

/// The way to an allowed target.
pub(crate) enum Route<'a> {
    /// These addresses were checked. The name is not resolved again.
    Direct(Vec<IpAddr>),
    Through(&'a Upstream),
    Unresolved(io::Error),
}

/// The route to a target that the server has named.
pub(crate) async fn decide<'a>(
    rules: &Rules,
    target: &Target,
    upstream: Option<&'a Upstream>,
    resolver: &impl Resolve,
) -> Result<Route<'a>, Cause> {
    // A look-up alone would carry data to whoever runs the name's domain.
    if !rules.allows(target) {
        return Err(Cause::Host);
    }
    check(rules, target, upstream, resolver.resolve(&target.host, lookup_timeout(upstream)).await)
}

pub(crate) fn lookup_timeout(upstream: Option<&Upstream>) -> Duration {
    if upstream.is_some() { UPSTREAM_LOOKUP_TIMEOUT } else { LOOKUP_TIMEOUT }
}

/// The route to a target whose look-up gave `resolved`.
pub(crate) fn check<'a>(
    rules: &Rules,
    target: &Target,
    upstream: Option<&'a Upstream>,
    resolved: io::Result<Vec<IpAddr>>,
) -> Result<Route<'a>, Cause> {
    if !rules.allows(target) {
        return Err(Cause::Host);
    }
    let mut addresses = match resolved {
        Ok(addresses) => addresses,
        Err(error) => return Ok(upstream.map_or(Route::Unresolved(error), Route::Through)),
    };
    let deny =
        |&address: &IpAddr| Some(Cause::Address(address, rules.restricted(target, address)?));
    let denied = addresses.iter().find_map(deny);
    addresses.retain(|address| deny(address).is_none());
    // An upstream's loopback is not ours.
    let upstream = upstream.filter(|_| !addresses.iter().any(IpAddr::is_loopback));
    match (upstream, denied) {
        // An upstream picks among the addresses itself, so all of them must pass.
        (Some(_), Some(cause)) => Err(cause),
        (Some(upstream), None) => Ok(Route::Through(upstream)),
        (None, Some(cause)) if addresses.is_empty() => Err(cause),
        (None, _) => Ok(Route::Direct(addresses)),
    }
}

#[cfg(test)]
mod tests {
    use std::cell::Cell;

    use super::*;
    use crate::rules::tests::rules;
    use crate::target::Host;

    struct Answers(&'static str, Cell<u32>);

    impl Resolve for Answers {
        async fn resolve(&self, _: &Host, _: Duration) -> io::Result<Vec<IpAddr>> {
            self.1.update(|lookups| lookups + 1);
            self.0.split(' ').map(|text| text.parse().map_err(io::Error::other)).collect()
        }
    }

    /// The decision for `a.test:443`, and how often it was looked up.
    async fn decided(
        line: &str,
        answers: &'static str,
        upstream: Option<&Upstream>,
    ) -> (String, u32) {
        let (target, resolver) =
            (Target::parse("a.test", 443).unwrap(), Answers(answers, 0.into()));
        let decision = match decide(&rules(line), &target, upstream, &resolver).await {
            Ok(Route::Direct(addresses)) => format!("{addresses:?}"),
            Ok(Route::Through(_)) => "upstream".to_owned(),
            Ok(Route::Unresolved(_)) => "unresolved".to_owned(),
            Err(Cause::Address(_, kind)) => kind.to_owned(),
            Err(_) => "refused".to_owned(),
        };
        (decision, resolver.1.get())
    }

    #[tokio::test]
    async fn a_name_that_is_not_allowed_is_never_resolved() {
        let upstream = Upstream::parse("proxy.test").unwrap();
        for upstream in [None, Some(&upstream)] {
            assert_eq!(decided("b.test 1.2.3.4", "1.2.3.4", upstream).await, ("refused".into(), 0));
        }
    }

    #[tokio::test]
    async fn an_allowed_name_is_resolved_once_and_judged_by_its_addresses() {
        let upstream = Upstream::parse("proxy.test").unwrap();
        for (line, answers, alone, chained) in [
            ("a.test", "1.2.3.4", "[1.2.3.4]", "upstream"),
            ("a.test", "10.0.0.1 1.2.3.4 ::1", "[1.2.3.4]", "private"),
            ("a.test", "fe80::1", "link-local", "link-local"),
            ("a.test", "::ffff:127.0.0.1", "loopback", "loopback"),
            ("a.test localhost:8", "127.0.0.1", "loopback", "loopback"),
            ("a.test localhost", "127.0.1.1", "[127.0.1.1]", "[127.0.1.1]"),
            ("a.test localhost", "10.0.0.1", "private", "private"),
            ("a.test 10.0.0.1", "10.0.0.1", "[10.0.0.1]", "upstream"),
            ("a.test", "no answer", "unresolved", "upstream"),
        ] {
            assert_eq!(decided(line, answers, None).await, (alone.into(), 1), "{line}: {answers}");
            assert_eq!(decided(line, answers, Some(&upstream)).await, (chained.into(), 1));
        }
    }
}

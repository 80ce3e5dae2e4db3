//! The user's own proxy, from the usual variables.

mod bypass;

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use mecha_env::HostEnv;
use percent_encoding::percent_decode_str;

use self::bypass::Bypass;
use crate::RuleError;
use crate::target::Target;

/// An HTTP proxy. It has no `Debug`, so that its credentials cannot be logged.
pub(crate) struct Upstream {
    pub(crate) address: Target,
    /// A whole `Proxy-Authorization` line, or nothing.
    pub(crate) authorization: String,
}

impl Upstream {
    pub(crate) fn parse(url: &str) -> Result<Self, &'static str> {
        let (scheme, rest) = url.trim().split_once("://").unwrap_or(("http", url.trim()));
        if !scheme.eq_ignore_ascii_case("http") {
            return Err("SOCKS proxies and TLS to a proxy are not supported");
        }
        let (credentials, rest) = rest.rsplit_once('@').unwrap_or(("", rest));
        let address = Target::parse(rest.split('/').next().unwrap_or_default(), 80)?;
        let mut authorization = String::new();
        if !credentials.is_empty() {
            let mut pair: Vec<u8> = percent_decode_str(credentials).collect();
            pair.extend((!credentials.contains(':')).then_some(b':'));
            authorization = format!("Proxy-Authorization: Basic {}\r\n", STANDARD.encode(pair));
        }
        Ok(Self { address, authorization })
    }

    fn from_env(
        env: &HostEnv,
        [lower, upper]: [&'static str; 2],
    ) -> Result<Option<Self>, RuleError> {
        let mut names = [lower, upper, "all_proxy", "ALL_PROXY"].into_iter();
        let Some(variable) = names.find(|name| env.get(name).is_some_and(|url| !url.is_empty()))
        else {
            return Ok(None);
        };
        let upstream = env.text(variable).ok_or("it is not text").and_then(Self::parse);
        upstream.map(Some).map_err(|reason| RuleError::Upstream { variable, reason })
    }
}

/// Which proxy serves which target.
#[derive(Default)]
pub(crate) struct Upstreams {
    https: Option<Upstream>,
    http: Option<Upstream>,
    bypass: Bypass,
}

impl Upstreams {
    pub(crate) fn from_env(env: &HostEnv) -> Result<Self, RuleError> {
        let bypass = env.text("no_proxy").or(env.text("NO_PROXY")).unwrap_or_default();
        if bypass.split(',').any(|entry| entry.trim() == "*") {
            return Ok(Self::default());
        }
        Ok(Self {
            https: Upstream::from_env(env, ["https_proxy", "HTTPS_PROXY"])?,
            http: Upstream::from_env(env, ["http_proxy", "HTTP_PROXY"])?,
            bypass: Bypass::parse(bypass),
        })
    }

    pub(crate) fn any(&self) -> bool {
        self.https.is_some() || self.http.is_some()
    }

    pub(crate) fn pick(&self, target: &Target, is_tunnel: bool) -> Option<&Upstream> {
        // Some clients tunnel plain HTTP too.
        let upstream = if is_tunnel && target.port != 80 { &self.https } else { &self.http };
        upstream.as_ref().filter(|_| !target.host.is_loopback() && !self.bypass.covers(target))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn upstreams(line: &str) -> Result<Upstreams, RuleError> {
        Upstreams::from_env(&line.split(' ').filter_map(|pair| pair.split_once('=')).collect())
    }

    fn picked(line: &str, target: &str, is_tunnel: bool) -> String {
        let (upstreams, target) = (upstreams(line).unwrap(), Target::parse(target, 443).unwrap());
        upstreams.pick(&target, is_tunnel).map_or("none".into(), |proxy| proxy.address.to_string())
    }

    #[test]
    fn the_most_specific_variable_wins() {
        for (line, tunnel, plain) in [
            ("https_proxy=a:1 HTTPS_PROXY=b:2 HTTP_PROXY=HTTP://c/", "a:1", "c:80"),
            ("https_proxy= ALL_PROXY=[::1]:3 http_proxy=c", "[::1]:3", "c:80"),
            ("http_proxy=c", "none", "c:80"),
            ("https_proxy=a http_proxy=c all_proxy=socks5://d", "a:80", "c:80"),
            ("all_proxy=socks5://d no_proxy=*", "none", "none"),
            ("all_proxy=a NO_PROXY=site.test", "none", "none"),
        ] {
            assert_eq!(picked(line, "site.test", true), tunnel, "{line}");
            assert_eq!(picked(line, "site.test", false), plain, "{line}");
            assert_eq!(picked(line, "site.test:80", true), plain, "{line}");
        }
    }

    #[test]
    fn loopback_never_goes_upstream() {
        for target in ["localhost", "a.localhost", "127.0.0.9", "::1"] {
            assert_eq!(picked("all_proxy=a", target, true), "none");
        }
    }

    #[test]
    fn credentials_are_decoded_and_never_quoted() {
        for (url, pair) in
            [("http://me:p%40ss@a", "me:p@ss"), ("me:p@ss@a", "me:p@ss"), ("me@a", "me:")]
        {
            let line = format!("Proxy-Authorization: Basic {}\r\n", STANDARD.encode(pair));
            assert_eq!(Upstream::parse(url).unwrap().authorization, line);
        }
        for url in ["socks5://me:hunter2@a", "https://me:hunter2@a", "me:hunter2", "hunter2://a"] {
            let error = upstreams(&format!("HTTPS_PROXY={url}")).err().unwrap();
            let error = format!("{error} {error:?}");
            assert!(error.contains("HTTPS_PROXY") && !error.contains("hunter2"), "{error}");
        }
    }
}

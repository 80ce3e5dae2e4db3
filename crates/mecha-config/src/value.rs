//! The values that files and flags spell alike: durations, sizes, counts, users and hosts.

use std::net::Ipv6Addr;
use std::str::FromStr;
use std::time::Duration;

use crate::User;

/// Far enough away to mean "never", and near enough to add to any clock.
const MAX_DURATION: Duration = Duration::from_secs(10 * 365 * 24 * 3600);

/// A value that is not of the right form. It says what is expected, and not what was given.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
#[error("expected {0}")]
pub struct ValueError(pub(crate) &'static str);

/// Reads seconds (`30`, `0.5`), or amounts of `ms`, `s`, `m`, `h` and `d` (`2m`, `1m30s`).
///
/// ```
/// assert_eq!(mecha_config::parse_duration("1m30s")?.as_secs(), 90);
/// assert!(mecha_config::parse_duration("0").is_err());
/// # Ok::<(), mecha_config::ValueError>(())
/// ```
pub fn parse_duration(text: &str) -> Result<Duration, ValueError> {
    seconds(text.trim())
        .and_then(|seconds| Duration::try_from_secs_f64(seconds).ok())
        .filter(|duration| !duration.is_zero() && *duration <= MAX_DURATION)
        .ok_or(ValueError(r#"a time above 0 and under ten years, such as 30, "30s" or "2m""#))
}

/// The same, where 0 is a time too.
pub fn parse_age(text: &str) -> Result<Duration, ValueError> {
    let is_zero = !text.trim().is_empty() && seconds(text.trim()) == Some(0.0);
    let age = if is_zero { Ok(Duration::ZERO) } else { parse_duration(text) };
    age.or(Err(ValueError(r#"0, or a time under ten years, such as "12h" or "7d""#)))
}

fn seconds(mut text: &str) -> Option<f64> {
    if let Ok(bare) = text.parse() {
        return Some(bare);
    }
    let mut total = 0.0;
    while !text.is_empty() {
        let (amount, unit, rest) = quantity(text)?;
        total += match unit {
            "ms" => amount / 1000.0,
            "s" => amount,
            "m" => amount * 60.0,
            "h" => amount * 3600.0,
            "d" => amount * 86400.0,
            _ => return None,
        };
        text = rest;
    }
    Some(total)
}

/// Reads bytes (`4096`) or a size (`512m`, `1.5GiB`). As in Docker, every unit is a power of 1024.
pub fn parse_size(text: &str) -> Result<u64, ValueError> {
    bytes(text.trim()).ok_or(ValueError(r#"a size above 0, such as 4096, "512m" or "2GiB""#))
}

fn bytes(text: &str) -> Option<u64> {
    let (amount, unit, "") = quantity(text)? else { return None };
    let power = match unit.to_ascii_lowercase().as_str() {
        "" | "b" if amount.fract() == 0.0 => 0,
        "k" | "kb" | "kib" => 1,
        "m" | "mb" | "mib" => 2,
        "g" | "gb" | "gib" => 3,
        "t" | "tb" | "tib" => 4,
        _ => return None,
    };
    let bytes = amount * 1024_f64.powi(power);
    // Up to 2^53 a float holds every whole number.
    (1.0..2_f64.powi(53)).contains(&bytes).then_some(bytes as u64)
}

/// Splits off a leading number and its unit.
fn quantity(text: &str) -> Option<(f64, &str, &str)> {
    let (amount, rest) = split_while(text, |c| c.is_ascii_digit() || c == '.');
    let (unit, rest) = split_while(rest.trim_start(), |c| c.is_ascii_alphabetic());
    Some((amount.parse().ok()?, unit, rest.trim_start()))
}

fn split_while(text: &str, wanted: impl Fn(char) -> bool) -> (&str, &str) {
    text.split_at(text.find(|c| !wanted(c)).unwrap_or(text.len()))
}

/// Reads a whole number above 0.
pub fn parse_count(text: &str) -> Result<u32, ValueError> {
    let count = text.trim().parse().ok().filter(|count| *count > 0);
    count.ok_or(ValueError("a whole number from 1 to 4294967295"))
}

/// Reads a number of cores, which may be a fraction.
pub fn parse_cpus(text: &str) -> Result<f64, ValueError> {
    let cpus = text.trim().parse().ok().filter(|cpus: &f64| cpus.is_finite() && *cpus > 0.0);
    cpus.ok_or(ValueError("a number of cores above 0, such as 2 or 0.5"))
}

/// Checks the form `HOST[:PORT]`, where `HOST` is a name, `*.` and a name, or an address.
pub fn parse_host(text: &str) -> Result<String, ValueError> {
    let is_ipv6 = |host: &str| host.parse::<Ipv6Addr>().is_ok();
    let host = match text.rsplit_once(':') {
        Some((host, port)) if port.parse::<u16>().is_ok_and(|port| port > 0) => host,
        _ => text,
    };
    let bracketed = host.strip_prefix('[').and_then(|host| host.strip_suffix(']'));
    if is_ipv6(text) || bracketed.is_some_and(is_ipv6) || is_name(host) || host == "*" {
        return Ok(text.to_owned());
    }
    Err(ValueError(r#"HOST[:PORT] and no URL, such as "example.com" or "*.example.com:8443""#))
}

pub(crate) fn is_name(host: &str) -> bool {
    let name = host.strip_prefix("*.").unwrap_or(host);
    let legal = |c: char| c.is_ascii_alphanumeric() || c == '-' || c == '_';
    let mut labels = name.strip_suffix('.').unwrap_or(name).split('.');
    labels.all(|label| !label.is_empty() && label.chars().all(legal))
}

/// Reads `UID:GID`.
impl FromStr for User {
    type Err = ValueError;

    fn from_str(text: &str) -> Result<Self, ValueError> {
        text.split_once(':')
            .and_then(|(uid, gid)| Some(Self { uid: uid.parse().ok()?, gid: gid.parse().ok()? }))
            .ok_or(ValueError(r#"a numeric UID:GID, such as "1000:1000""#))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_duration_is_seconds_or_has_units() {
        let good =
            [("30", 30_000), ("0.5", 500), ("250ms", 250), ("2m", 120_000), ("1h 1s", 3_601_000)];
        for (text, millis) in good {
            assert_eq!(parse_duration(text), Ok(Duration::from_millis(millis)), "{text}");
        }
        for bad in
            ["", "0", "0s", "-1", "true", "inf", "NaN", "1e30", "1m30", "s", "5 weeks", "1,5"]
        {
            assert!(parse_duration(bad).is_err(), "{bad}");
        }
    }

    #[test]
    fn every_unit_of_size_is_binary() {
        let good = [("1", 1), ("8k", 8 << 10), ("512MB", 512 << 20), ("1.5 GiB", 3 << 29)];
        for (text, bytes) in good {
            assert_eq!(parse_size(text), Ok(bytes), "{text}");
        }
        for bad in ["", "0", "1.5", "-1m", "m", "1x", "1m1k", "99999999t"] {
            assert!(parse_size(bad).is_err(), "{bad}");
        }
    }

    #[test]
    fn a_user_is_two_numbers() {
        assert_eq!("1000:50".parse(), Ok(User { uid: 1000, gid: 50 }));
        for bad in ["1000", "me:us", "1:2:3", "-1:0", ":"] {
            assert!(bad.parse::<User>().is_err(), "{bad}");
        }
    }

    #[test]
    fn a_host_is_no_url() {
        for good in [
            "*",
            "*:22",
            "a.example",
            "*.example.com:8443",
            "example.com.",
            "127.0.0.1:80",
            "[::1]:80",
            "::1",
        ] {
            assert_eq!(parse_host(good).as_deref(), Ok(good));
        }
        for bad in [
            "",
            "*:",
            "a.*.example",
            "https://a.example",
            "a.example/x",
            "a:0",
            "a:70000",
            "u@a",
            "a,b",
        ] {
            assert!(parse_host(bad).is_err(), "{bad}");
        }
    }
}

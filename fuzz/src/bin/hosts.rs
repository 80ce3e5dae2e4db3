//! The input is words: a host that is asked for, and then the entries of an allowlist.
#![no_main]

use std::net::{IpAddr, Ipv4Addr};

use mecha_egress::{Rules, fuzzing};

libfuzzer_sys::fuzz_target!(|input: &[u8]| {
    let input = String::from_utf8_lossy(input);
    let mut words = input.split(' ').take(5);
    let asked = words.next().unwrap();
    let is_usable = |entry: &String| Rules::parse(std::slice::from_ref(entry)).is_ok();
    let entries: Vec<String> = words.map(str::to_owned).filter(is_usable).collect();

    let Some(judged) = fuzzing::target(asked) else { return };
    let (host, port) = model(asked);
    let target = (host, port.unwrap_or(443));
    assert_eq!(model(&judged), (target.0.clone(), Some(target.1)));
    assert_eq!(fuzzing::target(&judged).as_ref(), Some(&judged));

    let refusal = fuzzing::refusal(&Rules::parse(&entries).unwrap(), asked);
    assert_eq!(refusal.is_none(), entries.iter().any(|entry| grants(entry, &target)));
    if let Some(refusal) = refusal {
        assert!(refusal.bytes().all(|byte| matches!(byte, b' '..=b'~')), "{refusal:?}");
        let advice = refusal.split_once("; --allow-host ").unwrap().1.split(' ').next().unwrap();
        let entry = mecha_config::parse_host(advice.trim_matches('\'')).unwrap();
        assert_eq!(fuzzing::refusal(&Rules::parse(&[entry]).unwrap(), asked), None);
    }
});

#[derive(Clone, Debug, PartialEq)]
enum Host {
    Labels(Vec<String>),
    Address(IpAddr),
}

fn grants(entry: &str, (asked, asked_port): &(Host, u16)) -> bool {
    if entry == "*" || entry.starts_with("*:") {
        let is_public = match asked {
            Host::Labels(name) => name.len() > 1 && name.last().unwrap() != "localhost",
            Host::Address(address) => mecha_egress::restricted(*address).is_none(),
        };
        let port = entry.strip_prefix("*:").map(|port| port.parse::<u16>().unwrap());
        return is_public
            && port.map_or(matches!(asked_port, 80 | 443), |port| port == *asked_port);
    }
    let (host, port) = model(entry.strip_prefix("*.").unwrap_or(entry));
    let is_host = match (&host, asked) {
        (Host::Labels(domain), Host::Labels(name)) if entry.starts_with('*') => {
            name.len() > domain.len() && name.ends_with(domain)
        }
        _ if entry.starts_with('*') => false,
        (Host::Labels(name), Host::Address(address))
        | (Host::Address(address), Host::Labels(name)) => {
            *name == ["localhost"] && matches!(&*address.to_string(), "127.0.0.1" | "::1")
        }
        _ => host == *asked,
    };
    is_host && port.map_or(matches!(asked_port, 80 | 443), |port| port == *asked_port)
}

/// What a resolver makes of a `HOST[:PORT]` that was accepted. Any other is a failure.
fn model(text: &str) -> (Host, Option<u16>) {
    let (host, port) = match text.rsplit_once(':') {
        Some((host, port)) if host.ends_with(']') || !host.contains(':') => {
            assert!(port.bytes().all(|byte| byte.is_ascii_digit()));
            (host, Some(port.parse::<std::num::NonZeroU16>().unwrap().get()))
        }
        _ => (text, None),
    };
    if host.contains(':') {
        let address: IpAddr = host.trim_matches(['[', ']']).parse().unwrap();
        return (Host::Address(address.to_canonical()), port);
    }
    let name = host.strip_suffix('.').unwrap_or(host).to_lowercase();
    assert!(name.len() <= 253 && host.is_ascii());
    let labels: Vec<String> = name.split('.').map(str::to_owned).collect();
    for label in &labels {
        assert!((1..=63).contains(&label.len()));
        assert!(label.chars().all(|c| c.is_alphanumeric() || "-_".contains(c)));
    }
    let address = inet_aton(&labels).map(|address| Host::Address(address.into()));
    (address.unwrap_or(Host::Labels(labels)), port)
}

fn inet_aton(parts: &[String]) -> Option<Ipv4Addr> {
    let mut address = 0;
    for (index, part) in parts.iter().enumerate() {
        let number = match part.as_bytes() {
            [b'0', b'x', ..] => u64::from_str_radix(&part[2..], 16),
            [b'0', ..] => u64::from_str_radix(part, 8),
            _ => part.parse(),
        };
        let left = 32usize.checked_sub(8 * index).filter(|left| *left > 0)?;
        let bits = if index + 1 == parts.len() { left } else { 8 };
        address |= number.ok().filter(|number| number >> bits == 0)? << (left - bits);
    }
    Some(Ipv4Addr::from_bits(address.try_into().unwrap()))
}

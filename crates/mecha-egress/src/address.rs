//! Which addresses an allowed name may lead to.

use std::net::{IpAddr, Ipv4Addr, Ipv6Addr};

/// What `localhost` means.
pub(crate) const LOCALHOST: [IpAddr; 2] =
    [IpAddr::V4(Ipv4Addr::LOCALHOST), IpAddr::V6(Ipv6Addr::LOCALHOST)];

const PRIVATE: &str = "private";
const CARRIER_GRADE_NAT: &str = "carrier-grade NAT";
/// The kinds that a company's network or a VPN uses.
pub(crate) const INTERNAL: [&str; 2] = [PRIVATE, CARRIER_GRADE_NAT];

/// The kind of `address`, unless it is an ordinary one on the internet.
pub fn restricted(address: IpAddr) -> Option<&'static str> {
    match address.to_canonical() {
        IpAddr::V4(address) => restricted_v4(address.octets()),
        IpAddr::V6(address) => restricted_v6(address.segments()),
    }
}

fn restricted_v4(octets: [u8; 4]) -> Option<&'static str> {
    Some(match octets {
        [0, ..] => "unspecified",
        [127, ..] => "loopback",
        // Azure's and Alibaba's. The other clouds' are link-local or reserved.
        [168, 63, 129, 16] | [100, 100, 100, 200] => "cloud metadata",
        [10, ..] | [172, 16..=31, ..] | [192, 168, ..] => PRIVATE,
        [100, 64..=127, ..] => CARRIER_GRADE_NAT,
        [169, 254, ..] => "link-local",
        [224..=239, ..] => "multicast",
        [192, 0, 0 | 2, _] | [198, 18 | 19, ..] | [198, 51, 100, _] | [203, 0, 113, _] => {
            "reserved"
        }
        [240..=255, ..] => "reserved",
        _ => return None,
    })
}

fn restricted_v6(segments: [u16; 8]) -> Option<&'static str> {
    Some(match segments {
        [0, 0, 0, 0, 0, 0, 0, 0] => "unspecified",
        [0, 0, 0, 0, 0, 0, 0, 1] => "loopback",
        // NAT64 and 6to4 deliver to the IPv4 address that they carry.
        [0x64, 0xff9b, 0, 0, 0, 0, high, low] | [0x2002, high, low, ..] => {
            return restricted_v4((u32::from(high) << 16 | u32::from(low)).to_be_bytes());
        }
        // Protocol assignments, Teredo among them, and documentation.
        [0x2001, 0..=0x1ff | 0xdb8, ..] | [0x3fff, 0..=0xfff, ..] => "reserved",
        [0x2000..=0x3fff, ..] => return None,
        // Amazon's, Google's, Oracle's, Scaleway's and Akamai's.
        [0xfd00, 0xec2, ..]
        | [0xfd20, 0xce, 0, 0, 0, 0, 0, 0x254]
        | [0xfd00, 0xc1, 0, 0, 0, 0, 0xa9fe, 0xa9fe]
        | [0xfd00, 0x42, 0, 0, 0, 0, 0, 0x42]
        | [0xfd00, 0xa9fe, 0xa9fe, 0, 0, 0, 0, 1] => "cloud metadata",
        [0xfc00..=0xfdff | 0xfec0..=0xfeff, ..] => PRIVATE,
        [0xfe80..=0xfebf, ..] => "link-local",
        [0xff00..=0xffff, ..] => "multicast",
        _ => "reserved",
    })
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    const RESTRICTED: &str = "0.0.0.0/8 10.0.0.0/8 100.64.0.0/10 127.0.0.0/8 169.254.0.0/16 \
        172.16.0.0/12 192.0.0.0/24 192.0.2.0/24 192.168.0.0/16 198.18.0.0/15 198.51.100.0/24 \
        203.0.113.0/24 168.63.129.16/32 224.0.0.0/3";

    /// The first and last address of each block.
    fn blocks() -> Vec<(u32, u32)> {
        let block = |text: &str| {
            let (first, length) = text.split_once('/').unwrap();
            let first = first.parse::<Ipv4Addr>().unwrap().to_bits();
            (first, first | u32::MAX.checked_shr(length.parse().unwrap()).unwrap_or(0))
        };
        RESTRICTED.split(' ').map(block).collect()
    }

    fn any_or_near_an_edge() -> impl Strategy<Value = u32> {
        let edges: Vec<_> = blocks().into_iter().flat_map(<[u32; 2]>::from).collect();
        let near = (prop::sample::select(edges), -1..=1);
        prop_oneof![any::<u32>(), near.prop_map(|(edge, step)| edge.wrapping_add_signed(step))]
    }

    proptest! {
        #![proptest_config(crate::seeded())]

        #[test]
        fn exactly_the_special_ipv4_blocks_are_restricted(bits in any_or_near_an_edge()) {
            let is_special = blocks().iter().any(|(first, last)| (first..=last).contains(&&bits));
            prop_assert_eq!(restricted(Ipv4Addr::from_bits(bits).into()).is_some(), is_special);
        }

        #[test]
        fn wrapping_in_ipv6_changes_nothing(bits in any_or_near_an_edge(), rest: u64) {
            let kind = restricted(Ipv4Addr::from_bits(bits).into());
            let bits = u128::from(bits);
            let six_to_four = 0x2002 << 112 | bits << 80 | u128::from(rest);
            for wrapped in [0xffff << 32 | bits, 0x64_ff9b << 96 | bits, six_to_four] {
                prop_assert_eq!(restricted(Ipv6Addr::from_bits(wrapped).into()), kind);
            }
        }

        #[test]
        fn local_and_multicast_ipv6_is_restricted(first in 0xfc00..=0xffff_u128, rest: u128) {
            prop_assert!(restricted(Ipv6Addr::from_bits(first << 112 | rest >> 16).into()).is_some());
        }
    }

    #[test]
    fn only_global_unicast_ipv6_is_ordinary() {
        for text in ["::", "::1", "::8.8.8.8", "::ffff:0:a00:1", "64:ff9b:1::1", "2001::1", "100::"]
        {
            assert!(restricted(text.parse().unwrap()).is_some(), "{text}");
        }
        for text in ["2001:200::1", "2606:1::1", "2a00::1"] {
            assert_eq!(restricted(text.parse().unwrap()), None, "{text}");
        }
    }
}

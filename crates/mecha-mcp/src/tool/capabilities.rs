//! What a tool may be able to do: the union of its hints, its server's grants, and the config.

use mecha_config::Grants;
use mecha_config::{Annotations, CapabilityOverride, McpServerConfig};
use mecha_proto::Hints;
use serde::Serialize;

/// What a tool may be able to do. Build it with `..Default::default()`.
///
/// A server's tool has the union of three sources:
///
/// - its hints: `openWorldHint` gives `untrusted_input` and `external_send`, and `destructiveHint`
///   gives `destructive`. One that is not a boolean reads as the cautious value;
/// - its server's policy: a path, a variable or header from the host, or a login gives
///   `private_data`, and a network or a URL gives the same two as `openWorldHint`;
/// - the `capabilities` of its server's config.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, Serialize)]
pub struct Capabilities {
    /// It can see the user's private data.
    pub private_data: bool,
    /// Its results may hold text that an attacker wrote.
    pub untrusted_input: bool,
    /// It can send data off the machine.
    pub external_send: bool,
    /// It can destroy data.
    pub destructive: bool,
}

impl Capabilities {
    /// The only way to combine capabilities, so none can be taken away.
    #[must_use]
    pub fn widen(self, other: Self) -> Self {
        Self {
            private_data: self.private_data || other.private_data,
            untrusted_input: self.untrusted_input || other.untrusted_input,
            external_send: self.external_send || other.external_send,
            destructive: self.destructive || other.destructive,
        }
    }

    pub(super) fn effective(hints: Hints, grants: Grants, config: &McpServerConfig) -> Self {
        Self::hinted(hints, config.annotations)
            .widen(Self::granted(grants))
            .widen(Self::forced(config.capabilities))
    }

    pub(super) fn allows_read_only(self, hints: Hints) -> bool {
        hints.read_only == Some(true) && !self.destructive
    }

    fn hinted(hints: Hints, reading: Annotations) -> Self {
        let strict = reading != Annotations::Declared;
        let open_world = hints.open_world.unwrap_or(strict);
        // The protocol's default for `destructiveHint` holds only where a tool is not read-only.
        let destructive = hints.destructive.unwrap_or(strict && hints.read_only != Some(true));
        Self { destructive, ..Self::reaching(open_world) }
    }

    fn granted(grants: Grants) -> Self {
        Self { private_data: grants.private_data, ..Self::reaching(grants.network) }
    }

    fn forced(forced: CapabilityOverride) -> Self {
        let CapabilityOverride { private_data, untrusted_input, external_send, destructive } =
            forced;
        Self { private_data, untrusted_input, external_send, destructive }
    }

    fn reaching(outside: bool) -> Self {
        Self { untrusted_input: outside, external_send: outside, ..Self::default() }
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    /// Two grants, four overrides, and whether annotations are strict.
    type Switches = [bool; 7];

    fn rate(hints: [Option<bool>; 3], switches: Switches) -> ([bool; 4], bool) {
        let [read_only, destructive, open_world] = hints;
        let hints = Hints { read_only, destructive, open_world };
        let [mounts, network, private_data, untrusted_input, external_send, destructive, strict] =
            switches;
        let mut grants = Grants::default();
        (grants.private_data, grants.network) = (mounts, network);
        let capabilities =
            CapabilityOverride { private_data, untrusted_input, external_send, destructive };
        let annotations = if strict { Annotations::Strict } else { Annotations::Declared };
        let config = McpServerConfig { capabilities, annotations, ..Default::default() };
        let c = Capabilities::effective(hints, grants, &config);
        let flags = [c.private_data, c.untrusted_input, c.external_send, c.destructive];
        (flags, c.allows_read_only(hints))
    }

    #[test]
    fn strict_reads_absent_hints_as_the_protocol_does() {
        let strict = [false, false, false, false, false, false, true];
        assert_eq!(rate([None; 3], strict), ([false, true, true, true], false));
        assert_eq!(rate([Some(true), None, None], strict), ([false, true, true, false], true));
        assert_eq!(rate([None, Some(false), Some(false)], strict), ([false; 4], false));
    }

    proptest! {
        #![proptest_config(ProptestConfig {
            rng_seed: RngSeed::Fixed(1),
            cases: 4_096,
            ..Default::default()
        })]

        #[test]
        fn no_grant_override_or_strictness_narrows(
            hints: [Option<bool>; 3], before: Switches, added: Switches,
        ) {
            let (narrow, was_read_only) = rate(hints, before);
            let (wide, is_read_only) = rate(hints, std::array::from_fn(|i| before[i] || added[i]));
            prop_assert!(narrow.iter().zip(wide).all(|(&had, has)| has || !had));
            prop_assert!(was_read_only || !is_read_only);
        }

        #[test]
        fn each_capability_is_the_union_of_its_sources_whatever_the_server_denies(
            hints: [Option<bool>; 3], switches: [bool; 6],
        ) {
            let [mounts, network, private, untrusted, send, destroy] = switches;
            let [read_only, destructive, open_world] = hints.map(|hint| hint == Some(true));
            let expected = [
                mounts || private,
                open_world || network || untrusted,
                open_world || network || send,
                destructive || destroy,
            ];
            let rated = rate(hints, [mounts, network, private, untrusted, send, destroy, false]);
            prop_assert_eq!(rated, (expected, read_only && !destructive && !destroy));
        }
    }
}

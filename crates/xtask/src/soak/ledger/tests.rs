use std::time::Duration;

use super::*;

const ANSWERED: Outcome = Outcome::Answered { generation: 0 };

/// Judges one call to slot 0, made during `seconds`. That slot may fail from 10 to 20, and must
/// from 14 to 18. The other slot may always fail.
fn judge(outcome: Outcome, seconds: Range<u64>, journals: [&str; 2]) -> Vec<String> {
    let zero = Instant::now();
    let at = |second| zero + Duration::from_secs(second);
    let outage = |slot, from, to, calls| Outage { slot, time: at(from)..at(to), calls };
    let ledger = Ledger {
        calls: vec![Call { nonce: 5, slot: 0, time: at(seconds.start)..at(seconds.end), outcome }],
        outages: vec![
            outage(0, 10, 20, Calls::MayFail),
            outage(0, 14, 18, Calls::MustFail),
            outage(1, 0, 99, Calls::MayFail),
        ],
        faults: [1; FAULTS.len()],
        done: Vec::new(),
    };
    ledger.findings(1, &journals.map(str::to_owned))
}

fn failed() -> Outcome {
    Outcome::Failed("it died".into())
}

#[test]
fn what_the_gateway_may_do_passes() {
    for (outcome, seconds, journal) in [
        (ANSWERED, 1..2, "echo 5\n"),
        (ANSWERED, 13..15, "echo 5\n"),
        (ANSWERED, 17..19, "echo 5\n"),
        (ANSWERED, 1..2, "echo 1echo 5\necho 2"),
        (failed(), 9..11, "echo 5\n"),
        (failed(), 15..16, ""),
        (failed(), 19..21, ""),
        (Outcome::Abandoned, 1..2, ""),
        (Outcome::Abandoned, 15..16, "echo 5\n"),
    ] {
        assert_eq!(judge(outcome, seconds, [journal, ""]), [""; 0]);
    }
}

#[test]
fn each_rule_can_be_broken() {
    for (outcome, seconds, journals, rule) in [
        (ANSWERED, 1..2, ["echo 5\necho 5\n", ""], "delivered twice"),
        (failed(), 11..12, ["echo 5\necho 5\n", ""], "delivered twice"),
        (ANSWERED, 1..2, ["", "echo 5\n"], "reached another server"),
        (ANSWERED, 1..2, ["", ""], "not by its server"),
        (ANSWERED, 1..2, ["echo 5\necho 6\n", ""], "nobody made"),
        (ANSWERED, 11..12, ["smuggled 5\n", ""], "drifted tool"),
        (ANSWERED, 15..16, ["echo 5\n", ""], "blocked or removed"),
        (failed(), 15..16, ["echo 5\n", ""], "blocked or removed"),
        (failed(), 8..9, ["", ""], "undisturbed"),
        (failed(), 21..22, ["", ""], "undisturbed"),
        (Outcome::Wrong("2 replies".into()), 11..12, ["echo 5\n", ""], "one outcome"),
    ] {
        let findings = judge(outcome, seconds, journals);
        assert!(matches!(&findings[..], [only] if only.contains(rule)), "{rule}: {findings:?}");
    }
}

#[test]
fn a_call_without_an_outcome_and_a_fault_that_never_happened_are_findings() {
    let mut ledger = Ledger { faults: [1; FAULTS.len()], ..Ledger::default() };
    assert_eq!(ledger.findings(1, &[]), ["1 calls have 0 outcomes"]);
    ledger.faults[0] = 0;
    assert_eq!(ledger.findings(0, &[]), ["faults that never happened: killed"]);
}

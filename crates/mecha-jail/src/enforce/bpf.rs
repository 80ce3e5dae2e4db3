//! Assembling rules into a classic BPF program.
//!
//! This is hand-written because `seccompiler` cannot put a ceiling on call numbers and an errno for
//! each rule into one filter, and each further filter slows every launch.

use libc::{BPF_ABS, BPF_JEQ, BPF_JGT, BPF_JMP, BPF_JSET, BPF_LD, BPF_RET, BPF_W, sock_filter};
use syscalls::Sysno;

use crate::context::{Call, SysResult};
use crate::filter::{Condition, Rule};

/// The only system call ABI that is allowed, as an `AUDIT_ARCH_*` value.
const NATIVE_ABI: Option<u32> = cfg_select! {
    target_arch = "x86_64" => Some(0xC000_003E),
    all(target_arch = "aarch64", target_endian = "little") => Some(0xC000_00B7),
    _ => None,
};

/// `removexattrat`, the last call that the rules were checked against. Later ones, and the x32
/// ABI's, fail with `ENOSYS`, so a new kernel allows nothing new.
const LAST_KNOWN: u32 = 466;

// Offsets into `struct seccomp_data`, on a little-endian machine.
const NUMBER: u32 = 0;
const ARCHITECTURE: u32 = 4;
const ARGUMENTS: u32 = 16;

/// A call in `supervised` goes to the listener, unless a rule refuses it.
pub(crate) fn assemble(rules: &[Rule], supervised: &[&str]) -> SysResult<Vec<sock_filter>> {
    let mut program = vec![
        load(ARCHITECTURE),
        jump(BPF_JEQ, NATIVE_ABI.ok_or(nix::Error::ENOSYS).call("seccomp")?, 1, 0),
        ret(libc::SECCOMP_RET_KILL_PROCESS),
        load(NUMBER),
        jump(BPF_JGT, LAST_KNOWN, 0, 1),
        ret(libc::SECCOMP_RET_ERRNO | libc::ENOSYS.cast_unsigned()),
    ];
    for rule in rules {
        let Some(number) = number(rule.call) else { continue };
        let body = body(rule);
        program.push(jump(BPF_JEQ, number, 0, body.len()));
        program.extend(body);
    }
    let supervised: Vec<_> = supervised.iter().filter_map(|call| number(call)).collect();
    for (index, number) in supervised.iter().enumerate() {
        program.push(jump(BPF_JEQ, *number, supervised.len() - index, 0));
    }
    program.extend([ret(libc::SECCOMP_RET_ALLOW), ret(libc::SECCOMP_RET_USER_NOTIF)]);
    Ok(program)
}

/// Refuses the call if every condition holds, and otherwise falls through with the call's number
/// loaded again. It is built backwards, so that each jump knows its distance to the end.
fn body(rule: &Rule) -> Vec<sock_filter> {
    use Condition::{AnyBit, Equals, NoneOf};
    let mut reversed = vec![ret(libc::SECCOMP_RET_ERRNO | rule.errno)];
    for &condition in &rule.conditions {
        match condition {
            AnyBit(_, bits) => reversed.push(jump(BPF_JSET, bits, 0, reversed.len())),
            Equals(_, value) => reversed.push(jump(BPF_JEQ, value, 0, reversed.len())),
            NoneOf(_, values) => {
                for &value in values {
                    reversed.push(jump(BPF_JEQ, value, reversed.len(), 0));
                }
            }
        }
        let (AnyBit(argument, _) | Equals(argument, _) | NoneOf(argument, _)) = condition;
        reversed.push(load(ARGUMENTS + 8 * u32::from(argument)));
    }
    let reload = (!rule.conditions.is_empty()).then(|| load(NUMBER));
    reversed.into_iter().rev().chain(reload).collect()
}

/// A call's number, unless this architecture lacks the call.
fn number(call: &str) -> Option<u32> {
    Some(call.parse::<Sysno>().ok()?.id().cast_unsigned())
}

fn load(offset: u32) -> sock_filter {
    sock_filter { code: (BPF_LD | BPF_W | BPF_ABS) as u16, jt: 0, jf: 0, k: offset }
}

fn jump(test: u32, k: u32, if_true: usize, if_false: usize) -> sock_filter {
    sock_filter { code: (BPF_JMP | test) as u16, jt: if_true as u8, jf: if_false as u8, k }
}

fn ret(action: u32) -> sock_filter {
    sock_filter { code: BPF_RET as u16, jt: 0, jf: 0, k: action }
}

#[cfg(all(test, target_arch = "x86_64"))]
#[test]
fn every_rule_has_a_number() {
    use crate::filter::{SUPERVISED, rules, rules_under_supervisor};
    let refused = rules(true).into_iter().chain(rules_under_supervisor()).map(|rule| rule.call);
    let name = |number| Some(Sysno::new(number as usize)?.name());
    for call in refused.chain(SUPERVISED.iter().copied()) {
        assert_eq!(number(call).filter(|number| *number <= LAST_KNOWN).and_then(name), Some(call));
    }
}

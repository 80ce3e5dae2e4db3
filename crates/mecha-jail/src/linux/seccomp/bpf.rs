//! Assembling rules into a classic BPF program.
//!
//! The rules need a ceiling on call numbers and an error number each, which `seccompiler` cannot
//! express in one filter, and every further filter is paid for at each launch.

use libc::{BPF_ABS, BPF_JEQ, BPF_JGT, BPF_JMP, BPF_JSET, BPF_LD, BPF_RET, BPF_W, sock_filter};

use super::numbers;
use crate::filter::{Condition, Rule};

// Offsets into `struct seccomp_data`, on a little-endian machine.
const NUMBER: u32 = 0;
const ARCHITECTURE: u32 = 4;
const ARGUMENTS: u32 = 16;

/// A call in `supervised` goes to the listener, unless a rule refuses it.
pub(super) fn assemble(architecture: u32, rules: &[Rule], supervised: &[&str]) -> Vec<sock_filter> {
    let mut program = vec![
        load(ARCHITECTURE),
        jump(BPF_JEQ, architecture, 1, 0),
        answer(libc::SECCOMP_RET_KILL_PROCESS),
        load(NUMBER),
        jump(BPF_JGT, numbers::LAST_KNOWN, 0, 1),
        refuse(libc::ENOSYS.cast_unsigned()),
    ];
    for rule in rules {
        let Some(number) = numbers::of(rule.call) else { continue };
        let body = body(rule);
        program.push(jump(BPF_JEQ, number, 0, body.len()));
        program.extend(body);
    }
    let supervised: Vec<_> = supervised.iter().filter_map(|call| numbers::of(call)).collect();
    let distances = (1..=supervised.len()).rev();
    program
        .extend(supervised.iter().zip(distances).map(|(call, far)| jump(BPF_JEQ, *call, far, 0)));
    program.extend([libc::SECCOMP_RET_ALLOW, libc::SECCOMP_RET_USER_NOTIF].map(answer));
    program
}

/// Refuses the call if every test holds, and otherwise falls through with its number loaded again.
///
/// It is built from its end, so that each jump knows how far that is.
fn body(rule: &Rule) -> Vec<sock_filter> {
    let mut reversed = vec![refuse(rule.errno)];
    for test in &rule.conditions {
        let (Condition::AnyBit(argument, _)
        | Condition::Equals(argument, _)
        | Condition::NoneOf(argument, _)) = *test;
        match *test {
            Condition::AnyBit(_, bits) => reversed.push(jump(BPF_JSET, bits, 0, reversed.len())),
            Condition::Equals(_, value) => reversed.push(jump(BPF_JEQ, value, 0, reversed.len())),
            Condition::NoneOf(_, values) => {
                values
                    .iter()
                    .for_each(|value| reversed.push(jump(BPF_JEQ, *value, reversed.len(), 0)));
            }
        }
        reversed.push(load(ARGUMENTS + 8 * u32::from(argument)));
    }
    reversed.into_iter().rev().chain((!rule.conditions.is_empty()).then(|| load(NUMBER))).collect()
}

fn load(offset: u32) -> sock_filter {
    sock_filter { code: (BPF_LD | BPF_W | BPF_ABS) as u16, jt: 0, jf: 0, k: offset }
}

fn jump(test: u32, k: u32, if_true: usize, if_false: usize) -> sock_filter {
    sock_filter { code: (BPF_JMP | test) as u16, jt: if_true as u8, jf: if_false as u8, k }
}

fn refuse(errno: u32) -> sock_filter {
    answer(libc::SECCOMP_RET_ERRNO | errno)
}

fn answer(k: u32) -> sock_filter {
    sock_filter { code: BPF_RET as u16, jt: 0, jf: 0, k }
}

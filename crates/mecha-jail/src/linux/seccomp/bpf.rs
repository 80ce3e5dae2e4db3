//! Assembling rules into a classic BPF program.
//!
//! The rules need a ceiling on call numbers and an error number each, which `seccompiler` cannot
//! express in one filter, and every further filter is paid for at each launch.

use libc::{
    BPF_ABS, BPF_JEQ, BPF_JGT, BPF_JMP, BPF_JSET, BPF_LD, BPF_RET, BPF_W, c_int, sock_filter,
};

use super::rules::{Rule, Test};

// Offsets into `struct seccomp_data`, on a little-endian machine.
const NUMBER: u32 = 0;
const ARCHITECTURE: u32 = 4;
const ARGUMENTS: u32 = 16;

pub(super) fn assemble(architecture: u32, last_known: u32, rules: &[Rule]) -> Vec<sock_filter> {
    let mut program = vec![
        load(ARCHITECTURE),
        jump(BPF_JEQ, architecture, 1, 0),
        answer(libc::SECCOMP_RET_KILL_PROCESS),
        load(NUMBER),
        jump(BPF_JGT, last_known, 0, 1),
        refuse(libc::ENOSYS),
    ];
    for rule in rules {
        let body = body(rule);
        program.push(jump(BPF_JEQ, rule.call as u32, 0, body.len()));
        program.extend(body);
    }
    program.push(answer(libc::SECCOMP_RET_ALLOW));
    program
}

/// Refuses the call if every test holds, and otherwise falls through with its number loaded again.
fn body(rule: &Rule) -> Vec<sock_filter> {
    let mut body = Vec::new();
    for (index, test) in rule.tests.iter().enumerate() {
        let past_refusal = 2 * (rule.tests.len() - index) - 1;
        let (argument, check) = match *test {
            Test::AnyBit(argument, bits) => {
                (argument, jump(BPF_JSET, bits.cast_unsigned(), 0, past_refusal))
            }
            Test::Equals(argument, value) => {
                (argument, jump(BPF_JEQ, value.cast_unsigned(), 0, past_refusal))
            }
            Test::Differs(argument, value) => {
                (argument, jump(BPF_JEQ, value.cast_unsigned(), past_refusal, 0))
            }
        };
        body.extend([load(ARGUMENTS + 8 * u32::from(argument)), check]);
    }
    body.push(refuse(rule.errno));
    body.extend((!rule.tests.is_empty()).then(|| load(NUMBER)));
    body
}

fn load(offset: u32) -> sock_filter {
    sock_filter { code: (BPF_LD | BPF_W | BPF_ABS) as u16, jt: 0, jf: 0, k: offset }
}

fn jump(test: u32, k: u32, if_true: usize, if_false: usize) -> sock_filter {
    sock_filter { code: (BPF_JMP | test) as u16, jt: if_true as u8, jf: if_false as u8, k }
}

fn refuse(errno: c_int) -> sock_filter {
    answer(libc::SECCOMP_RET_ERRNO | errno.cast_unsigned())
}

fn answer(k: u32) -> sock_filter {
    sock_filter { code: BPF_RET as u16, jt: 0, jf: 0, k }
}

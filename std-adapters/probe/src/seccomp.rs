//! Whether a seccomp filter lets the sampler work, and how many filters a process is under.

use core::{ffi::c_long, ops::ControlFlow};

use libc::sock_filter;

use crate::{
    maps,
    sys::{ESSENTIAL_CALLS, OPTIONAL_CALLS},
};

const MAX_INSTRUCTIONS: usize = libc::BPF_MAXINSNS as usize;
const AUDIT_ARCH: u32 = if cfg!(target_arch = "x86_64") { 0xc000_003e } else { 0xc000_00b7 };

/// What the accumulator holds. Any other value, such as an argument, may be anything.
#[derive(Clone, Copy)]
enum Value {
    Number,
    Architecture,
    Unknown,
}

/// Whether the filter allows each call that the sampler cannot do without, and at worst fails the
/// others, whatever their arguments.
pub fn lets_sampler_work(filter: &[sock_filter]) -> bool {
    let allows = |action| matches!(action, libc::SECCOMP_RET_ALLOW | libc::SECCOMP_RET_LOG);
    let is_harmless = |action| allows(action) || action == libc::SECCOMP_RET_ERRNO;
    ESSENTIAL_CALLS.iter().all(|call| every_outcome(filter, *call, allows))
        && OPTIONAL_CALLS.iter().all(|call| every_outcome(filter, *call, is_harmless))
}

/// Follows every path that a call can take. Jumps only go forwards, so one pass does it.
fn every_outcome(filter: &[sock_filter], call: c_long, holds: impl Fn(u32) -> bool) -> bool {
    use libc::{BPF_ABS, BPF_ALU, BPF_JA, BPF_JEQ, BPF_JGE, BPF_JGT, BPF_JMP, BPF_JSET, BPF_LD};
    use libc::{BPF_MISC, BPF_RET};

    // For each instruction, a bit for each `Value` with which it is reached.
    let mut reached = [[0u64; MAX_INSTRUCTIONS / 64]; 3];
    reached[Value::Unknown as usize][0] = 1;
    for (at, &sock_filter { code, jt, jf, k }) in filter.iter().enumerate().take(MAX_INSTRUCTIONS) {
        let known = [Some(call as u32), Some(AUDIT_ARCH), None];
        for value in [Value::Number, Value::Architecture, Value::Unknown] {
            if reached[value as usize][at / 64] >> (at % 64) & 1 == 0 {
                continue;
            }
            let mut go = |skip: u32, value: Value| {
                let next = at + 1 + skip as usize;
                if let Some(word) = reached[value as usize].get_mut(next / 64) {
                    *word |= 1 << (next % 64);
                }
            };
            let code = u32::from(code);
            match code & 7 {
                BPF_RET if code == BPF_RET && holds(k & libc::SECCOMP_RET_ACTION_FULL) => {}
                BPF_RET => return false,
                BPF_LD if code == BPF_ABS && k == 0 => go(0, Value::Number),
                BPF_LD if code == BPF_ABS && k == 4 => go(0, Value::Architecture),
                BPF_LD | BPF_ALU | BPF_MISC => go(0, Value::Unknown),
                BPF_JMP if code == BPF_JMP | BPF_JA => go(k, value),
                BPF_JMP => {
                    let is_taken = known[value as usize].and_then(|it| match code & !7 {
                        BPF_JEQ => Some(it == k),
                        BPF_JGT => Some(it > k),
                        BPF_JGE => Some(it >= k),
                        BPF_JSET => Some(it & k != 0),
                        _ => None,
                    });
                    for (skip, never) in [(jt, false), (jf, true)] {
                        if is_taken != Some(never) {
                            go(skip.into(), value);
                        }
                    }
                }
                _ => go(0, value),
            }
        }
    }
    true
}

/// How many filters the calling thread is under. Before Linux 5.9, any number counts as one.
///
/// It makes only the calls that the loader has made before it.
pub fn filter_count() -> u32 {
    let mut count = 0;
    let _ = maps::visit_lines(c"/proc/thread-self/status", &mut [0; 2048], |line| {
        let number = |name| str::from_utf8(line.strip_prefix(name)?).ok()?.trim().parse().ok();
        let mode = number(&b"Seccomp:"[..]).map(|mode: u32| mode.min(1));
        count = mode.or_else(|| number(b"Seccomp_filters:")).unwrap_or(count);
        ControlFlow::Continue(())
    });
    count
}

#[cfg(test)]
mod tests {
    use libc::{SECCOMP_RET_ALLOW as ALLOW, SECCOMP_RET_ERRNO, SECCOMP_RET_KILL_PROCESS as KILL};

    use super::*;

    const FAIL: u32 = SECCOMP_RET_ERRNO | libc::EPERM as u32;

    /// As libseccomp writes it: `matched` for `call` if its first argument is 7.
    fn filter(call: c_long, matched: u32, otherwise: u32) -> Vec<sock_filter> {
        let load = |k| sock_filter { code: 0x20, jt: 0, jf: 0, k };
        let skip_unless = |k, jf| sock_filter { code: 0x15, jt: 0, jf, k };
        let give = |k| sock_filter { code: 6, jt: 0, jf: 0, k };
        let other_abi = sock_filter { code: 0x35, jt: 5, jf: 0, k: 0x4000_0000 };
        let head = [load(4), skip_unless(AUDIT_ARCH, 7), load(0), other_abi];
        let test = [skip_unless(call as u32, 3), load(16), skip_unless(7, 1)];
        [&head[..], &test, &[give(matched), give(otherwise), give(KILL)]].concat()
    }

    #[test]
    fn a_filter_is_judged_by_the_worst_that_it_can_do_to_our_calls() {
        for (call, matched, otherwise, works) in [
            (libc::SYS_ptrace, KILL, ALLOW, true),
            (libc::SYS_perf_event_open, FAIL, ALLOW, true),
            (libc::SYS_perf_event_open, KILL, ALLOW, false),
            (libc::SYS_prctl, libc::SECCOMP_RET_TRAP, ALLOW, false),
            (libc::SYS_rt_sigreturn, FAIL, ALLOW, false),
            (libc::SYS_write, ALLOW, KILL, false),
            (libc::SYS_write, ALLOW, FAIL, false),
        ] {
            assert_eq!(lets_sampler_work(&filter(call, matched, otherwise)), works, "{call}");
        }
    }
}

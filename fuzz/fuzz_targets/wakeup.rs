//! Calls on a wake-up, with duties to wake left open, against a plain count.
#![no_main]

use std::mem;

use arbitrary::Arbitrary;
use libfuzzer_sys::fuzz_target;
use sigring_core::ring::wakeup::Wakeup;
use sigring_fuzz::{Number, take_one};

#[derive(Arbitrary, Debug)]
enum Step {
    Notify(Number),
    NotifyNow,
    Sent(u8),
    Sleep { amount: Number, waiting: Number },
    WakeUp,
    DieAsleep,
}

fn clamped(amount: Number) -> i64 {
    amount.get().min(i32::MAX as u64) as i64
}

fuzz_target!(|steps: Vec<Step>| {
    let wakeup = Wakeup::new();
    let (mut sleep, mut duties) = (None, Vec::new());
    // The sleep that no system call has ended yet, by the step that began it.
    let (mut unwoken, mut missing, mut is_due) = (None, 0, false);
    for (number, step) in steps.into_iter().enumerate() {
        match step {
            Step::Notify(amount) => {
                missing -= clamped(amount).max(1);
                is_due |= unwoken.is_some() && missing <= 0;
                let duty = wakeup.notify(amount.get() as usize);
                assert_eq!(duty.is_some(), is_due && unwoken.is_some());
                duties.extend(duty.zip(unwoken));
            }
            Step::NotifyNow => {
                is_due = true;
                let duty = wakeup.notify_now();
                assert_eq!(duty.is_some(), unwoken.is_some());
                duties.extend(duty.zip(unwoken));
            }
            Step::Sent(choice) => {
                let Some((duty, of_sleep)) = take_one(&mut duties, choice) else { continue };
                duty.sent();
                unwoken.take_if(|sleep| *sleep == of_sleep);
            }
            Step::Sleep { amount, waiting } if sleep.is_none() => {
                missing = clamped(amount).max(1) - clamped(waiting);
                unwoken = (!mem::take(&mut is_due) && missing > 0).then_some(number);
                sleep = wakeup.prepare_sleep(amount.get() as usize, || waiting.get() as usize);
                assert_eq!(sleep.is_some(), unwoken.is_some());
            }
            Step::WakeUp if sleep.is_some() => (sleep, unwoken, is_due) = (None, None, false),
            Step::DieAsleep => mem::forget(sleep.take()),
            Step::Sleep { .. } | Step::WakeUp => {}
        }
        assert!(sleep.as_ref().is_none_or(|sleep| sleep.is_over() == is_due));
    }
});

use core::hint::black_box;

use sigring_core::ring::wakeup::{Sleep, Wake, Wakeup};

pub fn link() {
    link! {
        | | Wakeup::new();
        |wakeup: &Wakeup, amount: usize| (wakeup.word(), wakeup.notify(amount), wakeup.notify_now());
        |wakeup: &Wakeup, amount: usize| wakeup.prepare_sleep(amount, || black_box(0));
        |wake: Wake| wake.sent();
        |sleep: &Sleep| (sleep.value(), sleep.is_over());
    }
}

//! CPU time as the kernel accounts it.

use std::{iter::Sum, ops::Add, time::Duration};

use sigring_probe::clock::kernel::KernelThread;

#[derive(Clone, Copy, Default)]
pub struct CpuTime {
    pub user: Duration,
    pub system: Duration,
}

impl CpuTime {
    pub fn from_usage(usage: &libc::rusage) -> Self {
        let time =
            |time: libc::timeval| Duration::new(time.tv_sec as u64, time.tv_usec as u32 * 1000);
        Self { user: time(usage.ru_utime), system: time(usage.ru_stime) }
    }

    pub fn of_this_process() -> Self {
        // SAFETY: `rusage` is plain data, and the call only fills it.
        Self::from_usage(&unsafe {
            let mut usage = std::mem::zeroed();
            libc::getrusage(libc::RUSAGE_SELF, &raw mut usage);
            usage
        })
    }

    /// That of one of this process's threads.
    pub fn of_thread(tid: u32) -> Self {
        let [user, system] = KernelThread(tid).user_and_system_times().map(Duration::from_nanos);
        Self { user, system }
    }

    pub fn total(self) -> Duration {
        self.user + self.system
    }

    /// The kernel's split into user and system time can shift, so what one lacks comes off the other.
    pub fn since(self, earlier: Self) -> Self {
        let total = self.total().saturating_sub(earlier.total());
        let user = self.user.saturating_sub(earlier.user).min(total);
        Self { user, system: total - user }
    }
}

impl Add for CpuTime {
    type Output = Self;

    fn add(self, other: Self) -> Self {
        Self { user: self.user + other.user, system: self.system + other.system }
    }
}

impl Sum for CpuTime {
    fn sum<I: Iterator<Item = Self>>(times: I) -> Self {
        times.fold(Self::default(), Add::add)
    }
}

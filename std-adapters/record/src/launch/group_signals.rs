//! Tells a signal for the recorder alone from one for its whole process group, which the program
//! has had already. A signal does not say which it is, so an idle process in the group shows it.

use std::{
    ffi::c_int,
    fs, mem,
    os::unix::process::CommandExt,
    process::{Child, Command, Stdio},
    ptr,
};

/// It blocks every signal, and ends with its standard input.
pub struct GroupSignalDetector(Child);

impl GroupSignalDetector {
    pub fn start() -> Option<Self> {
        // Not a fork of ours, which `pkill sigring` would signal too.
        let mut command = Command::new("/bin/cat");
        command.env_clear().stdin(Stdio::piped()).stdout(Stdio::null()).stderr(Stdio::null());
        // SAFETY: the hook fills a set and blocks it, which is safe after a fork.
        unsafe {
            command.pre_exec(|| {
                let mut all = mem::zeroed();
                libc::sigfillset(&raw mut all);
                libc::sigprocmask(libc::SIG_SETMASK, &all, ptr::null_mut());
                Ok(())
            })
        };
        command.spawn().ok().map(Self)
    }

    pub fn was_sent(&self, signal: c_int) -> bool {
        let status = fs::read_to_string(format!("/proc/{}/status", self.0.id()));
        let pending = status.ok().and_then(|status| {
            let mask = status.lines().find_map(|line| line.strip_prefix("ShdPnd:"))?;
            u64::from_str_radix(mask.trim(), 16).ok()
        });
        pending.is_some_and(|pending| pending & 1 << (signal - 1) != 0)
    }
}

impl Drop for GroupSignalDetector {
    fn drop(&mut self) {
        // Either fails only if it has ended already.
        let _ = self.0.kill();
        let _ = self.0.wait();
    }
}

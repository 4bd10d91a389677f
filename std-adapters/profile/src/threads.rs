//! Time by process and by thread.

use std::{cmp::Reverse, time::Duration};

use hashbrown::HashMap;

use super::{Profile, Thread};

/// The CPU time of a thread, or of a process.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct TaskTime<'a> {
    /// The name under which it spent the most time, or empty.
    pub name: &'a str,
    /// Its process's id, if the profile has it.
    pub pid: Option<u32>,
    /// A thread's id, if the profile has it. Those without ids are told apart by name.
    pub tid: Option<u32>,
    /// CPU time.
    pub time: Duration,
}

impl Profile {
    /// Every thread that was sampled, busiest first.
    pub fn threads(&self) -> Vec<TaskTime<'_>> {
        self.tasks(|thread| (&thread.name, thread.pid, thread.tid, thread.tid != 0))
    }

    /// Every process that was sampled, busiest first.
    pub fn processes(&self) -> Vec<TaskTime<'_>> {
        self.tasks(|thread| (&thread.process, thread.pid, 0, thread.pid != 0))
    }

    /// `task` gives the name, pid and tid, and whether the ids alone identify it.
    fn tasks(&self, task: fn(&Thread) -> (&str, u32, u32, bool)) -> Vec<TaskTime<'_>> {
        let mut by_thread = vec![Duration::ZERO; self.threads.len()];
        for total in &self.totals {
            by_thread[total.thread as usize] += total.time();
        }
        let mut by_name = HashMap::<_, Duration>::new();
        for (thread, time) in self.threads.iter().zip(by_thread).filter(|(_, time)| !time.is_zero())
        {
            *by_name.entry(task(thread)).or_default() += time;
        }
        let mut by_name = Vec::from_iter(by_name);
        by_name.sort_by_key(|(task, time)| (Reverse(*time), *task));

        let mut tasks = HashMap::new();
        for ((name, pid, tid, has_id), time) in by_name {
            let known = |id| (id != 0).then_some(id);
            let new = TaskTime { name, pid: known(pid), tid: known(tid), time: Duration::ZERO };
            tasks.entry((pid, tid, (!has_id).then_some(name))).or_insert(new).time += time;
        }
        let mut tasks: Vec<_> = tasks.into_values().collect();
        tasks.sort_by_key(|task| (Reverse(task.time), task.pid, task.tid, task.name));
        tasks
    }
}

//! Totals by process and by thread.

use std::{cmp::Reverse, time::Duration};

use hashbrown::HashMap;

use crate::{
    Profile,
    model::{Thread, add_to},
};

/// A thread's or a process's part of the selected value.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct TaskTime<'a> {
    /// The name under which most of its samples were taken, or empty.
    pub name: &'a str,
    /// Its process's id, if the profile has it.
    pub pid: Option<u32>,
    /// A thread's id, if the profile has it. Those without ids are told apart by name.
    pub tid: Option<u32>,
    /// The selected value.
    pub value: u64,
    /// That value as a duration, or zero if it is no time.
    pub time: Duration,
}

/// A thread or a process under one of its names. An id of zero is unknown.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
struct Task<'a> {
    name: &'a str,
    pid: u32,
    tid: u32,
    /// Whether the ids alone identify it.
    has_id: bool,
}

impl Profile {
    /// Every thread that was sampled, busiest first.
    pub fn threads(&self) -> Vec<TaskTime<'_>> {
        self.tasks(|it| Task { name: &it.name, pid: it.pid, tid: it.tid, has_id: it.tid != 0 })
    }

    /// Every process that was sampled, busiest first.
    pub fn processes(&self) -> Vec<TaskTime<'_>> {
        self.tasks(|it| Task { name: &it.process, pid: it.pid, tid: 0, has_id: it.pid != 0 })
    }

    fn tasks(&self, task: fn(&Thread) -> Task<'_>) -> Vec<TaskTime<'_>> {
        let mut by_name = HashMap::new();
        for (thread, value) in self.thread_totals() {
            add_to(by_name.entry(task(thread)).or_default(), value);
        }
        let mut by_name = Vec::from_iter(by_name);
        by_name.sort_by_key(|(task, value)| (Reverse(*value), *task));

        let mut tasks = HashMap::new();
        for (Task { name, pid, tid, has_id }, value) in by_name {
            let known = |id| (id != 0).then_some(id);
            let new =
                TaskTime { name, pid: known(pid), tid: known(tid), value: 0, time: Duration::ZERO };
            let task = tasks.entry((pid, tid, (!has_id).then_some(name))).or_insert(new);
            add_to(&mut task.value, value);
            task.time = self.value_type().time(task.value);
        }
        let mut tasks: Vec<_> = tasks.into_values().collect();
        tasks.sort_by_key(|task| (Reverse(task.value), task.pid, task.tid, task.name));
        tasks
    }
}

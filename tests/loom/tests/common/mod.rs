//! What the models share.

use std::rc::Rc;

use loom::thread::{self, JoinHandle};

/// Runs `job` on another of loom's threads, which all live on one real thread. Loom's own `Arc`
/// would add orderings that hide missing ones, and many executions.
pub fn spawn<T: 'static, R: 'static>(
    shared: &Rc<T>,
    job: impl FnOnce(&T) -> R + 'static,
) -> JoinHandle<R> {
    let shared = Rc::clone(shared);
    thread::spawn(move || job(&shared))
}

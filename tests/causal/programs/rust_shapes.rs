//! Shapes on `std::sync`.

mod shapes;

use std::{
    sync::{Mutex, mpsc},
    thread,
};

use shapes::{end_round, key, spare};

fn queue() {
    let (sender, receiver) = mpsc::sync_channel(4);
    thread::spawn(move || while sender.send(spare(600)).is_ok() {});
    for () in receiver {
        key(1000);
        end_round();
    }
}

fn mutex() {
    static LOCK: Mutex<()> = Mutex::new(());
    let work = || loop {
        spare(300);
        let _held = LOCK.lock();
        key(700);
        end_round();
    };
    thread::spawn(work);
    work()
}

/// Each round is one long task and three short ones, for two workers.
fn pool() {
    let (submit, tasks) = mpsc::channel::<fn()>();
    let (finish, finished) = mpsc::channel();
    let tasks = &*Box::leak(Box::new(Mutex::new(tasks)));
    for finish in [finish.clone(), finish] {
        thread::spawn(move || loop {
            let task = tasks.lock().unwrap().recv().unwrap();
            finish.send(task()).unwrap();
        });
    }
    loop {
        let round: [fn(); 4] = [|| key(2000), || spare(400), || spare(400), || spare(400)];
        round.into_iter().for_each(|task| submit.send(task).unwrap());
        finished.iter().take(round.len()).for_each(drop);
        end_round();
    }
}

fn main() {
    match &*shapes::begin() {
        "queue" => queue(),
        "mutex" => mutex(),
        _ => pool(),
    }
}

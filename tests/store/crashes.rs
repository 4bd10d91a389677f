//! Writers that are killed or run out of room. Each is this test binary, started again.

use std::{
    env, fs,
    io::{BufRead, BufReader},
    os::unix::process::ExitStatusExt,
    path::Path,
    process::{Command, Stdio},
    thread,
    time::Duration,
};

use proptest::{
    prelude::Rng,
    test_runner::{RngAlgorithm, TestRng},
};

use super::*;

const CHILD_STORE: &str = "SIGRING_TEST_CHILD_STORE";

/// Runs the calling test in a child, where [`CHILD_STORE`] is `path`.
fn child(path: &Path) -> Command {
    let mut command = Command::new(env::current_exe().unwrap());
    command.args(["--exact", "--nocapture", thread::current().name().unwrap()]);
    command.env(CHILD_STORE, path).stdout(Stdio::piped());
    command
}

fn assert_holds_samples(store: &Store) -> u64 {
    assert!(!store.condition().is_damaged(), "{store:?}");
    let found = records(store).into_iter().zip(0..);
    found.map(|((_, record), id)| assert_is_sample(store, record, id)).count() as u64
}

fn write_until_killed(path: &Path) {
    println!("\nflushed 0");
    let store = Store::open(path).unwrap();
    // Bounded, so that an orphan does not fill the disk. Long notes make writes long enough to tear.
    let note = "n".repeat(100_000);
    for id in (store.condition().records..).take(20_000) {
        append_sample(&store, id).unwrap();
        if id % 50 == 0 {
            store.add_note(&note).unwrap();
        }
        if id % 7 == 0 {
            store.flush().unwrap();
            println!("flushed {}", id + 1);
        }
    }
    thread::sleep(Duration::from_secs(60));
}

#[test]
fn what_was_flushed_survives_200_kills() {
    if let Some(path) = env::var_os(CHILD_STORE) {
        return write_until_killed(path.as_ref());
    }
    let mut rng = TestRng::deterministic_rng(RngAlgorithm::ChaCha);
    let mut acknowledged_in_all = 0;
    for _ in 0..100 {
        let (path, _folder) = scratch();
        Store::create(&path).unwrap();
        let mut survivors = 0;
        // The second writer has to recover from the first.
        for _ in 0..2 {
            let mut writer = child(&path).spawn().unwrap();
            let lines = BufReader::new(writer.stdout.take().unwrap()).lines().map(Result::unwrap);
            let mut flushes = lines.filter_map(|line| line.strip_prefix("flushed ")?.parse().ok());
            let seen: u64 = flushes.nth(rng.next_u32() as usize % 4).unwrap();
            thread::sleep(Duration::from_micros(rng.next_u64() % 2000));
            writer.kill().unwrap();
            assert_eq!(writer.wait().unwrap().signal(), Some(libc::SIGKILL));

            let acknowledged = flushes.fold(seen, u64::max);
            let found = assert_holds_samples(&Store::open_read_only(&path).unwrap());
            assert!(found >= acknowledged.max(survivors), "{found} of {acknowledged}");
            survivors = found;
            acknowledged_in_all += acknowledged;
        }
    }
    assert!(acknowledged_in_all > 200);
}

/// A limit on file size fails a write part of the way through, as a full disk does.
fn limit_file_size(bytes: Option<libc::rlim_t>) {
    let mut limit = libc::rlimit { rlim_cur: 0, rlim_max: 0 };
    // SAFETY: both calls get a valid `rlimit`, and ignoring a signal runs no code.
    unsafe {
        libc::signal(libc::SIGXFSZ, libc::SIG_IGN);
        assert_eq!(libc::getrlimit(libc::RLIMIT_FSIZE, &mut limit), 0);
        limit.rlim_cur = bytes.unwrap_or(limit.rlim_max);
        assert_eq!(libc::setrlimit(libc::RLIMIT_FSIZE, &limit), 0);
    }
}

fn write_until_full(path: &Path) {
    let store = Store::create(path).unwrap();
    limit_file_size(Some(400_001));
    let accepted = (0..100_000).take_while(|&id| append_sample(&store, id).is_ok()).count() as u64;
    assert!(matches!(append_sample(&store, accepted), Err(Error::DiskFull(_))));
    assert!(matches!(store.flush(), Err(Error::DiskFull(_))));
    assert_eq!(fs::metadata(path).unwrap().len(), 400_001);
    assert_eq!(assert_holds_samples(&store), accepted);

    let on_disk = Store::open_read_only(path).unwrap();
    assert!(on_disk.condition().torn_tail.as_ref().is_some_and(|torn| torn.start > 399_800));
    assert!(assert_holds_samples(&on_disk) < accepted);

    limit_file_size(None);
    (accepted..20_000).for_each(|id| _ = append_sample(&store, id).unwrap());
}

#[test]
fn a_full_disk_is_an_error_that_loses_nothing() {
    if let Some(path) = env::var_os(CHILD_STORE) {
        return write_until_full(path.as_ref());
    }
    let (path, _folder) = scratch();
    let output = child(&path).output().unwrap();
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
    assert_eq!(assert_holds_samples(&Store::open(&path).unwrap()), 20_000);
}

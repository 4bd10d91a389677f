//! Appending, reading and refusing.

use std::{fs, io::ErrorKind, process::Command, sync::mpsc, thread};

use sigring::store::{KernelId, MAX_NAME_BYTES, MAX_TEXT_BYTES, MAX_VALUES};

use super::*;

#[test]
fn values_come_back_bit_for_bit_before_and_after_reopening() {
    let (path, _folder) = scratch();
    let store = Store::create(&path).unwrap();
    let (counter, kernel) = (store.counter("SQ_WAVES").unwrap(), store.kernel("κ\n").unwrap());
    let bits = [0, 1 << 63, 1, f64::INFINITY.to_bits(), 0x7ff4_0000_dead_beef, u64::MAX];
    let dispatch = Dispatch::new(u64::MAX, kernel).with(Detail::End, 0).with(Detail::Handle, 9);
    let position = store.append(&dispatch, &bits.map(|b| (counter, f64::from_bits(b)))).unwrap();
    store.add_note("a note").unwrap();

    let verify = |store: &Store| {
        let record = store.read(position).unwrap();
        assert_eq!(record.dispatch, dispatch);
        assert_eq!([Detail::Start, Detail::End].map(|d| record.dispatch.get(d)), [None, Some(0)]);
        assert!(record.values.iter().map(|value| value.1.to_bits()).eq(bits));
        assert_eq!(store.counter_name(counter).as_deref(), Some("SQ_WAVES"));
        assert_eq!(store.kernel("κ\n").unwrap(), kernel);
        assert_eq!(store.notes(), ["a note".into()]);
        assert_eq!(records(store).len(), 1);
    };
    verify(&store);
    assert_eq!(fs::metadata(&path).unwrap().len(), 64, "reading made the writer flush");
    store.sync().unwrap();
    verify(&store);
    drop(store);
    verify(&Store::open(&path).unwrap());
    verify(&Store::open_read_only(&path).unwrap());
}

#[test]
fn an_empty_record_writes_nothing_and_reads_back_empty() {
    let (path, _folder) = scratch();
    let store = Store::create(&path).unwrap();
    let position = store.append(&Dispatch::default(), &[]).unwrap();
    store.flush().unwrap();
    assert_eq!((position, fs::metadata(&path).unwrap().len()), (Position::EMPTY, 64));

    let mut reused = store.read(append_sample(&store, 4).unwrap()).unwrap();
    store.read_into(position, &mut reused).unwrap();
    assert_eq!(reused, Record::default());
}

#[test]
fn a_temporary_store_has_no_file() {
    let (_, folder) = scratch();
    let store = Store::temporary_in(&folder).unwrap();
    let position = append_sample(&store, 1).unwrap();
    store.sync().unwrap();
    assert_is_sample(&store, store.read(position).unwrap(), 1);
    assert_eq!(fs::read_dir(&folder).unwrap().count(), 0);
}

#[test]
fn threads_append_read_and_scan_at_once() {
    const EACH: u64 = 15_000;
    let store = &Store::temporary().unwrap();
    thread::scope(|scope| {
        for writer in 0..3 {
            let (sender, receiver) = mpsc::sync_channel(4000);
            scope.spawn(move || {
                for id in writer * EACH..(writer + 1) * EACH {
                    sender.send((append_sample(store, id).unwrap(), id)).unwrap();
                    if id % 5000 == 0 {
                        store.flush().unwrap();
                    }
                }
            });
            scope.spawn(move || {
                for (position, id) in receiver {
                    assert_is_sample(store, store.read(position).unwrap(), id);
                    if id % 5000 == 1 {
                        assert!(records(store).iter().any(|record| record.0 == position));
                    }
                }
            });
        }
    });
    let mut ids: Vec<_> = records(store).iter().map(|record| record.1.dispatch.id).collect();
    ids.sort_unstable();
    assert!(ids.into_iter().eq(0..3 * EACH));
}

#[test]
fn a_second_writer_is_refused_and_a_reader_is_not() {
    let (path, _folder) = scratch();
    let writer = Store::create(&path).unwrap();
    append_sample(&writer, 0).unwrap();
    writer.flush().unwrap();
    assert!(matches!(Store::open(&path), Err(Error::Locked)));
    assert!(
        matches!(Store::create(&path), Err(Error::Io(e)) if e.kind() == ErrorKind::AlreadyExists)
    );

    let reader = Store::open_read_only(&path).unwrap();
    assert_eq!(records(&reader), records(&writer));
    assert!(matches!(append_sample(&reader, 0), Err(Error::ReadOnly)));
    assert!(matches!(reader.counter("new"), Err(Error::ReadOnly)));
    drop(writer);
    assert_eq!(Store::open(&path).unwrap().condition().records, 1);
}

#[test]
fn a_foreign_file_and_a_newer_version_are_refused_untouched() {
    let (path, folder) = scratch();
    let mut newer = sample_file(2).0;
    newer[8] = 2;
    for open in [|path: &PathBuf| Store::open(path), |path: &PathBuf| Store::open_read_only(path)] {
        for foreign in [&b"x"[..], &[0; 200], b"Dispatch_Id,Kernel_Name\n"] {
            fs::write(&path, foreign).unwrap();
            assert!(matches!(open(&path), Err(Error::NotAStore)));
            assert_eq!(fs::read(&path).unwrap(), foreign);
        }
        assert!(matches!(open(&folder.path().into()), Err(Error::NotAStore)));
        fs::write(&path, &newer).unwrap();
        assert!(matches!(open(&path), Err(Error::NewerVersion(2))));
        assert_eq!(fs::read(&path).unwrap(), newer);
    }
}

#[test]
fn only_the_positions_of_records_can_be_read() {
    let store = Store::temporary().unwrap();
    let mut positions: Vec<_> = (0..5).map(|id| append_sample(&store, id).unwrap()).collect();
    store.flush().unwrap();
    positions.extend((5..10).map(|id| append_sample(&store, id).unwrap()));
    for position in (1..2000).chain([1 << 40, u64::MAX]).map(Position::from) {
        match store.read(position) {
            Ok(record) => assert_eq!(positions[record.dispatch.id as usize], position),
            Err(Error::NotARecord(at)) => assert!(at == position && !positions.contains(&at)),
            Err(error) => panic!("{position:?}: {error}"),
        }
    }
}

#[test]
fn limits_are_reached_and_not_passed() {
    let store = Store::temporary().unwrap();
    let (dispatch, values) = sample(&store, 0).unwrap();
    let unknown = Dispatch::new(0, KernelId(1));
    assert!(matches!(store.append(&unknown, &values), Err(Error::UnknownId)));
    assert!(matches!(store.append(&dispatch, &[(CounterId(1), 0.0)]), Err(Error::UnknownId)));

    let many = values.repeat(MAX_VALUES + 1);
    assert!(matches!(store.append(&dispatch, &many), Err(Error::TooManyValues)));
    let largest = store.append(&dispatch, &many[1..]).unwrap();

    let long = "n".repeat(MAX_NAME_BYTES + 1);
    assert!(matches!(store.kernel(&long), Err(Error::NameTooLong)));
    let notes = (0..).take_while(|_| store.add_note(&long[1..]).is_ok()).count();
    assert_eq!(notes, MAX_TEXT_BYTES / MAX_NAME_BYTES - 1);
    assert!(matches!(store.kernel(&long[1..]), Err(Error::TooManyNames)));

    assert_eq!(store.read(largest).unwrap().values.len(), MAX_VALUES);
    assert_eq!(records(&store).len(), 1);
}

#[test]
fn a_refused_file_is_not_left_locked_by_a_child_being_spawned() {
    let (path, _folder) = scratch();
    fs::write(&path, [b'x'; 100]).unwrap();
    thread::scope(|scope| {
        let spawn = |_| assert!(Command::new("true").status().unwrap().success());
        let spawning = scope.spawn(move || (0..100).for_each(spawn));
        while !spawning.is_finished() {
            assert!(matches!(Store::open(&path), Err(Error::NotAStore)));
        }
    });
}

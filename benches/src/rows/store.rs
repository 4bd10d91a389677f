//! Appending to the counter store and reading it at random, in nanoseconds per record.
//!
//! Every contender keeps the same details and values. A lap of appends goes to a new file, after
//! an untimed run that brings buffers to their working size. It ends with a flush or a commit, so
//! all of them would survive SIGKILL; none waits for the disk.

use std::{
    fs::File,
    hint::black_box,
    io::{BufWriter, Write},
};

use rusqlite::Connection;
use sigring::store::{CounterId, Detail, Dispatch, Position, Record, Store};
use tempfile::{TempDir, tempdir};

use crate::{Case, Lap, Row};

const SQLITE: &str = "SQLite";
const BARE: &str = "BufWriter with CRC-32";
const DETAILS: [Detail; 4] = [Detail::Start, Detail::End, Detail::Agent, Detail::Queue];
/// In a blob, the dispatch id, the kernel id and the details come before the values.
const VALUES_AT: usize = 12 + 8 * DETAILS.len();
const BYTES_PER_APPEND_LAP: usize = 8 << 20;
const RECORDS_TO_READ_FROM: u64 = 200_000;
const READS_PER_LAP: u64 = 10_000;

type Values = Vec<(CounterId, f64)>;

pub fn cases() -> Vec<Case> {
    let appends = [8, 64].map(|n| Case::new(format!("store/append {n} values"), move || append(n)));
    let reads = [8, 64].map(|n| Case::new(format!("store/read {n} values"), move || read(n)));
    appends.into_iter().chain(reads).collect()
}

fn append(width: usize) -> Row {
    let records = (BYTES_PER_APPEND_LAP / blob(width).len()) as u64;
    let warm_up = records * 5 / 4;
    Row::ours(move || {
        let (store, _folder) = new_store(width);
        let mut values = values(width);
        fill_store(&store, &mut values, warm_up, drop);
        let lap = Lap::checked(records, records, || fill_store(&store, &mut values, records, drop));
        assert_eq!(store.scan().map(Result::unwrap).count() as u64, warm_up + records);
        lap
    })
    .peer(SQLITE, move || {
        let (database, _folder) = new_database();
        let mut blob = blob(width);
        fill_database(&database, &mut blob, warm_up);
        Lap::checked(records, warm_up + records, || fill_database(&database, &mut blob, records))
    })
    .peer(BARE, move || {
        let folder = tempdir().unwrap();
        let file = File::create(folder.path().join("bare")).unwrap();
        let mut out = BufWriter::with_capacity(1 << 18, &file);
        let mut blob = blob(width);
        let bytes = (warm_up + records) * (blob.len() as u64 + 4);
        let mut fill = |records| {
            for id in 0..records {
                stamp(&mut blob, id);
                out.write_all(&crc32fast::hash(&blob).to_le_bytes()).unwrap();
                out.write_all(&blob).unwrap();
            }
            out.flush().unwrap();
            file.metadata().unwrap().len()
        };
        fill(warm_up);
        Lap::checked(records, bytes, || fill(records))
    })
    .goal(4.0, &[SQLITE])
    .goal(0.9, &[BARE])
}

fn read(width: usize) -> Row {
    let (store, store_folder) = new_store(width);
    let mut positions = Vec::new();
    fill_store(&store, &mut values(width), RECORDS_TO_READ_FROM, |at| positions.push(at));
    let (database, database_folder) = new_database();
    fill_database(&database, &mut blob(width), RECORDS_TO_READ_FROM);
    database.execute_batch("PRAGMA wal_checkpoint(TRUNCATE)").unwrap();

    // Each lap reads other records, so that neither side finds them in the CPU's caches.
    let picker = || {
        let mut rng = fastrand::Rng::with_seed(1);
        move || (0..READS_PER_LAP).map(|_| rng.u64(..RECORDS_TO_READ_FROM)).collect::<Vec<_>>()
    };
    let (mut our_ids, mut their_ids) = (picker(), picker());
    Row::ours(move || {
        let (ids, _kept) = (our_ids(), &store_folder);
        let wanted: Vec<_> = ids.iter().map(|&id| positions[id as usize]).collect();
        let mut record = Record::default();
        Lap::checked(READS_PER_LAP, ids.iter().sum(), || {
            let first_value = |&position| {
                store.read_into(position, &mut record).unwrap();
                black_box(&record).values[0].1 as u64
            };
            wanted.iter().map(first_value).sum()
        })
    })
    .peer(SQLITE, move || {
        let (ids, _kept) = (their_ids(), &database_folder);
        let transaction = database.unchecked_transaction().unwrap();
        let mut select = transaction.prepare("SELECT body FROM records WHERE id = ?1").unwrap();
        let mut values = Values::new();
        Lap::checked(READS_PER_LAP, ids.iter().sum(), || {
            let first_value = |&id| {
                let unpack = |row: &rusqlite::Row| {
                    let packed = row.get_ref(0)?.as_blob()?[VALUES_AT..].as_chunks::<12>().0;
                    values.clear();
                    values.extend(packed.iter().map(|&[a, b, c, d, value @ ..]| {
                        (CounterId(u32::from_le_bytes([a, b, c, d])), f64::from_le_bytes(value))
                    }));
                    Ok(black_box(&values)[0].1 as u64)
                };
                select.query_row([id as i64 + 1], unpack).unwrap()
            };
            ids.iter().map(first_value).sum()
        })
    })
    .goal(3.0, &[SQLITE])
}

fn values(width: usize) -> Values {
    (0..width as u32).map(|counter| (CounterId(counter), f64::from(counter) * 1.5)).collect()
}

/// The peers get their record ready-made, and only [`stamp`] it.
fn blob(width: usize) -> Vec<u8> {
    let mut blob = vec![1; VALUES_AT];
    for (counter, value) in values(width) {
        blob.extend(counter.0.to_le_bytes());
        blob.extend(value.to_le_bytes());
    }
    blob
}

/// A record's first value is its dispatch id, which lets a read be checked.
fn stamp(blob: &mut [u8], id: u64) {
    blob[..8].copy_from_slice(&id.to_le_bytes());
    blob[VALUES_AT + 4..][..8].copy_from_slice(&(id as f64).to_le_bytes());
}

fn new_store(width: usize) -> (Store, TempDir) {
    let folder = tempdir().unwrap();
    let store = Store::create(folder.path().join("store")).unwrap();
    for counter in 0..width {
        store.counter(&format!("COUNTER_{counter}")).unwrap();
    }
    (store, folder)
}

fn fill_store(
    store: &Store,
    values: &mut Values,
    records: u64,
    mut keep: impl FnMut(Position),
) -> u64 {
    let bare = Dispatch::new(0, store.kernel("kernel").unwrap());
    let mut dispatch = DETAILS.iter().fold(bare, |dispatch, &detail| dispatch.with(detail, 1));
    let mut appended = 0;
    for id in 0..records {
        (dispatch.id, values[0].1) = (id, id as f64);
        appended += store.append(&dispatch, values).map(&mut keep).map_or(0, |()| 1);
    }
    store.flush().unwrap();
    appended
}

fn new_database() -> (Connection, TempDir) {
    let folder = tempdir().unwrap();
    let database = Connection::open(folder.path().join("sqlite")).unwrap();
    database
        .execute_batch(
            "PRAGMA locking_mode = EXCLUSIVE; PRAGMA journal_mode = WAL; PRAGMA synchronous = OFF;
             PRAGMA mmap_size = 1073741824;
             CREATE TABLE records (id INTEGER PRIMARY KEY, body BLOB NOT NULL)",
        )
        .unwrap();
    (database, folder)
}

fn fill_database(database: &Connection, blob: &mut [u8], records: u64) -> u64 {
    let transaction = database.unchecked_transaction().unwrap();
    let mut insert = database.prepare("INSERT INTO records (body) VALUES (?1)").unwrap();
    for id in 0..records {
        stamp(blob, id);
        insert.execute([&*blob]).unwrap();
    }
    transaction.commit().unwrap();
    database.last_insert_rowid() as u64
}

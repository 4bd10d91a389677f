//! A store's file, damaged or forged. No record comes back changed, loss is reported, and the file
//! can still be appended to.
#![no_main]

use std::{fs, io, path::Path};

use arbitrary::Arbitrary;
use libfuzzer_sys::fuzz_target;
use sigring::{
    counters::{Filter, export, sources, summarize},
    store::{Detail, Dispatch, Error, Position, Record, Store},
};

#[derive(Arbitrary, Debug)]
enum Harm {
    Cut(u16),
    Flip {
        at: u16,
        bits: u8,
    },
    Zero {
        at: u16,
        len: u8,
    },
    Insert {
        at: u16,
        bytes: Vec<u8>,
    },
    /// Appends a frame with the right checksums, which chance alone would never do.
    Forge {
        kind: u8,
        body: Vec<u8>,
    },
}

impl Harm {
    fn apply(self, file: &mut Vec<u8>) {
        let place = |at: u16| usize::from(at) % (file.len() + 1);
        match self {
            Self::Cut(at) => file.truncate(place(at)),
            Self::Flip { at, bits } => {
                let at = place(at);
                file.get_mut(at).into_iter().for_each(|byte| *byte ^= bits);
            }
            Self::Zero { at, len } => {
                let at = place(at);
                file[at..].iter_mut().take(len.into()).for_each(|byte| *byte = 0);
            }
            Self::Insert { at, bytes } => drop(file.splice(place(at)..place(at), bytes)),
            Self::Forge { kind, body } => file.extend(frame(kind % 6, &body, file.len() as u64)),
        }
    }
}

/// As docs/store-format.md describes it.
fn frame(kind: u8, body: &[u8], offset: u64) -> Vec<u8> {
    const GOLDEN: u64 = 0x9e37_79b9_7f4a_7c15;
    let shape = body.len() as u64 | u64::from(kind) << 32;
    let seal = ((offset.wrapping_mul(GOLDEN) ^ shape).wrapping_mul(GOLDEN) >> 32) as u32;
    let mut checksum = crc32fast::Hasher::new_with_initial(seal);
    checksum.update(body);
    [&shape.to_le_bytes()[..], &seal.to_le_bytes(), &checksum.finalize().to_le_bytes(), body]
        .concat()
}

fn append(store: &Store, number: u8) -> Result<(Position, Record), Error> {
    let counter = store.counter(&format!("counter {}", number % 3))?;
    let dispatch = Dispatch::new(number.into(), store.kernel("kernel")?).with(Detail::GridSize, 64);
    let position =
        store.append(&dispatch, &vec![(counter, number.into()); 1 + usize::from(number % 4)])?;
    Ok((position, store.read(position).unwrap()))
}

fn readable(store: &Store) -> Vec<Position> {
    let positions: Vec<_> = store.scan().flatten().map(|(position, _)| position).collect();
    assert_eq!(positions.len() as u64, store.condition().records);
    positions
}

fn check(path: &Path, written: &[(Position, Record)], is_forged: bool) -> Result<(), Error> {
    let store = Store::open_read_only(path)?;
    let (before, condition) = (readable(&store), store.condition().clone());
    for (position, record) in written.iter().filter(|_| !is_forged) {
        match store.read(*position) {
            Ok(read) => assert_eq!(read, *record),
            // The file was never synced, so a cut between two frames leaves no trace.
            Err(_) if u64::from(*position) >= fs::metadata(path)?.len() => {}
            Err(_) => assert!(condition.is_damaged() || condition.torn_tail.is_some()),
        }
    }
    assert!(is_forged || before.iter().all(|found| written.iter().any(|(at, _)| at == found)));
    drop((sources(&store), summarize(&store, &Filter::default()), export(&store, io::sink())));
    drop(store);

    let store = Store::open(path).expect("a store that can be read can be opened to write");
    let (position, record) = append(&store, 7)?;
    store.flush().unwrap();
    drop(store);
    let store = Store::open_read_only(path).unwrap();
    assert_eq!(store.read(position).unwrap(), record);
    assert_eq!(readable(&store), [before, vec![position]].concat());
    Ok(())
}

fuzz_target!(|input: (Vec<u8>, Vec<Harm>)| {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("store");
    // An empty file is an empty store, and opening one does not wait for the disk.
    fs::write(&path, []).unwrap();
    let store = Store::open(&path).unwrap();
    let written: Vec<_> = input.0.iter().take(16).map(|&n| append(&store, n).unwrap()).collect();
    drop(store);

    let mut file = fs::read(&path).unwrap();
    let is_forged = input.1.iter().any(|harm| matches!(harm, Harm::Forge { .. }));
    let is_untouched = input.1.is_empty();
    input.1.into_iter().for_each(|harm| harm.apply(&mut file));
    fs::write(&path, file).unwrap();
    if let Err(error) = check(&path, &written, is_forged) {
        let is_foreign = matches!(error, Error::NotAStore | Error::NewerVersion(_));
        assert!(!is_untouched && (is_foreign || is_forged), "{error}");
    }
});

//! A profile from the core's stack table, with this process's own addresses.

use std::{fs, hint::black_box, time::Duration};

use prost::Message;
use sigring::{
    profile::{Format, ProfileBuilder},
    stack::StackTable,
};

use crate::{reading::unpacked, written};

#[inline(never)]
fn leaf() -> u32 {
    black_box(line!())
}

#[test]
fn a_stack_table_gets_names_lines_and_its_losses() {
    let table = StackTable::<64>::new();
    let (own, in_libc) = (leaf as fn() -> u32 as usize as u64, libc::qsort as *const () as u64);
    table.add_weighted(&[own, in_libc + 1, 16], 3).unwrap();
    assert!(table.add_weighted(&[own; 100], 2).is_none());

    let mut builder = ProfileBuilder::new();
    builder.add_table("worker", &table, Duration::from_millis(10));
    let profile = builder.finish();
    let stacks: Vec<_> =
        profile.stacks().map(|it| (it.thread, it.frames, it.time.as_millis())).collect();
    let (thread, frames, millis) = &stacks[0];
    assert_eq!((stacks.len(), *thread, *millis), (1, "worker", 30));
    assert_eq!(frames[..3], ["[unknown]", "qsort", "profile::own::leaf"]);
    assert!(profile.functions().iter().any(|it| it.name == "qsort" && it.module == "libc.so.6"));
    assert!(!profile.lines().is_empty() || !cfg!(debug_assertions));
    let coverage = profile.coverage();
    assert_eq!((coverage.samples, coverage.hz, coverage.lost), (3, 100, 2));
    assert_eq!(coverage.gaps(), ["a stack table was full, and refused a count of 2"]);
}

#[derive(Message)]
struct Pprof {
    #[prost(message, repeated, tag = "3")]
    mappings: Vec<Mapping>,
    #[prost(message, repeated, tag = "4")]
    locations: Vec<Location>,
    #[prost(string, repeated, tag = "6")]
    strings: Vec<String>,
}

#[derive(Message)]
struct Mapping {
    #[prost(uint64, tag = "1")]
    id: u64,
    #[prost(uint64, tag = "2")]
    start: u64,
    #[prost(uint64, tag = "3")]
    limit: u64,
    #[prost(uint64, tag = "4")]
    offset: u64,
    #[prost(uint64, tag = "5")]
    file: u64,
    #[prost(bool, tag = "7")]
    has_functions: bool,
}

#[derive(Message)]
struct Location {
    #[prost(uint64, tag = "2")]
    mapping: u64,
    #[prost(uint64, tag = "3")]
    address: u64,
}

#[test]
fn pprofs_mappings_lead_to_the_instructions_in_the_files_also_once_converted() {
    let addresses = [leaf as fn() -> u32 as usize as u64, libc::qsort as *const () as u64];
    let mut builder = ProfileBuilder::new();
    addresses.iter().for_each(|it| builder.add_addresses("t", [*it], 1, Duration::from_millis(1)));
    let saved = written(&builder.finish(), Format::Pprof);
    for bytes in [written(&crate::read(&saved), Format::Pprof), saved] {
        let Pprof { mappings, locations, strings } = Pprof::decode(&*unpacked(&bytes)).unwrap();
        assert!(mappings.len() == 2 && locations[0].address < mappings[1].start);
        // pprof may place the program by any sampled address.
        assert!(
            locations.iter().all(|it| (mappings[0].start..mappings[0].limit).contains(&it.address))
        );
        for (location, address) in locations.iter().zip(addresses) {
            let mapping = mappings.iter().find(|it| it.id == location.mapping).unwrap();
            assert!(
                mapping.has_functions && (mapping.start..mapping.limit).contains(&location.address)
            );
            let file = fs::read(&strings[mapping.file as usize]).unwrap();
            let offset = (location.address - mapping.start + mapping.offset) as usize;
            // SAFETY: code is readable, and no function is shorter than its alignment.
            assert_eq!(file[offset..][..8], unsafe { *(address as *const [u8; 8]) });
        }
    }
}

#[test]
fn a_module_with_unnamed_code_claims_no_functions_and_keeps_its_placeholders() {
    let mut builder = sigring::profile::builder::Builder::default();
    let module = builder.module("/bin/stripped", "ab12");
    let (thread, location) =
        (builder.thread("t", 0, 0, ""), builder.location(Some(module), 0x1234, []));
    let call = builder.stack([location]);
    builder.add(thread, call, 1, 1000);
    let coverage = sigring::profile::Coverage::new(sigring::profile::Clock::Unknown, 0);
    let bytes = written(&builder.finish(coverage), Format::Pprof);
    assert!(!Pprof::decode(&*unpacked(&bytes)).unwrap().mappings[0].has_functions);
    assert_eq!(crate::read(bytes).functions()[0].name, "stripped+0x1234");
}

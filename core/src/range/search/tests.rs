//! Every kernel that this CPU can run, at each size where the tree changes shape.

use core::{mem::MaybeUninit, ptr::NonNull};
use std::{vec, vec::Vec};

use super::*;
use crate::range::tree::{self, CHILDREN};

fn kernels() -> impl Iterator<Item = Kernel> {
    let all = [
        Kernel::Portable,
        #[cfg(target_arch = "x86_64")]
        Kernel::Avx2,
        #[cfg(target_arch = "x86_64")]
        Kernel::Avx512,
    ];
    all.into_iter().filter(|kernel| *kernel <= Kernel::detect())
}

#[test]
fn each_kernel_finds_what_a_binary_search_finds() {
    for len in [0, 1, 15, 16, 17, 32, 271, 272, 273, 289, 4623, 4624, 4625, 78_608, 78_609] {
        // Spread over the whole address space, to cross the sign bit.
        let step = u64::MAX / (len + 1);
        let ranges: Vec<_> =
            (0..len).map(|id| Range { start: id * step + 1, size: step - id % 2, id }).collect();
        let edges = |range: &Range| [range.start - 1, range.start, range.last(), range.last() + 1];
        let addresses: Vec<_> = ranges.iter().flat_map(edges).chain([0, u64::MAX]).collect();
        let expected: Vec<_> = (addresses.iter())
            .map(|&address| {
                let place = ranges.partition_point(|range| range.last() < address);
                ranges.get(place).copied().filter(|range| range.contains(address))
            })
            .collect();

        for kernel in kernels() {
            let nodes = tree::bytes(ranges.len()) / size_of::<Node>();
            let mut memory: Vec<_> = (0..nodes).map(|_| MaybeUninit::<Node>::uninit()).collect();
            let memory = NonNull::from(&mut memory[..]).cast();
            // SAFETY: the memory is ours and long enough, and the kernel was detected.
            let tree = unsafe { Tree::new(memory, tree::write(memory, &ranges, kernel)) };
            let searcher = Searcher::new(tree);
            let singly = addresses.iter().map(|&at| searcher.find(at));
            assert!(singly.eq(expected.iter().copied()), "{kernel:?}, {len} ranges");
            let mut found = vec![Some(Range::default()); addresses.len()];
            searcher.find_batch(&addresses, &mut found);
            assert!(found == expected, "{kernel:?}, {len} ranges, batched");
        }
    }
}

#[test]
fn the_arena_has_room_for_every_tree() {
    for len in (1..100_000).chain([1 << 20, 1_336_337, 1 << 24]) {
        assert!(tree::bytes(len) <= len * tree::BYTES_PER_RANGE + tree::SPARE_BYTES);
        let leaves = len.div_ceil(KEYS);
        let whole_levels = (0..).map(|level| CHILDREN.pow(level));
        let above: usize = whole_levels.take_while(|nodes| nodes * CHILDREN < leaves).sum();
        let nodes = above + leaves.div_ceil(CHILDREN);
        assert!(leaves * size_of::<Leaf>() + nodes * size_of::<Node>() <= tree::bytes(len));
    }
}

#[test]
#[cfg(target_arch = "x86_64")]
fn detection_agrees_with_std() {
    assert_eq!(Kernel::detect() >= Kernel::Avx2, std::is_x86_feature_detected!("avx2"));
    assert_eq!(Kernel::detect() == Kernel::Avx512, std::is_x86_feature_detected!("avx512f"));
}

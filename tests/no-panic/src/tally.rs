use sigring_core::tally::{OwnedShard, Shard, Tally, TallyView};

use crate::keep;

pub fn link() {
    link! {
        | | Tally::<8>::new();
        |capacity: usize| TallyView::layout(capacity);
        |tally: &TallyView| (tally.capacity(), tally.len(), tally.is_empty(), tally.dropped());
        |tally: &TallyView| tally.iter().for_each(keep);
        |tally: &TallyView, other: &TallyView| tally.merge(other);
        |tally: &TallyView, number: usize, shards: usize| tally.shard(number, shards);
        |tally: &TallyView, index: u32, address: u64| tally.add(index, address);
        |tally: &TallyView, index: u32, at: u64, weight: u64| tally.add_weighted(index, at, weight);
        |tally: &TallyView, index: u32, addresses: &[u64]| tally.add_slice(index, addresses);
        |tally: &TallyView, index: u32, pairs: &[(u64, u64)]| tally.add_pairs(index, pairs);
        |tally: &Tally<8>, number: usize, shards: usize| tally.claim_shard(number, shards);
        |shard: &mut OwnedShard, index: u32, address: u64| shard.add(index, address);
        |shard: &mut OwnedShard, index: u32, at: u64, weight: u64| shard.add_weighted(index, at, weight);
        |shard: Shard, index: u32, address: u64| shard.add(index, address);
        |shard: Shard, index: u32, at: u64, weight: u64| shard.add_weighted(index, at, weight);
        |shard: Shard, index: u32, addresses: &[u64]| shard.add_slice(index, addresses);
        |shard: Shard, index: u32, pairs: &[(u64, u64)]| shard.add_pairs(index, pairs);
    }
}

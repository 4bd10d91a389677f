//! The storms, and the records that they send.

mod causal;
pub mod kills;
mod load;
pub mod rules;
pub mod signals;
pub mod survivors;
mod tables;

/// SplitMix64's finalizer.
fn scramble(number: u64) -> u64 {
    let number = number.wrapping_add(0x9e37_79b9_7f4a_7c15);
    let number = (number ^ number >> 30).wrapping_mul(0xbf58_476d_1ce4_e5b9);
    let number = (number ^ number >> 27).wrapping_mul(0x94d0_49bb_1331_11eb);
    number ^ number >> 31
}

/// A record starts with its id, from which its length and every other byte follow.
mod record {
    use super::scramble;

    pub const MAX_LEN: usize = 200;

    pub fn len(id: u64) -> usize {
        8 + scramble(id) as usize % (MAX_LEN - 7)
    }

    pub fn fill(id: u64, record: &mut [u8]) {
        for (place, chunk) in (0..).zip(record.chunks_mut(8)) {
            let word = if place == 0 { id } else { scramble(id ^ place << 56) };
            chunk.copy_from_slice(&word.to_le_bytes()[..chunk.len()]);
        }
    }

    /// The id of a record that is whole.
    pub fn check(record: &[u8]) -> u64 {
        let id = u64::from_le_bytes(*record.first_chunk().expect("a record is too short"));
        let expected = &mut [0; MAX_LEN][..len(id)];
        fill(id, expected);
        assert_eq!(record, expected, "a torn record");
        id
    }
}

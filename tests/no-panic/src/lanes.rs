use core::num::NonZeroU32;

use sigring_core::ring::record::{self, Owner};

pub fn link() {
    link! {
        |len: usize| record::record_size(len);
        |owner: &Owner, id: NonZeroU32| (Owner::new(id), owner.set(id));
    }
}

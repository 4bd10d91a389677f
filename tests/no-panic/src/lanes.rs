use core::num::NonZeroU32;

use sigring_core::ring::record::Owner;

pub fn link() {
    link! {
        |owner: &Owner, id: NonZeroU32| (Owner::new(id), owner.set(id));
    }
}

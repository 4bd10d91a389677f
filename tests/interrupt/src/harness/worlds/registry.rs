//! The registry. An abandoned call costs one slot.

use std::{
    cell::{Cell, RefCell},
    sync::atomic::{AtomicU8, Ordering::Relaxed},
};

use sigring_core::handle::{Handle, PinError, Pinned, Registry, RegistryView};

use crate::harness::{
    explore::{Caller, Operation, State, World},
    step::stepped,
};

/// How many slots the trials use.
const SLOTS: usize = 3;
/// The slots under one leaf of the registry's trees.
const LEAF: usize = 16;

type Small = Registry<Object, SLOTS>;

/// Its number in the ledger twice, so that it can tear, and a count of its drops.
struct Object([usize; 2], &'static AtomicU8);

impl Drop for Object {
    fn drop(&mut self) {
        self.1.fetch_add(1, Relaxed);
        // SAFETY: the field is ours. Volatile, so that a reader that is too late sees it.
        unsafe { (&raw mut self.0).write_volatile([usize::MAX; 2]) };
    }
}

/// What became of one object.
#[derive(Clone, Copy)]
struct Life {
    /// `None` until its insert has returned, and if it was refused.
    handle: Option<Handle>,
    removals_under_way: u8,
    is_removed: bool,
    drops: &'static AtomicU8,
}

pub struct Objects {
    registry: &'static RegistryView<Object>,
    lives: RefCell<Vec<Life>>,
    refused: Cell<u64>,
    held: RefCell<Option<Pinned<'static, Object>>>,
    slots_retire: bool,
}

impl Objects {
    /// The slots before the last [`SLOTS`] get objects that stay, outside the ledger.
    fn new<const N: usize>(registry: Registry<Object, N>, objects: usize) -> Self {
        static NO_DROPS: AtomicU8 = AtomicU8::new(0);
        (SLOTS..N).for_each(|_| _ = registry.insert(Object([usize::MAX; 2], &NO_DROPS)).unwrap());
        let (registry, (lives, refused, held)) =
            (&**Box::leak(Box::new(registry)), Default::default());
        let world = Self { registry, lives, refused, held, slots_retire: false };
        (0..objects).for_each(|_| world.insert(Caller::Setup));
        world
    }

    /// Full, with the slots in use under a second leaf, and then after `steps`.
    fn with_two_levels(steps: &[fn(&Self, Caller)]) -> Self {
        let world = Self::new(Registry::<_, { LEAF + SLOTS }>::new(), SLOTS);
        steps.iter().for_each(|step| step(&world, Caller::Setup));
        world
    }

    fn with_one_removed(self, is_pinned: bool) -> Self {
        self.held.replace(self.registry.pin(self.target().1).ok().filter(|_| is_pinned));
        self.remove(Caller::Setup);
        self
    }

    fn life(&self, number: usize) -> Life {
        self.lives.borrow()[number]
    }

    /// The oldest object that has not been removed, so that callers meet. Failing that, a handle
    /// that is stale or has not been given out.
    fn target(&self) -> (Option<usize>, Handle) {
        let lives = self.lives.borrow();
        let live = lives.iter().position(|life| life.handle.is_some() && !life.is_removed);
        let unknown = Handle::new(1 << 48 | 1).unwrap();
        let stale = lives.iter().rev().find_map(|life| life.handle).unwrap_or(unknown);
        (live, live.and_then(|number| lives[number].handle).unwrap_or(stale))
    }

    fn insert(&self, _: Caller) {
        let (number, drops) = (self.lives.borrow().len(), &*Box::leak(Box::default()));
        self.lives.borrow_mut().push(Life {
            handle: None,
            removals_under_way: 0,
            is_removed: false,
            drops,
        });
        let (registry, object) = (self.registry, Object([number; 2], drops));
        let Ok(handle) = stepped(move || registry.insert(object)) else {
            return self.refused.update(|refused| refused + 1);
        };
        let mut lives = self.lives.borrow_mut();
        assert!(lives.iter().all(|life| life.handle != Some(handle)), "{handle} was given twice");
        lives[number].handle = Some(handle);
    }

    fn pin(&self, _: Caller) {
        let (registry, (number, handle)) = (self.registry, self.target());
        match stepped(move || registry.pin(handle).map(|object| object.0)) {
            Ok(seen) => assert_eq!(seen.map(Some), [number; 2], "not the handle's object"),
            Err(error) => {
                let may_be_gone = |life: Life| life.is_removed || life.removals_under_way > 0;
                assert_eq!(error, PinError::NotFound);
                assert!(
                    number.is_none_or(|n| may_be_gone(self.life(n))),
                    "a live object was not found"
                );
            }
        }
    }

    fn remove(&self, _: Caller) {
        let (registry, (number, handle)) = (self.registry, self.target());
        number.inspect(|&number| self.lives.borrow_mut()[number].removals_under_way += 1);
        let removed = stepped(move || registry.remove(handle));
        let Some(number) = number else {
            return assert!(!removed, "a stale handle removed an object");
        };
        let life = &mut self.lives.borrow_mut()[number];
        life.removals_under_way -= 1;
        assert!(!(removed && life.is_removed), "removed twice");
        life.is_removed |= removed;
        assert!(life.is_removed || life.removals_under_way > 0, "a live object was not removed");
    }

    fn len(&self, _: Caller) {
        let registry = self.registry;
        assert!(stepped(move || registry.len()) <= registry.capacity());
    }

    fn collect(&self, _: Caller) {
        let registry = self.registry;
        stepped(move || registry.collect());
    }

    /// Takes a slot through a whole generation. Only the removal is stepped.
    fn recycle(&self, caller: Caller) {
        self.remove(caller);
        self.collect(caller);
        self.insert(caller);
    }

    /// The second slot of each set goes into its tree. Only the first removal is stepped.
    fn free_two(&self, caller: Caller) {
        self.remove(caller);
        self.remove(caller);
        self.collect(caller);
    }
}

impl World for Objects {
    const NAME: &str = "Registry, 3 slots and 19";
    const STATES: &[State<Self>] = &[
        State::new("empty", || Self::new(Small::new(), 0)),
        State::new("partly full", || Self::new(Small::new(), 1)),
        State::new("full, one removed", || Self::new(Small::new(), SLOTS).with_one_removed(false)),
        State::new("one removed and pinned", || Self::new(Small::new(), 2).with_one_removed(true)),
        State::new("empty, no free hazard slot", || Self::new(Small::without_hazard_slots(), 0)),
        State::new("partly full, no free hazard slot", || {
            Self::new(Small::without_hazard_slots(), 1)
        }),
        State::new("all removed, no free hazard slot", || {
            Self::new(Small::without_hazard_slots(), 1).with_one_removed(false)
        }),
        State::new("in the last generation", || Self {
            slots_retire: true,
            ..Self::new(Small::with_generations_left(1), 2).with_one_removed(false)
        }),
        State::new("two levels, two removed", || {
            Self::with_two_levels(&[Self::remove, Self::remove])
        }),
        State::new("two levels, the tree's last slot free", || {
            Self::with_two_levels(&[Self::free_two, Self::insert])
        }),
    ];
    const OPERATIONS: &[Operation<Self>] = &[
        Operation::handler_safe("insert", Self::insert),
        Operation::handler_safe("pin, read, drop", Self::pin),
        Operation::handler_safe("remove", Self::remove),
        Operation::handler_safe("len", Self::len),
        Operation::not_for_handlers("collect", Self::collect),
        Operation::not_for_handlers("remove, then collect and insert", Self::recycle),
        Operation::not_for_handlers("remove, then remove and collect", Self::free_two),
    ];

    fn check(&'static self, abandoned: bool) {
        let (registry, doubt) = (self.registry, usize::from(abandoned));
        self.held
            .take()
            .inspect(|object| assert_eq!(object.0, [0; 2], "a pinned object was dropped"));
        let lives = self.lives.borrow().clone();
        for (number, life) in lives.iter().enumerate() {
            let Some(handle) = life.handle else { continue };
            let found = registry.pin(handle).map(|object| object.0).ok();
            assert!(found.is_none_or(|found| found == [number; 2]));
            assert!(found.is_none() == life.is_removed || life.removals_under_way > 0);
            assert_eq!(registry.remove(handle), found.is_some());
        }
        registry.collect();
        let drops = || lives.iter().map(|life| life.drops.load(Relaxed));
        assert!(drops().all(|drops| drops <= 1), "an object was dropped twice");
        assert!(drops().filter(|&drops| drops == 0).count() <= doubt, "objects were never dropped");

        // An abandoned pin on a free slot shows only once that slot has been used.
        let used = lives.iter().filter(|life| life.handle.is_some()).count();
        let mut slots = if self.slots_retire { SLOTS - used } else { SLOTS };
        for _ in 0..2 {
            (0..=SLOTS).for_each(|_| self.insert(Caller::Check));
            let lives = self.lives.borrow();
            let handles: Vec<_> =
                lives.iter().rev().take(SLOTS + 1).filter_map(|life| life.handle).collect();
            assert!(handles.len() <= slots && handles.len() + doubt >= slots, "slots are lost");
            assert!(handles.into_iter().all(|handle| registry.remove(handle)));
            registry.collect();
            slots = if self.slots_retire { 0 } else { slots };
        }
        let refused = self.refused.get();
        assert!((refused..=refused + doubt as u64).contains(&registry.dropped()));
    }
}

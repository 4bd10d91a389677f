//! The accounts of a queue: what was offered, what was refused, and what came out.

use std::cell::RefCell;

use crate::harness::explore::Caller;

/// Several words, so that it can tear.
pub type Item = [u64; 3];

fn item(number: usize) -> Item {
    let number = number as u64;
    [number, !number, (number + 1).wrapping_mul(0x9e37_79b9_7f4a_7c15)]
}

#[derive(Clone, Copy, Debug, PartialEq)]
enum Fate {
    /// Its call has not returned.
    InDoubt,
    Accepted,
    Refused,
}

#[derive(Debug)]
struct Offer {
    caller: Caller,
    fate: Fate,
    taken_by: Option<Caller>,
}

#[derive(Default)]
pub struct Ledger {
    offers: RefCell<Vec<Offer>>,
    /// The numbers of the items that came out, as each caller saw them.
    taken: RefCell<Vec<usize>>,
}

impl Ledger {
    /// New items, which are in doubt until they are [settled](Self::settle).
    pub fn offer<const N: usize>(&self, caller: Caller) -> [Item; N] {
        let mut offers = self.offers.borrow_mut();
        [(); N].map(|()| {
            offers.push(Offer { caller, fate: Fate::InDoubt, taken_by: None });
            item(offers.len() - 1)
        })
    }

    /// The first `accepted` of `items` went in.
    pub fn settle(&self, items: &[Item], accepted: usize) {
        for (place, item) in items.iter().enumerate() {
            let fate = if place < accepted { Fate::Accepted } else { Fate::Refused };
            self.offers.borrow_mut()[item[0] as usize].fate = fate;
        }
    }

    pub fn take(&self, caller: Caller, taken: Item) {
        let number = taken[0] as usize;
        assert_eq!(taken, item(number), "a torn item");
        let earlier = self.offers.borrow_mut()[number].taken_by.replace(caller);
        assert_eq!(earlier, None, "item {number} came out twice");
        self.taken.borrow_mut().push(number);
    }

    fn count(&self, wanted: impl Fn(&Offer) -> bool) -> usize {
        self.offers.borrow().iter().filter(|offer| wanted(offer)).count()
    }

    /// How many items were accepted and have not been seen since.
    pub fn inside(&self) -> usize {
        self.count(|offer| offer.fate == Fate::Accepted && offer.taken_by.is_none())
    }

    /// How many items of calls that have not returned have not been seen.
    pub fn in_doubt(&self) -> usize {
        self.count(|offer| offer.fate == Fate::InDoubt && offer.taken_by.is_none())
    }

    pub fn accepted(&self) -> usize {
        self.count(|offer| offer.fate == Fate::Accepted)
    }

    pub fn refused(&self) -> u64 {
        self.count(|offer| offer.fate == Fate::Refused) as u64
    }

    /// `dropped` is exact, except that an item in doubt that did not come out may be counted too.
    pub fn check_dropped(&self, dropped: u64) {
        let allowed = self.refused()..=self.refused() + self.in_doubt() as u64;
        assert!(allowed.contains(&dropped), "{dropped} dropped, and not {allowed:?}");
        let smuggled = self.count(|offer| offer.fate == Fate::Refused && offer.taken_by.is_some());
        assert_eq!(smuggled, 0, "refused items came out");
    }

    /// Items came out in the order in which they went in, wherever both orders are known. The calls
    /// of the main caller and of a handler overlap, so either may have gone first.
    pub fn check_order(&self) {
        let overlap = |a, b| {
            matches!((a, b), (Caller::Main, Caller::Handler) | (Caller::Handler, Caller::Main))
        };
        let (offers, taken) = (self.offers.borrow(), self.taken.borrow());
        for (place, &first) in taken.iter().enumerate() {
            for &second in taken[place..].iter().filter(|&&second| second < first) {
                let (a, b) = (&offers[first], &offers[second]);
                let is_unknown = overlap(a.caller, b.caller)
                    || overlap(a.taken_by.unwrap(), b.taken_by.unwrap());
                assert!(is_unknown, "item {first} overtook item {second}");
            }
        }
    }
}

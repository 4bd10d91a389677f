//! What intervals need of a table.

/// A table that [`Intervals`](super::Intervals) can rotate: a tally or a stack table, by value or as
/// the `&mut` view that `init` returns. No other type can be one.
pub trait Table: Sealed {
    /// The type that has the table's methods.
    type View: View + ?Sized;

    #[doc(hidden)]
    fn view(&self) -> &Self::View;
}

/// The view of a [`Table`].
pub trait View: Sealed {
    /// A key and its count, as [`take`](super::Intervals::take) hands them out.
    type Entry<'a>
    where
        Self: 'a;

    #[doc(hidden)]
    fn dropped(&self, _: Private) -> u64;

    /// Swaps each count with zero, and visits those that were not zero.
    #[doc(hidden)]
    fn take_counts(&self, visit: impl FnMut(Self::Entry<'_>), _: Private);

    /// Forgets every key, and keeps the count of what was dropped.
    ///
    /// # Safety
    /// No call but `dropped` is under way, and the caller orders this between the others.
    #[doc(hidden)]
    unsafe fn clear(&self, _: Private);
}

/// Only this crate can name it. A [`Table`] has to be the only way to its view.
pub trait Sealed {}

/// Only this crate can make one, and so call what takes one.
#[derive(Debug)]
pub struct Private(pub(super) ());

/// Makes tables of a structure and of its exclusively borrowed view.
macro_rules! tables {
    ($inline:ident, $view:ident) => {
        impl $crate::interval::Sealed for $view {}
        $crate::interval::tables!([const N: usize] $inline<N>, $view);
        $crate::interval::tables!([] &mut $view, $view);
    };
    ([$($parameter:tt)*] $table:ty, $view:ident) => {
        impl<$($parameter)*> $crate::interval::Sealed for $table {}

        impl<$($parameter)*> $crate::interval::Table for $table {
            type View = $view;

            #[inline(always)]
            fn view(&self) -> &$view {
                self
            }
        }
    };
}
pub(crate) use tables;

//! Each queue's ends behind one interface, using its own batch calls where it has them.

use ringbuf::traits::{Consumer as _, Producer as _};
use sigring::ring::spsc::{Consumer, Producer, SpscRingView};

pub trait Push<T: Copy>: Send {
    fn one(&mut self, item: T) -> bool;

    fn many(&mut self, items: &[T]) -> usize {
        items.iter().take_while(|item| self.one(**item)).count()
    }
}

pub trait Pop<T: Copy>: Send {
    fn one(&mut self) -> Option<T>;

    fn many(&mut self, buffer: &mut [T]) -> usize {
        buffer.iter_mut().map_while(|place| self.one().map(|item| *place = item)).count()
    }
}

/// Implements both traits from each end's expressions for one item and, if given, for many.
macro_rules! ends {
    (
        $producer:ty: |$p:ident, $item:ident| $push:expr $(, |$items:ident| $push_many:expr)?;
        $consumer:ty: |$c:ident| $pop:expr $(, |$buffer:ident| $pop_many:expr)?;
    ) => {
        impl<T: Copy + Send> Push<T> for $producer {
            #[inline(always)]
            fn one(&mut self, $item: T) -> bool {
                let $p = self;
                $push.is_ok()
            }
            $(
                #[inline(always)]
                fn many(&mut self, $items: &[T]) -> usize {
                    let $p = self;
                    $push_many
                }
            )?
        }

        impl<T: Copy + Send> Pop<T> for $consumer {
            #[inline(always)]
            fn one(&mut self) -> Option<T> {
                let $c = self;
                $pop
            }
            $(
                #[inline(always)]
                fn many(&mut self, $buffer: &mut [T]) -> usize {
                    let $c = self;
                    $pop_many
                }
            )?
        }
    };
}

ends! {
    Producer<'_, T>: |end, item| end.push(item), |items| end.push_slice(items);
    Consumer<'_, T>: |end| end.pop(), |buffer| end.pop_slice(buffer);
}

ends! {
    rtrb::Producer<T>: |end, item| end.push(item), |items| end.push_partial_slice(items).0.len();
    rtrb::Consumer<T>: |end| end.pop().ok(), |buffer| end.pop_partial_slice(buffer).0.len();
}

ends! {
    ringbuf::HeapProd<T>: |end, item| end.try_push(item), |items| end.push_slice(items);
    ringbuf::HeapCons<T>: |end| end.try_pop(), |buffer| end.pop_slice(buffer);
}

ends! {
    heapless::spsc::Producer<'_, T>: |end, item| end.enqueue(item);
    heapless::spsc::Consumer<'_, T>: |end| end.dequeue();
}

/// Claims the producer's end for each push, as a handler does.
impl<T: Copy + Send> Push<T> for &SpscRingView<T> {
    #[inline(always)]
    fn one(&mut self, item: T) -> bool {
        self.push(item).is_ok()
    }
}

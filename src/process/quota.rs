//! A counting semaphore for an amount that threads share, such as bytes of memory.

use std::sync::{Condvar, Mutex, PoisonError};

pub struct Quota {
    total: usize,
    used: Mutex<usize>,
    has_room: Condvar,
}

/// A part of a quota, which is returned when it is dropped.
pub struct Share<'a>(&'a Quota, usize);

impl Quota {
    pub fn new(total: usize) -> Quota {
        Quota { total, used: Mutex::new(0), has_room: Condvar::new() }
    }

    /// Waits until `amount` is free. An amount above the total is granted when no other share is held.
    pub fn take(&self, amount: usize) -> Share<'_> {
        let amount = amount.min(self.total);
        let used = self.used.lock().unwrap_or_else(PoisonError::into_inner);
        *self.has_room.wait_while(used, |used| amount > self.total - *used).unwrap_or_else(PoisonError::into_inner) +=
            amount;
        Share(self, amount)
    }
}

impl Drop for Share<'_> {
    fn drop(&mut self) {
        *self.0.used.lock().unwrap_or_else(PoisonError::into_inner) -= self.1;
        self.0.has_room.notify_all();
    }
}

#[cfg(test)]
mod tests {
    use std::sync::atomic::AtomicUsize;
    use std::sync::atomic::Ordering::SeqCst;

    use super::*;

    #[test]
    fn shares_never_add_up_to_more_than_the_total_and_all_are_granted() {
        let (quota, held) = (&Quota::new(10), &AtomicUsize::new(0));
        std::thread::scope(|scope| {
            for amount in [3, 4, 6, 7, 99] {
                scope.spawn(move || {
                    for _ in 0..500 {
                        let (_share, counted) = (quota.take(amount), amount.min(10));
                        assert!(held.fetch_add(counted, SeqCst) + counted <= 10);
                        std::thread::yield_now();
                        held.fetch_sub(counted, SeqCst);
                    }
                });
            }
        });
    }
}

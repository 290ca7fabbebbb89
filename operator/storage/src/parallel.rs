//! Runs blocking work on a few threads.

use std::{
    sync::{Mutex, PoisonError},
    thread,
};

/// Calls `work` for each item. After the first error it starts no more, and returns that error.
pub fn try_each<T: Send, E: Send>(
    threads: usize,
    items: impl IntoIterator<Item = T, IntoIter: Send>,
    work: impl Fn(T) -> Result<(), E> + Sync,
) -> Result<(), E> {
    let queue = Mutex::new(Ok(items.into_iter()));
    let lock = || queue.lock().unwrap_or_else(PoisonError::into_inner);
    let next = || lock().as_mut().ok()?.next();
    thread::scope(|scope| {
        for _ in 0..threads {
            scope.spawn(|| {
                while let Some(item) = next() {
                    if let Err(error) = work(item)
                        && let state @ Ok(_) = &mut *lock()
                    {
                        *state = Err(error);
                    }
                }
            });
        }
    });
    queue.into_inner().unwrap_or_else(PoisonError::into_inner).map(drop)
}

/// Like [`try_each`], and also returns the results of the calls that succeeded, in no particular order.
pub(super) fn collect<T: Send, R: Send, E: Send>(
    threads: usize,
    items: impl IntoIterator<Item = T, IntoIter: Send>,
    work: impl Fn(T) -> Result<R, E> + Sync,
) -> (Vec<R>, Result<(), E>) {
    let (sender, results) = std::sync::mpsc::channel();
    let outcome = try_each(threads, items, |item| work(item).map(|result| drop(sender.send(result))));
    (results.try_iter().collect(), outcome)
}

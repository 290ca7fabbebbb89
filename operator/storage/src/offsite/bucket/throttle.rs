//! Limits the bandwidth that all requests use together, and stops them on request.

use std::{
    io::{self, Read},
    sync::{
        Mutex, PoisonError,
        atomic::{AtomicBool, Ordering},
    },
    thread,
    time::{Duration, Instant},
};

pub(super) struct Throttle {
    bytes_per_second: Option<u64>,
    /// When the bytes that have passed so far are paid for.
    free_at: Mutex<Instant>,
    pub is_cancelled: AtomicBool,
}

pub(super) struct Throttled<'a, R>(pub &'a Throttle, pub R);

impl Throttle {
    pub fn new(bytes_per_second: Option<u64>) -> Self {
        Self { bytes_per_second, free_at: Mutex::new(Instant::now()), is_cancelled: AtomicBool::new(false) }
    }
}

impl<R: Read> Read for Throttled<'_, R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let Self(throttle, input) = self;
        if throttle.is_cancelled.load(Ordering::Relaxed) {
            return Err(io::Error::other("the request was cancelled"));
        }
        let Some(rate) = throttle.bytes_per_second else { return input.read(buffer) };
        // Short reads keep every connection busy, so that the server does not close one as idle.
        let count = input.take(rate / 10 + 1).read(buffer)?;
        let mut free_at = throttle.free_at.lock().unwrap_or_else(PoisonError::into_inner);
        *free_at = Instant::now().max(*free_at) + Duration::from_secs_f64(count as f64 / rate.max(1) as f64);
        let pause = free_at.saturating_duration_since(Instant::now());
        drop(free_at);
        thread::sleep(pause);
        Ok(count)
    }
}

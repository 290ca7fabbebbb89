//! A reader that shows what passes through it.

use std::io::{self, Read};

pub struct Tee<R, F: FnMut(&[u8])>(pub R, pub F);

impl<R: Read, F: FnMut(&[u8])> Read for Tee<R, F> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let count = self.0.read(buffer)?;
        (self.1)(buffer.get(..count).unwrap_or_default());
        Ok(count)
    }
}

//! Unpacking, with a bound on what a small file may become.

use std::io::{self, BufRead, BufReader, Read, Take};

use flate2::bufread::MultiGzDecoder;

pub const MAGIC: [u8; 2] = [0x1f, 0x8b];
/// Real profiles shrink 3 to 50 times, and gzip can reach 1,000.
const MAX_RATIO: u64 = 200;
const ALWAYS_ALLOWED: u64 = 16 << 20;

pub struct Unpacked<R> {
    /// The `Take` only counts.
    decoder: MultiGzDecoder<Take<BufReader<R>>>,
    len: u64,
}

impl<R: Read> Unpacked<R> {
    pub fn buffered(packed: R) -> impl BufRead {
        let decoder = MultiGzDecoder::new(BufReader::new(packed).take(u64::MAX));
        BufReader::with_capacity(1 << 16, Self { decoder, len: 0 })
    }
}

impl<R: Read> Read for Unpacked<R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let outcome = self.decoder.read(buffer);
        let packed_len = u64::MAX - self.decoder.get_ref().limit();
        let len = outcome.map_err(|cause| {
            let place = format!("the gzip data is cut off or damaged by byte {packed_len}");
            io::Error::new(cause.kind(), format!("{place}: {cause}"))
        })?;
        self.len += len as u64;
        if self.len > ALWAYS_ALLOWED + packed_len.saturating_mul(MAX_RATIO) {
            let message = format!(
                "it unpacks to over {MAX_RATIO} times its size, which is the limit; if you trust it, \
                 unpack it with gunzip and read the result"
            );
            return Err(io::Error::new(io::ErrorKind::FileTooLarge, message));
        }
        Ok(len)
    }
}

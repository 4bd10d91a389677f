//! Giving each run of a program the same standard input.

use std::{
    fs::File,
    io::{self, Read, Seek, SeekFrom, Write},
    os::{fd::AsFd, unix::fs::FileTypeExt},
    process::Stdio,
    sync::{Arc, Mutex},
    thread,
};

/// The most of a pipe's bytes that are kept for later runs.
const MAX_KEPT_BYTES: usize = 1 << 30;

/// This process's standard input, as often as it is needed.
pub enum RepeatedInput {
    /// A terminal or another device, which cannot be read again.
    Empty,
    /// A file, and where the first run starts in it.
    File(File, u64),
    /// What has come through a pipe or a socket, unless that is too much.
    Stream(Arc<Mutex<Option<Chunks>>>),
}

/// Runs share these, and copy no bytes.
type Chunks = Vec<Arc<[u8]>>;

impl RepeatedInput {
    /// Also returns the first run's.
    pub fn new() -> io::Result<(Self, Stdio)> {
        let mut input = File::from(io::stdin().as_fd().try_clone_to_owned()?);
        let kind = input.metadata()?.file_type();
        if kind.is_file() {
            let start = input.stream_position()?;
            return Ok((Self::File(input, start), Stdio::inherit()));
        } else if !kind.is_fifo() && !kind.is_socket() {
            return Ok((Self::Empty, Stdio::null()));
        }
        let (kept, (reader, mut writer)) = (Arc::new(Mutex::new(Some(Vec::new()))), io::pipe()?);
        let stream = Self::Stream(Arc::clone(&kept));
        // Nobody joins it, since the input may never end.
        thread::Builder::new().spawn(move || {
            let (mut buffer, mut total) = (vec![0; 64 << 10], 0);
            while let Ok(len @ 1..) = input.read(&mut buffer) {
                let mut kept = kept.lock().expect("copying does not panic");
                total += len;
                kept.take_if(|_| total > MAX_KEPT_BYTES);
                kept.iter_mut().for_each(|kept| kept.push(buffer[..len].into()));
                drop(kept);
                if writer.write_all(&buffer[..len]).is_err() {
                    break;
                }
            }
        })?;
        Ok((stream, reader.into()))
    }

    /// A later run's.
    pub fn again(&mut self) -> io::Result<Stdio> {
        match self {
            Self::Empty => Ok(Stdio::null()),
            Self::File(file, start) => {
                file.seek(SeekFrom::Start(*start))?;
                file.try_clone().map(Stdio::from)
            }
            Self::Stream(kept) => {
                let chunks = kept.lock().expect("copying does not panic").clone();
                let chunks = chunks.ok_or(io::Error::other("over 1 GiB came through the pipe"))?;
                let (reader, mut writer) = io::pipe()?;
                thread::Builder::new()
                    .spawn(move || chunks.iter().try_for_each(|it| writer.write_all(it)))?;
                Ok(reader.into())
            }
        }
    }
}

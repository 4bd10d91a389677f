//! The viewer's folder, whose listing has each instruction's samples counted already.

use std::{
    fs::File,
    io::{BufReader, Read},
    path::Path,
};

use encoding_rs_io::DecodeReaderBytesBuilder;
use serde::{Deserialize, de::DeserializeOwned};

use super::{
    Error,
    stacks::{Site, Stacks, State},
};
use crate::viewer::{self, CodeFile, INDEX};

/// The listing is held in memory. The largest seen has 1 MiB.
const MAX_BYTES: u64 = 1 << 30;

#[derive(Deserialize)]
struct Index {
    #[serde(default)]
    pc_sampling: bool,
}

fn parse<T: DeserializeOwned>(path: &Path) -> Result<T, Error> {
    let file = File::open(path)?;
    if file.metadata()?.len() > MAX_BYTES {
        return Err(Error::Format(format!("the file is over {} GiB", MAX_BYTES >> 30)));
    }
    let text = DecodeReaderBytesBuilder::new().strip_bom(true).build(file.take(MAX_BYTES));
    serde_json::from_reader(BufReader::new(text))
        .map_err(|error| Error::Format(viewer::describe(&error)))
}

/// A thread trace's folder has the same files. If the index is damaged, [`add`] says so.
pub(super) fn may_have_samples(code: &Path) -> bool {
    let index = code.with_file_name(INDEX);
    index.is_file() && parse(&index).map_or(true, |index: Index| index.pc_sampling)
}

pub(super) fn add(code: &Path, stacks: &mut Stacks) -> Result<(), Error> {
    let index = code.with_file_name(INDEX);
    parse::<Index>(&index).map_err(|error| error.within(&index))?;
    let rows = parse::<CodeFile>(code)?.code.unwrap_or_default();
    let (samples, is_stochastic) = viewer::samples(&rows).map_err(Error::Format)?;
    let mut kernel = "";
    for (row, samples) in rows.iter().zip(samples) {
        kernel = row.kernel().unwrap_or(kernel);
        let object = format!("[code object {}]", row.code_object.unwrap_or(0));
        let address = row.address.map(|offset| (object.as_str(), offset));
        let site = Site { kernel, address, instruction: &row.text, comment: &row.source };
        if !is_stochastic {
            stacks.add(site, &State::Unknown, samples.total());
            continue;
        }
        stacks.add(site, &State::Issued, samples.issued);
        stacks.add(site, &State::stalled(""), samples.unexplained);
        for (reason, &count) in samples.by_reason.iter().enumerate() {
            stacks.add(site, &State::Stalled(viewer::stall_reason(reason)), count);
        }
    }
    Ok(())
}

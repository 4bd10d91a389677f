//! rocprofv3's database and JSON. Both name kernels, counters and GPUs by ids into tables.

pub(crate) mod json;
mod results;
#[cfg(feature = "rocpd")]
pub(super) mod rocpd;
mod spool;
mod tables;

pub(super) use results::read as read_json;

/// Without the feature, a database is recognized and refused.
#[cfg(not(feature = "rocpd"))]
pub(super) mod rocpd {
    use std::path::Path;

    use crate::counters::{Error, appender::Appender};

    fn refusal() -> Error {
        Error::Format("reading a database needs the feature `rocpd`".into())
    }

    pub fn is_rocpd(_: &Path) -> Result<bool, Error> {
        Ok(true)
    }

    pub fn guids(_: &Path) -> Result<Vec<String>, Error> {
        Err(refusal())
    }

    pub(in crate::counters) fn read(_: &Path, _: &mut Appender<'_>) -> Result<(), Error> {
        Err(refusal())
    }
}

//! What is in a profiler's output folder.

use std::{
    fs::{self, File},
    io,
    path::{Path, PathBuf},
};

use csv::StringRecord;
use walkdir::WalkDir;

use super::{
    Error,
    columns::{self, Columns, Shape},
    device,
    format::Format,
    lines::{Rows, unpacked},
    rocprofv3::rocpd,
    runs::{Input, file_name, is_joined, plain_name, runs},
    source,
};

/// Files and folders, sorted out for [`Import::add_all`](super::Import::add_all).
#[derive(Debug)]
pub struct Inputs {
    /// The passes of each process that was profiled. A joined file comes first.
    pub(super) runs: Vec<Vec<Input>>,
    pub(super) devices: Vec<PathBuf>,
    pub(super) passed_over: Vec<(PathBuf, &'static str)>,
}

impl Input {
    pub fn named(path: &Path) -> Self {
        let format = match can_reread(path).then(|| content(path)) {
            Some(Ok(Content::Dispatches(format))) => Some(format),
            // Reading it will say what is wrong.
            _ => None,
        };
        Self { path: path.into(), named: true, format }
    }
}

/// Off Linux, opening standard input again shares its position in the file.
pub(super) fn can_reread(path: &Path) -> bool {
    path.is_file() && path != "/dev/stdin"
}

enum Content {
    Dispatches(Format),
    Device,
    Other(&'static str),
}

impl Inputs {
    /// Looks at each path, and at everything below a folder. It tells formats by the starts of
    /// files, but reads whole those that it has to pair with others.
    ///
    /// # Errors
    ///
    /// [`Error::File`] for a path that cannot be read, or a folder with nothing to import.
    pub fn find(paths: impl IntoIterator<Item = impl AsRef<Path>>) -> Result<Self, Error> {
        let mut inputs = Self { runs: Vec::new(), devices: Vec::new(), passed_over: Vec::new() };
        let mut files = Vec::new();
        for path in paths {
            let path = path.as_ref();
            let found = fs::metadata(path).map_err(|error| Error::Input(error).in_file(path))?;
            if found.is_dir() {
                inputs.search(path, &mut files)?;
            } else if can_reread(path) && matches!(content(path), Ok(Content::Device)) {
                inputs.devices.push(path.into());
            } else {
                files.push(Input::named(path));
            }
        }
        inputs.runs = runs(files)?;
        Ok(inputs)
    }

    /// The size of the files to read, unless one is a pipe.
    pub fn bytes(&self) -> Option<u64> {
        let files = self.runs.iter().flatten().map(|input| fs::metadata(&input.path).ok());
        files.map(|file| file.filter(fs::Metadata::is_file).map(|file| file.len())).sum()
    }

    fn search(&mut self, folder: &Path, files: &mut Vec<Input>) -> Result<(), Error> {
        let before = files.len();
        let walk = WalkDir::new(folder).follow_links(true);
        for entry in walk.sort_by_key(|entry| natural_order(&file_name(entry.path()))) {
            let (path, found) = match entry {
                Ok(entry) if entry.file_type().is_dir() => continue,
                Ok(entry) => {
                    let path = entry.path();
                    let found = match entry.file_type().is_file() {
                        true => content_in_folder(path).map_err(|error| error.in_file(path))?,
                        false => Content::Other("it is not a regular file"),
                    };
                    (entry.into_path(), found)
                }
                Err(error) => {
                    let path = error.path().unwrap_or(folder).to_owned();
                    match error.into_io_error() {
                        None => (path, Content::Other("it links to a folder above it")),
                        Some(error) if error.kind() == io::ErrorKind::NotFound => {
                            (path, Content::Other("it links to nothing"))
                        }
                        Some(error) => return Err(Error::Input(error).in_file(path)),
                    }
                }
            };
            match found {
                Content::Dispatches(format) => {
                    files.push(Input { path, named: false, format: Some(format) });
                }
                Content::Device => self.devices.push(path),
                Content::Other(reason) => self.passed_over.push((path, reason)),
            }
        }
        self.pass_over_raw_files(files, before);
        if files.len() == before { Err(Error::NoCounterFiles.in_file(folder)) } else { Ok(()) }
    }

    /// rocprofiler-compute numbers the dispatches anew when it makes its CSV files, so the traces
    /// and databases that it made them from would count again. Looks at the files from `start` on.
    fn pass_over_raw_files(&mut self, files: &mut Vec<Input>, start: usize) {
        let joins = files[start..].iter().filter(|input| is_joined(&input.path));
        let workloads: Vec<PathBuf> =
            joins.filter_map(|it| Some(it.path.parent()?.into())).collect();
        let raw = files.extract_if(start.., |input| {
            input.format != Some(Format::CounterCsv)
                && !is_joined(&input.path)
                && workloads.iter().any(|workload| input.path.starts_with(workload))
        });
        let reason = "its dispatches are in the joined pmc_perf.csv";
        self.passed_over.extend(raw.map(|input| (input.path, reason)));
    }
}

/// Any text might pass for CSV, so that needs the right name too.
fn content_in_folder(path: &Path) -> Result<Content, Error> {
    let name = plain_name(&file_name(path));
    let extension = name.rsplit_once('.').map(|(_, extension)| extension);
    let is_expected = matches!(extension, Some("csv" | "tsv" | "db" | "json"));
    let sniffed = File::open(path).map_err(Error::Input).and_then(unpacked).and_then(Format::sniff);
    match sniffed {
        Ok((Format::Rocpd | Format::Json, _)) => content(path),
        Err(error) if is_expected => Err(error),
        Ok(_) if matches!(extension, Some("csv" | "tsv")) => content(path),
        _ => Ok(Content::Other("it is not a CSV file, a rocpd database or rocprofv3's JSON")),
    }
}

fn content(path: &Path) -> Result<Content, Error> {
    let (format, csv) = Format::sniff(unpacked(File::open(path).map_err(Error::Input)?)?)?;
    match format {
        Format::Rocpd if !source::is_plain_file(path)? => {
            return Ok(Content::Other(source::NOT_IN_PLACE));
        }
        Format::Rocpd if !rocpd::is_rocpd(path)? => {
            return Ok(Content::Other("it is a database without rocpd's dispatches"));
        }
        Format::Rocpd | Format::Json => return Ok(Content::Dispatches(format)),
        Format::CounterCsv | Format::TraceCsv => {}
    }
    let mut header = StringRecord::new();
    match Rows::new(csv, |cells| columns::is_header(cells) || device::is_header(cells)) {
        Err(Error::NoHeader) => {
            return Ok(Content::Other("it has no header with a dispatch and a kernel"));
        }
        rows => rows?.next(&mut header)?,
    };
    if !columns::is_header(header.as_byte_record()) {
        return Ok(Content::Device);
    }
    Ok(match Columns::new(&header) {
        Err(cause) if cause == columns::NO_COUNTERS => {
            Content::Other("it lists dispatches and has no counters or timestamps")
        }
        Ok(Columns { shape: Shape::Trace, .. }) => Content::Dispatches(Format::TraceCsv),
        _ => Content::Dispatches(Format::CounterCsv),
    })
}

/// Sorts `pmc_2` before `pmc_10`.
fn natural_order(name: &str) -> Vec<(usize, Vec<u8>)> {
    let parts = name.as_bytes().chunk_by(|a, b| a.is_ascii_digit() == b.is_ascii_digit());
    let digits = |part: &[u8]| if part[0].is_ascii_digit() { part.len() } else { usize::MAX };
    parts.map(|part| (digits(part), part.to_vec())).collect()
}

//! What is in a profiler's output folder, and which files are passes of one run.

use std::{
    collections::VecDeque,
    fs::{self, File},
    io::{self, BufRead, BufReader},
    path::{Path, PathBuf},
};

use csv::StringRecord;
use hashbrown::{HashMap, HashSet};
use walkdir::WalkDir;

use super::{
    Error,
    columns::{self, Columns},
    device,
    lines::{Rows, unpacked},
};

/// Files and folders, sorted out for [`Import::add_all`](super::Import::add_all).
#[derive(Debug)]
pub struct Inputs {
    /// The passes of each process that was profiled. A joined file comes first.
    pub(super) runs: Vec<Vec<Input>>,
    pub(super) devices: Vec<PathBuf>,
    pub(super) passed_over: Vec<(PathBuf, &'static str)>,
}

#[derive(Debug)]
pub(super) struct Input {
    pub path: PathBuf,
    /// By the user, and not found in a folder.
    pub named: bool,
}

enum Content {
    Counters,
    Device,
    Other(&'static str),
}

impl Inputs {
    /// Looks at each path, and at everything below a folder. It reads only the starts of files.
    pub fn find(paths: impl IntoIterator<Item = impl AsRef<Path>>) -> Result<Self, Error> {
        let mut inputs = Self { runs: Vec::new(), devices: Vec::new(), passed_over: Vec::new() };
        let mut files = Vec::new();
        for path in paths {
            let path = path.as_ref();
            let found = fs::metadata(path).map_err(|error| Error::Input(error).in_file(path))?;
            // Off Linux, opening standard input again shares its place in the file.
            let can_reread = found.is_file() && path != "/dev/stdin";
            if found.is_dir() {
                inputs.search(path, &mut files)?;
            } else if can_reread && matches!(content(path), Ok(Content::Device)) {
                inputs.devices.push(path.into());
            } else {
                files.push(Input { path: path.into(), named: true });
            }
        }
        inputs.runs = runs(files)?;
        Ok(inputs)
    }

    /// The size of the counter files, unless one is a pipe.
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
                    let found = match reason_by_name(path) {
                        _ if !entry.file_type().is_file() => {
                            Content::Other("it is not a regular file")
                        }
                        Some(reason) => Content::Other(reason),
                        None => content(path).map_err(|error| error.in_file(path))?,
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
                Content::Counters => files.push(Input { path, named: false }),
                Content::Device => self.devices.push(path),
                Content::Other(reason) => self.passed_over.push((path, reason)),
            }
        }
        if files.len() == before { Err(Error::NoCounterFiles.in_file(folder)) } else { Ok(()) }
    }
}

fn reason_by_name(path: &Path) -> Option<&'static str> {
    match plain_name(&file_name(path)).rsplit_once('.').map(|(_, extension)| extension) {
        Some("csv" | "tsv") => None,
        Some("db") => Some("it is a database, of which `rocpd convert -f csv` makes CSV"),
        _ => Some("it is not a CSV file"),
    }
}

fn content(path: &Path) -> Result<Content, Error> {
    let csv = unpacked(File::open(path).map_err(Error::Input)?)?;
    let mut header = StringRecord::new();
    match Rows::new(csv, |cells| columns::is_header(cells) || device::is_header(cells)) {
        Err(Error::NoHeader) => {
            return Ok(Content::Other("it has no header with a dispatch and a kernel"));
        }
        rows => rows?.next(&mut header)?,
    };
    Ok(if !columns::is_header(header.as_byte_record()) {
        Content::Device
    } else if Columns::new(&header).is_err_and(|cause| cause == columns::NO_COUNTERS) {
        Content::Other("it lists dispatches and has no counters")
    } else {
        Content::Counters
    })
}

/// Groups files by where the profilers put them. rocprofiler-compute has a file for each pass, side
/// by side. rocprofv3 has a folder for each pass, and in it a file for each process.
///
/// Files that the user named are grouped only with a joined file.
fn runs(files: Vec<Input>) -> Result<Vec<Vec<Input>>, Error> {
    #[derive(PartialEq, Eq, Hash)]
    enum Group {
        Workload(PathBuf),
        PassFolders(PathBuf),
        Alone(usize),
    }
    let folder_of = |path: &Path| {
        let folder = path.parent().filter(|folder| *folder != "").unwrap_or(Path::new("."));
        fs::canonicalize(folder).unwrap_or_else(|_| folder.into())
    };
    let joins = files.iter().filter(|input| is_joined(&input.path) && input.path.is_file());
    let joins: HashSet<_> = joins.map(|input| folder_of(&input.path)).collect();

    // The files of each pass of each group, all in the order in which they were found.
    let mut groups: Vec<Vec<(PathBuf, Vec<Input>)>> = Vec::new();
    let mut places = HashMap::new();
    for (number, input) in files.into_iter().enumerate() {
        let (folder, name) = (folder_of(&input.path), file_name(&input.path));
        let pass = folder.ancestors().find(|above| is_pass_folder(above));
        let above = pass.and_then(Path::parent);
        // rocprofiler-compute has the profiler write there.
        let scratch_of = above.filter(|above| above.ends_with("out")).and_then(Path::parent);
        let (group, pass) = match (above, scratch_of) {
            _ if !input.path.is_file() => (Group::Alone(number), None),
            _ if is_of_workload(&name) && (!input.named || joins.contains(&folder)) => {
                (Group::Workload(folder.clone()), None)
            }
            (_, Some(workload)) if joins.contains(workload) => {
                (Group::Workload(workload.into()), None)
            }
            (Some(above), _) if !input.named => (Group::PassFolders(above.into()), pass),
            _ => (Group::Alone(number), None),
        };
        let place = *places.entry(group).or_insert_with(|| {
            groups.push(Vec::new());
            groups.len() - 1
        });
        match groups[place].iter_mut().find(|(folder, _)| Some(&**folder) == pass) {
            Some((_, files)) => files.push(input),
            None => groups[place].push((pass.unwrap_or(&input.path).into(), vec![input])),
        }
    }

    let mut runs = Vec::new();
    for passes in groups {
        let mut passes: Vec<_> = passes.into_iter().map(|(_, files)| files).collect();
        passes.sort_by_key(|files| !is_joined(&files[0].path));
        runs.extend(by_process(passes)?);
    }
    Ok(runs)
}

/// Sorts the files of each pass into runs. A name may have the process id in it, which is another
/// in each pass, so files that match no name go by their rank in length, and then in name.
fn by_process(passes: Vec<Vec<Input>>) -> Result<Vec<Vec<Input>>, Error> {
    let is_ambiguous = passes.len() > 1 && passes.iter().any(|files| files.len() > 1);
    let mut runs: Vec<Vec<Input>> = Vec::new();
    for files in passes {
        let mut ranked = Vec::new();
        for input in files {
            let lines = if is_ambiguous { count_lines(&input.path) } else { Ok(0) };
            ranked.push((lines.map_err(|error| error.in_file(&input.path))?, input));
        }
        ranked.sort_by_key(|&(lines, _)| u64::MAX - lines);

        let mut by_name: HashMap<String, VecDeque<usize>> = HashMap::new();
        for (number, run) in runs.iter().enumerate() {
            by_name.entry(file_name(&run[0].path)).or_default().push_back(number);
        }
        let namesake =
            |(_, input): &(u64, Input)| by_name.get_mut(&file_name(&input.path))?.pop_front();
        let namesakes: Vec<_> = ranked.iter().map(namesake).collect();
        let taken: HashSet<_> = namesakes.iter().flatten().copied().collect();
        let mut others = (0..runs.len()).filter(|number| !taken.contains(number));
        for ((_, input), namesake) in ranked.into_iter().zip(namesakes) {
            match namesake.or_else(|| others.next()) {
                Some(number) => runs[number].push(input),
                None => runs.push(vec![input]),
            }
        }
    }
    Ok(runs)
}

fn count_lines(path: &Path) -> Result<u64, Error> {
    let mut csv = BufReader::new(unpacked(File::open(path).map_err(Error::Input)?)?);
    let mut lines = 0;
    while csv.skip_until(b'\n').map_err(Error::Input)? > 0 {
        lines += 1;
    }
    Ok(lines)
}

fn is_pass_folder(folder: &Path) -> bool {
    let name = file_name(folder);
    let number = name.strip_prefix("pmc_").or(name.strip_prefix("pass_"));
    number.is_some_and(|number| number.parse::<u32>().is_ok())
}

/// Whether rocprofiler-compute gives this name to a pass or to their join.
fn is_of_workload(name: &str) -> bool {
    let name = plain_name(name);
    let name = name.strip_prefix("results_").unwrap_or(&name);
    name.starts_with("pmc_perf") || name.starts_with("sq") && name.contains("_level")
}

pub(super) fn is_joined(path: &Path) -> bool {
    plain_name(&file_name(path)) == "pmc_perf.csv"
}

/// Whether two names are those of a join and of a pass that goes into one.
pub(super) fn may_overlap(a: &str, b: &str) -> bool {
    let both = [a, b].iter().all(|name| plain_name(name).contains("pmc_perf"));
    both && is_joined(a.as_ref()) != is_joined(b.as_ref())
}

pub(super) fn file_name(path: &Path) -> String {
    path.file_name().unwrap_or_default().to_string_lossy().into_owned()
}

/// In lower case, and without `.gz`.
pub(super) fn plain_name(name: &str) -> String {
    name.to_ascii_lowercase().trim_end_matches(".gz").into()
}

/// Sorts `pmc_2` before `pmc_10`.
fn natural_order(name: &str) -> Vec<(usize, Vec<u8>)> {
    let parts = name.as_bytes().chunk_by(|a, b| a.is_ascii_digit() == b.is_ascii_digit());
    let digits = |part: &[u8]| if part[0].is_ascii_digit() { part.len() } else { usize::MAX };
    parts.map(|part| (digits(part), part.to_vec())).collect()
}

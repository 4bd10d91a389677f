//! Which files are passes of one run.

use std::{
    collections::VecDeque,
    fs::{self, File},
    io::{BufRead, BufReader},
    path::{Path, PathBuf},
};

use hashbrown::{HashMap, HashSet};

use super::{Error, format::Format, lines::unpacked, source};
use crate::store::{Detail, Dispatch};

/// What follows a process's prefix in the names of rocprofv3's and `rocpd convert`'s files.
pub(crate) const ENDINGS: [&str; 5] = [
    "results.db",
    "results.json",
    "counter_collection.csv",
    "counter_collection_trace.csv",
    "kernel_trace.csv",
];

#[derive(Debug)]
pub(super) struct Input {
    pub path: PathBuf,
    /// By the user, and not found in a folder.
    pub named: bool,
    /// Not known of a pipe, which can be read only once.
    pub format: Option<Format>,
}

/// The files of each run, in the order in which to read them.
pub(super) fn runs(mut files: Vec<Input>) -> Result<Vec<Vec<Input>>, Error> {
    let rank = |input: &Input| input.format.unwrap_or(Format::CounterCsv);
    files.sort_by_key(rank);
    // One file stands for a process that is in several formats, and the others follow it.
    let mut others: HashMap<_, (Format, Vec<Input>)> = HashMap::new();
    let mut firsts = Vec::new();
    for input in files {
        let Some(prefix) = prefix(&input.path) else {
            firsts.push(input);
            continue;
        };
        let (format, others) = others.entry(prefix).or_insert((rank(&input), Vec::new()));
        if *format == rank(&input) { firsts.push(input) } else { others.push(input) }
    }
    let mut runs = by_location(firsts)?;
    for run in &mut runs {
        let (mut before, mut after) = (Vec::new(), Vec::new());
        for first in run.iter() {
            let more = prefix(&first.path).and_then(|prefix| others.remove(&prefix));
            for other in more.into_iter().flat_map(|(_, others)| others) {
                // A dispatch has the time of its first record, and a trace's are the true ones.
                let is_ahead = other.format == Some(Format::TraceCsv)
                    && !is_joined(&run[0].path)
                    && !is_same_execution(&first.path, &other.path);
                if is_ahead { before.push(other) } else { after.push(other) }
            }
        }
        run.splice(..0, before);
        run.extend(after);
    }
    Ok(runs)
}

/// Whether `trace` has the first dispatch of `file`, with its time. With `rocprofv3 -o NAME`, two
/// executions write files with one prefix. A file that cannot be read is left for the import to report.
fn is_same_execution(file: &Path, trace: &Path) -> bool {
    let key =
        |dispatch: &Dispatch| (dispatch.id, dispatch.get(Detail::Start), dispatch.get(Detail::End));
    let (mut first, mut is_found) = (None, false);
    let read = source::for_each_dispatch(file, |dispatch| _ = first.get_or_insert(key(dispatch)))
        .and_then(|_| source::for_each_dispatch(trace, |it| is_found |= first == Some(key(it))));
    is_found || read.is_err()
}

/// What the paths of one process's files start with.
fn prefix(path: &Path) -> Option<(PathBuf, String)> {
    let name = plain_name(&file_name(path));
    Some((folder_of(path), ENDINGS.iter().find_map(|ending| name.strip_suffix(ending))?.into()))
}

fn folder_of(path: &Path) -> PathBuf {
    let folder = path.parent().filter(|folder| *folder != "").unwrap_or(Path::new("."));
    fs::canonicalize(folder).unwrap_or_else(|_| folder.into())
}

/// Groups files by where the profilers put them. rocprofiler-compute has a file for each pass, side
/// by side. rocprofv3 has a folder for each pass, and in it a file for each process.
///
/// Files that the user named are grouped only with a joined file.
fn by_location(files: Vec<Input>) -> Result<Vec<Vec<Input>>, Error> {
    #[derive(PartialEq, Eq, Hash)]
    enum Group {
        Workload(PathBuf),
        PassFolders(PathBuf),
        Alone(usize),
    }
    let joins = files.iter().filter(|input| is_joined(&input.path) && input.path.is_file());
    let joins: HashSet<_> = joins.map(|input| folder_of(&input.path)).collect();

    // The files of each pass of each group, all in the order in which they were found.
    let mut groups: Vec<Vec<(PathBuf, Vec<Input>)>> = Vec::new();
    let mut indices = HashMap::new();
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
        let index = *indices.entry(group).or_insert_with(|| {
            groups.push(Vec::new());
            groups.len() - 1
        });
        match groups[index].iter_mut().find(|(folder, _)| Some(&**folder) == pass) {
            Some((_, files)) => files.push(input),
            None => groups[index].push((pass.unwrap_or(&input.path).into(), vec![input])),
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
            let lines = if is_ambiguous { length(&input) } else { Ok(0) };
            ranked.push((lines.map_err(|error| error.in_file(&input.path))?, input));
        }
        ranked.sort_by_key(|&(lines, _)| u64::MAX - lines);

        let mut by_name: HashMap<String, VecDeque<usize>> = HashMap::new();
        for (number, run) in runs.iter().enumerate() {
            by_name.entry(file_name(&run[0].path)).or_default().push_back(number);
        }
        let same_name =
            |(_, input): &(u64, Input)| by_name.get_mut(&file_name(&input.path))?.pop_front();
        let same_names: Vec<_> = ranked.iter().map(same_name).collect();
        let taken: HashSet<_> = same_names.iter().flatten().copied().collect();
        let mut others = (0..runs.len()).filter(|number| !taken.contains(number));
        for ((_, input), same_name) in ranked.into_iter().zip(same_names) {
            match same_name.or_else(|| others.next()) {
                Some(number) => runs[number].push(input),
                None => runs.push(vec![input]),
            }
        }
    }
    Ok(runs)
}

/// In lines, or in dispatches for a format that has no lines to speak of.
fn length(Input { path, format, .. }: &Input) -> Result<u64, Error> {
    if let Some(Format::Rocpd | Format::Json) = format {
        let mut dispatches = 0;
        source::for_each_dispatch(path, |_| dispatches += 1)?;
        return Ok(dispatches);
    }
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

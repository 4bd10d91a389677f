//! `sigring counters metrics` and `plan`.

use std::{
    collections::{BTreeMap, BTreeSet},
    fs::File,
    io::{self, Write},
    path::{Path, PathBuf},
    process::ExitCode,
};

use anyhow::{Context, anyhow};
use sigring::counters::{self, Definitions, Device, Error, Filter, MetricValue, Metrics};

use super::{
    condition::{explain_nothing, open, shown, status, unless_pipe_closed, warn},
    layout::Layout,
    table,
};
use crate::terminal::{self, counted};

const NO_DEFINITIONS: &str = "found no ROCm installation; give its counter_defs.yaml with --defs";
/// A narrower column of kernel names is not worth having.
const NAME_WIDTH: usize = 30;

pub struct Question {
    pub names: Vec<String>,
    pub defs: Option<PathBuf>,
    pub target: Option<String>,
    pub constants: Vec<(String, f64)>,
}

pub fn constant(text: &str) -> Result<(String, f64), &'static str> {
    let (name, value) = text.split_once('=').ok_or("expected NAME=NUMBER")?;
    let value = value.trim().parse().ok().filter(|value: &f64| value.is_finite());
    Ok((name.trim().into(), value.ok_or("the value is not a number")?))
}

pub fn metrics(
    path: &Path,
    question: Question,
    filter: &Filter,
    layout: &Layout,
) -> anyhow::Result<ExitCode> {
    let store = &open(path)?;
    warn(path, store.condition());
    let mut device = Device::of(store);
    device.constants.extend(question.constants);
    device.target = question.target.map(|it| it.to_ascii_lowercase()).or(device.target);
    let is_named = question.defs.is_some();
    let definitions = match (question.defs.or_else(Definitions::installed), &device.target) {
        (Some(file), Some(target)) if is_named => Ok(read(&file, target)?),
        // The user's own expressions need no definitions, whatever is installed.
        (Some(file), Some(target)) => read(&file, target).map_err(|cause| format!("{cause:#}")),
        (Some(file), None) => {
            File::open(&file).with_context(|| shown(&file))?;
            Err("the store does not tell the GPU; give it with --target".into())
        }
        (None, _) => Err(NO_DEFINITIONS.into()),
    };
    let (why_none, definitions) =
        (definitions.as_ref().err().cloned(), definitions.unwrap_or_default());
    let carried = Definitions::of(store, device.target.as_deref().unwrap_or_default());
    // The file's own are those of the ROCm that measured it, which need not be the installed one.
    let definitions = if is_named { definitions.or(carried) } else { carried.or(definitions) };
    let found = counters::metrics(store, &question.names, &definitions, &device, filter);
    let found = found.map_err(|error| match (&error, why_none) {
        (Error::UnknownName { .. }, Some(why)) => {
            anyhow!("{error}. ROCm's metrics are not loaded: {why}")
        }
        (Error::Store(_), _) => anyhow::Error::new(error).context(shown(path)),
        _ => error.into(),
    })?;
    unless_pipe_closed(layout.print(&found, |out, width| write_metrics(out, &found, width)))?;
    if found.kernels.is_empty() {
        explain_nothing(store);
    }
    found.notes.iter().for_each(terminal::diagnose);
    explain_missing(&found);
    let mut all = found.kernels.iter().flat_map(|kernel| &kernel.metrics);
    let is_answered = found.kernels.is_empty() || all.any(|metric| metric.missing.is_empty());
    Ok(if is_answered { status(store.condition()) } else { ExitCode::FAILURE })
}

fn read(file: &Path, target: &str) -> anyhow::Result<Definitions> {
    let yaml = File::open(file).with_context(|| shown(file))?;
    Definitions::read(yaml, target).with_context(|| shown(file))
}

/// A row for each kernel if the metrics fit side by side, and else a table for each.
fn write_metrics(out: &mut dyn Write, found: &Metrics, width: usize) -> io::Result<()> {
    let Some(first) = found.kernels.first() else { return Ok(()) };
    let cell = |metric: &MetricValue| match metric.value {
        Some(value) => table::number(value),
        None if metric.missing.is_empty() => "undefined".into(),
        None => "missing".into(),
    };
    let mut rows =
        vec![("kernel", first.metrics.iter().map(|it| terminal::plain(&it.name)).collect())];
    rows.extend(found.kernels.iter().map(|it| (&*it.name, it.metrics.iter().map(cell).collect())));
    if table::column_widths(&rows).iter().sum::<usize>() + NAME_WIDTH <= terminal::width() {
        table::write_rows(out, &rows, 0, width)?;
    } else {
        for (index, kernel) in found.kernels.iter().enumerate() {
            table::write_title(out, index, &kernel.name, width)?;
            let rows: Vec<_> =
                kernel.metrics.iter().map(|it| (&*it.name, vec![cell(it)])).collect();
            table::write_rows(out, &rows, table::GAP, width)?;
        }
    }
    writeln!(
        out,
        "\nEach metric is worked out from its counters' means over a kernel's dispatches."
    )
}

fn explain_missing(found: &Metrics) {
    let mut lacking: BTreeMap<usize, (&str, u64, BTreeSet<&str>)> = BTreeMap::new();
    for (index, metric) in found.kernels.iter().flat_map(|kernel| kernel.metrics.iter().enumerate())
    {
        if !metric.missing.is_empty() {
            let (_, kernels, names) =
                lacking.entry(index).or_insert((&metric.name, 0, BTreeSet::new()));
            *kernels += 1;
            names.extend(metric.missing.iter().map(String::as_str));
        }
    }
    for (metric, kernels, names) in lacking.into_values() {
        let constant =
            names.iter().find(|name| !name.contains(|c: char| c.is_uppercase() || c == ' '));
        let hint = constant.filter(|&&name| name != "duration_ns").map(|name| {
            format!(
                "; import the profiler's whole folder, or give constants as in --set {name}=NUMBER"
            )
        });
        let hint = hint.or_else(|| {
            names.iter().any(|name| name.starts_with("each instance of")).then(|| {
                "; the file has only sums, so collect it into rocprofv3's database or JSON, or \
                 ask the profiler for the metric itself"
                    .into()
            })
        });
        let (names, kernels) = (Vec::from_iter(names).join(", "), counted(kernels, "kernel"));
        terminal::diagnose(format_args!(
            "{metric} lacks {names} in {kernels}{}",
            hint.unwrap_or_default()
        ));
    }
}

pub fn plan(
    names: &[String],
    defs: Option<PathBuf>,
    target: &str,
    json: bool,
) -> anyhow::Result<()> {
    let file = defs.or_else(Definitions::installed).context(NO_DEFINITIONS)?;
    let plan = counters::plan(names, &read(&file, target)?)?;
    Layout { full_names: true, json }.print(&plan, |out, _| write!(out, "{plan}"))?;

    terminal::diagnose(format_args!(
        "{}; the lower bound is {}, set by {}",
        counted(plan.passes.len(), "pass"),
        plan.lower_bound,
        plan.fullest_block.as_deref().unwrap_or("no block"),
    ));
    if !plan.split.is_empty() {
        let split = plan.split.join(", ");
        terminal::diagnose(format_args!(
            "split over passes, for `sigring counters metrics` to join: {split}"
        ));
    }
    plan.notes.iter().for_each(terminal::diagnose);
    terminal::diagnose("the plan follows AMD's published block limits, and has not run on a GPU");
    Ok(())
}

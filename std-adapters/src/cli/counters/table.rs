//! A summary as a table for each kernel.

use std::{
    array,
    io::{self, Write},
};

use sigring::counters::{CounterSummary, KernelSummary, Summary};
use unicode_width::UnicodeWidthStr;

use crate::terminal;

const HEADINGS: [&str; 6] = ["count", "sum", "mean", "min", "max", "NaN/inf"];
const GAP: usize = 2;
/// Below this, names are no use, and it is better that lines wrap.
const NARROWEST_NAME: usize = 20;

pub fn write(out: &mut impl Write, summary: &Summary, width: usize) -> io::Result<()> {
    for (index, kernel) in summary.kernels.iter().enumerate() {
        if index > 0 {
            writeln!(out)?;
        }
        // Numbered, because long names can look alike once shortened.
        let number = format!("[{}] ", index + 1);
        writeln!(out, "{number}{}", terminal::fit(&kernel.name, width - number.len()))?;
        write_counters(out, kernel, width)?;
    }
    Ok(())
}

fn write_counters(out: &mut impl Write, kernel: &KernelSummary, width: usize) -> io::Result<()> {
    let mut rows = vec![("counter", HEADINGS.map(String::from))];
    rows.extend(kernel.counters.iter().map(|counter| (counter.name.as_str(), cells(counter))));
    let widths: [usize; HEADINGS.len()] = array::from_fn(|column| {
        rows.iter().map(|row| GAP + row.1[column].len()).fold(0, usize::max)
    });
    let all_finite = kernel.counters.iter().all(|counter| counter.non_finite == 0);
    let widths = &widths[..widths.len() - usize::from(all_finite)];

    let room = width.saturating_sub(GAP + widths.iter().sum::<usize>()).max(NARROWEST_NAME);
    let names: Vec<_> = rows.iter().map(|row| terminal::fit(row.0, room)).collect();
    let name_width = names.iter().map(|name| name.width()).fold(0, usize::max);
    for (name, (_, cells)) in names.iter().zip(&rows) {
        write!(out, "{:GAP$}{name}{}", "", " ".repeat(name_width - name.width()))?;
        for (cell, &width) in cells.iter().zip(widths) {
            write!(out, "{cell:>width$}")?;
        }
        writeln!(out)?;
    }
    Ok(())
}

fn cells(counter: &CounterSummary) -> [String; HEADINGS.len()] {
    let [sum, mean, min, max] = [counter.sum, counter.mean, counter.min, counter.max].map(number);
    [counter.count.to_string(), sum, mean, min, max, counter.non_finite.to_string()]
}

/// At most 13 characters: whole numbers in full while they fit, and others to six digits or more.
fn number(value: f64) -> String {
    let size = value.abs();
    if value.is_nan() {
        "-".into()
    } else if size >= 1e12 || size < 1e-4 && size > 0.0 {
        format!("{value:.5e}")
    } else if value.fract() == 0.0 {
        format!("{value}")
    } else {
        let decimals = (5.0 - size.log10().floor()).max(0.0) as usize;
        let text = format!("{value:.decimals$}");
        if decimals == 0 { text } else { text.trim_end_matches('0').trim_end_matches('.').into() }
    }
}

#[cfg(test)]
mod tests {
    use super::number;

    #[test]
    fn numbers_stay_short() {
        let shown = [0.0, 16384.0, 6.8125, 1.0 / 3.0, -1979340.25, 99.99999999, 1.5e15, f64::NAN];
        let expected = ["0", "16384", "6.8125", "0.333333", "-1979340", "100", "1.50000e15", "-"];
        assert_eq!(shown.map(number), expected);
    }
}

//! Tables of names and numbers.

use std::io::{self, Write};

use sigring::counters::{CounterSummary, Summary};
use unicode_width::UnicodeWidthStr;

use crate::terminal;

const HEADINGS: [&str; 6] = ["count", "sum", "mean", "min", "max", "NaN/inf"];
pub const GAP: usize = 2;
pub const NONE: &str = "-";
/// Below this, names are no use, and it is better that lines wrap.
const NARROWEST_NAME: usize = 20;

/// A name, and as many cells as the other rows have.
pub type Row<'a> = (&'a str, Vec<String>);

pub fn write_summary(out: &mut dyn Write, summary: &Summary, width: usize) -> io::Result<()> {
    for (index, kernel) in summary.kernels.iter().enumerate() {
        write_title(out, index, &kernel.name, width)?;
        let mut rows = vec![("counter", HEADINGS.map(String::from).to_vec())];
        rows.extend(kernel.counters.iter().map(|it| (it.name.as_str(), cells(it).to_vec())));
        if kernel.counters.iter().all(|counter| counter.non_finite == 0) {
            rows.iter_mut().for_each(|row| row.1.truncate(HEADINGS.len() - 1));
        }
        write_rows(out, &rows, GAP, width)?;
    }
    Ok(())
}

pub fn write_title(
    out: &mut dyn Write,
    index: usize,
    kernel: &str,
    width: usize,
) -> io::Result<()> {
    if index > 0 {
        writeln!(out)?;
    }
    // Numbered, because long names can look alike once shortened.
    let number = format!("[{}] ", index + 1);
    writeln!(out, "{number}{}", terminal::fit(kernel, width - number.len()))
}

pub fn write_rows(
    out: &mut dyn Write,
    rows: &[Row<'_>],
    indent: usize,
    width: usize,
) -> io::Result<()> {
    let widths = column_widths(rows);
    let room = width.saturating_sub(indent + widths.iter().sum::<usize>()).max(NARROWEST_NAME);
    let names: Vec<_> = rows.iter().map(|row| terminal::fit(row.0, room)).collect();
    let name_width = names.iter().map(|name| name.width()).fold(0, usize::max);
    for (name, (_, cells)) in names.iter().zip(rows) {
        write!(out, "{:indent$}{name}{}", "", " ".repeat(name_width - name.width()))?;
        for (cell, &width) in cells.iter().zip(&widths) {
            write!(out, "{cell:>width$}")?;
        }
        writeln!(out)?;
    }
    Ok(())
}

/// Each with the gap before it.
pub fn column_widths(rows: &[Row<'_>]) -> Vec<usize> {
    let width =
        |column: usize| rows.iter().map(|row| GAP + row.1[column].width()).fold(0, usize::max);
    (0..rows[0].1.len()).map(width).collect()
}

/// Takes out the columns from `first` on that have nothing below their heading.
pub fn drop_empty_columns(rows: &mut [Row<'_>], first: usize) {
    for column in (first..rows[0].1.len()).rev() {
        if rows[1..].iter().all(|row| row.1[column] == NONE) {
            rows.iter_mut().for_each(|row| _ = row.1.remove(column));
        }
    }
}

fn cells(counter: &CounterSummary) -> [String; HEADINGS.len()] {
    let [sum, mean, min, max] = [counter.sum, counter.mean, counter.min, counter.max].map(number);
    [counter.count.to_string(), sum, mean, min, max, counter.non_finite.to_string()]
}

/// At most 13 characters: whole numbers in full while they fit, and others to six digits or more.
pub fn number(value: f64) -> String {
    let size = value.abs();
    if value.is_nan() {
        NONE.into()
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

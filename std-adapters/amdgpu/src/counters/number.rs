//! Numbers as profilers, pandas and spreadsheets spell them.

use super::error::excerpt;

/// Whether a trimmed cell says that there is no value.
pub(crate) fn is_blank(cell: &str) -> bool {
    ["", "NA", "N/A", "#N/A", "NULL", "None"].iter().any(|word| cell.eq_ignore_ascii_case(word))
}

/// A 64-bit number without a trip through `f64`, and whether it was whole. A fraction is dropped:
/// timestamps have one when they were averaged over passes.
pub(crate) fn integer(cell: &str) -> Option<(u64, bool)> {
    if let Ok(plain) = cell.parse() {
        return Some((plain, true));
    }
    if let Some(hex) = cell.strip_prefix("0x").or_else(|| cell.strip_prefix("0X")) {
        return Some((u64::from_str_radix(hex, 16).ok()?, true));
    }
    let (mantissa, exponent) = cell.split_once(['e', 'E']).unwrap_or((cell, "0"));
    let (whole, fraction) = mantissa.split_once(['.', ',']).unwrap_or((mantissa, ""));
    let mut digits = whole.bytes().chain(fraction.bytes());
    if whole.is_empty()
        || may_be_thousands(cell)
        || !digits.clone().all(|digit| digit.is_ascii_digit())
    {
        return None;
    }
    let places = whole.len().saturating_add_signed(exponent.parse::<i8>().ok()?.into());
    let value = (0..places).try_fold(0u64, |value, _| {
        value.checked_mul(10)?.checked_add(digits.next().map_or(0, |digit| digit - b'0').into())
    })?;
    Some((value, digits.all(|digit| digit == b'0')))
}

/// Whether `value` is written with an exponent in place of its last digits, as spreadsheets save
/// long numbers. A 64-bit float that is printed in full drops only a few zeros in that way.
pub(super) fn is_rounded(cell: &str, value: u64) -> bool {
    const FULL_DIGITS: usize = 13;
    cell.split_once(['e', 'E']).is_some_and(|(mantissa, _)| {
        let digits = mantissa.bytes().filter(u8::is_ascii_digit).count();
        let places = value.checked_ilog10().map_or(0, |log| log as usize + 1);
        !cell.contains(['x', 'X']) && digits < places.min(FULL_DIGITS)
    })
}

/// `1,234` and `1.234`, but not `0,234`, `1,23` or `1234,567`.
fn may_be_thousands(cell: &str) -> bool {
    cell.trim_start_matches(['-', '+']).split_once(['.', ',']).is_some_and(|(before, after)| {
        (1..=3).contains(&before.len())
            && !before.starts_with('0')
            && after.len() == 3
            && after.bytes().all(|digit| digit.is_ascii_digit())
    })
}

/// Reads one file's values, and learns from them which decimal mark it uses.
pub(super) struct Values {
    /// A comma-separated file has points unless it shows otherwise.
    point_presumed: bool,
    /// The mark, and the line of the first value that has it.
    mark: Option<(char, u64)>,
    proven: bool,
    /// The first value whose mark might group thousands instead.
    doubt: Option<(u64, String)>,
    /// Whole numbers that an `f64` cannot hold exactly.
    pub rounded: u64,
}

impl Values {
    pub fn new(separator: u8) -> Self {
        Self {
            point_presumed: separator == b',',
            mark: None,
            proven: false,
            doubt: None,
            rounded: 0,
        }
    }

    /// The error completes a sentence that starts with the cell.
    pub fn parse(&mut self, cell: &str, line: u64) -> Result<f64, String> {
        let mut marks = cell.bytes().filter(|byte| b".,".contains(byte)).map(char::from);
        let mark = marks.next();
        let parsed = match mark {
            Some(',') => cell.replace(',', ".").parse::<f64>(),
            _ => cell.parse(),
        };
        let value = parsed.map_err(|_| match marks.next() {
            Some(_) => "is not a number; save the file without thousands separators",
            None => "is not a number",
        })?;
        if value.is_infinite() && cell.contains(|c: char| c.is_ascii_digit()) {
            return Err("is too large for a 64-bit float".into());
        }
        if value.abs() >= (1u64 << f64::MANTISSA_DIGITS) as f64 && !cell.contains(['e', 'E']) {
            let written = integer(cell.trim_start_matches('-'));
            let differs = |(written, _)| u128::from(written) != value.abs() as u128;
            self.rounded += u64::from(written.is_some_and(differs));
        }
        mark.map_or(Ok(()), |mark| self.learn(mark, cell, line))?;
        Ok(value)
    }

    fn learn(&mut self, mark: char, cell: &str, line: u64) -> Result<(), String> {
        let (first, first_line) = *self.mark.get_or_insert((mark, line));
        if mark != first {
            return Err(format!(
                "has '{mark}' where line {first_line} has '{first}'; save the file with one \
                 decimal mark and no thousands separators"
            ));
        }
        self.proven = self.proven || mark == '.' && self.point_presumed || !may_be_thousands(cell);
        if !self.proven {
            self.doubt.get_or_insert_with(|| (line, cell.into()));
        }
        Ok(())
    }

    /// At the end of the file: the line and the complaint, if no value has settled the mark.
    pub fn unsettled(&self) -> Option<(u64, String)> {
        let (line, cell) = self.doubt.as_ref().filter(|_| !self.proven)?;
        let cause = format!(
            "{} may have three decimals or a thousands separator; save the file with four \
             decimals, or without thousands separators",
            excerpt(cell)
        );
        Some((*line, cause))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn integers_are_exact_in_every_spelling() {
        for (cell, expected) in [
            ("18446744073709551615", Some((u64::MAX, true))),
            ("13386742234691895.0", Some((13386742234691895, true))),
            ("1.3386742234691895e+16", Some((13386742234691895, true))),
            ("8,1097E+14", Some((810970000000000, true))),
            ("1412380193915065.5", Some((1412380193915065, false))),
            ("256.0000", Some((256, true))),
            ("25e-1", Some((2, false))),
            ("0x7f", Some((127, true))),
        ] {
            assert_eq!(integer(cell), expected, "{cell}");
        }
        for cell in
            ["18446744073709551616", "1e20", "-1", "1,024", "1.000", "1.024", "e3", "1e", "."]
        {
            assert_eq!(integer(cell), None, "{cell}");
        }
    }
}

//! What a profile measures. Each stack has one value of each of the profile's types, and the tables
//! and graphs show the selected type.

use std::{fmt, time::Duration};

/// What a value of 1 stands for.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Unit {
    /// Time.
    Nanoseconds,
    /// Memory or data.
    Bytes,
    /// Whatever the type's name says, such as samples or objects.
    Count,
    /// Another unit, such as `cycles`.
    Other(String),
    /// The file did not say.
    Unknown,
}

impl Unit {
    /// The unit that a file or a user calls `name`, and how many of it make one `name`:
    /// `ms` is a million nanoseconds.
    pub fn parse(name: &str) -> (Self, u64) {
        let lower = name.to_ascii_lowercase();
        match lower.strip_suffix('s').filter(|stem| stem.len() > 2).unwrap_or(&lower) {
            "nanosecond" | "ns" => (Self::Nanoseconds, 1),
            "microsecond" | "us" | "µs" => (Self::Nanoseconds, 1000),
            "millisecond" | "ms" => (Self::Nanoseconds, 1_000_000),
            "second" | "sec" | "s" => (Self::Nanoseconds, 1_000_000_000),
            "byte" | "b" => (Self::Bytes, 1),
            // As pprof takes them.
            "kilobyte" | "kb" | "kib" => (Self::Bytes, 1 << 10),
            "megabyte" | "mb" | "mib" => (Self::Bytes, 1 << 20),
            "count" | "sample" => (Self::Count, 1),
            "unknown" | "" => (Self::Unknown, 1),
            _ => (Self::Other(name.into()), 1),
        }
    }

    /// As pprof spells it.
    pub fn name(&self) -> &str {
        match self {
            Self::Nanoseconds => "nanoseconds",
            Self::Bytes => "bytes",
            Self::Count => "count",
            Self::Other(name) => name,
            Self::Unknown => "unknown",
        }
    }

    /// A value for people to read: `0.250 s`, `39.4 MB`, `1,024 cycles`, or a bare `1,024`.
    pub fn display(&self, value: u64) -> String {
        match self {
            Self::Nanoseconds => format!("{:.3} s", value as f64 / 1e9),
            Self::Bytes if value < 1000 => format!("{value} B"),
            Self::Bytes => {
                let mut scaled = value as f64;
                let prefix = "kMGTPE".chars().find(|_| {
                    scaled /= 1000.0;
                    scaled < 999.95
                });
                format!("{scaled:.1} {}B", prefix.unwrap_or('E'))
            }
            Self::Other(name) => format!("{} {name}", grouped(value)),
            Self::Count | Self::Unknown => grouped(value),
        }
    }
}

/// With a comma between thousands.
pub(crate) fn grouped(number: u64) -> String {
    match number {
        ..1000 => number.to_string(),
        _ => format!("{},{:03}", grouped(number / 1000), number % 1000),
    }
}

/// A name and a unit, such as `cpu` in nanoseconds or `space` in bytes.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct ValueType {
    /// What is measured.
    pub name: String,
    /// What a value of 1 stands for.
    pub unit: Unit,
}

impl ValueType {
    /// `name`, measured in `unit`.
    pub fn new(name: impl Into<String>, unit: Unit) -> Self {
        Self { name: name.into(), unit }
    }

    /// `cpu`, in nanoseconds.
    pub fn cpu() -> Self {
        Self::new("cpu", Unit::Nanoseconds)
    }

    /// `wall`, in nanoseconds: threads' time on the CPU and off it.
    pub fn wall() -> Self {
        Self::new("wall", Unit::Nanoseconds)
    }

    /// `samples`, a count. A profile that has it can tell how noisy its other values are.
    pub fn samples() -> Self {
        Self::new("samples", Unit::Count)
    }

    /// Whether the unit is one of time.
    pub fn is_time(&self) -> bool {
        self.unit == Unit::Nanoseconds
    }

    /// `value` as a duration, or zero if this is no time.
    pub(crate) fn time(&self, value: u64) -> Duration {
        Duration::from_nanos(if self.is_time() { value } else { 0 })
    }
}

impl fmt::Display for ValueType {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &self.unit {
            Unit::Nanoseconds if self.name == "cpu" => f.write_str("CPU time"),
            Unit::Nanoseconds => write!(f, "{:.40} time", self.name),
            Unit::Count => write!(f, "{:.40}", self.name),
            Unit::Unknown => f.write_str("weights of an unknown unit"),
            unit => write!(f, "{:.40} in {:.40}", self.name, unit.name()),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::Unit;

    #[test]
    fn values_are_shown_in_their_unit() {
        let bytes = [999, 1000, 999_949, 999_950, 39_424_000, u64::MAX];
        assert_eq!(
            bytes.map(|value| Unit::Bytes.display(value)),
            ["999 B", "1.0 kB", "999.9 kB", "1.0 MB", "39.4 MB", "18.4 EB"]
        );
        assert_eq!(Unit::Nanoseconds.display(250_000_000), "0.250 s");
        assert_eq!(Unit::parse("cycles").0.display(1_002_003), "1,002,003 cycles");
    }
}

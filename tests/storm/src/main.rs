//! Real signals and real kills. Nothing may be torn, duplicated or unaccounted for.

#[cfg(target_os = "linux")]
mod storms;

#[cfg(target_os = "linux")]
fn main() -> Result<(), &'static str> {
    let arguments: Vec<_> = std::env::args().collect();
    let count = arguments.get(2).and_then(|count| count.parse::<u64>().ok());
    match (arguments.get(1).map(String::as_str), count) {
        (Some("signals"), Some(count)) => {
            storms::signals::run(count, arguments.get(3).is_none_or(|last| last != "--no-nesting"))
        }
        (Some("kills"), Some(count)) => storms::kills::run(count),
        (Some("rules"), Some(count)) => storms::rules::kill_writers(count),
        (Some("survivors"), Some(count)) => storms::survivors::run(count),
        _ => {
            return Err("usage: storm signals|kills|rules|survivors COUNT [--no-nesting]");
        }
    }
    Ok(())
}

#[cfg(not(target_os = "linux"))]
fn main() -> Result<(), &'static str> {
    Err("the storms need Linux")
}

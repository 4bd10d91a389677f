//! A program that profiles itself: `cargo run --release --example profile_self -- flame.svg`.

#[cfg(sampler)]
fn main() -> Result<(), Box<dyn std::error::Error>> {
    let sampler = sigring::sampler::Sampler::start()?;
    let primes =
        (2..1_000_000u32).filter(|n| (2..=n.isqrt()).all(|divisor| n % divisor != 0)).count();
    let profile = sampler.stop()?;

    println!("{primes} primes, in {} samples", profile.coverage().samples);
    for function in profile.functions().iter().take(3) {
        println!("{:>10.1?} {}", function.self_time, function.name);
    }
    if let Some(path) = std::env::args_os().nth(1) {
        profile.save(path)?;
    }
    Ok(())
}

#[cfg(not(sampler))]
fn main() {
    eprintln!("the sampler needs Linux with glibc, on x86-64 or aarch64");
}

//! Criterion over every row. A time is per operation.

use std::{process::Command, time::Duration};

use criterion::{Criterion, SamplingMode};

pub fn main() {
    // Cargo builds no program of a dependency, and the profilers' rows run one.
    let build = ["build", "--quiet", "--release", "-p", "sigring-benches", "--bin", "workload"];
    assert!(Command::new(env!("CARGO")).args(build).status().expect("cargo starts").success());

    let mut criterion = Criterion::default()
        .sample_size(10)
        .warm_up_time(Duration::from_millis(200))
        .measurement_time(Duration::from_secs(1))
        .configure_from_args();
    for case in sigring_benches::cases() {
        let mut group = criterion.benchmark_group(&case.name);
        group.sampling_mode(SamplingMode::Flat);
        for mut contender in (case.build)().contenders {
            group.bench_function(contender.name, |bencher| {
                bencher.iter_custom(|wanted| {
                    let (mut elapsed, mut operations) = (Duration::ZERO, 0);
                    while operations < wanted {
                        let lap = (contender.lap)();
                        elapsed += lap.elapsed;
                        operations += lap.operations;
                    }
                    elapsed.mul_f64(wanted as f64 / operations as f64).max(Duration::from_nanos(1))
                });
            });
        }
    }
    criterion.final_summary();
}

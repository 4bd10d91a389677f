//! What labels cost, and how to get a flame graph of any criterion benchmark: with
//! `--profile-time SECONDS`, each leaves `target/criterion/NAME/profile/flame.svg`.

use std::{fs, hint::black_box, path::Path};

use criterion::{Criterion, profiler::Profiler};
use sigring::sampler::{Labels, Sampler};

struct FlameGraph(Option<Sampler>);

impl Profiler for FlameGraph {
    fn start_profiling(&mut self, _: &str, _: &Path) {
        self.0 = Some(Sampler::start().expect("the sampler starts"));
    }

    fn stop_profiling(&mut self, _: &str, folder: &Path) {
        let profile = self.0.take().expect("it was started").stop().expect("this is no fork");
        fs::create_dir_all(folder).expect("criterion's folder is writable");
        profile.save(folder.join("flame.svg")).expect("criterion's folder is writable");
    }
}

pub fn main() {
    let mut criterion = Criterion::default().with_profiler(FlameGraph(None)).configure_from_args();
    let pairs = [("endpoint", "/login"), ("trace", "4bf92f3577b34da6a3ce929d0e0e4736")];
    let labels = Labels::new(pairs);
    criterion.bench_function("labels-enter", |it| it.iter(|| drop(black_box(&labels).enter())));
    criterion.bench_function("labels-new", |it| it.iter(|| Labels::new(black_box(pairs))));
    criterion.final_summary();
}

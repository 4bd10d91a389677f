use std::time::{Duration, UNIX_EPOCH};

use flate2::read::GzDecoder;
use serde_json::{Value, json};

use crate::{Clock, Coverage, Format, Profile, Reader, builder::Builder};

const MILLI: u64 = 1_000_000;

fn ms(millis: u64) -> Duration {
    Duration::from_millis(millis)
}

fn stack(builder: &mut Builder, names: &[&str]) -> u32 {
    let locations: Vec<_> = names.iter().map(|name| builder.marker(name)).collect();
    builder.stack(locations)
}

fn finish(mut builder: Builder) -> Profile {
    builder.set_time(UNIX_EPOCH + ms(5000), ms(900));
    builder.finish(Coverage::new(Clock::Timer, 1000))
}

fn timeline(profile: &Profile) -> Value {
    let mut bytes = Vec::new();
    profile.write(Format::Timeline, &mut bytes).unwrap();
    serde_json::from_reader(GzDecoder::new(&*bytes)).unwrap()
}

/// A thread that is renamed and sleeps, a second one, and a later process with the same ids.
fn service() -> Profile {
    let mut builder = Builder::with_timeline();
    let (parse, render) =
        (stack(&mut builder, &["main", "parse"]), stack(&mut builder, &["main", "render"]));
    let threads = [("sh", 7, "sh"), ("app", 7, "app"), ("app", 8, "app"), ("cron", 7, "cron")];
    let [shell, app, worker, later] =
        threads.map(|(name, tid, process)| builder.thread(name, tid, 7, process));
    builder.sample(app, render, ms(300), 4 * MILLI);
    builder.sample(shell, parse, ms(10), 3 * MILLI / 2);
    builder.sample(app, parse, ms(12), 3 * MILLI / 2);
    builder.sample(worker, parse, ms(25), MILLI);
    builder.sample(later, parse, ms(600), MILLI);
    builder.process_started(7, ms(1));
    builder.thread_started(shell, ms(1));
    builder.thread_started(worker, ms(20));
    builder.thread_ended(worker, ms(30));
    builder.thread_ended(shell, ms(400));
    builder.process_ended(7, ms(400));
    builder.process_started(7, ms(500));
    finish(builder)
}

#[test]
fn threads_have_their_lifetimes_newest_names_and_samples_in_order() {
    let timeline = timeline(&service());
    assert_eq!(
        (&timeline["meta"]["startTime"], &timeline["meta"]["symbolicated"]),
        (&json!(5000.0), &json!(true))
    );
    let threads = timeline["threads"].as_array().unwrap();
    let keys = ["name", "pid", "tid", "registerTime", "unregisterTime", "processShutdownTime"];
    let lives: Vec<_> = threads.iter().map(|thread| keys.map(|key| &thread[key])).collect();
    let expected = json!([
        ["app", "7", "7", 1.0, 400.0, 400.0],
        ["app", "7", "8", 20.0, 30.0, 400.0],
        ["cron", "7.1", "7.1", 599.0, null, null],
    ]);
    assert_eq!(json!(lives), expected);

    let (main, samples) = (&threads[0], &threads[0]["samples"]);
    assert_eq!(samples["timeDeltas"], json!([10.0, 2.0, 1.0, 287.0]));
    assert_eq!(samples["threadCPUDelta"], json!([1500, 1500, 0, 4000]));
    assert_eq!(samples["weight"], json!([2, 1, 0, 4]));
    let at = |column: &Value, index: &Value| column[index.as_u64().unwrap() as usize].clone();
    let leaves = samples["stack"].as_array().unwrap().iter().map(|stack| {
        let function = at(&main["frameTable"]["func"], &at(&main["stackTable"]["frame"], stack));
        at(&main["stringArray"], &at(&main["funcTable"]["name"], &function))
    });
    assert_eq!(leaves.collect::<Value>(), json!(["parse", "parse", "[not running]", "render"]));
}

#[test]
fn ids_and_times_survive_pprof_and_stacks_still_go_by_thread_name() {
    let mut bytes = Vec::new();
    service().write(Format::Pprof, &mut bytes).unwrap();
    let profile = Reader::new().read(&*bytes).unwrap().finish();
    assert_eq!(
        (profile.start_time(), profile.wall_time()),
        (Some(UNIX_EPOCH + ms(5000)), Some(ms(900)))
    );
    let threads: Vec<_> =
        profile.threads().iter().map(|it| (it.name, it.pid, it.tid, it.time)).collect();
    assert_eq!(threads, [("app", Some(7), Some(7), ms(8)), ("app", Some(7), Some(8), ms(1))]);
    let stacks = profile.stacks().filter(|it| it.thread == "app" && it.frames == ["main", "parse"]);
    assert_eq!(stacks.map(|it| it.time.as_micros()).collect::<Vec<_>>(), [2500]);
}

#[test]
fn past_its_limit_a_timeline_stops_and_says_so_while_the_totals_go_on() {
    let mut builder = Builder::with_timeline();
    let (thread, call) = (builder.thread("app", 1, 1, "app"), stack(&mut builder, &["main"]));
    (0..4_000_100).for_each(|at| builder.sample(thread, call, ms(at), MILLI));
    let profile = finish(builder);
    assert_eq!(profile.coverage().samples, 4_000_100);
    assert_eq!(profile.timeline.as_ref().unwrap().samples.len(), 4_000_000);
    assert!(profile.coverage().gaps()[0].contains("the timeline ends after 4000.0 s"));
}

//! Where the flame graphs put their frames, and in which colours.

use std::{fs, process::Command};

use sigring::profile::{
    Clock, Coverage, Diff, Format, JIT_MODULE, PYTHON_MODULE,
    builder::{Builder, Name},
};

use crate::{ours, support, text};

/// An attribute of the rectangle of the frame whose title starts so.
fn attribute<'a>(svg: &'a str, title: &str, name: &str) -> &'a str {
    let (_, frame) =
        svg.split_once(&format!("<title>{title}")).unwrap_or_else(|| panic!("no {title}"));
    frame.split_once(&format!(" {name}=\"")).unwrap().1.split('"').next().unwrap()
}

#[test]
fn the_hot_code_is_on_the_first_screen_and_on_the_left() {
    let trunk: String = (0..150).map(|n| format!("level{n};")).collect();
    let stacks = format!(
        "t;{trunk}hot 900000\nt;{trunk}cool 90000\nt;level0;level1;level2;level3;level4;level5;level6;aside 10000\n"
    );
    let svg = text(&ours(stacks), Format::FlameGraph);
    assert!(attribute(&svg, "hot (900,000 µs", "y").parse::<u32>().unwrap() < 300);
    assert_eq!(attribute(&svg, "hot (", "x"), "0.0000%");
    for kept in [
        "all (1,000,000 µs",
        "[143 frames] level5 › level6 › ",
        "level149 (990,000",
        "aside (10,000",
    ] {
        assert!(svg.contains(&format!("<title>{kept}")), "{kept}");
    }
}

#[test]
fn a_graph_that_fits_keeps_every_frame_beside_a_thin_deep_stack() {
    let deep: String = (0..150).map(|n| format!(";deep{n}")).collect();
    let svg = text(&ours(format!("t;a;b;c;d;e;f;hot 970000\nt{deep} 30000\n")), Format::FlameGraph);
    assert!(!svg.contains(" frames] ") && svg.contains("<title>deep149 (30,000"));
}

#[test]
fn a_difference_is_red_blue_or_grey_and_shows_what_has_gone() {
    let old =
        ours("old;main;slower 600000\nold;main;gone 300000\nold;main;same 500000\nold;main 1000");
    let new = ours("new;main;slower 900000\nnew;main;same 510000\nnew;main 1000");
    let mut svg = Vec::new();
    Diff::new(&old, &new).write_flame_graph(&mut svg).unwrap();
    let svg = String::from_utf8(svg).unwrap();
    let fills = ["slower [", "gone [0.300 s → 0.000 s]", "same (", "main ("]
        .map(|it| attribute(&svg, it, "fill"));
    assert_eq!(fills, ["#ff8080", "#5a78ff", "#dcdcdc", "#dcdcdc"]);
}

#[test]
fn no_name_makes_its_stack_a_comment() {
    let svg = text(&ours(";# 3000\n;\u{3000} 2000\n;stage 1e3 1000\n"), Format::FlameGraph);
    assert!(svg.contains("<title>all (6,000 µs"));
}

#[test]
fn boxes_have_own_names_and_colours_that_the_legend_explains() {
    let mut builder = Builder::default();
    let frames = [
        ("/bin/app", "main", "the program"),
        ("/bin/app", "void std::vector<int>::grow<int>(int&&)", "libraries"),
        ("/lib/libc.so.6", "qsort", "libraries"),
        (PYTHON_MODULE, "Job.run (job.py)", "Python"),
        (JIT_MODULE, "JS:*sum", "generated code"),
    ];
    let locations = frames.map(|(module, function, _)| {
        let module = builder.module(module, "");
        builder.location(Some(module), 0, [Name { function, line: None }])
    });
    let (thread, call) = (builder.thread("worker", 2, 1, "app"), builder.stack(locations));
    builder.add(thread, call, 1, 1_000_000);
    let svg = text(&builder.finish(Coverage::new(Clock::Unknown, 0)), Format::FlameGraph);

    for shown in [">app: CPU time</text>", ">vector::grow</text>", ">Job.run</text>"] {
        assert!(svg.contains(shown), "{shown}");
    }
    let rgb = |hex: &str| [1, 3, 5].map(|at| i32::from_str_radix(&hex[at..at + 2], 16).unwrap());
    for (_, function, meaning) in frames {
        let (before, _) = svg.split_once(&format!(">{meaning}</text>")).unwrap();
        let in_legend = rgb(before.rsplit_once("fill=\"").unwrap().1);
        let drawn = rgb(attribute(
            &svg,
            &function.replace('&', "&amp;").replace('<', "&lt;").replace('>', "&gt;"),
            "fill",
        ));
        assert!((0..3).all(|at| (0..40).contains(&(drawn[at] - in_legend[at]))), "{function}");
    }
}

#[test]
fn a_graph_of_many_long_names_stays_small_and_says_what_it_leaves_out() {
    let arguments = "std::basic_string<char>, ".repeat(20);
    let stack = |n: u32| {
        let names: Vec<_> =
            (0..8).map(|depth| format!("app::f{}<{arguments}>()", (n + depth) % 700)).collect();
        format!("t;part{n};{} {}\n", names.join(";"), 1000 + n)
    };
    let svg = text(&ours((0..2000).map(stack).collect::<String>()), Format::FlameGraph);
    assert!((1_000_000..2_000_000).contains(&svg.len()), "{}", svg.len());
    assert!(svg.contains("% count as their caller") && svg.contains("<title>part1999 (2,999 µs"));
}

#[test]
fn in_a_browser_a_click_zooms_and_a_search_finds_whole_names() {
    let Some(chromium) = support::tool("chromium") else { return };
    let long = format!("app::work<{}needle>()", "long, ".repeat(30));
    let svg = text(
        &ours(format!("t;a;{long};{long} 5000\nt;b;{long} 1000\nt;b 4000\n")),
        Format::FlameGraph,
    );
    assert_eq!(svg.matches("needle").count(), 1);
    let click = r#"<script>
        document.querySelector('[data-label="b"] rect').dispatchEvent(new MouseEvent("click", { bubbles: true }));
        </script></svg>"#;
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("flame.svg");
    fs::write(&path, svg.trim_end().strip_suffix("</svg>").unwrap().to_owned() + click).unwrap();
    let options = "--headless --no-sandbox --disable-gpu --no-first-run --disable-sync \
        --disable-background-networking --disable-component-update --user-data-dir=browser --dump-dom";
    let mut command = Command::new(chromium);
    command.current_dir(&folder).env("HOME", folder.path()).args(options.split_whitespace());
    let page = support::succeed(command.arg(format!("file://{}?s=NEEDLE", path.display())));

    assert!(page.contains(">60.0% in 3 frames<") && page.matches("needle").count() == 3, "{page}");
    assert_eq!(["x", "width"].map(|name| attribute(&page, "b (", name)), ["0%", "100%"]);
    assert!(page.contains(r#"data-label="a" class="hidden""#), "{page}");
}

//! Where the flame graphs put their frames, and in which colours.

use sigring::profile::{Diff, Format};

use crate::{ours, text};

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
    assert_eq!(
        fills,
        ["rgb(255,128,128)", "rgb(90,120,255)", "rgb(220,220,220)", "rgb(220,220,220)"]
    );
}

#[test]
fn no_name_makes_its_stack_a_comment() {
    let svg = text(&ours(";# 3000\n;\u{3000} 2000\n;stage 1e3 1000\n"), Format::FlameGraph);
    assert!(svg.contains("<title>all (6,000 µs"));
}

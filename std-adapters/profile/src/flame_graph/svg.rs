//! The page of a flame graph. It is a whole picture without its script, which adds zoom and search.

use std::{
    fmt,
    io::{self, Write},
};

use super::ShortName;
use crate::folded;

pub const WITHOUT_SAMPLES: &str = r#"<svg xmlns="http://www.w3.org/2000/svg" width="400" height="40">
<text x="10" y="25" font-family="monospace">No samples were taken.</text></svg>
"#;

// In pixels. The script fits the page to the window.
const WIDTH: f64 = 1200.0;
const HEADER_HEIGHT: usize = 92;
const ROW_HEIGHT: usize = 16;
const BASELINE: usize = 11;
const CHARACTER_WIDTH: f64 = 7.25;
const MARGIN: f64 = 10.0;
const LABEL_PADDING: f64 = 3.0;
/// Fewer characters say nothing.
const MIN_LABEL: usize = 3;

#[derive(Clone, Copy, Debug, Default)]
pub struct Color(pub u8, pub u8, pub u8);

impl Color {
    pub const GREY: Self = Self(220, 220, 220);
}

impl fmt::Display for Color {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "#{:02x}{:02x}{:02x}", self.0, self.1, self.2)
    }
}

/// A part of the whole, to four decimals. Exact rounding of a float is slow.
struct Percent(f64);

impl fmt::Display for Percent {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let millionths = (self.0 * 1e6).round() as u64;
        write!(f, "{}.{:04}%", millionths / 10_000, millionths % 10_000)
    }
}

pub struct Heading {
    pub title: String,
    pub subtitle: String,
    pub legend: Vec<(Color, &'static str)>,
}

#[derive(Default)]
pub struct Rectangle {
    pub row: usize,
    /// As a part of the whole.
    pub start: f64,
    pub width: f64,
    pub name: String,
    /// Of the rectangles with one such number, only the first has the whole name.
    pub long_name: Option<u32>,
    pub note: String,
    pub amount: String,
    pub label: ShortName,
    pub color: Color,
    pub is_inlined: bool,
}

pub struct Page {
    pub heading: Heading,
    /// Each is followed by those below it.
    pub rectangles: Vec<Rectangle>,
}

impl Page {
    pub fn write(&self, out: &mut dyn Write) -> io::Result<()> {
        let rows = self.rectangles.iter().map(|it| it.row + 1).max().unwrap_or(0);
        let height = HEADER_HEIGHT + (rows + 1) * ROW_HEIGHT;
        let (title, frames_width) = (escaped(&self.heading.title), WIDTH - 2.0 * MARGIN);
        write!(
            out,
            r##"<?xml version="1.0" encoding="UTF-8"?>
<svg xmlns="http://www.w3.org/2000/svg" width="{WIDTH}" height="{height}">
<title>{title}</title>
<style>{}</style>
<rect width="100%" height="100%" fill="#fff"/>
<svg id="frames" x="{MARGIN}" width="{frames_width}">
"##,
            include_str!("page.css"),
        )?;
        self.rectangles.iter().try_for_each(|it| it.write(frames_width, out))?;
        writeln!(out, "</svg>")?;
        self.write_header(out)?;
        writeln!(
            out,
            "<script><![CDATA[
const MARGIN = {MARGIN}, CHARACTER_WIDTH = {CHARACTER_WIDTH}, LABEL_PADDING = {LABEL_PADDING}, \
MIN_LABEL = {MIN_LABEL}, BASELINE = {BASELINE};
{}]]></script>\n</svg>",
            include_str!("page.js"),
        )
    }

    /// It comes after the frames, since the script keeps it over them as the page scrolls.
    fn write_header(&self, out: &mut dyn Write) -> io::Result<()> {
        let Heading { title, subtitle, legend } = &self.heading;
        let (title, subtitle) = (escaped(title), escaped(subtitle));
        writeln!(
            out,
            r##"<g id="header"><rect width="100%" height="{}" fill="#fff"/>
<text id="title" x="{MARGIN}" y="24">{title}</text><text class="note" x="{MARGIN}" y="43">{subtitle}</text>"##,
            HEADER_HEIGHT - 2
        )?;
        let mut x = MARGIN;
        for (color, meaning) in legend {
            writeln!(
                out,
                r#"<rect x="{x}" y="52" width="12" height="12" fill="{color}"/><text x="{}" y="62">{meaning}</text>"#,
                x + 16.0
            )?;
            x += 32.0 + CHARACTER_WIDTH * meaning.len() as f64;
        }
        if self.rectangles.iter().any(|it| it.is_inlined) {
            writeln!(out, r#"<text class="inlined" x="{x}" y="62">inlined</text>"#)?;
        }
        writeln!(out, r#"<text id="details" x="{MARGIN}" y="83"/></g>"#)
    }
}

impl Rectangle {
    fn write(&self, frames_width: f64, out: &mut dyn Write) -> io::Result<()> {
        let ShortName { owner, own, .. } = &self.label;
        write!(out, r#"<g data-label="{}""#, escaped(own))?;
        if !owner.is_empty() {
            write!(out, r#" data-owner="{}""#, escaped(owner))?;
        }
        if let Some(number) = self.long_name {
            write!(out, r#" data-long="{number}""#)?;
        }
        let (class, inlined) =
            if self.is_inlined { (r#" class="inlined""#, ", inlined") } else { ("", "") };
        let (name, note, amount) =
            (escaped(&self.name), escaped(&self.note), escaped(&self.amount));
        let (x, y, width) =
            (Percent(self.start), HEADER_HEIGHT + self.row * ROW_HEIGHT, Percent(self.width));
        write!(
            out,
            r#"{class}><title>{name}{note} ({amount}{inlined})</title><rect x="{x}" y="{y}" width="{width}" height="15" fill="{}"/>"#,
            self.color
        )?;
        let room = ((self.width * frames_width - LABEL_PADDING) / CHARACTER_WIDTH) as usize;
        if room >= MIN_LABEL {
            let text = escaped(&fitted(&self.label, room));
            write!(
                out,
                r#"<text x="{x}" dx="{LABEL_PADDING}" y="{}">{text}</text>"#,
                y + BASELINE
            )?;
        }
        writeln!(out, "</g>")
    }
}

/// At most `room` characters. The script does the same.
fn fitted(ShortName { owner, own, .. }: &ShortName, room: usize) -> String {
    match own.chars().count() {
        len if len + owner.chars().count() <= room => format!("{owner}{own}"),
        len if len <= room => own.clone(),
        _ => own.chars().take(room - 1).chain(['…']).collect(),
    }
}

/// As text in XML, or in an attribute.
pub fn escaped(text: &str) -> String {
    let mut escaped = String::with_capacity(text.len());
    let is_plain = |byte| matches!(byte, b' '..=b'~') && !matches!(byte, b'&' | b'<' | b'>' | b'"');
    let (plain, rest) = text.split_at(text.bytes().take_while(|it| is_plain(*it)).count());
    escaped += plain;
    for c in rest.chars() {
        match c {
            '&' => escaped += "&amp;",
            '<' => escaped += "&lt;",
            '>' => escaped += "&gt;",
            '"' => escaped += "&quot;",
            _ if folded::is_unprintable(c) => escaped.extend(c.escape_default()),
            _ => escaped.push(c),
        }
    }
    escaped
}

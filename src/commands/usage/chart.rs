//! Usage over time as an SVG picture: a panel for each resource, with the keys stacked.

use std::fmt::{self, Write};

use keirin_client::{Time, UsageBy, UsageLine, UsageSeries};

use crate::print;

/// Told apart also by those who confuse red and green. The last is for all other keys.
const COLOURS: [&str; 8] = ["#0072b2", "#e69f00", "#009e73", "#cc79a7", "#56b4e9", "#d55e00", "#f0e442", "#999999"];
const LEFT: f64 = 80.0;
const WIDTH: f64 = 600.0;
const HEIGHT: f64 = 160.0;
const PANEL: f64 = 230.0;
const LEGEND: f64 = 320.0;
const LONGEST_NAME: usize = 36;
const HOUR: f64 = 3_600_000.0;

struct Panel {
    title: &'static str,
    hours: fn(&UsageLine) -> &[f64],
}

const PANELS: [Panel; 3] = [
    Panel { title: "Cores", hours: |line| &line.cpu_hours },
    Panel { title: "GPUs", hours: |line| &line.gpu_hours },
    Panel { title: "GiB of memory", hours: |line| &line.memory_gib_hours },
];

pub(super) fn svg(series: &UsageSeries, by: &UsageBy) -> String {
    let mut svg = String::new();
    draw(&mut svg, series, by).expect("a string takes any text");
    svg
}

/// The start of users' text, as XML that shows it.
fn escaped(text: &str) -> String {
    let mut xml = String::new();
    for (position, character) in print::plain(text).chars().enumerate() {
        match character {
            _ if position == LONGEST_NAME => return xml + "…",
            '&' => xml.push_str("&amp;"),
            '<' => xml.push_str("&lt;"),
            '>' => xml.push_str("&gt;"),
            // XML has no way to write these.
            '\u{fffe}' | '\u{ffff}' => xml.push(char::REPLACEMENT_CHARACTER),
            _ => xml.push(character),
        }
    }
    xml
}

fn name(line: &UsageLine) -> String {
    escaped(line.key.as_deref().map_or("(all others)", super::shown))
}

fn draw(svg: &mut String, series: &UsageSeries, by: &UsageBy) -> fmt::Result {
    let was_held = |panel: &&Panel| series.lines.iter().flat_map(panel.hours).any(|&hours| hours > 0.0);
    let mut panels: Vec<_> = PANELS.iter().filter(was_held).collect();
    if panels.is_empty() {
        panels.push(&PANELS[0]);
    }
    let (width, height, by) = (LEFT + WIDTH + LEGEND, PANEL * panels.len() as f64, escaped(&by.to_string()));
    writeln!(
        svg,
        r#"<svg xmlns="http://www.w3.org/2000/svg" width="{width}" height="{height}" font-family="sans-serif" font-size="12">"#
    )?;
    writeln!(svg, r#"<title>Usage by {by}</title><rect width="100%" height="100%" fill="white"/>"#)?;
    for (row, (line, colour)) in series.lines.iter().zip(COLOURS).enumerate() {
        let (x, y) = (LEFT + WIDTH + 20.0, 30 + 20 * row);
        write!(svg, r#"<rect x="{x}" y="{y}" width="12" height="12" fill="{colour}"/>"#)?;
        writeln!(svg, r#"<text x="{}" y="{}">{}</text>"#, x + 18.0, y + 11, name(line))?;
    }
    for (position, panel) in panels.into_iter().enumerate() {
        writeln!(svg, r#"<g transform="translate({LEFT} {})">"#, PANEL * position as f64 + 30.0)?;
        writeln!(svg, r#"<text y="-10" font-weight="bold">{} held, by {by}</text>"#, panel.title)?;
        draw_panel(svg, series, panel)?;
        writeln!(svg, "</g>")?;
    }
    writeln!(svg, "</svg>")
}

/// For each line, the mean that it and those before it held in each step.
fn stacked(series: &UsageSeries, panel: &Panel) -> Vec<Vec<f64>> {
    let lengths: Vec<_> = series.times.windows(2).map(|step| (step[1] - step[0]).0.max(1) as f64 / HOUR).collect();
    let mut sums = vec![0.0; lengths.len()];
    let stack = |line| {
        for ((sum, hours), length) in sums.iter_mut().zip((panel.hours)(line)).zip(&lengths) {
            *sum += hours / length;
        }
        sums.clone()
    };
    series.lines.iter().map(stack).collect()
}

/// The least round number of which four reach `highest`, and how many decimals it has.
fn grid_step(highest: f64) -> (f64, usize) {
    let least = if highest > 0.0 { highest / 4.0 * 0.999_999 } else { 1.0 };
    let exponent = least.log10().floor();
    let multiple = [1.0, 2.0, 5.0].into_iter().find(|multiple| multiple * 10_f64.powf(exponent) >= least);
    let (multiple, exponent) = multiple.map_or((1.0, exponent + 1.0), |multiple| (multiple, exponent));
    (multiple * 10_f64.powf(exponent), (-exponent).max(0.0) as usize)
}

fn draw_panel(svg: &mut String, series: &UsageSeries, panel: &Panel) -> fmt::Result {
    let &[since, .., until] = series.times.as_slice() else { return Ok(()) };
    let length = (until - since).0.max(1) as f64;
    let stacks = stacked(series, panel);
    let (step, decimals) = grid_step(stacks.iter().flatten().copied().fold(0.0, f64::max));
    // Each area reaches down to the axis, so the highest is drawn first.
    for ((line, stack), colour) in series.lines.iter().zip(&stacks).zip(COLOURS).rev() {
        write!(svg, r#"<path d="M0 {HEIGHT}"#)?;
        for (mean, &end) in stack.iter().zip(&series.times[1..]) {
            write!(svg, "V{:.1}H{:.1}", HEIGHT * (1.0 - mean / step / 4.0), WIDTH * (end - since).0 as f64 / length)?;
        }
        writeln!(svg, r#"V{HEIGHT}z" fill="{colour}"><title>{}</title></path>"#, name(line))?;
    }
    for quarter in [0.0, 1.0, 2.0, 3.0, 4.0] {
        let (x, y) = (WIDTH * quarter / 4.0, HEIGHT * (1.0 - quarter / 4.0));
        write!(svg, r#"<path d="M-4 {y}H{WIDTH}" stroke="black" stroke-opacity=".2"/>"#)?;
        writeln!(svg, r#"<text x="-8" y="{}" text-anchor="end">{:.decimals$}</text>"#, y + 4.0, step * quarter)?;
        let time = print::local_time(Time(since.0 + (length * quarter / 4.0) as i64));
        write!(svg, r#"<path d="M{x} {HEIGHT}v4" stroke="black"/>"#)?;
        writeln!(svg, r#"<text x="{x}" y="{}" text-anchor="middle">{time}</text>"#, HEIGHT + 18.0)?;
    }
    Ok(())
}

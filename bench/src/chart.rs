//! The warm overheads as an SVG bar chart, on a logarithmic scale.

use crate::{
    report::{CONTENDERS, WORKS, overhead},
    samples::Results,
};

const COLOURS: [&str; CONTENDERS.len()] = [
    "#0072b2", "#cc79a7", "#56b4e9", "#009e73", "#d55e00", "#999999",
];
const LEFT: f64 = 190.0;
const TOP: f64 = 70.0;
const BAR: f64 = 12.0;
const GROUP: f64 = BAR * (CONTENDERS.len() + 1) as f64;
const PIXELS_PER_DECADE: f64 = 65.0;
/// The axis runs from 10^FIRST to 10^LAST percent.
const FIRST: i32 = -2;
const LAST: i32 = 6;

fn x(percent: f64) -> f64 {
    let decades = percent
        .max(f64::MIN_POSITIVE)
        .log10()
        .clamp(FIRST.into(), LAST.into());
    LEFT + (decades - f64::from(FIRST)) * PIXELS_PER_DECADE
}

fn text(x: f64, y: f64, anchor: &str, content: &str) -> String {
    format!("<text x='{x:.0}' y='{y:.0}' text-anchor='{anchor}'>{content}</text>\n")
}

fn bar(x: f64, y: f64, width: f64, colour: &str) -> String {
    format!(
        "<rect x='{x:.0}' y='{y:.0}' width='{width:.0}' height='{}' fill='{colour}'/>\n",
        BAR - 1.0
    )
}

pub fn overhead_chart(results: &Results) -> String {
    let bottom = TOP + GROUP * WORKS.len() as f64;
    let mut svg = format!(
        "<svg xmlns='http://www.w3.org/2000/svg' viewBox='0 0 780 {}' font-family='sans-serif' font-size='11'>\n\
         <rect width='100%' height='100%' fill='white'/>\n",
        bottom + 10.0
    );
    svg += &text(
        LEFT,
        16.0,
        "start",
        "Warm overhead over no enforcement, in instructions (logarithmic; shorter is better)",
    );
    for (index, ((_, title), colour)) in CONTENDERS.iter().zip(COLOURS).enumerate() {
        let left = LEFT + 98.0 * index as f64;
        svg += &(bar(left, 26.0, BAR, colour) + &text(left + 16.0, 36.0, "start", title));
    }
    for percent in (FIRST..=LAST).map(|exponent| 10f64.powi(exponent)) {
        svg += &format!(
            "<path d='M{:.0} {}V{bottom}' stroke='#ddd'/>\n",
            x(percent),
            TOP - 6.0
        );
        svg += &text(x(percent), TOP - 10.0, "middle", &format!("{percent}%"));
    }
    for (group, (work, title, _)) in WORKS.iter().enumerate() {
        let top = TOP + GROUP * group as f64;
        svg += &text(LEFT - 8.0, top + 2.3 * BAR, "end", title);
        for (index, ((contender, _), colour)) in CONTENDERS.iter().zip(COLOURS).enumerate() {
            let Some(ratio) = results.ratio("instructions", work, contender) else {
                continue;
            };
            let (y, end) = (top + BAR * index as f64, x(100.0 * (ratio - 1.0)));
            svg += &(bar(LEFT, y, (end - LEFT).max(1.0), colour)
                + &text(end + 4.0, y + 10.0, "start", &overhead(ratio)));
        }
    }
    svg + "</svg>\n"
}

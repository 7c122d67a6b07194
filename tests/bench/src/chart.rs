//! The CPU device's results as a chart: for each kernel, a bar against each peer.

use crate::{
    race::Contender,
    report::{self, Row},
};

const PEERS: [(Contender, &str, &str); 2] =
    [(Contender::Pocl, "PoCL", "#0072b2"), (Contender::Intel, "Intel's CPU runtime", "#e69f00")];
const WIDTH: f64 = 720.0;
const TOP: f64 = 76.0;
const ROW: f64 = 22.0;
const BAR: f64 = 8.0;

/// The scale is logarithmic, so that half as fast is as long as twice as fast.
fn x(ratio: f64) -> f64 {
    320.0 + 88.0 * ratio.clamp(0.25, 16.0).log2()
}

fn text(x: f64, y: f64, style: &str, words: &str) -> String {
    let words = words.replace('&', "&amp;").replace('<', "&lt;");
    format!("<text x='{x:.0}' y='{y:.0}' {style}>{words}</text>\n")
}

pub fn draw(rows: &[Row]) -> String {
    let ratios = |row: &Row| (row.workload.name, PEERS.map(|(peer, ..)| row.speed_up(peer)));
    let mean = ("geometric mean", PEERS.map(|(peer, ..)| report::mean_speed_up(rows, peer)));
    let bottom = TOP + ROW * (rows.len() + 1) as f64;
    let mut svg = format!(
        "<svg xmlns='http://www.w3.org/2000/svg' viewBox='0 0 {WIDTH} {}' width='{WIDTH}' \
         font-family='sans-serif' font-size='12' fill='#222'>\n\
         <rect width='100%' height='100%' fill='white'/>\n",
        bottom + 12.0
    );
    let title = format!("How many times as fast anywarp is ({})", report::machine());
    svg += &text(12.0, 22.0, "font-size='15'", &title);
    for (left, (_, name, colour)) in [12.0, 130.0].into_iter().zip(PEERS) {
        svg += &format!("<rect x='{left}' y='34' width='10' height='10' fill='{colour}'/>\n");
        svg += &text(left + 15.0, 43.0, "", &format!("against {name}"));
    }
    for tick in [0.25, 0.5, 1.0, 2.0, 4.0, 8.0, 16.0] {
        let colour = if tick == 1.0 { "#222" } else { "#ddd" };
        svg += &format!("<path d='M{:.0} {}V{bottom}' stroke='{colour}'/>\n", x(tick), TOP - 4.0);
        svg += &text(x(tick), TOP - 9.0, "text-anchor='middle'", &format!("{tick}x"));
    }
    for (index, (name, ratios)) in rows.iter().map(ratios).chain([mean]).enumerate() {
        let top = TOP + ROW * index as f64;
        let weight = if index == rows.len() { "font-weight='bold'" } else { "" };
        svg += &text(12.0, top + 12.0, weight, name);
        for ((y, ratio), (.., colour)) in [top, top + BAR].into_iter().zip(ratios).zip(PEERS) {
            let Some(end) = ratio.map(x) else { continue };
            let (left, width) = (end.min(x(1.0)), (end - x(1.0)).abs());
            svg += &format!(
                "<rect x='{left:.0}' y='{y}' width='{width:.0}' height='{BAR}' fill='{colour}'/>\n"
            );
        }
    }
    svg + "</svg>\n"
}

//! The CPU device's results as a chart: for each kernel, a bar against the better peer.

use crate::{
    race::Contender,
    report::{self, Row},
};

const PEERS: [(Contender, &str, &str); 2] =
    [(Contender::Pocl, "PoCL", "#0072b2"), (Contender::Intel, "Intel's CPU runtime", "#e69f00")];
const WIDTH: f64 = 720.0;
const TOP: f64 = 76.0;
const ROW: f64 = 22.0;
const BAR: f64 = 14.0;

/// The scale is logarithmic, so that half as fast is as long as twice as fast.
fn x(ratio: f64) -> f64 {
    300.0 + 88.0 * ratio.clamp(0.25, 16.0).log2()
}

fn text(x: f64, y: f64, style: &str, words: &str) -> String {
    let words = words.replace('&', "&amp;").replace('<', "&lt;");
    format!("<text x='{x:.0}' y='{y:.0}' {style}>{words}</text>\n")
}

pub fn draw(rows: &[Row]) -> String {
    let bottom = TOP + ROW * (rows.len() + 1) as f64;
    let mut svg = format!(
        "<svg xmlns='http://www.w3.org/2000/svg' viewBox='0 0 {WIDTH} {}' width='{WIDTH}' \
         font-family='sans-serif' font-size='12' fill='#222'>\n\
         <rect width='100%' height='100%' fill='white'/>\n",
        bottom + 12.0
    );
    let title =
        format!("How many times as fast anywarp is as the better peer ({})", report::machine());
    svg += &text(12.0, 22.0, "font-size='15'", &title);
    for (left, (_, name, colour)) in [12.0, 160.0].into_iter().zip(PEERS) {
        svg += &format!("<rect x='{left}' y='34' width='10' height='10' fill='{colour}'/>\n");
        svg += &text(left + 15.0, 43.0, "", &format!("{name} is the better"));
    }
    for tick in [0.25, 0.5, 1.0, 2.0, 4.0, 8.0, 16.0] {
        let colour = if tick == 1.0 { "#222" } else { "#ddd" };
        svg += &format!("<path d='M{:.0} {}V{bottom}' stroke='{colour}'/>\n", x(tick), TOP - 4.0);
        svg += &text(x(tick), TOP - 9.0, "text-anchor='middle'", &format!("{tick}x"));
    }
    let better =
        |row: &Row| PEERS.iter().find(|it| row.speed_up(it.0) == row.lead()).map(|it| it.2);
    let bars = rows.iter().map(|row| (row.workload.name, row.lead(), better(row)));
    let mean = ("geometric mean", report::mean_lead(rows), None);
    for (index, (name, ratio, colour)) in bars.chain([mean]).enumerate() {
        let top = TOP + ROW * index as f64;
        let weight = if index == rows.len() { "font-weight='bold'" } else { "" };
        svg += &text(12.0, top + 11.0, weight, name);
        let Some(ratio) = ratio else { continue };
        let (left, right) = (x(ratio.min(1.0)), x(ratio.max(1.0)));
        svg += &format!(
            "<rect x='{left:.0}' y='{top}' width='{:.0}' height='{BAR}' fill='{}'/>\n",
            right - left,
            colour.unwrap_or("#555")
        );
        svg += &text(right + 5.0, top + 11.0, weight, &format!("{ratio:.2}"));
    }
    svg + "</svg>\n"
}

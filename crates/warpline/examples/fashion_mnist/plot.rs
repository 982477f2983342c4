//! Draws curves over epochs, as SVG.

const WIDTH: f64 = 440.0;
const HEIGHT: f64 = 320.0;
/// A panel's axes.
const LEFT: f64 = 56.0;
const RIGHT: f64 = WIDTH - 20.0;
const TOP: f64 = 44.0;
const BOTTOM: f64 = HEIGHT - 48.0;

pub struct Curve<'a> {
    pub name: &'a str,
    pub colour: &'a str,
    pub points: &'a [(f64, f64)],
}

/// Round numbers that span some values, with their labels.
fn ticks(values: impl Iterator<Item = f64> + Clone) -> Vec<(f64, String)> {
    let (low, high) =
        (values.clone().fold(f64::INFINITY, f64::min), values.fold(f64::NEG_INFINITY, f64::max));
    let (low, high) = if high - low < 1e-6 { (low - 0.5, high + 0.5) } else { (low, high) };
    let unit = 10f64.powf(((high - low) / 8.0).log10().floor());
    let step = [1.0, 2.0, 5.0].map(|factor| factor * unit).into_iter().find(|step| high - low <= 8.0 * step);
    let step = step.unwrap_or(10.0 * unit);
    let decimals = -step.log10().floor().min(0.0) as usize;
    let values = ((low / step).floor() as i64..=(high / step).ceil() as i64).map(|count| count as f64 * step);
    values.map(|value| (value, format!("{value:.decimals$}"))).collect()
}

fn text(x: f64, y: f64, anchor: &str, colour: &str, words: &str) -> String {
    format!(r#"<text x="{x:.1}" y="{y:.1}" text-anchor="{anchor}" fill="{colour}">{words}</text>"#)
}

fn panel(title: &str, curves: &[Curve<'_>]) -> Vec<String> {
    let points = curves.iter().flat_map(|curve| curve.points);
    let (across, up) =
        (ticks(points.clone().map(|point| point.0).chain([0.0])), ticks(points.map(|point| point.1)));
    let share =
        |ticks: &[(f64, String)], value: f64| (value - ticks[0].0) / (ticks[ticks.len() - 1].0 - ticks[0].0);
    let x = |value| LEFT + share(&across, value) * (RIGHT - LEFT);
    let y = |value| BOTTOM + share(&up, value) * (TOP - BOTTOM);

    let mut parts = vec![
        format!(
            r#"<g font-size="15" font-weight="bold">{}</g>"#,
            text(LEFT, TOP - 16.0, "start", "black", title)
        ),
        text(LEFT.midpoint(RIGHT), BOTTOM + 36.0, "middle", "dimgray", "Epochs"),
    ];
    parts.extend(
        across.iter().map(|(value, label)| text(x(*value), BOTTOM + 18.0, "middle", "dimgray", label)),
    );
    for (value, label) in &up {
        parts.push(format!(r#"<path d="M{LEFT} {:.1}H{RIGHT}" stroke="gainsboro"/>"#, y(*value)));
        parts.push(text(LEFT - 8.0, y(*value) + 4.0, "end", "dimgray", label));
    }
    for (index, Curve { name, colour, points }) in curves.iter().rev().enumerate() {
        let corners: String =
            points.iter().map(|point| format!("{:.1},{:.1} ", x(point.0), y(point.1))).collect();
        parts.push(format!(
            r#"<polyline points="{corners}" fill="none" stroke="{colour}" stroke-width="2"/>"#
        ));
        let dot = |point: &(f64, f64)| {
            format!(r#"<circle cx="{:.1}" cy="{:.1}" r="3" fill="{colour}"/>"#, x(point.0), y(point.1))
        };
        parts.extend(points.iter().filter(|_| points.len() <= 30).map(dot));
        parts.push(text(RIGHT - 44.0 * index as f64, TOP - 16.0, "end", colour, name));
    }
    parts
}

/// A picture of panels side by side, each with a title and at least one point.
pub fn svg(panels: &[(&str, &[Curve<'_>])]) -> String {
    let width = WIDTH * panels.len() as f64;
    let mut lines = vec![
        format!(
            r#"<svg xmlns="http://www.w3.org/2000/svg" width="{width}" height="{HEIGHT}" font-family="sans-serif" font-size="12">"#
        ),
        format!(r#"<rect width="{width}" height="{HEIGHT}" fill="white"/>"#),
    ];
    for (index, (title, curves)) in panels.iter().enumerate() {
        lines.push(format!(r#"<g transform="translate({})">"#, WIDTH * index as f64));
        lines.extend(panel(title, curves));
        lines.push("</g>".to_owned());
    }
    lines.join("\n") + "\n</svg>\n"
}

//! A profile's totals as tables, in text and in HTML.

use std::fmt::{self, Formatter};
use std::time::Duration;

use super::activity::Section;
use super::{Kind, Line, Profile, Total};
use crate::{Device, Error};

/// The columns of figures come first, and are aligned to the right.
const FIGURES: usize = 6;

type Row = [String; 9];

struct Table {
    heading: String,
    /// The first has the names of the columns.
    rows: Vec<Row>,
    /// What was left out.
    rest: Option<String>,
}

/// A figure with three digits or so.
fn figure(value: f64) -> String {
    format!("{value:.*}", usize::from(value < 99.95) + usize::from(value < 9.995))
}

fn scaled(mut value: f64, units: &[&str]) -> String {
    let mut unit = 0;
    while value >= 999.5 && unit + 1 < units.len() {
        (value, unit) = (value / 1e3, unit + 1);
    }
    if unit == 0 { format!("{value:.0} {}", units[0]) } else { format!("{} {}", figure(value), units[unit]) }
}

fn time(seconds: f64) -> String {
    scaled(seconds * 1e9, &["ns", "µs", "ms", "s"])
}

fn counted(count: u64, one: &str, several: &str) -> String {
    format!("{count} {}", if count == 1 { one } else { several })
}

pub(super) fn place(line: Line) -> String {
    format!("{}:{}", line.file(), line.line())
}

fn seconds(totals: &[&Total]) -> f64 {
    totals.iter().map(|total| total.time).sum::<Duration>().as_secs_f64()
}

fn row(total: &Total, whole: f64) -> Row {
    let (seconds, calls) = (total.time.as_secs_f64(), total.calls.max(1) as f64);
    let bytes = (total.bytes > 0).then(|| scaled(total.bytes as f64 / calls, &["B", "kB", "MB", "GB", "TB"]));
    let last = match total.kind {
        Kind::Range => Some(time(total.work_time.as_secs_f64())),
        _ => total.bandwidth().map(|bandwidth| figure(bandwidth / 1e9)),
    };
    let timed = |text: String| if total.kind == Kind::PoolAllocation { String::new() } else { text };
    [
        timed(time(seconds)),
        timed(format!("{:.1}%", 100.0 * seconds / whole.max(1e-9))),
        total.calls.to_string(),
        timed(time(seconds / calls)),
        bytes.unwrap_or_default(),
        last.unwrap_or_default(),
        total.kind.to_string(),
        total.name.replace(char::is_control, " "),
        total.location.map(place).unwrap_or_default(),
    ]
}

/// The time of each kind among these, such as `kernel 2.10 ms, copy 310 µs`.
fn by_kind(totals: &[&Total]) -> String {
    let mut sums = Vec::<(&str, f64)>::new();
    for total in totals {
        let (word, seconds) = (total.kind.word(), total.time.as_secs_f64());
        match sums.iter_mut().find(|sum| sum.0 == word) {
            Some(sum) => sum.1 += seconds,
            None => sums.push((word, seconds)),
        }
    }
    sums.iter().map(|(word, sum)| format!("{word} {}", time(*sum))).collect::<Vec<_>>().join(", ")
}

fn table(profile: &Profile, section: Section, device: Option<&Device>, is_whole: bool) -> Option<Table> {
    let belongs = |total: &&Total| {
        total.kind.section() == section && device.is_none_or(|device| total.device.as_ref() == Some(device))
    };
    let totals: Vec<_> = profile.totals.iter().filter(belongs).collect();
    let (sum, on) = (seconds(&totals), device.map(|device| format!(" on {device:?}")).unwrap_or_default());
    let with_times = |title: &str| format!("{title}{on}: {} ({})", time(sum), by_kind(&totals));
    let (heading, most, whole, last) = match section {
        _ if totals.is_empty() => return None,
        Section::Work => (with_times("Work"), 30, sum, "GB/s"),
        Section::Allocations => {
            let count = |kind| totals.iter().filter(|it| it.kind == kind).map(|it| it.calls).sum::<u64>();
            let (new, reused) = (count(Kind::DriverAllocation), count(Kind::PoolAllocation));
            (format!("Allocations{on}: {new} new in {}, {reused} from the pool", time(sum)), 6, sum, "")
        }
        Section::Compilations => (with_times("Compilations"), 8, sum, ""),
        Section::Host => {
            ("Ranges and waits on the host".to_owned(), 15, profile.duration.as_secs_f64(), "work")
        }
    };
    let (shown, rest) = totals.split_at(if is_whole { totals.len() } else { totals.len().min(most) });
    let header = ["time", "share", "calls", "mean", "bytes", last, "kind", "name", "line"].map(str::to_owned);
    let rest = (!rest.is_empty()).then(|| {
        format!(
            "and {} of {} in all, which {{:#}} shows",
            counted(rest.len() as u64, "row", "rows"),
            time(seconds(rest))
        )
    });
    let mut rows = vec![header];
    rows.extend(shown.iter().map(|total| row(total, whole)));
    Some(Table { heading, rows, rest })
}

fn tables(profile: &Profile, is_whole: bool) -> Vec<Table> {
    let (mut devices, mut tables) = (Vec::new(), Vec::new());
    for device in profile.totals.iter().filter_map(|total| total.device.as_ref()) {
        if !devices.contains(&device) {
            devices.push(device);
        }
    }
    for section in [Section::Work, Section::Allocations] {
        tables.extend(devices.iter().filter_map(|device| table(profile, section, Some(device), is_whole)));
    }
    for section in [Section::Compilations, Section::Host] {
        tables.extend(table(profile, section, None, is_whole));
    }
    tables
}

impl Table {
    /// Those that have anything in them.
    fn columns(&self) -> Vec<usize> {
        (0..self.rows[0].len()).filter(|&at| self.rows[1..].iter().any(|row| !row[at].is_empty())).collect()
    }
}

fn headline(profile: &Profile) -> String {
    let verdict = if profile.totals.is_empty() { ", in which Warpline did nothing" } else { "" };
    format!("Profile of {}{verdict}", time(profile.duration.as_secs_f64()))
}

/// What the figures leave out.
pub(super) fn notes(profile: &Profile) -> Vec<String> {
    let mut notes = Vec::new();
    if let [first, ..] = profile.lazy[..] {
        let (count, first) = (counted(profile.lazy.len() as u64, "array was", "arrays were"), place(first));
        notes.push(format!(
            "{count} still lazy at the end, as at {first}; `eval` an array to have its work counted"
        ));
    }
    if profile.dropped > 0 {
        let (kept, dropped) = (profile.activities.len(), profile.dropped);
        notes.push(format!(
            "the timeline has the first {kept} activities and lacks {dropped}, which the totals include; see `Profiler::with_limit`"
        ));
    }
    if profile.estimates > 0 {
        let count = counted(profile.estimates, "time is an estimate", "times are estimates");
        notes.push(format!("{count}: the host took over a millisecond to queue the work"));
    }
    if let (untimed @ 1.., cause) = &profile.untimed {
        let cause =
            cause.as_ref().map_or("another thread was queuing work at the end".to_owned(), Error::to_string);
        let count = counted(*untimed, "activity on a GPU is", "activities on a GPU are");
        notes.push(format!("{count} missing: {}", cause.lines().next().unwrap_or_default()));
    }
    notes
}

pub(super) fn write_text(profile: &Profile, formatter: &mut Formatter<'_>) -> fmt::Result {
    formatter.write_str(&headline(profile))?;
    for table in tables(profile, formatter.alternate()) {
        write!(formatter, "\n\n{}", table.heading)?;
        let width =
            |column: usize| table.rows.iter().map(|row| row[column].chars().count()).max().unwrap_or(0);
        let columns: Vec<_> = table.columns().into_iter().map(|column| (column, width(column))).collect();
        for row in &table.rows {
            let mut line = String::new();
            for &(column, width) in &columns {
                let cell = &row[column];
                line +=
                    &if column < FIGURES { format!("  {cell:>width$}") } else { format!("  {cell:width$}") };
            }
            write!(formatter, "\n{}", line.trim_end())?;
        }
        table.rest.iter().try_for_each(|rest| write!(formatter, "\n  {rest}"))?;
    }
    for (number, note) in notes(profile).iter().enumerate() {
        write!(formatter, "{}\nnote: {note}", if number == 0 { "\n" } else { "" })?;
    }
    Ok(())
}

pub(super) struct Html<'a>(pub &'a Profile);

fn escaped(text: &str) -> String {
    text.replace('&', "&amp;").replace('<', "&lt;").replace('>', "&gt;")
}

impl fmt::Display for Html<'_> {
    fn fmt(&self, formatter: &mut Formatter<'_>) -> fmt::Result {
        write!(formatter, "<div><p><b>{}</b></p>", headline(self.0))?;
        for table in tables(self.0, false) {
            write!(formatter, "<p>{}</p><table>", escaped(&table.heading))?;
            let columns = table.columns();
            for (number, row) in table.rows.iter().enumerate() {
                formatter.write_str("<tr>")?;
                for &column in &columns {
                    let tag = if number == 0 { "th" } else { "td" };
                    let (side, cell) =
                        (if column < FIGURES { "right" } else { "left" }, escaped(&row[column]));
                    write!(
                        formatter,
                        "<{tag} style=\"text-align:{side};white-space:nowrap\">{cell}</{tag}>"
                    )?;
                }
                formatter.write_str("</tr>")?;
            }
            formatter.write_str("</table>")?;
            table.rest.iter().try_for_each(|rest| write!(formatter, "<p>{rest}</p>"))?;
        }
        notes(self.0).iter().try_for_each(|note| write!(formatter, "<p>Note: {}</p>", escaped(note)))?;
        formatter.write_str("</div>")
    }
}

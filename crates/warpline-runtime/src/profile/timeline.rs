//! A profile's activities in Chrome's trace-event JSON.
//!
//! The format has processes with threads. The host is one process, and each GPU another, whose threads are its streams.
//! Work on a GPU has a slice on its stream and one for its queuing on the host, which a flow joins.

use std::fmt::{self, Display, Formatter, Write};

use super::activity::Section;
use super::table::{notes, place};
use super::{Activity, Profile};
use crate::Device;

const HOST: usize = 1;

pub(super) struct Timeline<'a>(pub &'a Profile);

struct Slice {
    process: usize,
    /// Unique in the file, as a system's thread identifiers are.
    track: usize,
    /// In nanoseconds.
    start: u64,
    end: u64,
    /// The position of its activity.
    activity: usize,
}

/// Text as a JSON string.
struct Quoted<'a>(&'a str);

impl Display for Quoted<'_> {
    fn fmt(&self, formatter: &mut Formatter<'_>) -> fmt::Result {
        formatter.write_char('"')?;
        for character in self.0.chars() {
            match character {
                '"' | '\\' => write!(formatter, "\\{character}")?,
                ..' ' => write!(formatter, "\\u{:04x}", u32::from(character))?,
                _ => formatter.write_char(character)?,
            }
        }
        formatter.write_char('"')
    }
}

/// Nanoseconds as the format's microseconds.
struct Time(u64);

impl Display for Time {
    fn fmt(&self, formatter: &mut Formatter<'_>) -> fmt::Result {
        write!(formatter, "{}.{:03}", self.0 / 1000, self.0 % 1000)
    }
}

/// Orders the slices by track and time, and cuts short any that outlasts one around it, which a viewer would drop.
fn nest(slices: &mut [Slice]) {
    warpline_ir::sort_by_key(slices, |slice| [slice.track as u64, slice.start, !slice.end]);
    let mut open = Vec::new();
    for slice in slices {
        while open.pop_if(|&mut (track, end)| track != slice.track || end <= slice.start).is_some() {}
        slice.end = open.last().map_or(slice.end, |&(_, outer)| slice.end.min(outer));
        open.push((slice.track, slice.end));
    }
}

fn write_name(
    formatter: &mut Formatter<'_>,
    what: &str,
    [process, track]: [usize; 2],
    name: &str,
) -> fmt::Result {
    let name = Quoted(name);
    write!(
        formatter,
        r#"{{"ph":"M","name":"{what}_name","pid":{process},"tid":{track},"args":{{"name":{name}}}}}"#
    )
}

fn write_slice(formatter: &mut Formatter<'_>, slice: &Slice, activity: &Activity) -> fmt::Result {
    let Slice { process, track, start, end, .. } = *slice;
    let is_queuing = activity.stream.is_some() && process == HOST;
    let name = match activity.kind.section() {
        _ if is_queuing => format!("queue {}", activity.name),
        Section::Compilations => format!("{} {}", activity.kind, activity.name),
        _ => activity.name.to_string(),
    };
    let (name, category) = (Quoted(&name), if is_queuing { "queue" } else { activity.kind.word() });
    write!(formatter, r#"{{"ph":"X","name":{name},"cat":"{category}","pid":{process},"tid":{track},"#)?;
    write!(formatter, r#""ts":{},"dur":{},"#, Time(start), Time(end - start))?;
    if activity.stream.is_some() {
        let direction = if is_queuing { "out" } else { "in" };
        write!(formatter, r#""bind_id":"{:#x}","flow_{direction}":true,"#, slice.activity + 1)?;
    }
    let mut arguments = Vec::new();
    arguments.extend(activity.location.map(|line| format!(r#""line":{}"#, Quoted(&place(line)))));
    arguments.extend(activity.device.as_ref().map(|device| format!(r#""device":"{device}""#)));
    if activity.bytes > 0 && !is_queuing {
        arguments.push(format!(r#""bytes":{}"#, activity.bytes));
        if activity.kind.section() == Section::Work && end > start {
            arguments.push(format!(r#""GB/s":{:.3}"#, activity.bytes as f64 / (end - start) as f64));
        }
    }
    arguments.extend(activity.size.map(|[grid, block]| format!(r#""grid":{grid:?},"block":{block:?}"#)));
    write!(formatter, r#""args":{{{}}}}}"#, arguments.join(","))
}

impl Display for Timeline<'_> {
    fn fmt(&self, formatter: &mut Formatter<'_>) -> fmt::Result {
        // A process has the identifier of its main thread, so those of the tracks start well above.
        const FIRST_TRACK: usize = 1000;
        let Profile { activities, threads, .. } = self.0;
        formatter.write_str("{\"displayTimeUnit\":\"ns\",\"traceEvents\":[\n")?;
        write_name(formatter, "process", [HOST, HOST], "host")?;
        for (number, name) in threads.iter().enumerate() {
            formatter.write_str(",\n")?;
            write_name(formatter, "thread", [HOST, FIRST_TRACK + number], name)?;
        }
        let (mut gpus, mut streams, mut slices) = (Vec::<&Device>::new(), Vec::new(), Vec::new());
        for (position, activity) in activities.iter().enumerate() {
            let (start, track) = (activity.start.as_nanos() as u64, FIRST_TRACK + activity.thread);
            let end = start + activity.duration.as_nanos() as u64;
            let own = Slice { process: HOST, track, start, end, activity: position };
            let Some((stream, gpu)) = activity.stream.zip(activity.device.as_ref()) else {
                slices.push(own);
                continue;
            };
            let process = HOST + 1 + gpus.iter().position(|&known| known == gpu).unwrap_or(gpus.len());
            let track = FIRST_TRACK + threads.len() + stream;
            if !gpus.contains(&gpu) {
                gpus.push(gpu);
                formatter.write_str(",\n")?;
                write_name(formatter, "process", [process, process], &format!("{gpu:?}"))?;
            }
            if !streams.contains(&stream) {
                streams.push(stream);
                formatter.write_str(",\n")?;
                write_name(formatter, "thread", [process, track], &format!("stream {stream}"))?;
            }
            slices.push(Slice { start: activity.queued[0], end: activity.queued[1], ..own });
            slices.push(Slice { process, track, ..own });
        }
        nest(&mut slices);
        for slice in &slices {
            formatter.write_str(",\n")?;
            write_slice(formatter, slice, &activities[slice.activity])?;
        }
        let (version, notes) = (env!("CARGO_PKG_VERSION"), notes(self.0).join("\n"));
        writeln!(formatter, "\n],\"otherData\":{{\"warpline\":\"{version}\",\"notes\":{}}}}}", Quoted(&notes))
    }
}

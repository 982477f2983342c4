//! Kernels to profile, and ways to look at a profile.

use std::collections::HashMap;
use std::sync::{Mutex, MutexGuard, PoisonError};

use serde_json::Value;
use warpline::prelude::*;
use warpline::profile::{Kind, Profile, Total};

#[kernel]
pub fn axpy(a: f32, x: &[f32], y: &mut [f32]) {
    let i = grid::index();
    if i < y.len() {
        y[i] += a * x[i];
    }
}

/// Takes a time in proportion to `rounds`.
#[kernel]
pub fn busy(rounds: u32, out: &mut [u32]) {
    let mut state = out[0];
    for _ in 0..rounds {
        state = (state ^ (state >> 15)).wrapping_mul(0x2c1b_3c6d);
    }
    out[0] = state;
}

/// The device, and this test's turn.
pub fn alone() -> (Device, MutexGuard<'static, ()>) {
    static TURN: Mutex<()> = Mutex::new(());
    let turn = TURN.lock().unwrap_or_else(PoisonError::into_inner);
    (Device::auto().unwrap(), turn)
}

pub fn ones(shape: impl AsRef<[usize]>, device: &Device) -> Array<f32> {
    Array::ones(shape, device).eval().unwrap()
}

/// The one total of this kind and name.
#[track_caller]
pub fn total<'a>(profile: &'a Profile, kind: Kind, name: &str) -> &'a Total {
    let found: Vec<_> =
        profile.totals().iter().filter(|total| total.kind == kind && *total.name == *name).collect();
    assert_eq!(found.len(), 1, "{kind} `{name}` in {profile:#}");
    found[0]
}

pub fn calls(profile: &Profile, kind: Kind) -> u64 {
    profile.totals().iter().filter(|total| total.kind == kind).map(|total| total.calls).sum()
}

/// The text of the line that a total is ascribed to, which must be in a file with this text.
#[track_caller]
pub fn source(total: &Total, text: &'static str) -> &'static str {
    let location = total.location.unwrap_or_else(|| panic!("{total:?} has no line"));
    assert!(location.file().replace('\\', "/").contains("tests/profile/"), "{total:?}");
    text.lines().nth(location.line() as usize - 1).unwrap()
}

/// A timeline's slices, once it is known that each is on a track with a name and that those of a track nest.
pub fn slices(timeline: &str) -> Vec<Value> {
    let document: Value = serde_json::from_str(timeline).unwrap();
    let events = document["traceEvents"].as_array().unwrap();
    let track = |event: &Value| ["pid", "tid"].map(|key| event[key].as_u64().unwrap());
    let nanoseconds = |value: &Value| (value.as_f64().unwrap() * 1e3).round() as u64;
    let names = events.iter().filter(|event| event["ph"] == "M" && event["name"] == "thread_name");
    let mut tracks: HashMap<_, Vec<(u64, u64)>> = names.map(|event| (track(event), Vec::new())).collect();
    let slices: Vec<_> = events.iter().filter(|event| event["ph"] != "M").cloned().collect();
    for slice in &slices {
        assert!(slice["ph"] == "X" && slice["name"].is_string() && slice["args"].is_object(), "{slice}");
        let start = nanoseconds(&slice["ts"]);
        let (end, earlier) = (start + nanoseconds(&slice["dur"]), tracks.get_mut(&track(slice)).unwrap());
        assert!(earlier.iter().all(|&(from, to)| from <= start && (to <= start || end <= to)), "{slice}");
        earlier.push((start, end));
    }
    slices
}

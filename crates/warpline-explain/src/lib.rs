//! Finds the CUDA failures in a code, a name or a log, and gives the cause of each and the next step.
//!
//! The driver's statuses come from the table that Warpline's own errors use. To teach it another
//! message, add a row to `symptoms.rs`.
//!
//! This crate is an implementation detail of the `warpline` command and has no stable interface. It is
//! apart so that programs that use the library need not build it.

mod libraries;
mod log;
mod runtime;
mod symptoms;

use std::fmt;
use std::ops::Range;

use warpline_cuda::Status;

use self::libraries::{FAMILIES, Family, LibraryStatus};
use self::log::Log;
use self::symptoms::{ALIASES, Meaning, SYMPTOMS};

/// The cause of one CUDA failure, and what to do about it.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Explanation {
    title: String,
    cause: &'static str,
    help: Vec<&'static str>,
    line: Option<usize>,
}

impl Explanation {
    /// The status with its code, or else the failure in a few words.
    pub fn title(&self) -> &str {
        &self.title
    }

    /// Why it happens.
    pub fn cause(&self) -> &str {
        self.cause
    }

    /// What to do, the first step first.
    pub fn help(&self) -> impl Iterator<Item = &str> {
        self.help.iter().copied()
    }

    /// The line on which it first shows, from 1, if the text has several.
    pub fn line(&self) -> Option<usize> {
        self.line
    }

    fn new(title: String, cause: &'static str, remedy: &'static str) -> Self {
        Self { title, cause, help: vec![remedy], line: None }
    }

    /// A status of the driver, of the runtime, or of both.
    fn of_code(code: i32) -> Option<Self> {
        let (status, runtime) = (Status(code), runtime::STATUSES.iter().find(|row| row.code == code));
        if status.name().is_none() {
            let (row, (cause, remedy)) = runtime.zip(runtime?.own)?;
            return Some(Self::new(format!("{} ({code})", row.name), cause, remedy));
        }
        let title = runtime.map_or(status.to_string(), |row| format!("{status}, or {}", row.name));
        let mut help: Vec<_> = status.advice().collect();
        if status.is_kernel_fault() {
            help.insert(
                1,
                "the call that reports it may be a later one: CUDA_LAUNCH_BLOCKING=1 finds the launch",
            );
        }
        Some(Self { title, cause: status.cause(), help, line: None })
    }

    fn of_library(family: &Family, status: &LibraryStatus) -> Self {
        let (name, code) = (format!("{}{}", family.prefix, status.name), status.codes[0]);
        let title = if status.name == code.to_string() { name } else { format!("{name} ({code})") };
        Self::new(title, status.cause, status.remedy)
    }
}

impl fmt::Display for Explanation {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str(&self.title)?;
        self.line.iter().try_for_each(|line| write!(formatter, "\n  at: line {line}"))?;
        write!(formatter, "\n  why: {}", self.cause)?;
        self.help().try_for_each(|help| write!(formatter, "\n  help: {}", help.replace('\n', "\n        ")))
    }
}

/// A failure, and where in the log it shows.
type Sighting = (Range<usize>, Explanation);

/// Explains an error code, an error's name, or a whole log of any CUDA stack.
///
/// Each failure comes once, in the order of the log, so the first is the likeliest cause of the rest.
/// The result is empty if nothing is recognised.
pub fn explain(text: &str) -> Vec<Explanation> {
    let log = Log::new(text);
    let mut sightings = names(&log);
    let named: Vec<_> = sightings.iter().map(|(place, _)| log.line_of(place.start)).collect();
    let messages = messages(&log, &named);
    sightings.extend(symptoms(&log));
    sightings.extend(messages);
    // Of two that overlap the one that starts first is the more exact, or else the longer, or the earlier row.
    sightings.sort_by_key(|(place, _)| (place.start, usize::MAX - place.end));
    sightings.dedup_by(|(later, _), (earlier, _)| later.end <= earlier.end);
    let explained: Vec<_> = sightings.iter().map(|(place, _)| log.line_of(place.start)).collect();
    sightings.extend(codes(&log, &explained));
    if sightings.is_empty() {
        sightings.extend(bare_name(&log));
    }
    sightings.sort_by_key(|(place, _)| place.start);

    let mut found = Vec::<Explanation>::new();
    for (place, mut explanation) in sightings {
        if found.iter().all(|known| known.title != explanation.title) {
            explanation.line = log.has_lines().then(|| log.line_of(place.start) + 1);
            found.push(explanation);
        }
    }
    found
}

/// If `name` starts with `known`, case and underscores aside: whether that is all of it.
fn starts_like(name: &str, known: &str) -> Option<bool> {
    let mut letters = name.bytes().filter(|&letter| letter != b'_');
    let mut wanted = known.bytes().filter(|&letter| letter != b'_');
    let agrees = wanted.all(|letter| letters.next() == Some(letter.to_ascii_lowercase()));
    agrees.then(|| letters.next().is_none())
}

fn named(word: &str) -> Option<Explanation> {
    let is = |known: &str| starts_like(word, known) == Some(true);
    if let Some(family) = FAMILIES.iter().find(|family| starts_like(word, family.prefix).is_some()) {
        let cases = family.statuses.iter().filter_map(|status| {
            let is_whole = starts_like(word, &format!("{}{}", family.prefix, status.name))?;
            (is_whole || family.prefix.ends_with('_')).then_some(status)
        });
        return Some(Explanation::of_library(family, cases.max_by_key(|status| status.name.len())?));
    }
    // CUDA.jl leaves out `CUDA_`.
    let is_driver_name = |name: &str| is(name) || (word.starts_with("error_") && is(&name[5..]));
    let code =
        (Status::known().find(|status| status.name().is_some_and(is_driver_name)).map(|status| status.0))
            .or_else(|| runtime::STATUSES.iter().find(|row| is(row.name)).map(|row| row.code));
    Explanation::of_code(code?)
}

fn names(log: &Log) -> Vec<Sighting> {
    let mut seen = std::collections::HashSet::new();
    let may_be_status =
        |word: &str| ["cu", "nv", "nccl", "error_"].iter().any(|start| word.starts_with(start));
    // Logs are full of calls that succeeded.
    let is_of_interest = |word: &str| !word.ends_with("success") || word.len() == log.text().len();
    let mut sightings = Vec::new();
    for (place, word) in log.words() {
        if may_be_status(word) && is_of_interest(word) && seen.insert(word) {
            sightings.extend(named(word).map(|explanation| (place, explanation)));
        }
    }
    sightings
}

/// A status without its prefix, as Rust's bindings print it and people type it.
fn bare_name(log: &Log) -> Option<Sighting> {
    let whole: Vec<_> = log.words().take(8).map(|(_, word)| word).collect();
    if let Some(explanation) = named(&format!("cuda_error_{}", whole.concat())) {
        return Some((0..log.text().len(), explanation));
    }
    let mut words = log.words().take(1000).filter(|(_, word)| word.len() >= 10);
    words.find_map(|(place, word)| {
        let explanation = named(&format!("cuda_error_{word}"))?;
        (log.speaks_of_cuda(place.start) || log.text().contains("err")).then_some((place, explanation))
    })
}

/// The runtime's messages, on lines that have no status by name.
fn messages(log: &Log, named: &[usize]) -> Vec<Sighting> {
    let mut sightings = Vec::new();
    for row in &runtime::STATUSES[1..] {
        // Any program may say `invalid argument`.
        let is_distinct = row.message.len() > 24 || [46, 700, 716].contains(&row.code);
        let counts = |place: &Range<usize>| {
            let (line, around) = (log.line_of(place.start), log.around(place.start));
            let is_library = FAMILIES.iter().any(|family| around.contains(family.word));
            let is_ours = log.speaks_of_cuda(place.start) && (!is_library || around.contains("cuda"));
            !named.contains(&line) && (is_distinct || is_ours || place.len() + 4 >= log.text().len())
        };
        // 300 has the words of 200.
        if let Some(place) = log.find(row.message).find(counts).filter(|_| row.code != 300) {
            sightings.extend(Explanation::of_code(row.code).map(|explanation| (place, explanation)));
        }
    }
    sightings
}

fn by_name(name: &str) -> Option<Explanation> {
    FAMILIES.iter().find_map(|family| {
        let own = name.strip_prefix(family.prefix)?;
        Some(Explanation::of_library(family, family.statuses.iter().find(|status| status.name == own)?))
    })
}

fn symptoms(log: &Log) -> Vec<Sighting> {
    let mut sightings = Vec::<Sighting>::new();
    for symptom in SYMPTOMS {
        // The table goes from the particular to the general, and a line has one symptom.
        let is_new = |place: &Range<usize>| {
            sightings.iter().all(|(known, _)| log.line_of(known.start) != log.line_of(place.start))
        };
        let places = symptom.patterns.iter().filter_map(|pattern| log.find(pattern).next());
        let Some(place) = places.filter(is_new).min_by_key(|place| place.start) else { continue };
        let explanation = match symptom.meaning {
            Meaning::Status(status) => Explanation::of_code(status.0),
            Meaning::Own { title, cause, remedy } => Some(Explanation::new(title.to_owned(), cause, remedy)),
        };
        sightings.extend(explanation.map(|explanation| (place, explanation)));
    }
    for &(pattern, name) in ALIASES {
        sightings.extend(log.find(pattern).next().zip(by_name(name)));
    }
    sightings
}

/// Numbers that are given as a status, on lines that are not explained otherwise.
fn codes(log: &Log, explained: &[usize]) -> Vec<Sighting> {
    const INTRODUCTIONS: [&str; 10] = [
        "code",
        "error",
        "err",
        "status",
        "result",
        "curesult",
        "returned",
        "cudaerror",
        "cudaerror_t",
        "failure",
    ];
    let words: Vec<_> = log.words().take(4).collect();
    // `700`, `cublas 13` and `CUDA error 700` are questions, not logs.
    let is_question = words.len() < 4;
    let (mut sightings, mut previous, mut seen) = (Vec::new(), "", std::collections::HashSet::new());
    for (place, word) in log.words() {
        let before = std::mem::replace(&mut previous, word);
        let number =
            word.strip_prefix("0x").map_or_else(|| word.parse(), |digits| i32::from_str_radix(digits, 16));
        let Ok(code) = number else { continue };
        let is_introduced =
            INTRODUCTIONS.contains(&before) || (before.starts_with("cu") && before.ends_with("error"));
        let is_asked = is_question
            && (words.len() == 1 || before == "cuda" || FAMILIES.iter().any(|family| family.word == before));
        if !(is_asked || (is_introduced && code != 0)) || !log.is_whole_number(&place) {
            continue;
        }
        let (line, around) = (log.line_of(place.start), log.around(place.start));
        let family = FAMILIES.iter().position(|family| around.contains(family.word));
        let is_ours = is_question || family.is_some() || log.speaks_of_cuda(place.start);
        if !is_ours || explained.contains(&line) || around.contains("exit") || !seen.insert((family, code)) {
            continue;
        }
        let of_family = family.and_then(|family| of_family(&FAMILIES[family], code));
        let explanation = of_family
            .or_else(|| Explanation::of_code(code).filter(|_| family.is_none() || around.contains("cuda")));
        sightings.extend(explanation.map(|explanation| (place, explanation)));
    }
    sightings.extend(xids(log));
    sightings
}

fn of_family(family: &Family, code: i32) -> Option<Explanation> {
    let with = |code| family.statuses.iter().find(|status| status.codes.contains(&code));
    // cuDNN numbers the cases of a status within its thousand.
    let status = with(code).or_else(|| with(code / 1000 * 1000))?;
    Some(Explanation::of_library(family, status))
}

/// The system log's `Xid (PCI:0000:3b:00): 79,`.
fn xids(log: &Log) -> Vec<Sighting> {
    let event = |place: Range<usize>| {
        let number = log.text()[place.end..].split([',', ' ']).next()?.parse().ok()?;
        Some((place, of_family(FAMILIES.last()?, number)?))
    };
    log.find("xid (*): ").take(1000).filter_map(event).collect()
}

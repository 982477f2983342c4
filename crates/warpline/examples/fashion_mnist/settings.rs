//! The command line.

use std::path::PathBuf;

use crate::data::SYSTEM_FOLDER;

pub const USAGE: &str =
    "usage: fashion_mnist [FOLDER] [--cnn | --mlp] [--epochs COUNT] [--seed NUMBER] [--output FOLDER]";

pub struct Settings {
    pub data: PathBuf,
    /// `None` leaves it to the device.
    pub convolves: Option<bool>,
    pub epochs: usize,
    pub seed: u64,
    pub output: PathBuf,
}

/// The settings, or `None` if the usage was asked for.
pub fn parse() -> Result<Option<Settings>, String> {
    let mut settings =
        Settings { data: SYSTEM_FOLDER.into(), convolves: None, epochs: 5, seed: 0, output: ".".into() };
    let (mut arguments, mut has_folder) = (std::env::args_os().skip(1), false);
    while let Some(argument) = arguments.next() {
        let word = argument.to_string_lossy();
        let needs = |what| format!("{word} needs {what}\n  {USAGE}");
        let mut number = || arguments.next()?.to_str()?.parse::<u64>().ok();
        match &*word {
            "--help" | "-h" => return Ok(None),
            "--cnn" | "--mlp" => settings.convolves = Some(word == "--cnn"),
            "--epochs" => {
                let count = number().filter(|count| (1..=100_000).contains(count));
                settings.epochs = count.ok_or_else(|| needs("a count from 1 to 100000"))? as usize;
            }
            "--seed" => settings.seed = number().ok_or_else(|| needs("a whole number"))?,
            "--output" => settings.output = arguments.next().ok_or_else(|| needs("a folder"))?.into(),
            _ if has_folder || word.starts_with('-') => {
                return Err(format!("{word} is not expected\n  {USAGE}"));
            }
            _ => (settings.data, has_folder) = (PathBuf::from(&argument), true),
        }
    }
    Ok(Some(settings))
}

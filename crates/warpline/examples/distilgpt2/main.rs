//! Continues a text with a published language model, taking the likeliest token each time.

#[path = "../hub/mod.rs"]
mod hub;
mod model;
mod tokenizer;

use std::error::Error;
use std::process::ExitCode;
use std::time::Instant;
use std::{env, fs};

use warpline::nn::Pass;
use warpline::prelude::*;

use crate::model::{Cache, Gpt2};
use crate::tokenizer::Tokenizer;

const USAGE: &str = "usage: distilgpt2 [PROMPT] [--model NAME_OR_FOLDER] [--tokens COUNT] [--logits FILE.npy]

  --model    a GPT-2 on Hugging Face, or a folder with its files (distilbert/distilgpt2)
  --tokens   the most tokens to add (30)
  --logits   where to write the logits after each of the prompt's tokens";

struct Options {
    prompt: String,
    model: String,
    tokens: usize,
    logits: Option<String>,
}

/// There are none if help is asked for.
fn options() -> Result<Option<Options>, String> {
    let (mut prompt, mut model, mut tokens, mut logits) =
        (None, "distilbert/distilgpt2".to_owned(), 30, None);
    let mut arguments = env::args().skip(1);
    while let Some(argument) = arguments.next() {
        let mut value = || arguments.next().ok_or(format!("`{argument}` needs a value"));
        match argument.as_str() {
            "-h" | "--help" => return Ok(None),
            "--model" => model = value()?,
            "--tokens" => {
                tokens = value()?.parse().map_err(|error| format!("`--tokens` takes a count: {error}"))?
            }
            "--logits" => logits = Some(value()?),
            _ if argument.starts_with("--") => return Err(format!("there is no option `{argument}`")),
            _ if prompt.is_some() => return Err("the prompt is one argument, so put it in quotes".to_owned()),
            _ => prompt = Some(argument),
        }
    }
    let prompt = prompt.unwrap_or_else(|| "The tallest mountain in the world is".to_owned());
    Ok(Some(Options { prompt, model, tokens, logits }))
}

fn run(options: &Options) -> Result<(), Box<dyn Error>> {
    let read = |name: &str| -> Result<String, Box<dyn Error>> {
        let path = hub::file(&options.model, name)?;
        Ok(fs::read_to_string(&path).map_err(|error| format!("cannot read {}: {error}", path.display()))?)
    };
    let config =
        serde_json::from_str(&read("config.json")?).map_err(|error| format!("config.json: {error}"))?;
    let (device, pass) = (Device::auto()?, Pass::test());
    let mut model = Gpt2::new(&config, &mut Generator::new(0, &device))?;
    let tokenizer = Tokenizer::new(&read("vocab.json")?, &read("merges.txt")?)?;
    let mut tokens = tokenizer.encode(&options.prompt)?;
    let (given, context) = (tokens.len(), model.context());
    if !(1..=context).contains(&given) {
        return Err(format!("the prompt has {given} tokens, and the model takes from 1 to {context}").into());
    }
    model.load_published(&hub::file(&options.model, "model.safetensors")?)?;

    let (mut cache, start) = (Cache::default(), Instant::now());
    let mut logits = model.logits(&Array::from_slice(&tokens, [given], &device)?, &mut cache, &pass);
    if let Some(path) = &options.logits {
        logits.save_npy(path)?;
    }
    let end = context.min(given.saturating_add(options.tokens));
    while tokens.len() < end && tokens[given..].last().is_none_or(|&last| Some(last) != tokenizer.end()) {
        let next = logits.slice(s![-1..]).argmax_axis(1).cast::<u32>();
        tokens.push(next.item()?);
        logits = model.logits(&next, &mut cache, &pass);
    }
    let seconds = start.elapsed().as_secs_f64();
    println!("{}", tokenizer.decode(&tokens));
    eprintln!("tokens: {tokens:?}\n{} new in {seconds:.2} s on {device}", tokens.len() - given);
    Ok(())
}

fn main() -> ExitCode {
    let outcome = match options() {
        Ok(Some(options)) => run(&options),
        Ok(None) => {
            println!("{USAGE}");
            Ok(())
        }
        Err(mistake) => Err(format!("{mistake}\n\n{USAGE}").into()),
    };
    let Err(error) = outcome else { return ExitCode::SUCCESS };
    eprintln!("error: {error}");
    ExitCode::FAILURE
}

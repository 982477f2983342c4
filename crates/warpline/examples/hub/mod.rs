//! Finds a published model's file: in a folder, in Hugging Face's cache, or by downloading it with `curl`.

use std::io::{self, IsTerminal, Write};
use std::path::{Component, Path, PathBuf};
use std::process::{Command, Stdio};
use std::{env, fmt, fs};

/// Why there is no file, and what to do.
pub struct Error(String);

impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0)
    }
}

/// It is what `main` prints.
impl fmt::Debug for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}

impl std::error::Error for Error {}

fn error(headline: impl fmt::Display, help: &str) -> Error {
    Error(format!("{headline}\n  help: {help}"))
}

fn variable(name: &str) -> Option<String> {
    env::var(name).ok().map(|value| value.trim().to_owned()).filter(|value| !value.is_empty())
}

/// The local path of a file of a model, which is a folder or a name such as `timm/resnet18.a1_in1k`.
///
/// It honours `HF_HOME`, `HF_HUB_CACHE`, `HF_HUB_OFFLINE`, `HF_ENDPOINT` and `HF_TOKEN`. Downloads are kept in the folder
/// `warpline` of `HF_HOME`.
pub fn file(model: &str, name: &str) -> Result<PathBuf, Error> {
    if Path::new(model).is_dir() {
        let path = Path::new(model).join(name);
        let help = "give the folder that has the model's files, or the model's name";
        return if path.is_file() {
            Ok(path)
        } else {
            Err(error(format!("{model} has no file {name}"), help))
        };
    }
    if !is_name(model) {
        let help = "give a folder that exists, or a name on Hugging Face, which has the form `owner/model`";
        return Err(error(format!("`{model}` is neither a folder nor a model's name"), help));
    }
    let (home, folder) = (home()?, format!("models--{}", model.replace('/', "--")));
    let theirs = variable("HF_HUB_CACHE").map_or_else(|| home.join("hub"), PathBuf::from).join(&folder);
    let commit = fs::read_to_string(theirs.join("refs/main")).unwrap_or_default();
    let ours = home.join("warpline").join(folder).join(name);
    let places = [theirs.join("snapshots").join(commit.trim()).join(name), ours.clone()];
    if let Some(found) = places.into_iter().find(|place| place.is_file()) {
        return Ok(found);
    }
    if variable("HF_HUB_OFFLINE")
        .is_some_and(|value| ["1", "on", "yes", "true"].contains(&&*value.to_lowercase()))
    {
        let headline = format!("{name} of {model} is not in {}, and HF_HUB_OFFLINE is set", home.display());
        return Err(error(headline, "unset that, or give a folder that has the file"));
    }
    let endpoint = variable("HF_ENDPOINT").unwrap_or_else(|| "https://huggingface.co".to_owned());
    download(&format!("{}/{model}/resolve/main/{name}", endpoint.trim_end_matches('/')), &ours)?;
    Ok(ours)
}

fn is_name(model: &str) -> bool {
    let is_plain = |part: Component<'_>| matches!(part, Component::Normal(_));
    model.split('/').count() <= 2
        && model.split('/').all(|part| !part.is_empty())
        && Path::new(model).components().all(is_plain)
        && model.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"/-_.".contains(&byte))
        && !Path::new(model).exists()
}

fn home() -> Result<PathBuf, Error> {
    let caches =
        || variable("XDG_CACHE_HOME").map(PathBuf::from).or_else(|| Some(env::home_dir()?.join(".cache")));
    let home = variable("HF_HOME").map(PathBuf::from).or_else(|| Some(caches()?.join("huggingface")));
    home.ok_or_else(|| error("there is no home folder to keep models in", "set HF_HOME to a folder"))
}

/// The file gets its name only when it is whole.
fn download(url: &str, path: &Path) -> Result<(), Error> {
    let unwritable = |cause: io::Error| {
        error(format!("{} cannot be written: {cause}", path.display()), "set HF_HOME to a folder with room")
    };
    let partial = PathBuf::from(format!("{}.{}.partial", path.display(), std::process::id()));
    fs::create_dir_all(path.with_file_name(""))
        .and_then(|()| fs::File::create(&partial))
        .map_err(unwritable)?;
    eprintln!("Downloading {url}");
    let outcome = curl(url, &partial).and_then(|()| {
        fs::File::open(&partial)
            .and_then(|file| file.sync_all())
            .and_then(|()| fs::rename(&partial, path))
            .map_err(unwritable)
    });
    // The error that left it there is the one to report.
    let _ = fs::remove_file(&partial);
    outcome
}

fn curl(url: &str, path: &Path) -> Result<(), Error> {
    let failed = |why: &dyn fmt::Display, help| error(format!("{url} cannot be downloaded: {why}"), help);
    let mut command = Command::new("curl");
    command.args(["--fail", "--location", "--retry", "2", "--connect-timeout", "30", "--speed-time", "300"]);
    command.args(["--show-error", if io::stderr().is_terminal() { "--progress-bar" } else { "--silent" }]);
    command
        .args(["--write-out", "%{http_code} %{content_type}", "--header", "@-", "--url", url, "--output"])
        .arg(path);
    let mut run = || {
        let mut child = command.stdin(Stdio::piped()).stdout(Stdio::piped()).spawn()?;
        // Other users can see a process's arguments. `curl` does not send this on to another host.
        if let Some((token, mut input)) = variable("HF_TOKEN").zip(child.stdin.take()) {
            writeln!(input, "Authorization: Bearer {token}")?;
        }
        child.wait_with_output()
    };
    let help = "install `curl`, or download the model yourself and give its folder";
    let output =
        run().map_err(|cause: io::Error| failed(&format_args!("`curl` does not run: {cause}"), help))?;
    let answer = String::from_utf8_lossy(&output.stdout);
    let network = "check the network, any proxy and HF_ENDPOINT, or give a folder that has the model";
    match answer.split_once(' ').unwrap_or_default() {
        ("401" | "403", _) => Err(failed(
            &"the model does not exist, or is not open to you",
            "check its name; for a private or gated one, set HF_TOKEN",
        )),
        ("404", _) => {
            Err(failed(&"there is no such file", "check the model's name, and that it has this file"))
        }
        _ if !output.status.success() => {
            Err(failed(&format_args!("`curl` ended with {}", output.status), network))
        }
        (_, kind) if kind.starts_with("text/html") => Err(failed(&"the answer is a web page", network)),
        _ => Ok(()),
    }
}

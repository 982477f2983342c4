//! Runs a test on several ranks, by starting this program again with that test's name.
//!
//! Each rank gets a GPU of its own if there are enough. Otherwise all share the first, which NCCL refuses unless they seem
//! to be on different machines. So each then gets a host id of its own, and they talk through sockets on loopback.

use std::ffi::OsStr;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};
use std::time::{Duration, Instant};
use std::{env, fs, process, thread};

use warpline::Result;

const FOLDER: &str = "WARPLINE_TEST_RANKS_FOLDER";
const LONGEST_RUN: Duration = Duration::from_secs(200);
const FINISHED: &str = "the rank has finished";

/// Gives each rank a file for its output, and its number after any host id.
const WRAPPER: &str = r#"rank=${RANK:-$OMPI_COMM_WORLD_RANK}
[ -z "$NCCL_HOSTID" ] || export NCCL_HOSTID=$NCCL_HOSTID$rank
exec ${WARPLINE_TEST_RUNNER:+"$WARPLINE_TEST_RUNNER"} "$0" "$@" >"$WARPLINE_TEST_RANKS_FOLDER/$rank.out" 2>&1"#;

pub fn is_rank() -> bool {
    env::var_os(FOLDER).is_some()
}

/// In a rank, a folder that all of them and the test share.
pub fn folder() -> PathBuf {
    env::var_os(FOLDER).expect("this is a rank").into()
}

pub fn is_on_gpu() -> bool {
    env::var("WARPLINE_DEVICE").is_ok_and(|name| name.starts_with("cuda"))
}

fn has_gpus_for(ranks: usize) -> bool {
    let gpus = || warpline_cuda::Driver::get().map_or(0, warpline_cuda::Driver::device_count);
    env::var("WARPLINE_DEVICE").is_ok_and(|name| name == "cuda") && gpus() >= ranks
}

fn signal(name: &str, process: u32) {
    Command::new("sh").args(["-c", &format!("kill -{name} {process}")]).status().unwrap();
}

pub fn die() -> ! {
    signal("KILL", process::id());
    unreachable!("the process has been killed")
}

/// Stops this rank, until it is killed after the others have ended.
pub fn freeze(rank: usize) -> ! {
    fs::write(folder().join(format!("{rank}.frozen")), "").unwrap();
    signal("STOP", process::id());
    die()
}

pub struct Ranks {
    count: usize,
    survives: bool,
    has_launcher: bool,
    variables: Command,
}

impl Ranks {
    pub fn new(count: usize) -> Self {
        let ranks = Self { count, survives: false, has_launcher: true, variables: Command::new("") };
        ranks.timeout(60.0)
    }

    /// The groups', in seconds.
    pub fn timeout(self, seconds: f64) -> Self {
        self.env("WARPLINE_GROUP_TIMEOUT", seconds.to_string())
    }

    pub fn env(mut self, name: &str, value: impl AsRef<OsStr>) -> Self {
        self.variables.env(name, value);
        self
    }

    /// Has the launcher let the other ranks live when one dies.
    pub fn surviving(self) -> Self {
        Self { survives: true, ..self }
    }

    /// Starts the processes directly, with the variables that torchrun would set.
    pub fn without_launcher(self) -> Self {
        Self { has_launcher: false, ..self }
    }

    /// In the test, starts the ranks and waits for them. In a rank, calls `work` and exits.
    pub fn run(self, test: &str, work: impl FnOnce() -> Result<()>) -> Run {
        if is_rank() {
            let outcome = work();
            println!(
                "{}",
                outcome.as_ref().map_or_else(|error| format!("failed: {error}"), |()| FINISHED.into())
            );
            process::exit(outcome.is_err().into());
        }
        let folder = tempfile::tempdir().unwrap();
        let log = folder.path().join("launcher.out");
        let start = |mut command: Command| {
            let log = || fs::File::options().create(true).append(true).open(&log).unwrap();
            command.args(["-c", WRAPPER]).arg(env::current_exe().unwrap());
            command.args([test, "--exact", "--include-ignored", "--nocapture", "--quiet"]);
            command.env(FOLDER, folder.path()).env("WARPLINE_GROUP_FOLDER", folder.path());
            command.env("NCCL_SOCKET_IFNAME", "lo").env_remove("NCCL_HOSTID");
            if is_on_gpu() && !has_gpus_for(self.count) {
                let gpu = env::var("WARPLINE_DEVICE").ok().filter(|name| name != "cuda");
                command.env("WARPLINE_DEVICE", gpu.as_deref().unwrap_or("cuda:0"));
                command.envs([("NCCL_HOSTID", "host"), ("NCCL_IB_DISABLE", "1")]);
            }
            command.envs(self.variables.get_envs().filter_map(|(name, value)| Some((name, value?))));
            // Launchers that start at once would race to make one folder.
            command.env("TMPDIR", folder.path());
            let child = command.stdin(Stdio::null()).stdout(log()).stderr(log()).spawn();
            child.unwrap_or_else(|cause| panic!("{:?} cannot be started: {cause}", command.get_program()))
        };
        let succeeded = wait(self.launchers().into_iter().map(start).collect(), folder.path());
        let read = |path: &Path| fs::read_to_string(path).unwrap_or_default();
        let outputs = (0..self.count).map(|rank| read(&folder.path().join(format!("{rank}.out")))).collect();
        let run = Run { succeeded: succeeded.unwrap_or(false), outputs, log: read(&log), folder };
        run.outputs
            .iter()
            .enumerate()
            .for_each(|(rank, output)| println!("---- rank {rank}\n{}", output.trim()));
        println!("{}", run.log);
        assert!(succeeded.is_some(), "the ranks hang");
        run
    }

    /// Commands that each end in `sh`.
    fn launchers(&self) -> Vec<Command> {
        let count = self.count.to_string();
        if self.has_launcher && !is_on_gpu() {
            let mut mpirun = Command::new("mpirun");
            mpirun.args(["-n", &count, "--allow-run-as-root", "--oversubscribe", "--bind-to", "none"]);
            mpirun.args([
                "--mca",
                "pml",
                "ob1",
                "--mca",
                "btl",
                "self,tcp",
                "--mca",
                "btl_tcp_if_include",
                "lo",
            ]);
            mpirun.args(["--mca", "oob_tcp_if_include", "lo"]);
            mpirun.args([
                "--mca",
                "orte_abort_on_non_zero_status",
                if self.survives { "0" } else { "1" },
                "sh",
            ]);
            return vec![mpirun];
        }
        if let Some(path) =
            env::var_os("WARPLINE_TEST_TORCHRUN").filter(|_| self.has_launcher && !self.survives)
        {
            let port = std::net::TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap().port();
            let mut torchrun = Command::new(path);
            torchrun.args(["--nproc-per-node", &count, "--master-addr", "127.0.0.1"]);
            torchrun.args(["--master-port", &port.to_string(), "--no-python", "sh"]);
            return vec![torchrun];
        }
        let shell = |rank: usize| {
            let mut shell = Command::new("sh");
            shell.envs(["RANK", "LOCAL_RANK"].map(|name| (name, rank.to_string())));
            shell.envs(["WORLD_SIZE", "LOCAL_WORLD_SIZE"].map(|name| (name, &count)));
            shell
        };
        (0..self.count).map(shell).collect()
    }
}

/// Whether all succeeded, or `None` if they had to be ended.
fn wait(mut children: Vec<Child>, folder: &Path) -> Option<bool> {
    let (start, are_ranks) = (Instant::now(), children.len() > 1);
    let is_frozen = |rank: usize| are_ranks && folder.join(format!("{rank}.frozen")).exists();
    let mut is_over = || {
        children.iter_mut().enumerate().all(|(rank, it)| it.try_wait().unwrap().is_some() || is_frozen(rank))
    };
    while !is_over() && start.elapsed() < LONGEST_RUN {
        thread::sleep(Duration::from_millis(20));
    }
    let (has_ended, mut succeeded) = (is_over(), true);
    for mut child in children {
        if child.try_wait().unwrap().is_none() {
            // A launcher needs the chance to end its ranks.
            signal(if are_ranks { "KILL" } else { "TERM" }, child.id());
        }
        succeeded &= child.wait().unwrap().success();
    }
    has_ended.then_some(succeeded)
}

pub struct Run {
    succeeded: bool,
    outputs: Vec<String>,
    log: String,
    folder: tempfile::TempDir,
}

impl Run {
    pub fn expect_success(&self) {
        (0..self.outputs.len()).for_each(|rank| self.expect_finished(rank));
        assert!(self.succeeded, "the launcher failed: {}", self.log);
    }

    /// Panics unless this rank's work gave `Ok`, whatever became of the others.
    pub fn expect_finished(&self, rank: usize) {
        assert!(self.output(rank).contains(FINISHED), "rank {rank} did not finish: {}", self.output(rank));
    }

    /// What a rank has printed.
    pub fn output(&self, rank: usize) -> &str {
        &self.outputs[rank]
    }

    pub fn folder(&self) -> &Path {
        self.folder.path()
    }
}

//! What `mpirun`, `srun` and `torchrun` tell a process about its place, through its environment.

use warpline_runtime::backend::error;
use warpline_runtime::{ErrorKind, Result};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Launcher {
    Mpirun,
    /// It can start MPI's ranks only if it was told to serve them, as by `--mpi=pmix`.
    Srun {
        serves_mpi: bool,
    },
    /// Or anything else that sets its variables.
    Torchrun,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Placement {
    pub launcher: Launcher,
    pub rank: usize,
    pub size: usize,
    pub local_rank: usize,
    pub is_on_one_machine: bool,
    /// The same on all ranks, and different in jobs that run at the same time. `None` if no variable is.
    pub job: Option<String>,
}

/// The names of one launcher's variables. Of several, the first that is set counts.
struct Names {
    rank: &'static str,
    size: &'static str,
    local_rank: &'static [&'static str],
    local_size: &'static str,
    /// Those that together name a run. A scheduler's job id alone does not: one allocation may hold several.
    job: &'static [&'static str],
}

const TORCHRUN: Names = Names {
    rank: "RANK",
    size: "WORLD_SIZE",
    local_rank: &["LOCAL_RANK"],
    local_size: "LOCAL_WORLD_SIZE",
    job: &[],
};
const OPEN_MPI: Names = Names {
    rank: "OMPI_COMM_WORLD_RANK",
    size: "OMPI_COMM_WORLD_SIZE",
    local_rank: &["OMPI_COMM_WORLD_LOCAL_RANK"],
    local_size: "OMPI_COMM_WORLD_LOCAL_SIZE",
    job: &["PMIX_NAMESPACE", "OMPI_MCA_ess_base_jobid"],
};
const MPICH: Names = Names {
    rank: "PMI_RANK",
    size: "PMI_SIZE",
    local_rank: &["MPI_LOCALRANKID", "MV2_COMM_WORLD_LOCAL_RANK", "PMI_LOCAL_RANK"],
    local_size: "MPI_LOCALNRANKS",
    job: &["PMI_JOBID"],
};
/// A batch script has `SLURM_PROCID` and `SLURM_NTASKS` too, though it is one process. Only a step has this size.
const SRUN: Names = Names {
    rank: "SLURM_PROCID",
    size: "SLURM_STEP_NUM_TASKS",
    local_rank: &["SLURM_LOCALID"],
    local_size: "SLURM_STEP_TASKS_PER_NODE",
    job: &["SLURM_JOB_ID", "SLURM_STEP_ID"],
};

/// The step of the shell that `salloc` opens.
const INTERACTIVE_STEP: &str = "4294967290";

type Environment<'a> = &'a dyn Fn(&str) -> Option<String>;

/// An environment variable, unless it is unset or empty.
pub fn variable(name: &str) -> Option<String> {
    std::env::var(name).ok().map(|value| value.trim().to_owned()).filter(|value| !value.is_empty())
}

#[cfg(unix)]
fn parent() -> Option<u32> {
    Some(std::os::unix::process::parent_id())
}

#[cfg(not(unix))]
fn parent() -> Option<u32> {
    None
}

impl Placement {
    /// That of the innermost launcher, if there is any. Those that are usually run by another come first.
    pub fn find(variable: Environment<'_>) -> Result<Option<Self>> {
        let has = |name: &str| variable(name).is_some();
        let is_in = |names: &Names| has(names.rank) && has(names.size);
        let agrees_with_srun = |names: &Names| variable(names.size) == variable(SRUN.size);
        let in_step = is_in(&SRUN) && variable("SLURM_STEP_ID").as_deref() != Some(INTERACTIVE_STEP);
        let (launcher, names) = if is_in(&TORCHRUN) && has("TORCHELASTIC_RUN_ID") {
            (Launcher::Torchrun, TORCHRUN)
        } else if is_in(&OPEN_MPI) {
            (Launcher::Mpirun, OPEN_MPI)
        } else if is_in(&MPICH) && (has("MPI_LOCALRANKID") || !(in_step && agrees_with_srun(&MPICH))) {
            (Launcher::Mpirun, MPICH)
        } else if is_in(&TORCHRUN) && !(in_step && agrees_with_srun(&TORCHRUN)) {
            (Launcher::Torchrun, TORCHRUN)
        } else if in_step {
            (Launcher::Srun { serves_mpi: has("PMI_RANK") || has("PMIX_RANK") }, SRUN)
        } else {
            return Ok(None);
        };
        Self::read(launcher, &names, variable).map(Some)
    }

    /// What tells this job's files from another's. In a folder that the user has named for it, nothing need.
    pub fn key(&self, has_own_folder: bool) -> Result<String> {
        // An mpirun starts one job, whereas a shell or a script may start several.
        let parent = parent().filter(|_| self.launcher == Launcher::Mpirun && self.is_on_one_machine);
        let key = self.job.clone().or_else(|| has_own_folder.then(String::new));
        key.or_else(|| parent.map(|parent| format!("children of {parent}"))).ok_or_else(|| {
            let headline = format!("rank {} of {} cannot tell its job from others", self.rank, self.size);
            let why = "the launcher has set no job id, so two runs at once could join each other's ranks";
            let help = "on all ranks, set MASTER_PORT to a number that no other job uses, or WARPLINE_GROUP_FOLDER to a \
                        folder of this job's own";
            error(ErrorKind::InvalidArgument, headline, &[("why", why), ("help", help)])
        })
    }

    fn read(launcher: Launcher, names: &Names, variable: Environment<'_>) -> Result<Self> {
        let refuse = |headline: String| {
            let help =
                "start the program with mpirun, srun or torchrun, or unset the variable to run it alone";
            error(ErrorKind::InvalidArgument, headline, &[("help", help)])
        };
        let number = |name: &str| {
            let parse = |text: String| {
                text.parse::<u32>().map_err(|_| refuse(format!("{name}={text} is not a count")))
            };
            variable(name).map(parse).transpose().map(|number| number.map(|number| number as usize))
        };
        let (rank, size) = (number(names.rank)?.unwrap_or(0), number(names.size)?.unwrap_or(0));
        if rank >= size {
            return Err(refuse(format!("{}={rank} is not below {}={size}", names.rank, names.size)));
        }
        let local_rank = names.local_rank.iter().find_map(|name| number(name).transpose()).transpose()?;
        let is_on_one_machine = size == 1 || variable(names.local_size) == variable(names.size);
        let joined =
            |names: &[&str]| names.iter().filter_map(|name| variable(name)).collect::<Vec<_>>().join(" ");
        let by_port = || {
            variable("MASTER_PORT").map(|_| joined(&["MASTER_ADDR", "MASTER_PORT", "TORCHELASTIC_RUN_ID"]))
        };
        let job = Some(joined(names.job)).filter(|job| !job.is_empty()).or_else(by_port);
        let local_rank = local_rank.unwrap_or(if is_on_one_machine { rank } else { 0 });
        Ok(Self { launcher, rank, size, local_rank, is_on_one_machine, job })
    }
}

#[cfg(test)]
mod tests {
    use super::Launcher::{Mpirun, Srun, Torchrun};
    use super::*;

    const BATCH: &str = "SLURM_JOB_ID=7 SLURM_PROCID=0 SLURM_LOCALID=0 SLURM_NTASKS=8";
    const STEP: &str = "SLURM_JOB_ID=7 SLURM_STEP_ID=0 SLURM_PROCID=1 SLURM_LOCALID=0 SLURM_STEP_NUM_TASKS=2 \
                        SLURM_STEP_TASKS_PER_NODE=1(x2)";

    fn place(settings: &[&str]) -> Result<Option<Placement>> {
        let pairs = || {
            settings.iter().flat_map(|line| line.split_whitespace()).filter_map(|pair| pair.split_once('='))
        };
        Placement::find(&|name| pairs().rfind(|pair| pair.0 == name).map(|pair| pair.1.to_owned()))
    }

    fn find(settings: &[&str]) -> Result<Option<(Launcher, [usize; 3], bool)>> {
        Ok(place(settings)?.map(|it| (it.launcher, [it.rank, it.size, it.local_rank], it.is_on_one_machine)))
    }

    #[test]
    fn a_job_has_a_key_of_its_own_or_is_refused() {
        let key = |settings: &[&str], has_folder| place(settings).unwrap().unwrap().key(has_folder);
        let (bare, hydra) = ("RANK=0 WORLD_SIZE=2 LOCAL_RANK=0", "PMI_RANK=1 PMI_SIZE=2 MPI_LOCALRANKID=0");
        for settings in [[bare, ""], [bare, "LOCAL_WORLD_SIZE=2 MASTER_ADDR=node1"], [hydra, BATCH]] {
            assert!(key(&settings, false).unwrap_err().to_string().contains("set MASTER_PORT"));
            assert!(key(&settings, true).is_ok());
        }
        for (launcher, name) in
            [(bare, "MASTER_PORT"), (hydra, "MASTER_PORT"), (hydra, "PMI_JOBID"), (STEP, "SLURM_STEP_ID")]
        {
            let [one, other] =
                [1, 2].map(|value| key(&[launcher, &format!("{name}={value}")], false).unwrap());
            assert_ne!(one, other);
        }
        assert_eq!(key(&[hydra, "MPI_LOCALNRANKS=2"], false).is_ok(), cfg!(unix));
    }

    #[test]
    fn the_innermost_launcher_counts() {
        let torchrun = "RANK=5 WORLD_SIZE=8 LOCAL_RANK=1 LOCAL_WORLD_SIZE=4 TORCHELASTIC_RUN_ID=none";
        let open_mpi = "OMPI_COMM_WORLD_RANK=2 OMPI_COMM_WORLD_SIZE=3 OMPI_COMM_WORLD_LOCAL_RANK=2 OMPI_COMM_WORLD_LOCAL_SIZE=3";
        let hydra = "PMI_RANK=1 PMI_SIZE=2 MPI_LOCALRANKID=1 MPI_LOCALNRANKS=2";
        let step = |serves_mpi| Some((Srun { serves_mpi }, [1, 2, 0], false));
        let cases: [(&[&str], _); 13] = [
            (&[], None),
            (&[BATCH], None),
            (&["RANK=3"], None),
            (&[STEP, "SLURM_STEP_ID=4294967290"], None),
            (&[BATCH, STEP], step(false)),
            (&[STEP, "PMI_RANK=1 PMI_SIZE=2"], step(true)),
            (&[STEP, "PMIX_RANK=1 RANK=1 WORLD_SIZE=2"], step(true)),
            (&[STEP, torchrun], Some((Torchrun, [5, 8, 1], false))),
            (&[open_mpi, torchrun], Some((Torchrun, [5, 8, 1], false))),
            (&[STEP, "RANK=3 WORLD_SIZE=4 LOCAL_RANK=1"], Some((Torchrun, [3, 4, 1], false))),
            (&[STEP, open_mpi, "RANK=0 WORLD_SIZE=1"], Some((Mpirun, [2, 3, 2], true))),
            (&[STEP, hydra], Some((Mpirun, [1, 2, 1], true))),
            (&[BATCH, hydra], Some((Mpirun, [1, 2, 1], true))),
        ];
        for (settings, expected) in cases {
            assert_eq!(find(settings).unwrap(), expected, "{settings:?}");
        }
    }

    #[test]
    fn a_bad_variable_is_named() {
        for (settings, start) in [
            ("RANK=2 WORLD_SIZE=2", "RANK=2 is not below WORLD_SIZE=2"),
            ("RANK=-1 WORLD_SIZE=2", "RANK=-1 is not"),
        ] {
            assert!(find(&[settings]).unwrap_err().to_string().starts_with(start));
        }
    }
}

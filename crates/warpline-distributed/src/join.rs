//! Joining a group: choosing the device and the library, and finding the other ranks.

use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use warpline_cuda::Driver;
use warpline_runtime::backend::error;
use warpline_runtime::{Device, Error, ErrorKind, Result};

use crate::alone::Alone;
use crate::health::Health;
use crate::launcher::{Launcher, Placement, variable};
#[cfg(feature = "mpi")]
use crate::over_mpi::{self, Mpi};
use crate::over_nccl::{Nccl, NcclId, share_by_files};
use crate::{Backend, Group};

pub const DEFAULT_TIMEOUT: Duration = Duration::from_secs(300);

/// Processes start seconds apart, and a library takes more to set itself up, however short the timeout is.
const SHORTEST_JOIN: Duration = Duration::from_secs(15);

/// The settings for joining a [`Group`], from [`Group::options`].
#[derive(Clone, Debug, Default)]
#[must_use]
pub struct Options {
    timeout: Option<Duration>,
    device: Option<Device>,
    backend: Option<Backend>,
    folder: Option<PathBuf>,
}

impl Options {
    /// How long a rank waits for the others in one operation before it gives them up. The default is
    /// `WARPLINE_GROUP_TIMEOUT` seconds, or else 300. Each stage of joining gets as long, and at least 15 seconds.
    pub fn timeout(self, timeout: Duration) -> Self {
        Self { timeout: Some(timeout), ..self }
    }

    /// This rank's device. The default is the one that `WARPLINE_DEVICE` names, unless that is just `cuda`; else the
    /// GPU with the number of the local rank, or the only one that is visible; else the CPU.
    pub fn device(self, device: &Device) -> Self {
        Self { device: Some(device.clone()), ..self }
    }

    /// The library, and with it the kind of device. The default is NCCL on a GPU and MPI on the CPU, or none if no
    /// launcher started the process, or it is the only rank on GPUs.
    pub fn backend(self, backend: Backend) -> Self {
        Self { backend: Some(backend), ..self }
    }

    /// A folder of this job's own that all ranks can write, for handing out NCCL's id if they have no MPI. The default is
    /// `WARPLINE_GROUP_FOLDER`; else the temporary folder if all are on one machine, and the working folder if not.
    pub fn folder(self, folder: impl Into<PathBuf>) -> Self {
        Self { folder: Some(folder.into()), ..self }
    }

    /// Joins the processes that the launcher has started, as [`Group::join`] does. All must join their groups in the
    /// same order. If the program has initialised MPI, that is used, and left for it to finalise.
    pub fn join(self) -> Result<Group> {
        let placement = Placement::find(&variable)?;
        let local_rank = placement.as_ref().map_or(0, |placement| placement.local_rank);
        let (timeout, device) = (self.find_timeout()?, self.find_device(placement.as_ref()));
        let is_gpu = device.as_ref().is_ok_and(Device::is_gpu);
        #[cfg(feature = "mpi")]
        if self.backend != Some(Backend::Alone)
            && match placement.as_ref().map(|placement| placement.launcher) {
                Some(Launcher::Mpirun) => true,
                // An MPI that was not built for this Slurm ends the process, so GPUs do not rely on it.
                Some(Launcher::Srun { serves_mpi }) => serves_mpi && device.is_ok() && !is_gpu,
                Some(Launcher::Torchrun) => false,
                None => self.backend == Some(Backend::Mpi) || over_mpi::is_running(),
            }
        {
            let world =
                over_mpi::world(timeout.max(SHORTEST_JOIN), placement.map(|placement| placement.size))?;
            return through_mpi(world, device, self.backend, local_rank, timeout);
        }
        let device = device?;
        let placement = placement.filter(|_| self.backend != Some(Backend::Alone));
        let (rank, size) = placement.as_ref().map_or((0, 1), |placement| (placement.rank, placement.size));
        let health = Arc::new(Health::new(rank, size, timeout));
        let id = match &placement {
            Some(placement) if size > 1 && !is_gpu => return Err(no_way_between_cpus(placement, &device)),
            // With that address, NCCL gives each rank the same id by itself.
            Some(placement) if size > 1 && variable("NCCL_COMM_ID").is_none() => {
                let (folder, key) = self.find_meeting(placement)?;
                share_by_files(&folder, &key, &joining(&health))?
            }
            _ if size > 1 || self.backend == Some(Backend::Nccl) => NcclId::new()?,
            _ => return Ok(Group::new(&device, local_rank, health, Arc::new(Alone))),
        };
        through_nccl(&id, &device, local_rank, health)
    }

    /// Joins the ranks of an MPI communicator, which all call this. The group works on a duplicate, so its messages
    /// and the program's never meet. Ranks on GPUs use it only to set up NCCL.
    ///
    /// It needs the cargo feature `mpi`.
    #[cfg(feature = "mpi")]
    pub fn join_mpi(self, communicator: &impl mpi::topology::Communicator) -> Result<Group> {
        let placement = Placement::find(&variable)?;
        let local_rank = placement.as_ref().map_or(0, |placement| placement.local_rank);
        through_mpi(
            communicator.as_raw(),
            self.find_device(placement.as_ref()),
            self.backend,
            local_rank,
            self.find_timeout()?,
        )
    }

    /// Joins `size` processes on GPUs, each with another `rank`, among which the program has shared an id.
    pub fn join_nccl(self, id: &NcclId, rank: usize, size: usize) -> Result<Group> {
        if rank >= size || i32::try_from(size).is_err() {
            let headline = format!("a group of {size} cannot have a rank {rank}");
            return Err(error(
                ErrorKind::InvalidArgument,
                headline,
                &[("help", "ranks are numbered from 0")],
            ));
        }
        let (placement, options) = (Placement::find(&variable)?, self.backend(Backend::Nccl));
        let local_rank = placement.as_ref().map_or(0, |placement| placement.local_rank);
        let health = Arc::new(Health::new(rank, size, options.find_timeout()?));
        through_nccl(id, &options.find_device(placement.as_ref())?, local_rank, health)
    }

    fn find_timeout(&self) -> Result<Duration> {
        let timeout = match (self.timeout, variable("WARPLINE_GROUP_TIMEOUT")) {
            (None, Some(text)) => {
                let timeout = text.parse().ok().and_then(|seconds| Duration::try_from_secs_f64(seconds).ok());
                timeout.filter(|timeout| !timeout.is_zero()).ok_or(format!("WARPLINE_GROUP_TIMEOUT={text}"))
            }
            (Some(Duration::ZERO), _) => Err("zero".to_owned()),
            (timeout, _) => Ok(timeout.unwrap_or(DEFAULT_TIMEOUT)),
        };
        timeout.map_err(|given| {
            let help = "give a number of seconds above zero, such as 600";
            error(
                ErrorKind::InvalidArgument,
                format!("{given} cannot be a group's timeout"),
                &[("help", help)],
            )
        })
    }

    /// The folder for handing out NCCL's id, and this job's key in it.
    fn find_meeting(&self, placement: &Placement) -> Result<(PathBuf, String)> {
        let default = || if placement.is_on_one_machine { std::env::temp_dir() } else { ".".into() };
        let folder = self.folder.clone().or_else(|| variable("WARPLINE_GROUP_FOLDER").map(PathBuf::from));
        let (key, folder) = (placement.key(folder.is_some())?, folder.unwrap_or_else(default));
        Ok((std::path::absolute(&folder).unwrap_or(folder), key))
    }

    fn find_device(&self, placement: Option<&Placement>) -> Result<Device> {
        let named = variable("WARPLINE_DEVICE").filter(|name| name != "auto");
        let needs_gpu = named.is_some() || self.backend == Some(Backend::Nccl);
        let gpus = || Driver::get().map_or(0, Driver::device_count);
        let device = match (&self.device, placement) {
            (Some(device), _) => device.clone(),
            _ if named.as_ref().is_some_and(|name| name != "cuda") => Device::auto()?,
            _ if self.backend == Some(Backend::Mpi) => Device::cpu(),
            // No rank may fall back to another's GPU, or by itself to the CPU.
            (_, Some(placement)) if needs_gpu || gpus() > 0 => {
                Device::cuda(own_gpu(placement.local_rank, gpus())?)?
            }
            _ if needs_gpu => Device::cuda(0)?,
            _ => Device::auto()?,
        };
        let (why, help) = match self.backend {
            Some(Backend::Nccl) if !device.is_gpu() => {
                ("NCCL connects GPUs", "leave the backend to the device")
            }
            Some(Backend::Mpi) if device.is_gpu() => ("MPI connects CPUs", "leave the backend to the device"),
            Some(Backend::Mpi) if !cfg!(feature = "mpi") => {
                ("this program was built without MPI", BUILD_WITH_MPI)
            }
            _ => return Ok(device),
        };
        let headline = format!("a rank on {device} cannot use the backend that was asked for");
        Err(error(ErrorKind::Unsupported, headline, &[("why", why), ("help", help)]))
    }
}

const BUILD_WITH_MPI: &str = "build with Warpline's cargo feature `mpi`, and start the ranks with mpirun";

fn own_gpu(local_rank: usize, gpus: usize) -> Result<usize> {
    match gpus {
        ..=1 => Ok(0),
        _ if local_rank < gpus => Ok(local_rank),
        _ => {
            let headline = format!("local rank {local_rank} has no GPU of its own: {gpus} are visible");
            let help = "start at most one rank for each GPU of a machine, or set WARPLINE_DEVICE=cpu";
            Err(error(ErrorKind::Unavailable, headline, &[("help", help)]))
        }
    }
}

fn no_way_between_cpus(placement: &Placement, device: &Device) -> Error {
    let (why, help) = match placement.launcher {
        _ if !cfg!(feature = "mpi") => ("this program was built without it", BUILD_WITH_MPI),
        Launcher::Srun { .. } => ("srun was not told to serve it", "use `srun --mpi=pmix`, or mpirun"),
        _ => ("torchrun cannot start its ranks", "start the ranks with mpirun"),
    };
    let headline = format!(
        "rank {} of {} is on {device}, and has no way to reach the others",
        placement.rank, placement.size
    );
    let why = format!("ranks on CPUs talk through MPI, and {why}");
    let gpu = "if it should be on a GPU, `warpline doctor` says why it is not";
    error(ErrorKind::Unsupported, headline, &[("why", &why), ("help", help), ("help", gpu)])
}

/// The same place, with the time that joining gets.
fn joining(health: &Health) -> Health {
    Health::new(health.rank, health.size, health.timeout.max(SHORTEST_JOIN))
}

fn through_nccl(id: &NcclId, device: &Device, local_rank: usize, health: Arc<Health>) -> Result<Group> {
    let transport = Nccl::connect(id, device, &health, &joining(&health))?;
    Ok(Group::new(device, local_rank, health, transport))
}

/// A rank that has no device takes part too, so that the others learn why.
#[cfg(feature = "mpi")]
fn through_mpi(
    parent: mpi::ffi::MPI_Comm,
    device: Result<Device>,
    backend: Option<Backend>,
    local_rank: usize,
    timeout: Duration,
) -> Result<Group> {
    let (health, transport) = Mpi::connect(parent, timeout, timeout.max(SHORTEST_JOIN))?;
    let is_gpu = device.as_ref().is_ok_and(Device::is_gpu);
    if is_gpu && health.size == 1 && backend != Some(Backend::Nccl) {
        return Ok(Group::new(&device?, local_rank, health, Arc::new(Alone)));
    }
    let host = device.clone().ok().filter(|_| !is_gpu).unwrap_or_else(Device::cpu);
    let group = Group::new(&host, local_rank, health.clone(), transport);
    let id = (is_gpu && group.rank() == 0).then(NcclId::new).transpose();
    let ready = device.as_ref().and(id.as_ref()).map(drop).map_err(Error::clone);
    group.agree(if is_gpu { "joining on a GPU" } else { "joining on the CPU" }, ready)?;
    if !is_gpu {
        return Ok(group);
    }
    let bytes = id?.map_or([0; NcclId::BYTES], NcclId::to_bytes);
    let bytes =
        group.broadcast(&warpline_array::Array::from_slice(&bytes, [bytes.len()], &host)?, 0)?.to_vec()?;
    let id = NcclId::from_bytes(bytes.try_into().expect("a broadcast keeps the length"));
    through_nccl(&id, &device?, local_rank, health)
}

#[cfg(test)]
mod tests {
    use super::own_gpu;

    #[test]
    fn each_local_rank_gets_a_gpu_of_its_own() {
        assert_eq!([(0, 4), (3, 4), (3, 1)].map(|(rank, gpus)| own_gpu(rank, gpus).unwrap()), [0, 3, 0]);
        assert!(own_gpu(4, 4).unwrap_err().to_string().starts_with("local rank 4 has no GPU"));
    }
}

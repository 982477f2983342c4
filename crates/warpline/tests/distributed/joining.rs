//! The ways into a group, and out of the process.

use warpline::distributed::{Backend, Group, Reduce};
use warpline::prelude::*;
use warpline::{ErrorKind, Result};

use crate::ranks::Ranks;

fn count(group: &Group) -> Result<u32> {
    group.all_reduce(&Array::ones([], group.device()), Reduce::Sum)?.item()
}

#[test]
fn cpus_that_mpi_did_not_start_are_told_what_to_do() {
    let ranks = Ranks::new(2).without_launcher().env("WARPLINE_DEVICE", "cpu");
    let run =
        ranks.run("joining::cpus_that_mpi_did_not_start_are_told_what_to_do", || Group::join().map(drop));
    assert!(run.output(1).contains("rank 1 of 2 is on cpu, and has no way to reach the others"));
    assert!(run.output(1).contains("mpirun"));
    assert_eq!(std::fs::read_dir(run.folder()).unwrap().count(), 3, "there are only the outputs");
}

#[test]
fn settings_that_cannot_work_are_refused() -> Result<()> {
    let kind = |group: Result<Group>| group.unwrap_err().kind();
    assert_eq!(kind(Group::options().timeout(std::time::Duration::ZERO).join()), ErrorKind::InvalidArgument);
    assert_eq!(
        kind(Group::options().device(&Device::cpu()).backend(Backend::Nccl).join()),
        ErrorKind::Unsupported
    );
    assert_eq!(count(&Group::options().backend(Backend::Alone).join()?)?, 1);
    Ok(())
}

#[test]
#[should_panic = "`reduce_scatter` among 1 ranks needs the shape [1, ..], not [2, 3]"]
fn a_scatter_needs_an_entry_for_each_rank() {
    let _ =
        Group::alone(&Device::cpu()).reduce_scatter(&Array::<f32>::ones([2, 3], &Device::cpu()), Reduce::Sum);
}

#[cfg(feature = "mpi")]
mod over_mpi {
    use warpline::distributed::mpi::topology::{Color, Communicator};
    use warpline::distributed::mpi::{self, Threading};

    use super::*;

    #[test]
    fn a_program_keeps_its_own_mpi() {
        let work = || {
            let (universe, _) = mpi::initialize_with_threading(Threading::Funneled).unwrap();
            let (world, all) = (universe.world(), Group::join()?);
            let half = world.split_by_color(Color::with_value(world.rank() % 2)).unwrap();
            let part = Group::options().join_mpi(&half)?;
            assert_eq!([count(&all)?, count(&part)?], [3, [2, 1][all.rank() % 2]]);
            let elsewhere = std::thread::scope(|threads| threads.spawn(|| count(&part)).join().unwrap());
            assert!(all.device().is_gpu() || elsewhere.unwrap_err().to_string().contains("by one thread"));
            drop((half, universe));
            assert!(
                all.device().is_gpu()
                    || count(&all).unwrap_err().to_string().contains("MPI has been finalised")
            );
            Ok(())
        };
        Ranks::new(3).run("joining::over_mpi::a_program_keeps_its_own_mpi", work).expect_success();
    }

    #[test]
    fn a_rank_may_work_on_for_longer_than_the_timeout_after_the_others_have_ended() {
        let work = || {
            let rank = Group::join()?.rank();
            std::thread::sleep(std::time::Duration::from_secs([5, 0][rank]));
            Ok(())
        };
        let test =
            "joining::over_mpi::a_rank_may_work_on_for_longer_than_the_timeout_after_the_others_have_ended";
        Ranks::new(2).timeout(3.0).run(test, work).expect_success();
    }

    #[test]
    #[cfg(all(target_os = "linux", target_env = "gnu"))]
    fn a_rank_that_fails_ends_the_job_while_others_work_on() {
        let work = || {
            if Group::join()?.rank() == 1 {
                std::process::exit(3);
            }
            std::thread::sleep(std::time::Duration::from_secs(60));
            println!("the work is done");
            Ok(())
        };
        let run =
            Ranks::new(2).run("joining::over_mpi::a_rank_that_fails_ends_the_job_while_others_work_on", work);
        assert!(run.output(0).contains("running 1 test") && !run.output(0).contains("the work is done"));
    }

    #[test]
    fn exiting_does_not_wait_for_a_rank_that_died_after_the_last_collective() {
        let work = || if Group::join()?.rank() == 1 { crate::ranks::die() } else { Ok(()) };
        let test = "joining::over_mpi::exiting_does_not_wait_for_a_rank_that_died_after_the_last_collective";
        Ranks::new(2).timeout(3.0).surviving().run(test, work).expect_finished(0);
    }
}

mod gpu {
    use warpline::distributed::NcclId;

    use super::*;

    #[test]
    #[ignore = "needs WARPLINE_DEVICE=cuda"]
    fn nccl_serves_one_rank_and_a_shared_id() {
        let work = || {
            let all = Group::join()?;
            let id = Array::from_slice(&NcclId::new()?.to_bytes(), [NcclId::BYTES], all.device())?;
            let id = NcclId::from_bytes(all.broadcast(&id, 1)?.to_vec()?.try_into().unwrap());
            let reversed = Group::options().join_nccl(&id, 1 - all.rank(), 2)?;
            let one = Group::options().join_nccl(&NcclId::new()?, 0, 1)?;
            assert_eq!((count(&reversed)?, count(&one)?, one.backend()), (2, 1, Backend::Nccl));
            Ok(())
        };
        Ranks::new(2).run("joining::gpu::nccl_serves_one_rank_and_a_shared_id", work).expect_success();
    }

    #[test]
    #[ignore = "needs WARPLINE_DEVICE=cuda"]
    fn one_launched_rank_uses_nccl_only_if_asked_to() {
        let work = || {
            let (plain, asked) = (Group::join()?, Group::options().backend(Backend::Nccl).join()?);
            assert_eq!([plain.backend(), asked.backend()], [Backend::Alone, Backend::Nccl]);
            assert!(plain.device().is_gpu());
            assert_eq!([count(&plain)?, count(&asked)?], [1, 1]);
            Ok(())
        };
        Ranks::new(1)
            .run("joining::gpu::one_launched_rank_uses_nccl_only_if_asked_to", work)
            .expect_success();
    }

    #[test]
    #[ignore = "needs WARPLINE_DEVICE=cuda"]
    fn ranks_that_cannot_tell_their_job_from_others_are_refused() {
        let ranks = Ranks::new(2).without_launcher().env("WARPLINE_GROUP_FOLDER", "").env("MASTER_PORT", "");
        let test = "joining::gpu::ranks_that_cannot_tell_their_job_from_others_are_refused";
        let run = ranks.run(test, || Group::join().map(drop));
        assert!(run.output(1).contains("rank 1 of 2 cannot tell its job from others"));
    }

    #[test]
    #[ignore = "needs WARPLINE_DEVICE=cuda"]
    fn nccl_finds_the_ranks_by_an_address() {
        let address = std::net::TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap();
        let work = || count(&Group::options().folder("/nowhere").join()?).map(|count| assert_eq!(count, 2));
        let ranks = Ranks::new(2).env("NCCL_COMM_ID", address.to_string());
        ranks.run("joining::gpu::nccl_finds_the_ranks_by_an_address", work).expect_success();
    }

    #[test]
    #[ignore = "needs WARPLINE_DEVICE=cuda"]
    fn a_rank_that_never_joins_is_given_up() {
        let work = || Group::options().join_nccl(&NcclId::new()?, 0, 2).map(drop);
        let run = Ranks::new(1).timeout(1.0).run("joining::gpu::a_rank_that_never_joins_is_given_up", work);
        assert!(run.output(0).contains("rank 1 did not answer within 15s"));
    }
}

//! Special registers. The CPU counts as one multiprocessor, and each block as a cluster of its own.

use warpline_ir::{Axis, Op, Special, Type, WARP_SIZE};

use crate::code::Term;
use crate::error::{Outcome, Problem};
use crate::function::Lifter;
use crate::system_memory::{RESERVED, RESERVED_BYTES};

impl<'a> Lifter<'a, '_> {
    pub fn special_register(&self, name: &str, component: Option<&str>) -> Outcome<Term<'a>> {
        let code = self.code;
        let axis =
            ["x", "y", "z"].iter().position(|&axis| Some(axis) == component).map(|index| Axis::ALL[index]);
        let along =
            |special: fn(Axis) -> Special| axis.map_or(code.word(0), |axis| code.special(special(axis)));
        let own_bit = || code.word(1) << code.special(Special::Lane);
        let reserved = || code.value(Op::GlobalAddress(RESERVED), &[], Type::I64);
        let clock = || code.value(Op::Clock, &[], Type::I64);
        let is_numbered = |prefix: &str| {
            name.strip_prefix(prefix)
                .is_some_and(|rest| rest.starts_with(|first: char| first.is_ascii_digit()))
        };
        Ok(match name {
            "%tid" => along(Special::ThreadIndex),
            "%ntid" => along(Special::BlockSize),
            "%ctaid" | "%clusterid" => along(Special::BlockIndex),
            "%nctaid" | "%nclusterid" => along(Special::GridSize),
            "%laneid" => code.special(Special::Lane),
            "%warpid" => code.thread_rank() >> u64::from(WARP_SIZE.ilog2()),
            "%nwarpid" => code.word(64),
            "%lanemask_eq" => own_bit(),
            "%lanemask_lt" => own_bit() - 1,
            "%lanemask_le" => (own_bit() << 1) - 1,
            "%lanemask_ge" => -own_bit(),
            "%lanemask_gt" => -(own_bit() << 1),
            "%clock" | "%clock64" | "%globaltimer" | "%globaltimer_lo" => clock(),
            "%clock_hi" | "%globaltimer_hi" => clock() >> 32,
            "%dynamic_smem_size" => code.special(Special::DynamicSharedSize),
            "%nsmid" | "%gridid" | "%cluster_nctaid" | "%cluster_nctarank" => code.word(1),
            "%smid"
            | "%cluster_ctaid"
            | "%cluster_ctarank"
            | "%is_explicit_cluster"
            | "%current_graph_exec" => code.word(0),
            _ if is_numbered("%envreg") || is_numbered("%pm") => code.word(0),
            "%reserved_smem_offset_begin" | "%reserved_smem_offset_0" | "%reserved_smem_offset_1" => {
                reserved()
            }
            "%reserved_smem_offset_end" => reserved() + RESERVED_BYTES,
            "%reserved_smem_offset_cap" => code.word(RESERVED_BYTES),
            "%total_smem_size" | "%aggr_smem_size" => {
                return Err(Problem::unsupported(format_args!("the special register `{name}`")));
            }
            _ => {
                return Err(Problem::invalid(format!(
                    "`{name}` is not a scalar register that is declared here"
                )));
            }
        })
    }
}

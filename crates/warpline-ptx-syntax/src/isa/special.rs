//! The special registers.

use std::sync::LazyLock;

use super::Requirement;
use crate::tree::Type;

pub struct Special {
    pub name: &'static str,
    /// For `%envreg0` to `%envreg31`, 32.
    pub count: Option<u32>,
    pub ty: Type,
    pub lanes: u8,
    /// Whether it was narrower in early PTX, and can still be read so.
    pub has_narrow_reads: bool,
    pub requirement: Requirement,
}

/// Names, their type and lanes, and what they need.
const REGISTERS: [(&str, Type, u8, &str); 19] = [
    ("%tid %ntid %ctaid %nctaid", Type::U32, 4, ""),
    ("%laneid %warpid %nwarpid %smid %nsmid %clock %pm<8>", Type::U32, 1, ""),
    ("%lanemask_eq %lanemask_le %lanemask_lt %lanemask_ge %lanemask_gt", Type::U32, 1, ""),
    ("%envreg<32>", Type::U32, 1, ""),
    ("%gridid %clock64", Type::U64, 1, ""),
    ("%clock_hi", Type::U32, 1, "5.0"),
    ("%pm0_64 %pm1_64 %pm2_64 %pm3_64 %pm4_64 %pm5_64 %pm6_64 %pm7_64", Type::U64, 1, "50 4.0"),
    ("%globaltimer", Type::U64, 1, "30 3.1"),
    ("%globaltimer_lo %globaltimer_hi", Type::U32, 1, "30 3.1"),
    ("%total_smem_size %dynamic_smem_size", Type::U32, 1, "4.1"),
    ("%reserved_smem_offset_begin %reserved_smem_offset_end", Type::U32, 1, "80 7.6"),
    ("%reserved_smem_offset_cap", Type::U32, 1, "80 7.6"),
    ("%reserved_smem_offset_<2>", Type::U32, 1, "80 7.6"),
    ("%is_explicit_cluster", Type::Pred, 1, "90 7.8"),
    ("%clusterid %nclusterid", Type::U32, 4, "90 7.8"),
    ("%cluster_ctaid %cluster_nctaid", Type::U32, 4, "90 7.8"),
    ("%cluster_ctarank %cluster_nctarank", Type::U32, 1, "90 7.8"),
    ("%current_graph_exec", Type::U64, 1, "50 8.0"),
    ("%aggr_smem_size", Type::U32, 1, "90 8.1"),
];

pub static ALL: LazyLock<Vec<Special>> = LazyLock::new(|| {
    let registers = REGISTERS.into_iter().flat_map(|(names, ty, lanes, requirement)| {
        names.split(' ').map(move |name| {
            let (name, count) = name.split_once('<').unwrap_or((name, ""));
            Special {
                name,
                count: count.trim_end_matches('>').parse().ok(),
                ty,
                lanes,
                has_narrow_reads: matches!(name, "%tid" | "%ntid" | "%ctaid" | "%nctaid" | "%gridid"),
                requirement: Requirement::new(requirement),
            }
        })
    });
    registers.collect()
});

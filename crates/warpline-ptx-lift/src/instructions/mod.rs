//! The meaning of each opcode, in a file for each family.

mod atomic;
mod barrier;
mod bits;
mod compare;
mod control;
mod convert;
mod copy;
mod float;
mod integer;
mod library;
mod matrix;
mod mbarrier;
mod memory;
mod special;
mod video;
mod warp;

use crate::error::Outcome;
use crate::function::Lifter;
use crate::mnemonic::Mnemonic;

/// What an instruction does besides computing, which decides how its guard is applied.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Effect {
    /// Every thread runs it, and it heeds [`Lifter::guard`].
    Guarded,
    /// Threads whose guard is false branch around it.
    Any,
}

type Meaning<'a, 'u> = fn(&mut Lifter<'a, 'u>) -> Outcome;

pub fn meaning<'a, 'u>(mnemonic: &Mnemonic<'_>) -> (Meaning<'a, 'u>, Effect) {
    match computation(mnemonic) {
        Some(meaning) => (meaning, Effect::Guarded),
        None if mnemonic.opcode == "bra" => (Lifter::branch, Effect::Guarded),
        None => (action(mnemonic.opcode), Effect::Any),
    }
}

/// The instructions that only write registers.
fn computation<'a, 'u>(mnemonic: &Mnemonic<'_>) -> Option<Meaning<'a, 'u>> {
    Some(match mnemonic.opcode {
        "add" | "sub" | "mul" | "mad" | "fma" | "div" | "rcp" | "sqrt" if mnemonic.is_float() => {
            Lifter::float_arithmetic
        }
        "min" | "max" if mnemonic.is_float() => Lifter::float_extreme,
        "abs" | "neg" if mnemonic.is_float() => Lifter::float_sign,
        "rsqrt" | "sin" | "cos" | "lg2" | "ex2" | "tanh" => Lifter::approximate,
        "copysign" => Lifter::copy_sign,
        "testp" => Lifter::test_property,
        "add" | "sub" | "addc" | "subc" => Lifter::add,
        "mul" | "mad" | "madc" | "mul24" | "mad24" => Lifter::multiply,
        "div" | "rem" => Lifter::divide,
        "min" | "max" => Lifter::extreme,
        "abs" | "neg" => Lifter::sign,
        "sad" => Lifter::sum_of_difference,
        "dp4a" | "dp2a" => Lifter::dot_product,
        "and" | "or" | "xor" | "not" | "cnot" => Lifter::logic,
        "lop3" => Lifter::look_up,
        "shl" | "shr" => Lifter::shift,
        "shf" => Lifter::funnel_shift,
        "popc" | "clz" | "brev" | "bfind" => Lifter::count_bits,
        "bfe" => Lifter::extract_field,
        "bfi" => Lifter::insert_field,
        "bmsk" | "szext" => Lifter::mask,
        "fns" => Lifter::find_nth,
        "prmt" => Lifter::permute,
        "set" | "setp" => Lifter::compare,
        "selp" | "slct" => Lifter::select,
        "mov" => Lifter::copy_register,
        "cvt" => Lifter::convert,
        "cvta" => Lifter::convert_address,
        "isspacep" => Lifter::test_space,
        "mapa" | "getctarank" => Lifter::map_in_cluster,
        "createpolicy" => Lifter::create_policy,
        "vadd" | "vsub" | "vabsdiff" | "vmin" | "vmax" | "vshl" | "vshr" | "vset" => Lifter::video,
        "vmad" => Lifter::video_multiply,
        "vadd2" | "vsub2" | "vavrg2" | "vabsdiff2" | "vmin2" | "vmax2" | "vset2" => Lifter::video_lanes,
        "vadd4" | "vsub4" | "vavrg4" | "vabsdiff4" | "vmin4" | "vmax4" | "vset4" => Lifter::video_lanes,
        _ => return None,
    })
}

fn action<'a, 'u>(opcode: &str) -> Meaning<'a, 'u> {
    match opcode {
        "ld" | "ldu" => Lifter::load,
        "st" => Lifter::store,
        "atom" | "red" => Lifter::atomic,
        "membar" | "fence" => Lifter::fence,
        "alloca" | "stacksave" | "stackrestore" => Lifter::stack,
        "cp" => Lifter::copy_async,
        "bar" | "barrier" => Lifter::barrier,
        "mbarrier" => Lifter::mbarrier,
        "shfl" => Lifter::shuffle,
        "vote" => Lifter::vote,
        "match" => Lifter::match_lanes,
        "redux" => Lifter::reduce_lanes,
        "activemask" | "elect" => Lifter::active_lanes,
        "ldmatrix" | "stmatrix" | "movmatrix" => Lifter::move_matrices,
        "mma" => Lifter::multiply_matrices,
        "wmma" => Lifter::whole_matrices,
        "brx" => Lifter::branch_by_index,
        "call" => Lifter::call,
        "ret" | "exit" | "trap" | "brkpt" => Lifter::end,
        "nanosleep" => Lifter::sleep,
        // Hints to caches, the profiler and the scheduler. Launches on the CPU never overlap.
        "prefetch" | "prefetchu" | "applypriority" | "discard" | "pmevent" | "setmaxnreg"
        | "griddepcontrol" => Lifter::hint,
        _ => |lifter| Err(lifter.mnemonic.unsupported()),
    }
}

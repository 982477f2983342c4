//! The optimiser. [`optimize`] gives the order of the passes, and each has a file.
//!
//! Between passes a function is valid, and all its blocks are reachable and numbered in reverse
//! postorder. So a walk in numeric order meets each definition before its uses, and only an edge
//! that closes a cycle leads to a block that is not later.
//!
//! Register allocation, scheduling and 32-bit strength reduction are left to the driver's compiler.

mod activity;
mod chains;
mod control;
mod copy;
mod dead;
mod edit;
mod expression;
mod guard;
mod inline;
mod loops;
mod neighbours;
mod promote;
mod recompute;
mod registers;
mod select;
mod simplify;
mod sink;
mod spaces;
mod ssa;
mod tangent;
mod thread;
mod unused;

pub use self::activity::NoDerivative;
pub use self::registers::{Register, Registers};
use self::simplify::{Invariants, Stage};
pub use self::tangent::{Differentiator, tangent_type};
use crate::flow::{Flow, Loops};
use crate::{Function, Global, GlobalId, Table, Terminator, Verified};

/// How often a group of passes repeats at most. Stopping early only leaves the code slower.
const MOST_ROUNDS: usize = 12;

/// Makes a module faster without changing what it does.
///
/// The result has no unreachable blocks or unused functions. Each function's blocks are in a reverse
/// postorder in which a loop's blocks are adjacent, and those that fail come last.
pub fn optimize(module: Verified) -> Verified {
    let mut module = module.into_inner();
    let chains = inline::bottom_up(&mut module, |callee, globals, calls| {
        // A callee that is copied once is simplified just as well with its caller, and only once.
        if calls == 1 {
            promote::slots(callee);
        } else {
            let mut pipeline = Pipeline::new(callee, globals);
            pipeline.settle();
            pipeline.repeat(loops::unroll::completely);
            edit::compact_values(callee);
        }
    });
    for function in module.functions.values_mut() {
        Pipeline::new(function, &module.globals).run();
    }
    unused::remove(&mut module);
    chains.finish(&mut module);
    Verified(module)
}

/// Does only what running a module needs: drops what is unreachable or unused, and inlines calls
/// so that each location has its whole chain of callers.
pub fn prepare(module: Verified) -> Verified {
    let mut module = module.into_inner();
    let chains = inline::bottom_up(&mut module, |_, _, _| ());
    module.functions.values_mut().for_each(edit::compact_values);
    chains.finish(&mut module);
    Verified(module)
}

struct Pipeline<'a> {
    function: &'a mut Function,
    globals: &'a Table<GlobalId, Global>,
    invariants: Invariants,
}

impl<'a> Pipeline<'a> {
    fn new(function: &'a mut Function, globals: &'a Table<GlobalId, Global>) -> Self {
        Self { function, globals, invariants: Invariants::default() }
    }

    /// Everything, for a function that is not inlined any further.
    fn run(&mut self) {
        self.settle();
        spaces::mark_read_only(self.function);
        self.repeat(loops::unroll::completely);
        if loops::inclusive::make_exclusive(self.function) {
            self.settle();
        }
        self.convert_branches(select::flatten);
        loops::hoist::invariants(self.function);
        if loops::version::checked_loops(self.function) {
            self.settle();
        }
        if guard::checks(self.function) {
            self.settle();
            loops::hoist::invariants(self.function);
        }
        if loops::entry::check_before(self.function) {
            self.settle();
        }
        if neighbours::share_addresses(self.function) {
            self.simplify(Stage::Canonical);
        }
        if loops::strength::reduce(self.function) {
            dead::remove(self.function);
        }
        self.repeat(loops::unroll::partly);
        self.convert_branches(select::flatten_and_combine);
        simplify::narrow_parameters(self.function, &mut self.invariants);
        self.simplify(Stage::Final);
        loops::hoist::invariants(self.function);
        control::tidy(self.function);
        recompute::on_failure(self.function);
        dead::remove(self.function);
        sink::below_checks(self.function);
        self.lay_out();
        edit::compact_values(self.function);
    }

    /// Runs the passes that feed one another, and lose no information, until they find no more.
    fn settle(&mut self) {
        promote::slots(self.function);
        for _ in 0..MOST_ROUNDS {
            let simplified = self.simplify(Stage::Canonical);
            let function = &mut *self.function;
            if !(simplified | promote::slots(function) | thread::jumps(function) | spaces::infer(function)) {
                break;
            }
        }
    }

    fn simplify(&mut self, stage: Stage) -> bool {
        let learnt = simplify::run(self.function, self.globals, &mut self.invariants, stage);
        dead::remove(self.function);
        control::tidy(self.function) | learnt
    }

    fn repeat(&mut self, pass: fn(&mut Function) -> bool) {
        for _ in 0..MOST_ROUNDS {
            if !pass(self.function) {
                break;
            }
            self.settle();
            spaces::mark_read_only(self.function);
        }
    }

    fn convert_branches(&mut self, pass: fn(&mut Function) -> bool) {
        for _ in 0..MOST_ROUNDS {
            if !pass(self.function) {
                break;
            }
            control::tidy(self.function);
        }
    }

    fn lay_out(&mut self) {
        let function = &mut *self.function;
        let flow = edit::has_cycle(function).then(|| Flow::new(function));
        let mut order = match flow {
            Some(flow) => Loops::new(function, &flow).contiguous_order(&flow),
            None => function.blocks.keys().collect(),
        };
        let fails = |block: crate::BlockId| matches!(function.blocks[block].terminator, Terminator::Fail(..));
        crate::sort_by_key(&mut order[1..], |&block| [fails(block).into()]);
        edit::reorder_blocks(function, &order);
    }
}

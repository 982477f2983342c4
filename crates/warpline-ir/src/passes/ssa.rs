//! Turns variables that are written many times into SSA values.
//!
//! This is the algorithm of Cytron and others, "Efficiently computing static single assignment
//! form and the control dependence graph". A pass first notes where each variable is read and
//! written, and then walks the dominator tree with a [`Renamer`].

use crate::flow::{Blocks, Flow};
use crate::{BlockId, Function, Table, Type, Value};

/// Where variables are used. Blocks are noted one at a time, each in program order.
#[derive(Default)]
pub(super) struct Variables(Vec<Variable>);

struct Variable {
    ty: Type,
    writers: Blocks,
    /// The blocks that read it before they write it.
    readers: Blocks,
}

impl Variables {
    /// Adds a variable, and returns its number.
    pub fn add(&mut self, ty: Type) -> usize {
        self.0.push(Variable { ty, writers: Blocks::new(), readers: Blocks::new() });
        self.0.len() - 1
    }

    pub fn note_write(&mut self, variable: usize, block: BlockId) {
        let Variable { writers, .. } = &mut self.0[variable];
        if writers.last() != Some(&block) {
            writers.push(block);
        }
    }

    pub fn note_read(&mut self, variable: usize, block: BlockId) {
        let Variable { writers, readers, .. } = &mut self.0[variable];
        if writers.last() != Some(&block) && readers.last() != Some(&block) {
            readers.push(block);
        }
    }

    /// Adds a parameter to each block where different writes of a variable meet.
    pub fn place(self, function: &mut Function, flow: &Flow) -> Renamer {
        let mut merged: Table<BlockId, Vec<(usize, Value)>> = vec![Vec::new(); function.blocks.len()].into();
        let mut frontiers = None;
        let mut latest: Table<BlockId, Option<usize>> = vec![None; function.blocks.len()].into();
        for (index, variable) in
            self.0.iter().enumerate().filter(|(_, variable)| !variable.readers.is_empty())
        {
            // A write that dominates every read hides whatever the variable held outside its region.
            let hides = |&first: &BlockId| {
                variable.readers.iter().all(|&reader| reader != first && flow.dominates(first, reader))
            };
            let region = variable.writers.first().copied().filter(hides);
            if region.is_some() && variable.writers.len() == 1 {
                continue;
            }
            let frontiers = frontiers.get_or_insert_with(|| dominance_frontiers(function, flow));
            let mut pending = variable.writers.clone();
            while let Some(writer) = pending.pop() {
                for &join in &frontiers[writer] {
                    let matters = region.is_none_or(|first| first != join && flow.dominates(first, join));
                    if matters && latest[join].replace(index) != Some(index) {
                        let parameter = function.new_value(variable.ty);
                        function.blocks[join].parameters.push(parameter);
                        merged[join].push((index, parameter));
                        pending.push(join);
                    }
                }
            }
        }
        let current = self.0.iter().map(|variable| (variable.ty, None)).collect();
        Renamer { merged, current, undo: Vec::new(), scopes: Vec::new() }
    }
}

fn dominance_frontiers(function: &Function, flow: &Flow) -> Table<BlockId, Blocks> {
    let mut frontiers: Table<BlockId, Blocks> = vec![Blocks::new(); function.blocks.len()].into();
    for &join in flow.order() {
        for &source in flow.predecessors(join) {
            let mut block = source;
            while Some(block) != flow.immediate_dominator(join) && frontiers[block].last() != Some(&join) {
                frontiers[block].push(join);
                block = flow.immediate_dominator(block).expect("the walk stops at the join's dominator");
            }
        }
    }
    frontiers
}

/// Tracks each variable's value along a walk in [`Flow::dominator_preorder`].
pub(super) struct Renamer {
    /// The variables that each block takes as parameters.
    merged: Table<BlockId, Vec<(usize, Value)>>,
    current: Vec<(Type, Option<Value>)>,
    undo: Vec<(usize, Option<Value>)>,
    scopes: Vec<(BlockId, usize)>,
}

impl Renamer {
    pub fn enter(&mut self, flow: &Flow, block: BlockId) {
        while let Some((_, length)) = self.scopes.pop_if(|(scope, _)| !flow.dominates(*scope, block)) {
            for (variable, value) in self.undo.drain(length..).rev() {
                self.current[variable].1 = value;
            }
        }
        self.scopes.push((block, self.undo.len()));
        for index in 0..self.merged[block].len() {
            let (variable, parameter) = self.merged[block][index];
            self.write(variable, parameter);
        }
    }

    /// A variable that was never written is zero.
    pub fn read(&self, function: &mut Function, variable: usize) -> Value {
        let (ty, value) = self.current[variable];
        value.unwrap_or_else(|| function.constant(ty, 0))
    }

    pub fn write(&mut self, variable: usize, value: Value) {
        self.undo.push((variable, self.current[variable].1.replace(value)));
    }

    /// Passes the variables along the block's edges.
    pub fn leave(&self, function: &mut Function, block: BlockId) {
        for index in 0..function.blocks[block].terminator.edges().len() {
            for &(variable, _) in &self.merged[function.blocks[block].terminator.edges()[index].block] {
                let value = self.read(function, variable);
                function.blocks[block].terminator.edges_mut()[index].arguments.push(value);
            }
        }
    }
}

//! Decides what is evaluated when, and when memory is shared, reused or copied.

use std::sync::Arc;
use std::sync::atomic::Ordering;

use smallvec::smallvec;
use warpline_lang::program::Program;
use warpline_runtime::backend::{Buffer, error, is_capturing, without_capture};
use warpline_runtime::{ErrorKind, Result};

use crate::fusion::{Expression, Fused, Obstacle};
use crate::graph::{Function, Input, Node, Operation, State, Stored};
use crate::layout::Layout;
use crate::strategy::Machine;

/// The longest chain of pending operations. It bounds the memory that a graph which is never read
/// holds on to, and the stack that walking or dropping one takes.
const MOST_DEPTH: usize = 64;

/// Makes room for an operation on this node, by evaluating it if its chain is at the limit.
pub(crate) fn bound_depth(node: &Arc<Node>) {
    if node.depth() >= MOST_DEPTH
        && let Err(error) = evaluate(node)
    {
        // Nobody is there to take the error, and the chain must end all the same.
        node.settle(&mut node.state(), State::Failed(error));
    }
}

/// The node's memory, with the kernels that fill it started.
pub(crate) fn evaluate(node: &Node) -> Result<Stored> {
    evaluate_for(node, Machine::of(&node.device))
}

/// [`evaluate`], with the strategies for some kind of machine, whatever the node's device is.
pub(crate) fn evaluate_for(node: &Node, machine: Machine) -> Result<Stored> {
    let mut state = node.state();
    let computed = match &*state {
        State::Ready(stored) => return Ok(stored.clone()),
        State::Failed(error) => return Err(error.clone()),
        State::Pending(operation) => in_capture_of(node, || compute(node, operation, machine)),
    };
    match &computed {
        Ok(stored) => node.settle(&mut state, State::Ready(stored.clone())),
        // The kernel may have overwritten an input, so it cannot be tried again.
        Err(error) if error.kind() == ErrorKind::Panic => {
            node.settle(&mut state, State::Failed(error.clone()))
        }
        Err(_) => {}
    }
    computed
}

/// Runs work that gives a node its value. What was made before a graph's capture began is no part of
/// the graph, however late it is evaluated.
pub(crate) fn in_capture_of<R>(node: &Node, work: impl FnOnce() -> R) -> R {
    if !node.is_captured && is_capturing(&node.device) { without_capture(work) } else { work() }
}

fn compute(node: &Node, operation: &Operation, machine: Machine) -> Result<Stored> {
    if node.bytes() == 0 {
        // SAFETY: there is nothing to initialise.
        return Ok(Stored::contiguous(unsafe { Buffer::uninitialized(&node.device, 0) }?, &node.shape));
    }
    if let Operation::View(input, layout) = operation {
        let Stored { storage, layout: inner } = evaluate_for(input, machine)?;
        if inner.is_contiguous() {
            return Ok(Stored {
                storage,
                layout: Layout { offset: inner.offset + layout.offset, ..layout.clone() },
            });
        }
    }
    let mut materialize = |input: &Arc<Node>| evaluate_for(input, machine).map(drop);
    let fused = plan(node, operation, machine, &mut materialize, false)?;
    Ok(Stored::contiguous(fused.run(node)?, &node.shape))
}

/// The kernel for a node: with everything beneath it if that fits, and else with just its inputs.
fn plan(
    node: &Node,
    operation: &Operation,
    machine: Machine,
    materialize: &mut dyn FnMut(&Arc<Node>) -> Result<()>,
    is_dry_run: bool,
) -> Result<Fused> {
    let mut planned = Fused::plan(node, operation, Expression::new(materialize, is_dry_run), machine);
    if matches!(planned, Err(Obstacle::TooLarge)) {
        operation.inputs().try_for_each(&mut *materialize)?;
        planned = Fused::plan(node, operation, Expression::new(materialize, is_dry_run), machine);
    }
    planned.map_err(|obstacle| match obstacle {
        Obstacle::Failed(error) => error,
        Obstacle::TooLarge => error(
            ErrorKind::LaunchLimit,
            "an array operation needs more arguments than the 4 KB that a kernel can take",
            &[("help", "capture less in the `device_fn!`: put a table in an `Array`, and capture that")],
        ),
    })
}

/// The kernels that a GPU would run to evaluate the node, in order. Nothing is evaluated.
pub(crate) fn programs(node: &Node) -> Result<Vec<Program>> {
    fn gather(node: &Node, seen: &mut Vec<*const Node>, programs: &mut Vec<Program>) -> Result<()> {
        if seen.contains(&std::ptr::from_ref(node)) {
            return Ok(());
        }
        seen.push(node);
        match &*node.state() {
            State::Pending(Operation::View(input, _)) => gather(input, seen, programs),
            State::Pending(operation) if node.bytes() > 0 => {
                let mut materialize = |input: &Arc<Node>| gather(input, seen, programs);
                let fused = plan(node, operation, Machine::ANY_GPU, &mut materialize, true)?;
                programs.push(
                    fused.program().map_err(|refusal| error(ErrorKind::Unsupported, refusal.reason, &[]))?,
                );
                Ok(())
            }
            _ => Ok(()),
        }
    }
    let mut programs = Vec::new();
    gather(node, &mut Vec::new(), &mut programs)?;
    Ok(programs)
}

/// A pending node with this one's elements, which will have contiguous memory of its own.
pub(crate) fn copy(node: &Arc<Node>) -> Arc<Node> {
    bound_depth(node);
    let operation = Operation::Map(Function::Identity, smallvec![Input::Array(Arc::clone(node))]);
    Node::new(&node.device, node.element, node.shape.clone(), State::Pending(operation))
}

/// The node's elements in contiguous memory, copied there if they are not.
pub(crate) fn contiguous(node: &Arc<Node>) -> Result<Stored> {
    let stored = evaluate(node)?;
    if stored.layout.is_contiguous() { Ok(stored) } else { evaluate(&copy(node)) }
}

/// Whether the caller's reference is the only way to the node's memory, which is then safe to write.
/// Operations that are waiting to read it are run first, unless copying it would be cheaper.
pub(crate) fn claim(node: &Arc<Node>) -> Result<bool> {
    let stored = evaluate(node)?;
    if node.handles.load(Ordering::Acquire) > 1 || !stored.layout.is_contiguous() {
        return Ok(false);
    }
    if Arc::strong_count(node) > 1 {
        let readers = named_readers(node);
        if readers.iter().fold(0, |bytes, reader| reader.bytes().saturating_add(bytes)) <= 2 * node.bytes() {
            // A reader that fails keeps its error, or stays pending and so forces a copy.
            readers.iter().for_each(|reader| drop(evaluate(reader)));
        }
    }
    // The node's reference to the storage, and this function's.
    let is_sole = Arc::strong_count(node) == 1 && Arc::strong_count(&stored.storage) == 2;
    std::sync::atomic::fence(Ordering::Acquire);
    Ok(is_sole)
}

/// The nearest pending nodes above this one that some `Array` refers to. Evaluating those frees all
/// that lies between.
fn named_readers(node: &Node) -> Vec<Arc<Node>> {
    let (mut seen, mut named, mut frontier) =
        (std::collections::HashMap::new(), Vec::new(), node.pending_consumers());
    while let Some(reader) = frontier.pop() {
        if seen.insert(Arc::as_ptr(&reader), Arc::clone(&reader)).is_none() {
            match reader.handles.load(Ordering::Acquire) {
                0 => frontier.extend(reader.pending_consumers()),
                _ => named.push(reader),
            }
        }
    }
    named
}

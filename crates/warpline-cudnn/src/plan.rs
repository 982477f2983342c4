//! Chooses one of cuDNN's engines for a graph, and runs it.
//!
//! The choice is the first that cuDNN's heuristics offer and our rules admit. Nothing is timed, so a problem gets
//! the same engine, and so the same bits, in every run on one kind of GPU.

use std::ffi::c_void;
use std::sync::Arc;

use warpline_cuda::Result;
use warpline_cuda::foreign::Cause;

use crate::Cudnn;
use crate::api::*;
use crate::descriptor::Descriptor;
use crate::descriptor::Value::{Addresses, Choice, Handle, Integers, Many, One};
use crate::graph::{Graph, Home, identifier};

const BARRED: [cudnnBackendNumericalNote_t; 8] = [
    CUDNN_NUMERICAL_NOTE_NONDETERMINISTIC,
    CUDNN_NUMERICAL_NOTE_DOWN_CONVERT_INPUTS,
    CUDNN_NUMERICAL_NOTE_REDUCED_PRECISION_REDUCTION,
    // Transforms lose several bits, and spread one infinity or NaN beyond the windows that hold it.
    CUDNN_NUMERICAL_NOTE_FFT,
    CUDNN_NUMERICAL_NOTE_WINOGRAD,
    CUDNN_NUMERICAL_NOTE_WINOGRAD_TILE_4x4,
    CUDNN_NUMERICAL_NOTE_WINOGRAD_TILE_6x6,
    CUDNN_NUMERICAL_NOTE_WINOGRAD_TILE_13x13,
];

/// What an engine may do. It must always give the same bits each time, and add up in full precision.
#[derive(Clone, Copy)]
pub(crate) struct Rules {
    /// What ranks the engines.
    pub heuristics: cudnnBackendHeurMode_t,
    pub allows_tensor_cores: bool,
    /// Whether it may compile its kernel, which takes up to a second.
    pub allows_compiling: bool,
    pub most_workspace_bytes: usize,
}

/// A graph that cuDNN has accepted. The fields are dropped in this order.
struct Accepted {
    descriptor: Descriptor,
    graph: Graph,
}

/// An engine that is ready to run a graph. It serves any stream of one GPU.
pub struct Plan {
    // Dropped in this order, each before what it refers to.
    execution: Descriptor,
    _configuration: Descriptor,
    accepted: Arc<Accepted>,
    workspace_bytes: usize,
}

/// `None` in place of the library's word that this is nothing for it.
fn unless_refused<T>(outcome: Result<T>) -> Result<Option<T>> {
    match outcome {
        Err(error) if matches!(error.cause(), Some(Cause::Unsupported | Cause::BadValue)) => Ok(None),
        outcome => outcome.map(Some),
    }
}

impl Rules {
    fn admit(&self, configuration: &Descriptor) -> Result<bool> {
        let engines =
            configuration.first_parts(CUDNN_ATTR_ENGINECFG_ENGINE, CUDNN_BACKEND_ENGINE_DESCRIPTOR, 1)?;
        let Some(engine) = engines.first() else { return Ok(false) };
        let is_barred = |note| {
            BARRED.contains(&note) || (note == CUDNN_NUMERICAL_NOTE_TENSOR_CORE && !self.allows_tensor_cores)
        };
        let numerics = engine.choices(CUDNN_ATTR_ENGINE_NUMERICAL_NOTE, CUDNN_TYPE_NUMERICAL_NOTE)?;
        let behaviour = engine.choices(CUDNN_ATTR_ENGINE_BEHAVIOR_NOTE, CUDNN_TYPE_BEHAVIOR_NOTE)?;
        Ok(!numerics.into_iter().any(is_barred)
            && (self.allows_compiling || !behaviour.contains(&CUDNN_BEHAVIOR_NOTE_RUNTIME_COMPILATION)))
    }
}

impl Accepted {
    fn new(graph: Graph, library: &Cudnn) -> Result<Arc<Self>> {
        let attributes = [
            (CUDNN_ATTR_OPERATIONGRAPH_HANDLE, Handle(library)),
            (CUDNN_ATTR_OPERATIONGRAPH_OPS, Many(&graph.operations)),
        ];
        let descriptor = Descriptor::new(CUDNN_BACKEND_OPERATIONGRAPH_DESCRIPTOR, &attributes)?;
        Ok(Arc::new(Self { descriptor, graph }))
    }

    /// Engines with their settings, the most promising first.
    fn configurations(&self, mode: cudnnBackendHeurMode_t) -> Result<Vec<Descriptor>> {
        let attributes = [
            (CUDNN_ATTR_ENGINEHEUR_OPERATION_GRAPH, One(&self.descriptor)),
            (CUDNN_ATTR_ENGINEHEUR_MODE, Choice(CUDNN_TYPE_HEUR_MODE, mode)),
        ];
        Descriptor::new(CUDNN_BACKEND_ENGINEHEUR_DESCRIPTOR, &attributes)?
            .parts(CUDNN_ATTR_ENGINEHEUR_RESULTS, CUDNN_BACKEND_ENGINECFG_DESCRIPTOR)
    }
}

impl Plan {
    /// The plan for a graph, unless cuDNN has no engine for it within the rules.
    pub(crate) fn choose(graph: Result<Graph>, rules: Rules, library: &Cudnn) -> Result<Option<Self>> {
        let Some(accepted) = unless_refused(graph.and_then(|graph| Accepted::new(graph, library)))? else {
            return Ok(None);
        };
        let mut fault = None;
        for mode in [rules.heuristics, CUDNN_HEUR_MODE_FALLBACK] {
            for configuration in unless_refused(accepted.configurations(mode))?.unwrap_or_default() {
                if unless_refused(rules.admit(&configuration))? != Some(true) {
                    continue;
                }
                match unless_refused(Self::new(&accepted, configuration, library)) {
                    Ok(Some(plan)) if plan.workspace_bytes <= rules.most_workspace_bytes => {
                        return Ok(Some(plan));
                    }
                    Ok(_) => {}
                    // The choice must not depend on how full the memory happens to be.
                    Err(error) if error.is_out_of_memory() => return Err(error),
                    // The heuristics also offer engines for other GPUs.
                    Err(error) if error.cause() == Some(Cause::WrongGpu) => {}
                    Err(error) => fault = fault.or(Some(error)),
                }
            }
        }
        fault.map_or(Ok(None), Err)
    }

    fn new(accepted: &Arc<Accepted>, configuration: Descriptor, library: &Cudnn) -> Result<Self> {
        let attributes = [
            (CUDNN_ATTR_EXECUTION_PLAN_HANDLE, Handle(library)),
            (CUDNN_ATTR_EXECUTION_PLAN_ENGINE_CONFIG, One(&configuration)),
        ];
        let execution = Descriptor::new(CUDNN_BACKEND_EXECUTION_PLAN_DESCRIPTOR, &attributes)?;
        let engine_bytes = execution.size(CUDNN_ATTR_EXECUTION_PLAN_WORKSPACE_SIZE)?;
        let workspace_bytes = engine_bytes.saturating_add(accepted.graph.reserved_bytes);
        Ok(Self { execution, _configuration: configuration, accepted: Arc::clone(accepted), workspace_bytes })
    }

    /// The bytes that a run needs to work in.
    pub fn workspace_bytes(&self) -> usize {
        self.workspace_bytes
    }

    /// Queues the work on the handle's stream.
    ///
    /// # Safety
    ///
    /// The arguments must be those that the plan's problem lists, with the layouts and alignments that it has. The
    /// workspace must have its bytes, and be aligned to 256. All must be on the plan's GPU, and outlive the work.
    pub unsafe fn run(
        &self,
        library: &Cudnn,
        arguments: &[*mut c_void],
        workspace: *mut c_void,
    ) -> Result<()> {
        let Graph { homes, reserved_bytes, .. } = &self.accepted.graph;
        let address = |home: &Home| match home {
            Home::Argument { position, .. } => Some(arguments[*position]),
            Home::Workspace(offset) => Some(workspace.wrapping_byte_add(*offset)),
            Home::Constant(number) => Some(std::ptr::from_ref(number).cast_mut().cast()),
            Home::Virtual => None,
        };
        let stored =
            homes.iter().enumerate().filter_map(|(number, home)| Some((identifier(number), address(home)?)));
        let (identifiers, addresses): (Vec<_>, Vec<_>) = stored.unzip();
        let data = Descriptor::new(
            CUDNN_BACKEND_VARIANT_PACK_DESCRIPTOR,
            &[
                (CUDNN_ATTR_VARIANT_PACK_UNIQUE_IDS, Integers(&identifiers)),
                (CUDNN_ATTR_VARIANT_PACK_DATA_POINTERS, Addresses(&addresses)),
                (
                    CUDNN_ATTR_VARIANT_PACK_WORKSPACE,
                    Addresses(&[workspace.wrapping_byte_add(*reserved_bytes)]),
                ),
            ],
        )?;
        // SAFETY: the contract is the caller's. The library only reads the constants, and does so at once.
        unsafe { cudnnBackendExecute(library.raw(), self.execution.raw(), data.raw()) }
    }
}

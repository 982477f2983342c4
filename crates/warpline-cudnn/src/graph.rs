//! Describes a computation to cuDNN as a graph of operations on tensors.

use warpline_cuda::Result;

use crate::api::*;
use crate::descriptor::Value::{Choice, Flag, Integers, One};
use crate::descriptor::{Attribute, Descriptor};

/// What the pool aligns a workspace to, and a graph its parts of that.
pub(crate) const WORKSPACE_ALIGNMENT: usize = 256;

/// No engine asks for more.
pub const FULL_ALIGNMENT: usize = 16;

/// Where a tensor's elements are.
#[derive(Clone, Copy)]
pub(crate) enum Home {
    /// At the address that a call gives in this position, which is a multiple of so many bytes.
    Argument { position: usize, alignment: usize },
    /// So many bytes into the workspace.
    Workspace(usize),
    /// It is this number, on the host.
    Constant(f32),
    /// Nowhere: it only passes from one operation to the next.
    Virtual,
}

/// A tensor's lengths and strides.
#[derive(Clone)]
pub(crate) struct Layout {
    pub shape: Vec<usize>,
    pub strides: Vec<usize>,
}

impl Layout {
    pub fn contiguous(shape: &[usize]) -> Self {
        let strides = (1..=shape.len()).map(|axis| shape[axis..].iter().product()).collect();
        Self { shape: shape.to_vec(), strides }
    }

    #[must_use]
    pub fn swap_axes(mut self, first: usize, second: usize) -> Self {
        self.shape.swap(first, second);
        self.strides.swap(first, second);
        self
    }
}

/// A tensor of a [`Graph`].
#[derive(Clone, Copy)]
pub(crate) struct Tensor(usize);

/// The fields are dropped in this order, each before what it refers to.
#[derive(Default)]
pub(crate) struct Graph {
    pub operations: Vec<Descriptor>,
    settings: Vec<Descriptor>,
    tensors: Vec<Descriptor>,
    /// Of each tensor, whose number is its position here.
    pub homes: Vec<Home>,
    /// The start of the workspace, which its tensors have. The rest is the engine's.
    pub reserved_bytes: usize,
}

/// An array has at most 2^48 elements, so each number fits.
pub(crate) fn integers(list: &[usize]) -> Vec<i64> {
    list.iter().map(|&number| number as i64).collect()
}

/// The name that cuDNN knows a tensor by.
pub(crate) fn identifier(number: usize) -> i64 {
    number as i64 + 1
}

impl Graph {
    pub fn tensor(&mut self, home: Home, data_type: cudnnDataType_t, layout: &Layout) -> Result<Tensor> {
        let number = self.tensors.len();
        let alignment = if let Home::Argument { alignment, .. } = home { alignment } else { FULL_ALIGNMENT };
        self.tensors.push(Descriptor::new(
            CUDNN_BACKEND_TENSOR_DESCRIPTOR,
            &[
                (CUDNN_ATTR_TENSOR_UNIQUE_ID, Integers(&[identifier(number)])),
                (CUDNN_ATTR_TENSOR_DATA_TYPE, Choice(CUDNN_TYPE_DATA_TYPE, data_type)),
                (CUDNN_ATTR_TENSOR_DIMENSIONS, Integers(&integers(&layout.shape))),
                (CUDNN_ATTR_TENSOR_STRIDES, Integers(&integers(&layout.strides))),
                (CUDNN_ATTR_TENSOR_BYTE_ALIGNMENT, Integers(&[alignment as i64])),
                (CUDNN_ATTR_TENSOR_IS_VIRTUAL, Flag(matches!(home, Home::Virtual))),
                (CUDNN_ATTR_TENSOR_IS_BY_VALUE, Flag(matches!(home, Home::Constant(_)))),
            ],
        )?);
        self.homes.push(home);
        Ok(Tensor(number))
    }

    /// A contiguous tensor of `f32` in the workspace.
    pub fn scratch(&mut self, shape: &[usize]) -> Result<Tensor> {
        let home = Home::Workspace(self.reserved_bytes);
        let bytes = shape.iter().product::<usize>() * size_of::<f32>();
        self.reserved_bytes += bytes.next_multiple_of(WORKSPACE_ALIGNMENT);
        self.tensor(home, CUDNN_DATA_FLOAT, &Layout::contiguous(shape))
    }

    /// Adds an operation on these tensors, with any `numbers` and the attribute that holds its `settings`.
    pub fn operation(
        &mut self,
        kind: cudnnBackendDescriptorType_t,
        tensors: &[(cudnnBackendAttributeName_t, Tensor)],
        settings: Option<(cudnnBackendAttributeName_t, Descriptor)>,
        numbers: &[Attribute<'_>],
    ) -> Result<()> {
        let tensors = tensors.iter().map(|&(name, Tensor(number))| (name, One(&self.tensors[number])));
        let mut attributes: Vec<_> = tensors.chain(numbers.iter().copied()).collect();
        attributes.extend(settings.as_ref().map(|(name, settings)| (*name, One(settings))));
        let operation = Descriptor::new(kind, &attributes)?;
        self.operations.push(operation);
        self.settings.extend(settings.map(|(_, settings)| settings));
        Ok(())
    }

    /// An element-wise function of one to three tensors, worked out in `working`. Only `GEN_INDEX` has an `axis`.
    pub fn pointwise(
        &mut self,
        (mode, axis): (cudnnPointwiseMode_t, Option<i64>),
        working: cudnnDataType_t,
        inputs: &[Tensor],
        result: Tensor,
    ) -> Result<Tensor> {
        let mut attributes = vec![
            (CUDNN_ATTR_POINTWISE_MODE, Choice(CUDNN_TYPE_POINTWISE_MODE, mode)),
            (CUDNN_ATTR_POINTWISE_MATH_PREC, Choice(CUDNN_TYPE_DATA_TYPE, working)),
        ];
        attributes.extend(axis.and(Some((CUDNN_ATTR_POINTWISE_AXIS, Integers(axis.as_slice())))));
        let settings = Descriptor::new(CUDNN_BACKEND_POINTWISE_DESCRIPTOR, &attributes)?;
        let names = [
            CUDNN_ATTR_OPERATION_POINTWISE_XDESC,
            CUDNN_ATTR_OPERATION_POINTWISE_BDESC,
            CUDNN_ATTR_OPERATION_POINTWISE_TDESC,
        ];
        let mut tensors: Vec<_> = names.into_iter().zip(inputs.iter().copied()).collect();
        tensors.push((CUDNN_ATTR_OPERATION_POINTWISE_YDESC, result));
        let settings = Some((CUDNN_ATTR_OPERATION_POINTWISE_PW_DESCRIPTOR, settings));
        self.operation(CUDNN_BACKEND_OPERATION_POINTWISE_DESCRIPTOR, &tensors, settings, &[]).map(|()| result)
    }

    /// Products of the matrices in the last two axes, added up in `f32`.
    pub fn multiply(&mut self, left: Tensor, right: Tensor, result: Tensor) -> Result<Tensor> {
        let working = (CUDNN_ATTR_MATMUL_COMP_TYPE, Choice(CUDNN_TYPE_DATA_TYPE, CUDNN_DATA_FLOAT));
        let settings = Descriptor::new(CUDNN_BACKEND_MATMUL_DESCRIPTOR, &[working])?;
        let tensors = [
            (CUDNN_ATTR_OPERATION_MATMUL_ADESC, left),
            (CUDNN_ATTR_OPERATION_MATMUL_BDESC, right),
            (CUDNN_ATTR_OPERATION_MATMUL_CDESC, result),
        ];
        let settings = Some((CUDNN_ATTR_OPERATION_MATMUL_DESC, settings));
        self.operation(CUDNN_BACKEND_OPERATION_MATMUL_DESCRIPTOR, &tensors, settings, &[]).map(|()| result)
    }

    /// A reduction in `f32` over the axes on which the result is shorter.
    pub fn reduce(
        &mut self,
        operator: cudnnReduceTensorOp_t,
        input: Tensor,
        result: Tensor,
    ) -> Result<Tensor> {
        let settings = Descriptor::new(
            CUDNN_BACKEND_REDUCTION_DESCRIPTOR,
            &[
                (CUDNN_ATTR_REDUCTION_OPERATOR, Choice(CUDNN_TYPE_REDUCTION_OPERATOR_TYPE, operator)),
                (CUDNN_ATTR_REDUCTION_COMP_TYPE, Choice(CUDNN_TYPE_DATA_TYPE, CUDNN_DATA_FLOAT)),
            ],
        )?;
        let tensors =
            [(CUDNN_ATTR_OPERATION_REDUCTION_XDESC, input), (CUDNN_ATTR_OPERATION_REDUCTION_YDESC, result)];
        let settings = Some((CUDNN_ATTR_OPERATION_REDUCTION_DESC, settings));
        self.operation(CUDNN_BACKEND_OPERATION_REDUCTION_DESCRIPTOR, &tensors, settings, &[]).map(|()| result)
    }

    /// A virtual tensor that has another's elements, with this type and layout.
    pub fn view(&mut self, input: Tensor, data_type: cudnnDataType_t, layout: &Layout) -> Result<Tensor> {
        let result = self.tensor(Home::Virtual, data_type, layout)?;
        let tensors =
            [(CUDNN_ATTR_OPERATION_RESHAPE_XDESC, input), (CUDNN_ATTR_OPERATION_RESHAPE_YDESC, result)];
        self.operation(CUDNN_BACKEND_OPERATION_RESHAPE_DESCRIPTOR, &tensors, None, &[]).map(|()| result)
    }
}

//! The one walk over a module, which lists its arrays or rebuilds it with others.

use std::any::TypeId;

use warpline_array::Array;
use warpline_array::derivative::{Replace, Tie, Ties};
use warpline_lang::Element;

use super::tensor::Tensor;

/// What a field of a module can be.
#[diagnostic::on_unimplemented(
    message = "`{Self}` cannot be a field of a `Module`",
    note = "if it has parameters, give it `#[derive(Module)]`; if not, mark the field `#[module(skip)]`"
)]
pub trait Part: Sized {
    /// The same value, with what the visitor gives for each array.
    #[doc(hidden)]
    fn __visit(&self, visitor: &mut Visitor<'_, '_>) -> Self;
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Role {
    Trainable,
    Frozen,
    /// A [`State`](super::State), and its identity.
    State(u64),
    /// A plain array.
    Constant,
}

impl Role {
    pub fn is_parameter(self) -> bool {
        matches!(self, Self::Trainable | Self::Frozen)
    }
}

/// One array of a module.
#[derive(Clone)]
pub(crate) struct Entry {
    /// The fields that lead to it, with dots between them.
    pub name: String,
    /// Its other names, if it is tied.
    pub aliases: Vec<String>,
    pub role: Role,
    pub tensor: Tensor,
}

/// All that a module holds, in the order of its fields.
#[derive(Default)]
pub(crate) struct Listing {
    pub entries: Vec<Entry>,
    /// The name of each struct within it and that of its type, the outer ones first.
    pub modules: Vec<(String, &'static str)>,
}

/// Goes through a module's arrays.
pub struct Visitor<'a, 'b>(Errand<'a, 'b>);

enum Errand<'a, 'b> {
    List { listing: &'a mut Listing, path: String, ties: Ties<usize> },
    Restore { entries: std::vec::IntoIter<Entry>, ties: Ties<(Tensor, Role)> },
    Replace(&'a mut Replace<'b>),
}

impl Visitor<'_, '_> {
    /// Notes that a struct begins.
    pub fn module(&mut self, kind: &'static str) {
        if let Errand::List { listing, path, .. } = &mut self.0 {
            listing.modules.push((path.clone(), kind));
        }
    }

    /// Visits a field.
    pub fn part<P: Part>(&mut self, name: &str, part: &P) -> P {
        let outer = self.enter(&name);
        let visited = part.__visit(self);
        self.leave(outer);
        visited
    }

    /// Notes that a collection of so many begins.
    pub(crate) fn length(&mut self, len: usize) {
        if let Errand::Replace(replace) = &mut self.0 {
            replace.length(len);
        }
    }

    /// Visits a member of a sequence.
    pub(crate) fn member<P: Part>(&mut self, index: usize, part: &P) -> P {
        let outer = self.enter(&index);
        let visited = part.__visit(self);
        self.leave(outer);
        visited
    }

    fn enter(&mut self, name: &dyn std::fmt::Display) -> usize {
        let Errand::List { path, .. } = &mut self.0 else { return 0 };
        let (outer, name) = (path.len(), name.to_string());
        path.extend((outer > 0 && !name.is_empty()).then_some('.'));
        path.push_str(&name);
        outer
    }

    fn leave(&mut self, outer: usize) {
        if let Errand::List { path, .. } = &mut self.0 {
            path.truncate(outer);
        }
    }

    /// What stands for an array, and its role from now on.
    pub(crate) fn array<T: Element>(
        &mut self,
        array: &Array<T>,
        role: Role,
        tie: Option<Tie>,
    ) -> (Array<T>, Role) {
        if let Errand::Replace(replace) = &mut self.0 {
            return (replace.array(array, role == Role::Trainable, tie), role);
        }
        let (tensor, role) = self.tensor(&Tensor::new(array.clone()), TypeId::of::<T>(), role, tie);
        (tensor.downcast().expect("an array keeps its type").clone(), role)
    }

    fn tensor(&mut self, tensor: &Tensor, element: TypeId, role: Role, tie: Option<Tie>) -> (Tensor, Role) {
        match &mut self.0 {
            Errand::List { listing: Listing { entries, .. }, path, ties } => {
                let (count, name) = (entries.len(), path.clone());
                match ties.resolve(tie, element, || count) {
                    first if first < count => entries[first].aliases.push(name),
                    _ => entries.push(Entry { name, aliases: Vec::new(), role, tensor: tensor.clone() }),
                }
                (tensor.clone(), role)
            }
            Errand::Restore { entries, ties } => ties.resolve(tie, element, || {
                let Entry { tensor, role, .. } = entries.next().expect("there is one for each array");
                (tensor, role)
            }),
            Errand::Replace(_) => unreachable!("it needs no `Tensor`"),
        }
    }
}

pub(crate) fn listing(part: &impl Part) -> Listing {
    let mut listing = Listing::default();
    part.__visit(&mut Visitor(Errand::List {
        listing: &mut listing,
        path: String::new(),
        ties: Ties::default(),
    }));
    listing
}

/// A module's arrays, each tied one once.
pub(crate) fn entries(part: &impl Part) -> Vec<Entry> {
    listing(part).entries
}

/// A module like this one, from its [`entries`] with other tensors of the same types, or other roles.
pub(crate) fn with_entries<P: Part>(part: &P, entries: Vec<Entry>) -> P {
    part.__visit(&mut Visitor(Errand::Restore { entries: entries.into_iter(), ties: Ties::default() }))
}

/// A module's implementation of `Arrays`.
pub fn rebuild<P: Part>(part: &P, replace: &mut Replace<'_>) -> P {
    part.__visit(&mut Visitor(Errand::Replace(replace)))
}

//! Typed 32-bit handles, and the tables that they index.

use std::fmt;
use std::marker::PhantomData;
use std::ops::{Index, IndexMut};

macro_rules! handles {
    ($($(#[$doc:meta])* $name:ident = $prefix:literal;)*) => {$(
        $(#[$doc])*
        #[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
        pub struct $name(pub u32);

        impl From<usize> for $name {
            fn from(index: usize) -> Self {
                Self(u32::try_from(index).expect("more than 2^32 entities in one table"))
            }
        }

        impl From<$name> for usize {
            fn from(handle: $name) -> Self {
                handle.0 as usize
            }
        }

        impl fmt::Display for $name {
            fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                write!(f, concat!($prefix, "{}"), self.0)
            }
        }

        impl fmt::Debug for $name {
            fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                fmt::Display::fmt(self, f)
            }
        }
    )*};
}

handles! {
    /// A constant, a block parameter or an instruction's result, within one function.
    Value = "v";
    /// A basic block, within one function.
    BlockId = "block";
    /// A piece of a thread's stack frame, within one function.
    SlotId = "slot";
    /// A function of a module.
    FunctionId = "function";
    /// A variable of a module.
    GlobalId = "global";
    /// A message of a module.
    MessageId = "message";
    /// A source location of a module.
    LocationId = "location";
}

/// A vector indexed by one kind of handle.
#[derive(Clone, Debug, PartialEq)]
pub struct Table<K, V> {
    items: Vec<V>,
    key: PhantomData<K>,
}

impl<K: From<usize> + Into<usize>, V> Table<K, V> {
    /// Appends an item and returns its handle.
    pub fn push(&mut self, item: V) -> K {
        self.items.push(item);
        K::from(self.items.len() - 1)
    }

    /// The item, if the handle is in range.
    pub fn get(&self, key: K) -> Option<&V> {
        self.items.get(key.into())
    }

    /// The number of items.
    pub fn len(&self) -> usize {
        self.items.len()
    }

    /// Whether there are no items.
    pub fn is_empty(&self) -> bool {
        self.items.is_empty()
    }

    /// Every handle, in order.
    pub fn keys(&self) -> impl DoubleEndedIterator<Item = K> + use<K, V> {
        (0..self.items.len()).map(K::from)
    }

    /// Every item, in order.
    pub fn values(&self) -> std::slice::Iter<'_, V> {
        self.items.iter()
    }

    /// Every item, in order, for changing.
    pub fn values_mut(&mut self) -> std::slice::IterMut<'_, V> {
        self.items.iter_mut()
    }

    /// Every handle with its item, in order.
    pub fn iter(&self) -> impl DoubleEndedIterator<Item = (K, &V)> {
        self.items.iter().enumerate().map(|(index, item)| (K::from(index), item))
    }

    /// Keeps the items whose flag is set, and returns the new handle of each of those.
    pub(crate) fn retain(&mut self, keep: &[bool]) -> Table<K, K> {
        let mut flags = keep.iter();
        self.items.retain(|_| flags.next() == Some(&true));
        let mut next = 0;
        let number = |&kept: &bool| {
            next += usize::from(kept);
            K::from(next - usize::from(kept))
        };
        keep.iter().map(number).collect()
    }
}

impl<K, V> Default for Table<K, V> {
    fn default() -> Self {
        Vec::new().into()
    }
}

impl<K, V> From<Vec<V>> for Table<K, V> {
    fn from(items: Vec<V>) -> Self {
        Self { items, key: PhantomData }
    }
}

impl<K, V> FromIterator<V> for Table<K, V> {
    fn from_iter<I: IntoIterator<Item = V>>(items: I) -> Self {
        // `collect` would compile a dozen functions for each caller.
        let items = items.into_iter();
        let mut all = Vec::with_capacity(items.size_hint().0);
        for item in items {
            all.push(item);
        }
        all.into()
    }
}

impl<K: Into<usize>, V> Index<K> for Table<K, V> {
    type Output = V;

    fn index(&self, key: K) -> &V {
        &self.items[key.into()]
    }
}

impl<K: Into<usize>, V> IndexMut<K> for Table<K, V> {
    fn index_mut(&mut self, key: K) -> &mut V {
        &mut self.items[key.into()]
    }
}

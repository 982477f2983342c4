//! From a kernel to code that a device runs: optimising, the back ends, and the caches before them.

mod compiled;
mod disk_cache;
mod driver;
mod dump;
mod optimized;
mod reflection;

use std::borrow::Borrow;
use std::hash::{Hash, Hasher};
use std::sync::{Arc, PoisonError, RwLock};

use rustc_hash::FxHashMap;
use smallvec::SmallVec;
use warpline_lang::definition::Callee;
use warpline_lang::lower::Refusal;
use warpline_lang::program::{DEFAULT_MAX_RECURSION, Input, Program, Settings};

pub use self::compiled::Compiled;
pub(crate) use self::optimized::{Optimized, STATIC_SHARED_BYTES};
pub use self::reflection::{Code, reflect};
use crate::{Device, Result};

/// All that a `#[kernel]` is compiled from.
#[derive(Clone, PartialEq, Eq, Hash)]
pub(crate) struct Instance {
    pub name: &'static str,
    pub body: Callee,
    pub settings: Settings,
    pub inputs: SmallVec<[Input; 8]>,
}

impl Instance {
    pub fn optimize(&self, device: &Device) -> Result<Optimized> {
        let build = || Program::of_kernel(self.name, self.settings, self.body, &self.inputs);
        Optimized::new(build, self.settings.max_recursion, device.options())
    }
}

/// A device's compiled kernels. They stay for as long as the process, so queued work can count on them.
#[derive(Default)]
pub(crate) struct Kernels {
    by_instance: Table<Instance>,
    by_key: Table<Vec<u64>>,
}

type Table<K> = RwLock<FxHashMap<K, Arc<Compiled>>>;

impl Device {
    /// The kernel that was compiled under this key, or else the one that `build` gives.
    ///
    /// Its recursion must keep to the default depth.
    #[doc(hidden)]
    #[inline]
    pub fn kernel(
        &self,
        key: &[u64],
        build: impl FnOnce() -> Result<Program, Box<Refusal>>,
    ) -> Result<Arc<Compiled>> {
        self.find(&self.kernels().by_key, key, || {
            Optimized::new(build, DEFAULT_MAX_RECURSION, self.options())
        })
    }

    #[inline]
    pub(crate) fn instance(&self, instance: &Instance) -> Result<Arc<Compiled>> {
        self.find(&self.kernels().by_instance, instance, || instance.optimize(self))
    }

    #[inline]
    fn find<K, Q>(
        &self,
        table: &Table<K>,
        key: &Q,
        optimize: impl FnOnce() -> Result<Optimized>,
    ) -> Result<Arc<Compiled>>
    where
        K: Borrow<Q> + Hash + Eq,
        Q: ToOwned<Owned = K> + Hash + Eq + ?Sized,
    {
        self.check()?;
        if let Some(kernel) = table.read().unwrap_or_else(PoisonError::into_inner).get(key) {
            return Ok(kernel.clone());
        }
        // Outside the lock. If two threads compile one kernel at once, the first to finish is kept.
        let kernel = Compiled::new(self, optimize()?)?;
        Ok(table
            .write()
            .unwrap_or_else(PoisonError::into_inner)
            .entry(key.to_owned())
            .or_insert(kernel)
            .clone())
    }
}

/// Appends words that tell a value from the others of its type, such as a `Callee` or a `TypeHandle`.
/// They are what the value gives a hasher, unmixed.
#[inline]
pub fn push_key(key: &mut impl Extend<u64>, value: &impl Hash) {
    struct Collector<'a, K>(&'a mut K);

    impl<K: Extend<u64>> Hasher for Collector<'_, K> {
        #[inline]
        fn write(&mut self, bytes: &[u8]) {
            let word = |chunk: &[u8]| chunk.iter().rfold(0, |word, &byte| word << 8 | u64::from(byte));
            self.0.extend(bytes.chunks(8).map(word));
        }

        #[inline]
        fn write_usize(&mut self, value: usize) {
            self.0.extend([value as u64]);
        }

        fn finish(&self) -> u64 {
            unreachable!("`Hash` does not ask for the result")
        }
    }

    value.hash(&mut Collector(key));
}

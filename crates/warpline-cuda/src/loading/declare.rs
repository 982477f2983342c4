//! Macros that declare a C library's functions and constants once, for the calls and for the header test.

use crate::Version;

/// What is known about a function without loading it.
#[derive(Debug)]
pub(crate) struct Declaration {
    /// The name in the library's manual.
    pub name: &'static str,
    /// The exported names that have the declared signature, the preferred one first.
    pub symbols: &'static [&'static str],
    /// The release that brought the oldest of `symbols`.
    pub since: Version,
    /// Whether the library is useless without it.
    pub essential: bool,
    /// The parameters' types, as written.
    #[cfg(test)]
    pub parameters: &'static [&'static str],
}

/// What came of a call: the status, or `None` if the library lacks the function.
#[must_use]
#[derive(Clone, Copy)]
pub(crate) struct Outcome {
    pub function: &'static Declaration,
    pub status: Option<i32>,
}

/// Declares a struct of function pointers, with one method per function that returns an [`Outcome`].
///
/// A row reads `name(parameters) = "symbol" | "older symbol", essential;`. If the library is of use
/// without the function, the row ends instead with the release that brought it: `since(9, 2);`.
macro_rules! functions {
    (
        $(#[$attribute:meta])*
        struct $table:ident, oldest $oldest:expr;
        $(
            $name:ident($($parameter:ident: $type:ty),* $(,)?)
                = $($symbol:literal)|+, $need:ident $(($major:literal, $minor:literal))?;
        )*
    ) => {
        $(#[$attribute])*
        #[allow(non_snake_case)]
        pub(crate) struct $table {
            $($name: Option<unsafe extern "system" fn($($type),*) -> i32>,)*
        }

        #[allow(non_upper_case_globals)]
        mod declarations {
            use super::*;
            use $crate::loading::declare::{Declaration, functions};
            $(pub(super) static $name: Declaration = Declaration {
                name: stringify!($name),
                symbols: &[$($symbol),+],
                since: functions!(@since $oldest, $need $($major $minor)?),
                essential: functions!(@essential $need),
                #[cfg(test)]
                parameters: &[$(stringify!($type)),*],
            };)*
        }

        #[allow(non_snake_case, clippy::too_many_arguments)]
        impl $table {
            #[cfg(test)]
            pub(crate) const DECLARATIONS: &[&$crate::loading::declare::Declaration] =
                &[$(&declarations::$name),*];

            /// Looks up every function.
            ///
            /// # Safety
            /// Whatever `library` exports under these names must have the declared signatures, and
            /// it must stay loaded for as long as the table is used.
            pub(crate) unsafe fn resolve(library: &$crate::loading::library::Library) -> Self {
                // SAFETY: the caller vouches for the signatures and the lifetime.
                unsafe { Self { $($name: library.function(declarations::$name.symbols),)* } }
            }

            /// The first essential function that the library lacks.
            pub(crate) fn missing_essential(&self) -> Option<&'static $crate::loading::declare::Declaration> {
                [$((&declarations::$name, self.$name.is_some())),*]
                    .into_iter()
                    .find_map(|(function, found)| (function.essential && !found).then_some(function))
            }

            $(
                #[inline]
                pub(crate) unsafe fn $name(
                    &self, $($parameter: $type),*
                ) -> $crate::loading::declare::Outcome {
                    // SAFETY: the caller keeps the C function's contract.
                    let status = self.$name.map(|function| unsafe { function($($parameter),*) });
                    $crate::loading::declare::Outcome { function: &declarations::$name, status }
                }
            )*
        }
    };
    (@since $oldest:expr, essential) => { $oldest };
    (@since $oldest:expr, since $major:literal $minor:literal) => { $crate::Version::new($major, $minor) };
    (@essential essential) => { true };
    (@essential since) => { false };
}

/// Declares C constants under their C names.
macro_rules! constants {
    ($($visibility:vis const $name:ident: $type:ty = $value:expr;)*) => {
        $($visibility const $name: $type = $value;)*

        #[cfg(test)]
        pub(crate) const CONSTANTS: &[(&str, i64)] = &[$((stringify!($name), $name as i64)),*];
    };
}

/// Declares a Rust enum whose variants stand for C constants: `Variant = 3 as C_NAME,`.
macro_rules! enumeration {
    (
        $(#[$attribute:meta])*
        $visibility:vis enum $name:ident {
            $($(#[$variant_attribute:meta])* $variant:ident = $value:literal as $constant:ident,)*
        }
    ) => {
        $(#[$attribute])*
        #[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
        #[non_exhaustive]
        $visibility enum $name {
            $($(#[$variant_attribute])* $variant = $value,)*
        }

        impl $name {
            /// Every variant.
            pub const ALL: &[Self] = &[$(Self::$variant),*];

            #[cfg(test)]
            pub(crate) const CONSTANTS: &[(&str, i64)] = &[$((stringify!($constant), $value)),*];
        }
    };
}

pub(crate) use {constants, enumeration, functions};

//! Twins for the methods of raw pointers.

use super::reinterpret;
use crate::device;
use crate::lower::{Lowered, Lowering, Place, Value};
use crate::ty::Ty;

/// The lowering of `pointer.add(count)`.
fn advance(lowering: &mut Lowering, arguments: &[Value], result: &Ty) -> Lowered<Value> {
    let place = Place::behind(&arguments[0]);
    Ok(Value::single(result.clone(), lowering.advance(place.address, &place.ty, arguments[1].part())))
}

macro_rules! pointers {
    ($($twins:ident: *$kind:tt { $($own:tt)* })*) => {$(
        #[device(extend = $twins)]
        impl<T> *$kind T {
            #[intrinsic(advance)]
            unsafe fn add(self, count: usize) -> Self {}

            #[intrinsic(advance)]
            unsafe fn offset(self, count: isize) -> Self {}

            #[intrinsic(advance)]
            fn wrapping_add(self, count: usize) -> Self {}

            #[intrinsic(advance)]
            fn wrapping_offset(self, count: isize) -> Self {}

            unsafe fn sub(self, count: usize) -> Self {
                self.add(count.wrapping_neg())
            }

            #[intrinsic(reinterpret)]
            fn cast<U>(self) -> *$kind U {}

            fn addr(self) -> usize {
                self as usize
            }

            fn is_null(self) -> bool {
                self as usize == 0
            }

            unsafe fn read(self) -> T {
                *self
            }

            $($own)*
        }
    )*};
}

pointers! {
    ConstPointerTwins: *const {
        #[intrinsic(reinterpret)]
        fn cast_mut(self) -> *mut T {}
    }
    MutPointerTwins: *mut {
        #[intrinsic(reinterpret)]
        fn cast_const(self) -> *const T {}

        unsafe fn write(self, value: T) {
            *self = value;
        }
    }
}

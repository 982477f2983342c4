//! Twins for the ASCII methods of `u8` and `char`.

#![allow(missing_docs)]

use super::operators::Primitive;
use crate::device;
use crate::library::conversion::cast;

#[device]
#[allow(dead_code)]
#[intrinsic(cast)]
fn convert<A: Primitive, B: Primitive>(_: A) -> B {
    super::only_in_kernel("convert")
}

macro_rules! classes {
    ($($name:ident = $pattern:pat,)*) => {
        #[device(twins_only)]
        pub trait AsciiTwins: Primitive {
            $(fn $name(&self) -> bool {
                matches!(convert::<Self, char>(*self), $pattern)
            })*

            fn to_ascii_uppercase(&self) -> Self {
                convert(convert::<Self, u32>(*self) - 32 * u32::from(self.is_ascii_lowercase()))
            }

            fn to_ascii_lowercase(&self) -> Self {
                convert(convert::<Self, u32>(*self) + 32 * u32::from(self.is_ascii_uppercase()))
            }
        }
    };
}

classes! {
    is_ascii = '\0'..='\x7f',
    is_ascii_alphabetic = 'A'..='Z' | 'a'..='z',
    is_ascii_alphanumeric = '0'..='9' | 'A'..='Z' | 'a'..='z',
    is_ascii_control = '\0'..' ' | '\x7f',
    is_ascii_digit = '0'..='9',
    is_ascii_graphic = '!'..='~',
    is_ascii_hexdigit = '0'..='9' | 'A'..='F' | 'a'..='f',
    is_ascii_lowercase = 'a'..='z',
    is_ascii_punctuation = '!'..='/' | ':'..='@' | '['..='`' | '{'..='~',
    is_ascii_uppercase = 'A'..='Z',
    is_ascii_whitespace = '\t' | '\n' | '\x0c' | '\r' | ' ',
}

impl AsciiTwins for u8 {}
impl AsciiTwins for char {}

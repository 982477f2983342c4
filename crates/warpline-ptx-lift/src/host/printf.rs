//! C's `printf`, on a format and a packed list of arguments in a thread's memory.

use super::texts::{Memory, Request};

/// Widths and precisions stop here, so that a wild one does not exhaust memory.
const WIDEST: usize = 4096;

/// `%[flags][width][.precision][size]`
#[derive(Default)]
struct Specification {
    left: bool,
    zeros: bool,
    alternate: bool,
    /// What stands before a number that is not negative.
    plus: &'static str,
    width: usize,
    precision: Option<usize>,
    /// The width of an integer argument.
    bits: u32,
}

/// The arguments, each aligned to its size.
struct Arguments<'m, 'a> {
    memory: &'m mut Memory<'a>,
    start: u64,
    offset: u64,
    count: u64,
}

impl Arguments<'_, '_> {
    fn next(&mut self, size: u64) -> Result<u64, Request> {
        let offset = self.offset.next_multiple_of(size);
        (self.offset, self.count) = (offset + size, self.count + 1);
        if self.start == 0 {
            return Ok(0);
        }
        let request =
            Request { address: self.start.wrapping_add(offset), length: size as usize, is_string: false };
        Ok(self.memory.read(request)?.iter().rfold(0, |value, &byte| value << 8 | u64::from(byte)))
    }

    /// A width or a precision: digits, or `*` for an argument.
    fn number(&mut self, format: &mut &[u8]) -> Result<i64, Request> {
        if let Some(rest) = format.strip_prefix(b"*") {
            *format = rest;
            return Ok(i64::from(self.next(4)? as i32).clamp(-(WIDEST as i64), WIDEST as i64));
        }
        let digits = take_while(format, b"0123456789");
        Ok(digits.iter().fold(0, |number, digit| (10 * number + i64::from(digit - b'0')).min(WIDEST as i64)))
    }

    fn specification(&mut self, format: &mut &[u8]) -> Result<Specification, Request> {
        let flags = take_while(format, b"-+ #0'");
        let has = |flag| flags.contains(&flag);
        let width = self.number(format)?;
        let precision = match take_while(format, b".") {
            [] => None,
            _ => usize::try_from(self.number(format)?).ok(),
        };
        let bits = match take_while(format, b"hlLzjt") {
            b"" => 32,
            b"h" => 16,
            b"hh" => 8,
            _ => 64,
        };
        let plus = ["+", " "].into_iter().find(|sign| has(sign.as_bytes()[0])).unwrap_or("");
        let (left, width) = (has(b'-') || width < 0, width.unsigned_abs() as usize);
        Ok(Specification { left, zeros: has(b'0'), alternate: has(b'#'), plus, width, precision, bits })
    }
}

fn take_while<'a>(format: &mut &'a [u8], set: &[u8]) -> &'a [u8] {
    let (taken, rest) = format.split_at(format.iter().take_while(|byte| set.contains(byte)).count());
    *format = rest;
    taken
}

/// The composer of `vprintf(format, arguments)`, whose result is the number of arguments.
pub fn compose(addresses: &[u64], memory: &mut Memory<'_>) -> Result<(Vec<u8>, u64), Request> {
    if addresses[0] == 0 {
        return Ok((Vec::new(), u64::MAX));
    }
    let mut format = memory.string(addresses[0], usize::MAX)?;
    let mut arguments = Arguments { memory, start: addresses[1], offset: 0, count: 0 };
    let mut text = Vec::new();
    while let Some(percent) = format.iter().position(|&byte| byte == b'%') {
        let whole = &format[percent..];
        text.extend(&format[..percent]);
        format = &whole[1..];
        let mut how = arguments.specification(&mut format)?;
        let conversion = format.split_off_first().copied().unwrap_or(0);
        let (prefix, body) = match conversion {
            b'd' | b'i' | b'u' | b'o' | b'x' | b'X' => {
                how.zeros &= how.precision.is_none();
                integer(arguments.next((how.bits / 8).max(4).into())?, conversion, &how)
            }
            b'f' | b'F' | b'e' | b'E' | b'g' | b'G' | b'a' | b'A' => {
                let value = f64::from_bits(arguments.next(8)?);
                how.zeros &= value.is_finite();
                float(value, conversion.to_ascii_lowercase(), &how)
            }
            b'p' => match arguments.next(8)? {
                0 => (String::new(), b"(nil)".into()),
                address => ("0x".into(), format!("{address:x}").into()),
            },
            b'c' => (String::new(), vec![arguments.next(4)? as u8]),
            b's' => {
                let address = arguments.next(8)?;
                (String::new(), arguments.memory.string(address, how.precision.unwrap_or(usize::MAX))?.into())
            }
            _ => {
                text.extend(if conversion == b'%' { b"%" } else { &whole[..whole.len() - format.len()] });
                continue;
            }
        };
        let padding = how.width.saturating_sub(prefix.len() + body.len());
        let zeros = if how.zeros && !how.left && !b"cs".contains(&conversion) { padding } else { 0 };
        let (mut pieces, start) =
            ([vec![b' '; padding - zeros], prefix.into(), vec![b'0'; zeros], body], text.len());
        pieces.rotate_left(how.left.into());
        text.extend(pieces.concat());
        if conversion.is_ascii_uppercase() {
            text[start..].make_ascii_uppercase();
        }
    }
    text.extend(format);
    Ok((text, arguments.count))
}

/// What comes before any padding with zeros, and what comes after.
type Number = (String, Vec<u8>);

fn integer(bits: u64, conversion: u8, how: &Specification) -> Number {
    let unused = 64 - how.bits;
    let (unsigned, signed) = (bits << unused >> unused, (bits << unused) as i64 >> unused);
    let (prefix, mut digits) = match conversion {
        b'd' | b'i' => (if signed < 0 { "-" } else { how.plus }, signed.unsigned_abs().to_string()),
        b'u' => ("", unsigned.to_string()),
        b'o' => ("", format!("{unsigned:o}")),
        _ => (if how.alternate && unsigned != 0 { "0x" } else { "" }, format!("{unsigned:x}")),
    };
    digits = format!("{:0>1$}", digits.trim_start_matches('0'), how.precision.unwrap_or(1));
    if conversion == b'o' && how.alternate && !digits.starts_with('0') {
        digits.insert(0, '0');
    }
    (prefix.into(), digits.into())
}

fn float(value: f64, conversion: u8, how: &Specification) -> Number {
    let mut prefix = String::from(if value.is_sign_negative() { "-" } else { how.plus });
    let (magnitude, precision) = (value.abs(), how.precision.unwrap_or(6));
    if !value.is_finite() {
        return (prefix, if value.is_nan() { b"nan" } else { b"inf" }.into());
    }
    let scientific = |precision: usize| {
        let text = format!("{magnitude:.precision$e}");
        let (digits, exponent) = text.split_once('e').expect("the form has an exponent");
        (digits.to_owned(), exponent.parse::<i64>().expect("the exponent is a number"))
    };
    let decimal = |(digits, exponent): (String, i64)| (digits, format!("e{exponent:+03}"));
    let (mut digits, suffix) = match conversion {
        b'f' => (format!("{magnitude:.precision$}"), String::new()),
        b'e' => decimal(scientific(precision)),
        b'g' => match (scientific(precision.max(1) - 1), precision.max(1) as i64) {
            ((_, exponent), significant) if (-4..significant).contains(&exponent) => {
                (format!("{magnitude:.0$}", (significant - 1 - exponent) as usize), String::new())
            }
            (number, _) => decimal(number),
        },
        _ => {
            prefix += "0x";
            hexadecimal(magnitude, how.precision)
        }
    };
    if !digits.contains('.') {
        digits.push('.');
    }
    if (conversion == b'g' && !how.alternate) || (conversion == b'a' && how.precision.is_none()) {
        digits.truncate(digits.trim_end_matches('0').len());
    }
    if digits.ends_with('.') && !how.alternate {
        digits.pop();
    }
    (prefix, (digits + &suffix).into())
}

fn hexadecimal(magnitude: f64, precision: Option<usize>) -> (String, String) {
    let (biased, precision) = (magnitude.to_bits() >> 52, precision.unwrap_or(13));
    let significand = magnitude.to_bits() - (biased.saturating_sub(1) << 52);
    let exponent = if magnitude == 0.0 { 0 } else { biased.max(1) as i64 - 1023 };
    let kept = precision.min(13);
    let rounded = (significand as f64 / (1u64 << (52 - 4 * kept)) as f64).round_ties_even() as u64;
    let digits = format!("{rounded:0width$x}", width = kept + 1);
    (format!("{}.{:0<precision$}", &digits[..1], &digits[1..]), format!("p{exponent:+}"))
}

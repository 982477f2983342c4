//! Operands for each thread: every pair of edge values first, and then random ones of several styles.

pub const THREADS: usize = 2048;
const EDGES: usize = 32;

/// How an operand's bits are chosen and compared.
#[derive(Clone, Copy)]
pub struct Kind {
    /// Of one lane.
    pub bits: u32,
    pub lanes: u32,
    /// For a float, the bits of its fraction.
    fraction: Option<u32>,
    is_small: bool,
}

/// SplitMix64, which no dependency can change under the recorded results.
pub fn mix(seed: u64) -> u64 {
    let mut bits = seed.wrapping_add(1).wrapping_mul(0x9e37_79b9_7f4a_7c15);
    bits = (bits ^ bits >> 30).wrapping_mul(0xbf58_476d_1ce4_e5b9);
    bits = (bits ^ bits >> 27).wrapping_mul(0x94d0_49bb_1331_11eb);
    bits ^ bits >> 31
}

impl Kind {
    pub fn named(name: &str) -> Option<Self> {
        let (lane, lanes) = name.split_once('x').unwrap_or((name, "1"));
        let (bits, fraction) = match lane {
            "pred" => (1, None),
            "n" => (32, None),
            "f8" | "e4m3" => (8, Some(3)),
            "e5m2" => (8, Some(2)),
            "f16" => (16, Some(10)),
            "bf16" => (16, Some(7)),
            "f32" | "tf32" => (32, Some(23)),
            "f64" => (64, Some(52)),
            _ => (lane.strip_prefix(['b', 'u', 's'])?.parse().ok()?, None),
        };
        Some(Self { bits, lanes: lanes.parse().ok()?, fraction, is_small: lane == "n" })
    }

    pub fn doubled(self) -> Self {
        Self { bits: 2 * self.bits, ..self }
    }

    fn mask(self) -> u64 {
        u64::MAX >> (64 - self.bits)
    }

    /// The bits with one NaN in place of any.
    pub fn without_payloads(self, mut word: u64) -> u64 {
        for shift in (0..self.lanes).map(|lane| lane * self.bits) {
            if self.fraction.is_some_and(|fraction| {
                word >> shift & self.mask() >> 1 > self.mask() >> 1 >> fraction << fraction
            }) {
                word |= self.mask() << shift;
            }
        }
        word
    }

    /// The operand with this index, for each thread.
    pub fn column(self, operand: u64) -> Vec<u64> {
        let value = |thread: usize| {
            (0..self.lanes).fold(0, |word: u64, lane| {
                let random = mix(thread as u64 | operand << 16 | u64::from(lane) << 32);
                let edge =
                    [thread % EDGES, thread / EDGES].get(operand as usize).filter(|_| lane == 0).copied();
                let bits = match thread.checked_sub(EDGES * EDGES) {
                    _ if self.is_small => random % 72,
                    None => self.edge(edge.unwrap_or(random as usize % EDGES)),
                    Some(rest) => self.random(rest / 32 % 8, random),
                };
                word | (bits & self.mask()) << (lane * self.bits)
            })
        };
        (0..THREADS).map(value).collect()
    }

    fn edge(self, index: usize) -> u64 {
        let (sign, is_negative) = (1 << (self.bits - 1), index % 2 == 1);
        let Some(fraction) = self.fraction else {
            let magnitudes = [
                0,
                1,
                2,
                7,
                31,
                32,
                64,
                127,
                128,
                255,
                0x7fff,
                0x8000,
                0xffff,
                0x7fff_ffff,
                0x8000_0000,
                sign - 1,
            ];
            return if is_negative { !magnitudes[index / 2] } else { magnitudes[index / 2] };
        };
        let (unit, infinity) = (1 << fraction, (sign - 1) >> fraction << fraction);
        let one = infinity >> 1 >> fraction << fraction;
        let power = |exponent: u64| (one + exponent * unit).min(infinity - unit);
        let magnitudes = [
            0,
            1,
            unit - 1,
            unit,
            unit + 1,
            one - unit,
            one - 1,
            one,
            one + 1,
            one + unit / 2,
            power(1) + unit / 4,
            power(31),
            power(63),
            infinity - 1,
            infinity,
            infinity + unit / 2 + 1,
        ];
        magnitudes[index / 2] | if is_negative { sign } else { 0 }
    }

    /// A whole warp has one style, so that products of matrices are not all NaNs.
    fn random(self, style: usize, random: u64) -> u64 {
        let other = mix(random);
        let Some(fraction) = self.fraction else {
            return match style {
                0..4 => random,
                4 | 5 => (random as i64 >> (other % 64)) as u64,
                6 => random % 4,
                _ => mix(0),
            };
        };
        let bias: u64 = (1 << (self.bits - fraction - 2)) - 1;
        let (least, count) = match style {
            0 => return random,
            1..4 => (bias - 2, 5),
            4 => (0, 3),
            5 => (bias / 2 - 2, 5),
            6 => (bias, bias.min(66)),
            _ => (
                bias.saturating_sub(if self.bits == 64 && other >> 63 == 0 { 152 } else { 27 }),
                bias.min(30),
            ),
        };
        // Short fractions make ties.
        let cut = if style % 2 == 1 { (other >> 32) as u32 % fraction } else { 0 };
        random & 1 << (self.bits - 1)
            | (least + other % count) << fraction
            | (random & ((1 << fraction) - 1)) >> cut << cut
    }
}

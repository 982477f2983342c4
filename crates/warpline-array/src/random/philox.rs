//! Philox4x32-10, from Salmon, Moraes, Dror and Shaw, "Parallel random numbers: as easy as 1, 2, 3" (2011).

use warpline_lang::Integer;
use warpline_macros::{DeviceType, device};

const MULTIPLIERS: [u32; 2] = [0xd251_1f53, 0xcd9e_8d57];
const KEY_STEPS: [u32; 2] = [0x9e37_79b9, 0xbb67_ae85];

/// 2^64 blocks of 128 random bits. A block's counter has its position in the low half, and `number` in
/// the high half.
#[derive(Clone, Copy, Debug, DeviceType)]
pub(super) struct Sequence {
    pub key: u64,
    pub number: u64,
}

#[device]
pub(super) fn join(low: u32, high: u32) -> u64 {
    low as u64 | (high as u64) << 32
}

#[device]
impl Sequence {
    pub fn block(self, position: u64) -> [u32; 4] {
        let mut key = [self.key as u32, (self.key >> 32) as u32];
        let mut words =
            [position as u32, (position >> 32) as u32, self.number as u32, (self.number >> 32) as u32];
        #[unroll]
        for _ in 0..10 {
            words = [
                words[2].mul_high(MULTIPLIERS[1]) ^ words[1] ^ key[0],
                words[2].wrapping_mul(MULTIPLIERS[1]),
                words[0].mul_high(MULTIPLIERS[0]) ^ words[3] ^ key[1],
                words[0].wrapping_mul(MULTIPLIERS[0]),
            ];
            key = [key[0].wrapping_add(KEY_STEPS[0]), key[1].wrapping_add(KEY_STEPS[1])];
        }
        words
    }

    /// The sequence that comes so many after this one.
    pub fn after(self, count: u64) -> Self {
        Self { key: self.key, number: self.number.wrapping_add(count) }
    }

    /// The start of a run of other sequences. It is one of 2^128, so that two runs never meet in practice.
    pub fn branch(self) -> Self {
        let [a, b, c, d] = self.block(0);
        Self { key: join(a, b), number: join(c, d) }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The counter, the key and the result, as the authors' Random123 library publishes them.
    #[test]
    fn blocks_are_the_published_ones() {
        for ([a, b, c, d], [low, high], expected) in [
            ([0; 4], [0; 2], [0x6627e8d5, 0xe169c58d, 0xbc57ac4c, 0x9b00dbd8]),
            ([!0; 4], [!0; 2], [0x408f276d, 0x41c83b0e, 0xa20bc7c6, 0x6d5451fd]),
            (
                [0x243f6a88, 0x85a308d3, 0x13198a2e, 0x03707344],
                [0xa4093822, 0x299f31d0],
                [0xd16cfe09, 0x94fdcceb, 0x5001e420, 0x24126ea1],
            ),
        ] {
            assert_eq!(Sequence { key: join(low, high), number: join(c, d) }.block(join(a, b)), expected);
        }
    }
}

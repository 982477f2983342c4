//! Writes the PNG format with 8 bits to a sample, and the Base64 in which notebooks keep it.

use std::io::Write;

use flate2::write::ZlibEncoder;
use flate2::{Compression, Crc};

const SIGNATURE: &[u8] = b"\x89PNG\r\n\x1a\n";
/// The filters that take from each sample the one to its left, and the one above.
const SUB: u8 = 1;
const UP: u8 = 2;
/// Any length under 2 GiB would do.
const CHUNK_BYTES: usize = 1 << 20;

/// An image that is being compressed, from the top row down.
pub(super) struct Encoder {
    stream: ZlibEncoder<Vec<u8>>,
    channels: usize,
    size: [usize; 2],
}

impl Encoder {
    /// For 1, 3 or 4 channels. The picture must come to have fewer than 2^31 rows and columns.
    pub fn new(channels: usize) -> Self {
        Self { stream: ZlibEncoder::new(Vec::new(), Compression::default()), channels, size: [0; 2] }
    }

    /// Appends a row of samples one or more times.
    pub fn rows(&mut self, samples: &[u8], times: usize) {
        let mut filtered = [&[SUB], samples].concat();
        for (sample, left) in filtered[1 + self.channels..].iter_mut().zip(samples) {
            *sample = sample.wrapping_sub(*left);
        }
        for _ in 0..times {
            self.stream.write_all(&filtered).expect("a vector takes any bytes");
            filtered.fill(0);
            filtered[0] = UP;
        }
        self.size = [samples.len() / self.channels, self.size[1] + times];
    }

    pub fn finish(self) -> Vec<u8> {
        let colour_type = match self.channels {
            1 => 0,
            3 => 2,
            _ => 6,
        };
        let [width, height] = self.size.map(|len| (len as u32).to_be_bytes());
        let mut file = SIGNATURE.to_vec();
        chunk(&mut file, b"IHDR", &[&width[..], &height, &[8, colour_type, 0, 0, 0]].concat());
        for part in self.stream.finish().expect("a vector takes any bytes").chunks(CHUNK_BYTES) {
            chunk(&mut file, b"IDAT", part);
        }
        chunk(&mut file, b"IEND", &[]);
        file
    }
}

fn chunk(file: &mut Vec<u8>, name: &[u8; 4], content: &[u8]) {
    let mut crc = Crc::new();
    crc.update(name);
    crc.update(content);
    for part in [&(content.len() as u32).to_be_bytes(), name, content, &crc.sum().to_be_bytes()] {
        file.extend_from_slice(part);
    }
}

pub(super) fn base64(bytes: &[u8]) -> String {
    const DIGITS: &[u8] = b"ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789+/";
    let mut text = String::new();
    for group in bytes.chunks(3) {
        let mut word = [0; 4];
        word[..group.len()].copy_from_slice(group);
        for place in 0..4 {
            let digit = DIGITS[(u32::from_be_bytes(word) >> (26 - 6 * place) & 63) as usize];
            text.push(if place <= group.len() { digit.into() } else { '=' });
        }
    }
    text
}

//! The transport of a group of one, for which every transfer is a copy.

use std::sync::Arc;

use warpline_array::extension::Memory;
use warpline_runtime::Result;
use warpline_runtime::backend::Buffer;

use crate::Backend;
use crate::header::{Announcement, Header};
use crate::transfer::{Transfer, Transport};

pub struct Alone;

impl Transport for Alone {
    fn backend(&self) -> Backend {
        Backend::Alone
    }

    fn greet(&self, announcement: &Announcement) -> Result<Vec<Header>> {
        Ok(announcement.headers.clone())
    }

    fn finish(self: Arc<Self>, _: &Announcement, transfer: Option<&Transfer>) -> Result<()> {
        transfer.map_or(Ok(()), copy)
    }

    fn record(self: Arc<Self>, _: Announcement, transfer: &Transfer) -> Result<()> {
        copy(transfer)
    }
}

fn copy(transfer: &Transfer) -> Result<()> {
    fn locate(memory: &Memory) -> (&Buffer, usize) {
        let buffer: &Buffer = memory.as_ref();
        (buffer, memory.place().pointer::<u8>().addr() - buffer.raw_address() as usize)
    }
    match [&transfer.input, &transfer.output].map(|memory| memory.as_ref().map(locate)) {
        [Some((input, from)), Some((output, to))] if !std::ptr::eq(input, output) => {
            output.copy_from(to, input, from, transfer.bytes)
        }
        _ => Ok(()),
    }
}

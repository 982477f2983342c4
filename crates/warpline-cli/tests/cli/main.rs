//! The `warpline` command, and the library's API for PTX that it is built on.

mod command;
mod library;

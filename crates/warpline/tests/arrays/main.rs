//! Arrays through the public interface, on whichever device `WARPLINE_DEVICE` names.

mod capture;
mod devices;
mod elements;
mod failures;
mod files;
mod fusion;
mod memory;
mod nvdisasm;
mod order;
mod printing;
mod random;
mod random_graphs;
mod random_lifetimes;
mod reference;
mod safety;
mod shapes;
mod threads;
mod transfers;

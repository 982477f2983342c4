//! Arrays through the public interface, on whichever device `WARPLINE_DEVICE` names.

mod assignment;
mod capture;
mod devices;
mod edge_cases;
mod elements;
mod failures;
mod files;
mod fusion;
mod memory;
mod mistakes;
mod nvdisasm;
mod oracle;
mod order;
mod passes;
mod pitfalls;
mod printing;
mod random;
mod random_graphs;
mod random_lifetimes;
mod reference;
mod safety;
mod shapes;
mod simulations;
mod strategies;
mod threads;
mod transfers;

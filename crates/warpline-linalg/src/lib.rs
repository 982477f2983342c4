//! Factorisations of dense matrices, and the equations that they solve.

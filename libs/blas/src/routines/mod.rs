//! The routines, in terms of views of matrices.

mod factorise;
mod general;
mod givens;
mod level1;
pub mod matmul;
pub mod symmetric;
mod triangular;

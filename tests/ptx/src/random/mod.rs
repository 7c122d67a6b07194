//! Seeded cases, whose expected values come from the interpreter.

pub mod matrices;
pub mod operands;
mod pointers;
pub mod program;
pub mod sized;
mod statements;
pub mod unrollable;

use fastrand::Rng;

fn pick<T: Copy>(rng: &mut Rng, choices: &[T]) -> T {
    choices[rng.usize(..choices.len())]
}

//! The form in which a program travels to the compiler. Only the same build can read it.
//!
//! The instructions' positions come first and apart, since they do not change the code.

use super::{Function, Position, Program};

impl Program {
    pub fn to_bytes(&self) -> Vec<u8> {
        let instructions = self.functions.iter().flat_map(Function::instructions);
        let positions = Vec::from_iter(instructions.map(|it| it.position));
        let write = || postcard::to_stdvec(&(&postcard::to_stdvec(&positions)?[..], self));
        write().expect("plain data always serialises")
    }

    pub fn from_bytes(bytes: &[u8]) -> Result<Self, postcard::Error> {
        let (positions, mut program): (&[u8], Self) = postcard::from_bytes(bytes)?;
        let blocks = program.functions.iter_mut().flat_map(|function| &mut function.blocks);
        let instructions = blocks.flat_map(|block| &mut block.instructions);
        let positions: Vec<Position> = postcard::from_bytes(positions)?;
        instructions.zip(positions).for_each(|(it, position)| it.position = position);
        Ok(program)
    }

    /// The part of those bytes that is the same wherever the kernel stands in its file.
    pub fn without_positions(bytes: &[u8]) -> &[u8] {
        postcard::take_from_bytes::<&[u8]>(bytes).map_or(bytes, |(_, rest)| rest)
    }
}

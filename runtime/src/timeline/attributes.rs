//! The attributes of a stream or a kernel node. All are hints, which are only reported back.

use std::ops::RangeInclusive;

/// From the greatest to the least. A priority is a hint, and is only reported back.
pub const PRIORITIES: RangeInclusive<i32> = -5..=0;

#[derive(Clone, Default)]
pub struct Attributes {
    /// As it was asked for.
    pub priority: i32,
    /// By CUDA's id, as the program's bytes.
    others: Vec<(u32, Box<[u8]>)>,
}

impl Attributes {
    pub fn clamped_priority(&self) -> i32 {
        self.priority.clamp(*PRIORITIES.start(), *PRIORITIES.end())
    }

    pub fn get(&self, id: u32) -> Option<&[u8]> {
        self.others.iter().find(|(known, _)| *known == id).map(|(_, value)| &**value)
    }

    pub fn set(&mut self, id: u32, value: &[u8]) {
        self.others.retain(|(known, _)| *known != id);
        self.others.push((id, value.into()));
    }
}

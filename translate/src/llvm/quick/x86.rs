//! The few x86 instructions that join routines. `rbx` points to the frame, and an image starts with
//! its constants.

use super::steps::{Integer, Place};
use anywarp_contract::CpuLevel;

pub const RAX: u8 = 0;
/// `rdi`, `rsi`, `rdx`, `rcx`, `r8` and `r9`.
pub const ARGUMENTS: [u8; 6] = [7, 6, 2, 1, 8, 9];

pub const CALL: &[u8] = &[0xE8];
pub const JUMP: &[u8] = &[0xE9];
pub const JUMP_IF_ZERO: &[u8] = &[0x0F, 0x84];
pub const JUMP_UNLESS_ZERO: &[u8] = &[0x0F, 0x85];
pub const RETURN: u8 = 0xC3;
pub const UNDEFINED: &[u8] = &[0x0F, 0x0B];

pub struct Code {
    pub bytes: Vec<u8>,
    pub level: CpuLevel,
}

impl Code {
    pub fn put(&mut self, bytes: &[u8]) {
        self.bytes.extend_from_slice(bytes);
    }

    /// Returns the position that it has reached.
    pub fn align(&mut self, alignment: usize) -> usize {
        self.bytes.resize(self.bytes.len().next_multiple_of(alignment), 0);
        self.bytes.len()
    }

    /// An instruction on a register and a place, with any immediate operand after them.
    fn on(&mut self, opcode: &[u8], register: u8, place: Place, immediate: &[u8]) {
        self.put(opcode);
        let end = (self.bytes.len() + 5 + immediate.len()) as u32;
        let (mode, displacement) = match place {
            Place::Frame(offset) => (0x83, offset),
            Place::Constant(offset) => (0x05, offset.wrapping_sub(end)),
            Place::Pointed(offset) => (0x81, offset as u32),
            Place::Stored { .. } => unreachable!("the frame has been laid out"),
        };
        self.bytes.push(mode | (register & 7) << 3);
        self.put(&displacement.to_le_bytes());
        self.put(immediate);
    }

    /// `lea`.
    pub fn address(&mut self, register: u8, place: Place) {
        self.on(&[0x48 | (register >> 3) << 2, 0x8D], register, place, &[]);
    }

    /// `mov [place], rax`.
    pub fn store_pointer(&mut self, place: Place) {
        self.on(&[0x48, 0x89], RAX, place, &[]);
    }

    /// `mov rcx, [place]`, for [`Place::Pointed`].
    pub fn fetch_pointer(&mut self, place: Place) {
        self.on(&[0x48, 0x8B], 1, place, &[]);
    }

    pub fn integer(&mut self, op: Integer, bytes: u32, result: Place, x: Place, y: Place) {
        let prefix = if bytes == 8 { 0x48 } else { 0x40 };
        let opcode: &[u8] = match op {
            Integer::Add => &[prefix, 0x03],
            Integer::Sub => &[prefix, 0x2B],
            Integer::Mul => &[prefix, 0x0F, 0xAF],
            Integer::And => &[prefix, 0x23],
            Integer::Or => &[prefix, 0x0B],
            Integer::Xor => &[prefix, 0x33],
            Integer::SignExtend => &[0x48, 0x63],
            Integer::ZeroExtend => &[0x8B],
        };
        if !matches!(op, Integer::SignExtend | Integer::ZeroExtend) {
            self.on(&[prefix, 0x8B], RAX, x, &[]);
        }
        self.on(opcode, RAX, y, &[]);
        self.on(&[prefix, 0x89], RAX, result, &[]);
    }

    /// `mov rax, rdi`.
    pub fn take_argument(&mut self) {
        self.put(&[0x48, 0x89, 0xF8]);
    }

    /// `push rax`.
    pub fn push(&mut self) {
        self.put(&[0x50]);
    }

    /// `add rsp, bytes`.
    pub fn move_stack(&mut self, bytes: i32) {
        self.put(&[0x48, 0x81, 0xC4]);
        self.put(&bytes.to_le_bytes());
    }

    pub fn copy(&mut self, to: Place, from: Place, bytes: u32) {
        let widest = match self.level {
            CpuLevel::Sse2 => 16,
            CpuLevel::Avx2 => 32,
            CpuLevel::Avx512 => 64,
        };
        let mut done = 0;
        while done < bytes {
            let piece = widest.min(1 << (bytes - done).ilog2());
            // `movzx` or `mov` through `rax`, or `movups` through the first vector register.
            let (load, store): (&[u8], &[u8]) = match piece {
                1 => (&[0x0F, 0xB6], &[0x88]),
                2 => (&[0x0F, 0xB7], &[0x66, 0x89]),
                4 => (&[0x8B], &[0x89]),
                8 => (&[0x48, 0x8B], &[0x48, 0x89]),
                16 if widest == 16 => (&[0x0F, 0x10], &[0x0F, 0x11]),
                16 => (&[0xC5, 0xF8, 0x10], &[0xC5, 0xF8, 0x11]),
                32 => (&[0xC5, 0xFC, 0x10], &[0xC5, 0xFC, 0x11]),
                _ => (&[0x62, 0xF1, 0x7C, 0x48, 0x10], &[0x62, 0xF1, 0x7C, 0x48, 0x11]),
            };
            self.on(load, RAX, from.plus(done), &[]);
            self.on(store, RAX, to.plus(done), &[]);
            done += piece;
        }
    }

    /// `test byte [place], 1`.
    pub fn test(&mut self, predicate: Place) {
        self.on(&[0xF6], 0, predicate, &[1]);
    }

    /// `mov` and `cmp`, of 4 or 8 bytes.
    pub fn compare(&mut self, x: Place, y: Place, bytes: u32) {
        let prefix = if bytes == 8 { 0x48 } else { 0x40 };
        self.on(&[prefix, 0x8B], RAX, x, &[]);
        self.on(&[prefix, 0x3B], RAX, y, &[]);
    }

    /// A call or a jump. Returns where its distance is, for [`Self::aim`].
    pub fn transfer(&mut self, opcode: &[u8]) -> usize {
        self.put(opcode);
        self.put(&[0; 4]);
        self.bytes.len() - 4
    }

    pub fn aim(&mut self, distance: usize, target: usize) {
        let bytes = (target.wrapping_sub(distance + 4) as u32).to_le_bytes();
        self.bytes[distance..distance + 4].copy_from_slice(&bytes);
    }

    pub fn call(&mut self, target: usize) {
        let distance = self.transfer(CALL);
        self.aim(distance, target);
    }

    /// `vzeroupper`, without which the host's SSE code would be slow.
    pub fn clear_uppers(&mut self) {
        if self.level != CpuLevel::Sse2 {
            self.put(&[0xC5, 0xF8, 0x77]);
        }
    }

    /// Saves `rbp` and `rbx`, and makes a frame that starts at a cache line.
    pub fn enter(&mut self, frame_bytes: u32) {
        // push rbp; mov rbp, rsp; push rbx
        self.put(&[0x55, 0x48, 0x89, 0xE5, 0x53]);
        self.move_stack(-(frame_bytes as i32));
        // and rsp, -64; mov rbx, rsp
        self.put(&[0x48, 0x83, 0xE4, 0xC0, 0x48, 0x89, 0xE3]);
    }

    /// `mov rbx, [rbp - 8]; leave; ret`.
    pub fn leave(&mut self) {
        self.put(&[0x48, 0x8B, 0x5D, 0xF8, 0xC9, RETURN]);
    }
}

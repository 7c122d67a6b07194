//! Matrices in the lanes of a warp: they are put together whole, worked on, and dealt out again.

use super::softfloat::{Unrounded, nearest, value};
use super::thread::{State, Thread};
use super::{Fault, Values};
use anywarp_ptx::ir::{FloatType, MatrixOp, MatrixType, Op, Product, ProductMode, Space, Tiles};
use std::collections::HashMap;

const LANES: usize = anywarp_ptx::ir::WARP_SIZE as usize;
const ROW_BYTES: usize = 16;

/// An element's place: which of the warp's products it belongs to, its row and its column.
type Place = (usize, usize, usize);
type Matrix = HashMap<Place, u64>;

#[derive(Clone, Copy, PartialEq, Eq)]
enum Role {
    A,
    B,
    Accumulator,
}

/// Completes a matrix instruction once the whole warp waits at it. `shared` starts at `origin`.
pub fn resolve(warp: &mut [Thread], shared: &mut [u8], origin: u32) -> Result<(), Fault> {
    let awaited = |thread: &Thread| match thread.instruction()?.op {
        Op::Matrix(op) if thread.state == State::Waiting => Some(op),
        _ => None,
    };
    let Some(op) = warp.iter().find_map(awaited) else { return Ok(()) };
    if warp.len() < LANES || warp.iter().any(|thread| thread.state == State::Exited) {
        return Err(Fault::Undefined("a matrix instruction in a warp that lacks lanes"));
    }
    if !warp.iter().all(|thread| awaited(thread) == Some(op)) {
        return Ok(());
    }
    let mut src: Vec<Values> = warp.iter().map(Thread::sources).collect();
    if matches!(op, MatrixOp::Load(_) | MatrixOp::Store(_)) {
        src.iter_mut().for_each(|src| src[0] = src[0].wrapping_sub(origin.into()));
    }
    let results = match op {
        MatrixOp::Multiply(product) => multiply(product, &src),
        MatrixOp::Load(tiles) => load(tiles, &src, shared)?,
        MatrixOp::Store(tiles) => store(tiles, &src, shared)?,
        MatrixOp::Transpose => {
            let tile = |transposed| move |lane, i| tile_place(transposed, lane, i);
            let matrix = collect(src.iter().map(|it| &it[..]), MatrixType::F16, tile(false));
            deal(&matrix, MatrixType::F16, 1, tile(true))
        }
    };
    warp.iter_mut().zip(results).for_each(|(thread, results)| thread.complete(&results));
    Ok(())
}

/// Puts each lane's elements, from the low bits of its first register on, in their places.
fn collect<'a>(
    fragments: impl Iterator<Item = &'a [u64]>,
    ty: MatrixType,
    place: impl Fn(usize, usize) -> Place,
) -> Matrix {
    let (bits, count) = (ty.bits() as usize, ty.per_register() as usize);
    let mut matrix = Matrix::new();
    for (lane, registers) in fragments.enumerate() {
        for i in 0..registers.len() * count {
            let element = registers[i / count] >> (i % count * bits) & u64::MAX >> (64 - bits);
            matrix.insert(place(lane, i), element);
        }
    }
    matrix
}

fn deal(
    matrix: &Matrix,
    ty: MatrixType,
    registers: usize,
    place: impl Fn(usize, usize) -> Place,
) -> Vec<Values> {
    let (bits, count) = (ty.bits() as usize, ty.per_register() as usize);
    let register = |lane, index: usize| {
        (0..count).map(|n| matrix[&place(lane, index * count + n)] << (n * bits)).sum()
    };
    (0..LANES).map(|lane| (0..registers).map(|index| register(lane, index)).collect()).collect()
}

/// The tile, row and column of a lane's element `i`, for `ldmatrix` and its kin.
fn tile_place(transposed: bool, lane: usize, i: usize) -> Place {
    let (row, column) = (lane / 4, lane % 4 * 2 + i % 2);
    if transposed { (i / 2, column, row) } else { (i / 2, row, column) }
}

/// The bytes of the row whose address a lane holds.
fn row<'a>(tiles: Tiles, src: &Values, shared: &'a mut [u8]) -> Result<&'a mut [u8], Fault> {
    let start = (src[0] as u32).wrapping_add_signed(tiles.offset.into()) as usize;
    let (space, address, bytes) = (Space::Shared, start as u64, ROW_BYTES);
    if !start.is_multiple_of(bytes) {
        return Err(Fault::Misaligned { space, address, bytes });
    }
    shared.get_mut(start..start + bytes).ok_or(Fault::OutOfBounds { space, address, bytes })
}

fn load(tiles: Tiles, src: &[Values], shared: &mut [u8]) -> Result<Vec<Values>, Fault> {
    let (count, mut matrix) = (usize::from(tiles.count), Matrix::new());
    for (lane, src) in src[..8 * count].iter().enumerate() {
        for (column, bytes) in row(tiles, src, shared)?.chunks(2).enumerate() {
            let element = u16::from_le_bytes([bytes[0], bytes[1]]);
            matrix.insert((lane / 8, lane % 8, column), element.into());
        }
    }
    Ok(deal(&matrix, MatrixType::F16, count, |lane, i| tile_place(tiles.transposed, lane, i)))
}

fn store(tiles: Tiles, src: &[Values], shared: &mut [u8]) -> Result<Vec<Values>, Fault> {
    let place = |lane, i| tile_place(tiles.transposed, lane, i);
    let matrix = collect(src.iter().map(|src| &src[1..]), MatrixType::F16, place);
    for (lane, src) in src[..8 * usize::from(tiles.count)].iter().enumerate() {
        for (column, bytes) in row(tiles, src, shared)?.chunks_mut(2).enumerate() {
            bytes.copy_from_slice(&matrix[&(lane / 8, lane % 8, column)].to_le_bytes()[..2]);
        }
    }
    Ok(vec![Values::new(); LANES])
}

/// Where a lane's element `i` of a fragment belongs.
fn place(product: Product, role: Role, ty: MatrixType, lane: usize, i: usize) -> Place {
    let (group, member) = (lane / 4, lane % 4);
    if let ProductMode::QuadPairs { a_by_row, b_by_row } = product.mode {
        let high = lane / 16 * 4;
        let (row, column) = match role {
            Role::A if a_by_row => (member + high, i),
            Role::A => (i + high, member),
            Role::B if b_by_row => (member, i + high),
            Role::B => (i, member + high),
            Role::Accumulator if ty == MatrixType::F16 => (member + high, i),
            Role::Accumulator => ((lane & 1) + (i & 2) + high, (i & 4) + (lane & 2) + (i & 1)),
        };
        return (group % 4, row, column);
    }
    let run = if role == Role::Accumulator { 2 } else { ty.per_register() as usize };
    let (tile, along) = (i / run, member * run + i % run);
    if role == Role::B {
        let down = usize::from(product.k) / (4 * run);
        (0, tile % down * 4 * run + along, tile / down * 8 + group)
    } else {
        let down = usize::from(product.m) / 8;
        (0, tile % down * 8 + group, tile / down * 4 * run + along)
    }
}

fn multiply(product: Product, src: &[Values]) -> Vec<Values> {
    let operand = |index: usize, role, ty| {
        let fragments = src.iter().map(|src| product.fragments(src)[index]);
        collect(fragments, ty, |lane, i| place(product, role, ty, lane, i))
    };
    let (a, b) = (operand(0, Role::A, product.a), operand(1, Role::B, product.b));
    let mut result = operand(2, Role::Accumulator, product.c);
    for (&(which, row, column), element) in &mut result {
        let pairs = (0..product.k.into()).map(|k| (a[&(which, row, k)], b[&(which, k, column)]));
        *element = accumulate(product, *element, pairs);
    }
    let place = |lane, i| place(product, Role::Accumulator, product.d, lane, i);
    deal(&result, product.d, product.registers()[3], place)
}

/// One element of D.
fn accumulate(product: Product, c: u64, pairs: impl Iterator<Item = (u64, u64)>) -> u64 {
    let pairs = pairs.map(|(a, b)| (number(product.a, a), number(product.b, b)));
    let c = number(product.c, c);
    // f64 holds every integer sum, and far more of a float's than PTX asks for.
    let sum = match product.mode {
        ProductMode::Fused(rounding) => {
            let step = |sum, (a, b)| {
                let sum = Unrounded::fused(a, b, f64::from_bits(sum), rounding);
                sum.round(FloatType::F64, rounding)
            };
            return pairs.fold(c.to_bits(), step);
        }
        ProductMode::Xor => pairs.fold(c, |sum, (a, b)| sum + f64::from(a != b)),
        _ => pairs.fold(c, |sum, (a, b)| sum + a * b),
    };
    match product.d {
        MatrixType::F16 => nearest(FloatType::F16, sum),
        MatrixType::F32 => nearest(FloatType::F32, sum),
        _ if product.mode == ProductMode::Saturate => (sum as i32 as u32).into(),
        _ => (sum as i64 as u32).into(),
    }
}

fn number(ty: MatrixType, bits: u64) -> f64 {
    use MatrixType::*;
    match ty {
        B1 | U4 | U8 => bits as f64,
        S4 | S8 | S32 => ((bits as i64) << (64 - ty.bits()) >> (64 - ty.bits())) as f64,
        E4M3 => {
            let (exponent, fraction) = (bits as i32 >> 3 & 15, (bits & 7) as f64 / 8.0);
            let magnitude = match exponent {
                0 => fraction / 64.0,
                15 if bits & 7 == 7 => f64::NAN,
                _ => (1.0 + fraction) * 2f64.powi(exponent - 7),
            };
            if bits & 0x80 == 0 { magnitude } else { -magnitude }
        }
        E5M2 => value(FloatType::F16, bits << 8),
        F16 => value(FloatType::F16, bits),
        BF16 => value(FloatType::BF16, bits),
        TF32 => value(FloatType::F32, bits >> 13 << 13),
        F32 => value(FloatType::F32, bits),
        F64 => f64::from_bits(bits),
    }
}

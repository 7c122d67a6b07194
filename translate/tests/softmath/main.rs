//! Runs single lowered instructions over many more operands than a run-test can hold.

mod approximate;
mod exact;

use anywarp_contract::CpuLevel;
use anywarp_translate::ir::Op;
use anywarp_translate::link;
use anywarp_translate::llvm::{Builder, Type, Value};
use anywarp_translate::{cpu, lower};

/// Each form of `op` that this machine runs gives these results for the columns of `operands`.
/// Checks that a level's scalar and vector forms agree, but for which NaN they give.
fn results(
    op: Op,
    operands: &[Vec<u64>],
    is_nan: impl Fn(u64) -> bool,
) -> Vec<(CpuLevel, Vec<u64>)> {
    let run_both = |level| {
        let [scalar, vector] = [1, 32].map(|lanes| run(&compile(op, level, lanes), operands));
        for (row, (&scalar, &vector)) in scalar.iter().zip(&vector).enumerate() {
            assert!(
                scalar == vector || is_nan(scalar) && is_nan(vector),
                "{op:?} of {:x?} at {level:?}: {scalar:x} alone, {vector:x} in a vector",
                row_of(operands, row)
            );
        }
        (level, vector)
    };
    CpuLevel::ALL.into_iter().filter(|&level| level <= CpuLevel::of_host()).map(run_both).collect()
}

fn row_of(operands: &[Vec<u64>], row: usize) -> Vec<u64> {
    operands.iter().map(|column| column[row]).collect()
}

/// Builds `fn(table: *mut u64, rows: u64)`, which overwrites the table's first column.
fn compile(op: Op, level: CpuLevel, lanes: u32) -> (Vec<u8>, u32) {
    let machine = cpu::machine(level.into()).unwrap();
    let object = Builder::scope(&machine, |b| {
        let types = [Type::POINTER, Type::I64];
        let params = b.begin(b.function("main", Type::VOID, &types), &types);
        let (table, rows) = (params[0], params[1]);
        b.repeat(&[b.int(Type::I64, 0)], |row| {
            let cell = |column: u64| b.index(table, Type::I64, b.add(b.mul(rows, column), row[0]));
            let load = |column| b.load(Type::I64.with_lanes(lanes), cell(column), 8);
            let widths = (0..).zip(op.signature().src);
            let src: Vec<Value> =
                widths.map(|(column, width)| b.resize(load(column), width.bits(), false)).collect();
            let result = lower::arithmetic(b, &cpu::native(level.into()), op, &src)[0];
            b.store(b.resize(result, 64, false), cell(0), 8);
            let next = b.add(row[0], u64::from(lanes));
            (vec![next], b.ne(next, rows))
        });
        b.ret(None);
        machine.compile(b, "default<O1>").unwrap()
    });
    link::cpu_image(&object, "main").unwrap_or_else(|error| panic!("{op:?} at {level:?}: {error}"))
}

fn run((code, entry): &(Vec<u8>, u32), operands: &[Vec<u64>]) -> Vec<u64> {
    let (mut table, rows) = (operands.concat(), operands[0].len());
    assert_eq!(rows % 32, 0);
    // SAFETY: the mapping is new and as long as the code, whose entry has this signature and stays
    // within the table.
    unsafe {
        let (access, flags) =
            (libc::PROT_READ | libc::PROT_WRITE, libc::MAP_PRIVATE | libc::MAP_ANONYMOUS);
        let start = libc::mmap(std::ptr::null_mut(), code.len(), access, flags, -1, 0);
        assert_ne!(start, libc::MAP_FAILED);
        start.cast::<u8>().copy_from(code.as_ptr(), code.len());
        assert_eq!(libc::mprotect(start, code.len(), libc::PROT_READ | libc::PROT_EXEC), 0);
        let main: extern "C" fn(*mut u64, usize) = std::mem::transmute(start.add(*entry as usize));
        main(table.as_mut_ptr(), rows);
        libc::munmap(start, code.len());
    }
    table.truncate(rows);
    table
}

anywarp_harness::main!(
    approximate::rcp,
    approximate::sqrt,
    approximate::rsqrt,
    approximate::sin,
    approximate::cos,
    approximate::lg2,
    approximate::ex2,
    approximate::tanh,
    exact::add,
    exact::mul,
    exact::fma,
    exact::div,
    exact::sqrt,
    exact::float_to_float,
    exact::round_to_integral,
    exact::integer_to_float,
);

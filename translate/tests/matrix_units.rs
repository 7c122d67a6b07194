//! That products reach AMD's matrix units, and with how much trade between lanes.

use anywarp_contract::{CompiledKernel, Request, Target};
use anywarp_ptx::Module;
use object::{Object, ObjectSection};

const KERNEL: &str = "\
.version 8.0
.target sm_86
.address_size 64
.visible .entry tile(.param .u64 base, .param .u32 depth) {
  .reg .b32 a<8>, b<8>, k, n; .reg .f32 c<8>; .reg .b64 p, q; .reg .pred more;
  ld.param.u64 q, [base]; ld.param.u32 n, [depth]; mov.u64 p, q; mov.u32 k, 0;
  wmma.load.c.sync.aligned.row.m16n16k16.global.f32 ACCUMULATOR, [q], n;
again:
  wmma.load.a.sync.aligned.row.m16n16k16.global.f16 {a0,a1,a2,a3,a4,a5,a6,a7}, [p], n;
  wmma.load.b.sync.aligned.col.m16n16k16.global.f16 {b0,b1,b2,b3,b4,b5,b6,b7}, [p+4096], n;
  wmma.mma.sync.aligned.row.col.m16n16k16.f32.f32 ACCUMULATOR, {a0,a1,a2,a3,a4,a5,a6,a7},
    {b0,b1,b2,b3,b4,b5,b6,b7}, ACCUMULATOR;
  add.u64 p, p, 32; add.u32 k, k, 16; setp.lt.u32 more, k, n;
  @more bra again;
  AFTER
  wmma.store.d.sync.aligned.row.m16n16k16.global.f32 [q], ACCUMULATOR, n;
}";

/// Each processor, and the top halves of its f16 product and of `ds_bpermute_b32`.
const OPCODES: [(&str, u32, u32); 4] = [
    ("gfx1100", 0xcc40, 0xdacc),
    ("gfx1201", 0xcc40, 0xdacc),
    ("gfx942", 0xd3cd, 0xd87e),
    ("gfx950", 0xd3cd, 0xd87e),
];

/// How many words of the code start with each opcode.
fn count(after: &str, processor: &str, opcodes: [u32; 2]) -> [usize; 2] {
    let text = KERNEL.replace("AFTER", after).replace("ACCUMULATOR", "{c0,c1,c2,c3,c4,c5,c6,c7}");
    let program = Module::parse(vec![text]).unwrap().kernel("tile").unwrap().program.to_bytes();
    let target = Target::Amd(processor.into());
    let request = Request {
        stack_bytes: anywarp_contract::DEFAULT_STACK_BYTES,
        selectors: Default::default(),
        target,
        program,
        block: [64, 1, 1],
        variant: Default::default(),
    };
    let Ok(CompiledKernel::Amd(image)) = anywarp_translate::compile(&request) else { panic!() };
    let file = object::File::parse(&image.code[..]).unwrap();
    let (words, _) = file.section_by_name(".text").unwrap().data().unwrap().as_chunks();
    opcodes.map(|it| words.iter().filter(|&&word| u32::from_le_bytes(word) >> 16 == it).count())
}

#[test]
fn a_product_from_memory_to_memory_trades_nothing() {
    for (processor, product, trade) in OPCODES {
        assert_eq!(count("", processor, [product, trade]), [1, 0], "{processor}");
    }
}

#[test]
fn an_accumulator_changes_layout_once_where_a_lane_works_on_one() {
    for (processor, product, trade) in OPCODES {
        let [products, trades] = count("add.f32 c0, c0, c7;", processor, [product, trade]);
        assert!(products == 1 && (1..=16).contains(&trades), "{processor}: {products}, {trades}");
    }
}

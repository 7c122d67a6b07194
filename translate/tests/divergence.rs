//! The analyses that the CPU and the GPUs share.

use anywarp_translate::analysis::divergence::{Divergence, Group, Lattice, Shapes, VaryingBits};
use anywarp_translate::analysis::liveness::{Liveness, Reader};
use anywarp_translate::analysis::waiting::Wait;
use anywarp_translate::ir::{BlockId, Body, MemoryOp, Op};
use anywarp_translate::passes::{self, structure};

/// `t` starts as the thread's index and `n` is a parameter. `v` is stored at the end.
fn arranged(body: &str) -> Body {
    let text = format!(
        ".version 8.3\n.target sm_86\n.address_size 64
        .entry k(.param .u64 p_out, .param .u32 p_n) {{
          .reg .pred p; .reg .b32 t, n, v, w; .reg .b64 out;
          ld.param.u64 out, [p_out]; ld.param.u32 n, [p_n]; mov.u32 t, %tid.x;
          {body} st.global.u32 [out], v; }}"
    );
    let program = anywarp_ptx::Module::parse(vec![text]).unwrap().kernel("k").unwrap().program;
    let mut kernel = passes::prepare(&program, [64, 1, 1], Default::default()).unwrap();
    structure::arrange(&mut kernel);
    kernel
}

/// Whether the stored value varies, and whether the store is reached by all `lanes` together.
fn at_store(kernel: &Body, lattice: impl Lattice, lanes: u32) -> [bool; 2] {
    let is_left_at = &|id: BlockId| kernel.blocks[id.index()].is_exit();
    let group = Group { lanes, is_full: true, suspends: false, is_left_at };
    let divergence = Divergence::new(kernel, lattice, &group);
    let found = kernel.blocks.iter().zip(&divergence.flow).find_map(|(block, flow)| {
        let store = block.instructions.last()?;
        matches!(store.op, Op::Memory(MemoryOp::Store(_)))
            .then(|| [divergence.varies(store.src[1]), flow.others.none()])
    });
    found.unwrap()
}

#[test]
fn both_lattices_follow_a_warps_divergence() {
    for (body, varies, is_whole) in [
        ("mov.u32 v, t;", true, true),
        ("shr.u32 v, t, 5;", false, true),
        ("shfl.sync.idx.b32 v, t, 3, 31, -1;", false, true),
        ("atom.global.add.u32 v, [out], 1;", true, true),
        // Each input of the phi is uniform.
        ("setp.lt.u32 p, t, 8; mov.u32 v, 5; @p mov.u32 v, 7;", true, true),
        ("setp.lt.u32 p, t, 32; mov.u32 v, 5; @p mov.u32 v, 7;", false, true),
        ("L: add.u32 v, v, 1; setp.lt.u32 p, v, t; @p bra L;", true, true),
        ("L: add.u32 v, v, 1; setp.lt.u32 p, v, n; @p bra L;", false, true),
        (
            "setp.lt.u32 p, t, n; @p ret; L: add.u32 v, v, 1; setp.lt.u32 p, v, n; @p bra L;",
            false,
            false,
        ),
    ] {
        let kernel = arranged(body);
        assert_eq!(at_store(&kernel, Shapes, 32), [varies, is_whole], "{body}");
        assert_eq!(at_store(&kernel, VaryingBits::new(&kernel), 32), [varies, is_whole], "{body}");
    }
}

#[test]
fn what_a_warp_shares_may_vary_in_a_block() {
    for (body, in_block) in [
        ("shr.u32 v, t, 5;", true),
        ("activemask.b32 v;", true),
        ("mov.u32 v, %clock;", true),
        ("setp.lt.u32 p, t, n; bar.red.popc.u32 v, 0, p;", false),
    ] {
        let kernel = arranged(body);
        let varies = [32, 64].map(|lanes| at_store(&kernel, VaryingBits::new(&kernel), lanes)[0]);
        assert_eq!(varies, [false, in_block], "{body}");
    }
}

#[test]
fn a_waits_own_operands_are_not_live_across_it() {
    let kernel = arranged("ld.global.v2.u32 {v, w}, [out]; shfl.sync.idx.b32 v, v, w, 31, n;");
    let waits = |id: &BlockId| Wait::at_start_of(&kernel.blocks[id.index()]).is_some();
    let points = Vec::from_iter(kernel.ids().filter(waits));
    let [read, store] = &kernel.blocks[points[0].index()].instructions[..] else {
        panic!("{kernel}")
    };
    let [address, lane] = [store.src[0], read.src[1]].map(|it| it.reg().unwrap());
    let live = |reader| Liveness::new(&kernel, &points, reader).live_into(&points, |_| true);
    assert_eq!(live(Reader::Scheduler), [[address]]);
    assert_eq!(live(Reader::Thread), [[address, lane]]);
}

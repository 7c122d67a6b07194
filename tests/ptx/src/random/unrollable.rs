//! Random programs whose branches depend only on the thread and on one size, so that the CPU
//! device can unroll them. Some blocks break what that form assumes, and need the usual one.

use super::pick;
use crate::case::{Case, Contents};
use crate::job::{Argument, Buffer, Launch};
use crate::scalar::Type;
use fastrand::Rng;

const VARIABLES: u32 = 4;
const BLOCKS: u32 = 5;
const INPUT_WORDS: u32 = 1 << 14;

struct Generator {
    rng: Rng,
    threads: u32,
    labels: u32,
}

pub fn case(seed: u64) -> Case {
    let mut rng = Rng::with_seed(seed);
    let block =
        pick(&mut rng, &[[32, 1, 1], [32, 3, 1], [64, 1, 1], [16, 4, 1], [40, 1, 1], [5, 1, 1]]);
    let threads = block[0] * block[1];
    let mut generator = Generator { rng: rng.fork(), threads, labels: 0 };
    let body = String::from_iter((0..14).map(|_| generator.statement(0)));
    let mut case = Case::new(&format!(
        ".version 7.8\n.target sm_86\n.address_size 64
.entry k(.param .u64 input, .param .u64 output, .param .u32 size, .param .u32 start, .param .u32 limit)
{{
.reg .b32 v<{VARIABLES}>, t, x, i, n, s, a, b, c, d; .reg .b16 h<2>; .reg .b64 in, own, w; .reg .pred p;
.shared .align 4 .b32 exchange[{threads}];
ld.param.u64 in, [input]; ld.param.u64 own, [output]; ld.param.u32 n, [size]; ld.param.u32 s, [start];
cvta.to.global.u64 in, in; cvta.to.global.u64 own, own;
mov.u32 t, %tid.y; mov.u32 a, %tid.x; mad.lo.u32 t, t, {}, a;
mov.u32 x, %ctaid.x; ld.param.u32 a, [limit]; setp.eq.u32 p, x, a; @p ret;
mov.u32 a, %ctaid.y; mad.lo.u32 a, a, {BLOCKS}, x; mad.lo.u32 a, a, {threads}, t; mad.wide.u32 own, a, 16, own;
ld.global.v4.u32 {{v0, v1, v2, v3}}, [own]; mov.u32 i, t;
{body}st.global.v4.u32 [own], {{v0, v1, v2, v3}};
}}
",
        block[0]
    ));
    let words = (2 * BLOCKS * threads * VARIABLES) as usize;
    let [input, output] = [INPUT_WORDS as usize, words].map(|count| {
        let bytes = Vec::from_iter((0..4 * count).map(|_| rng.u8(..)));
        case.add_buffer(Buffer::Filled(bytes))
    });
    // In the second launch an index wraps within a block, and one block leaves at once.
    let size = rng.u32(1..3 * threads);
    for (start, limit) in [(64, BLOCKS), ((2 * threads + 3).wrapping_neg(), rng.u32(..BLOCKS))] {
        let words = [size, start, limit].map(|it| Argument::Bytes(it.to_le_bytes().into()));
        let arguments = [input, output].map(Argument::Buffer).into_iter().chain(words).collect();
        let (kernel, grid) = ("k".into(), [BLOCKS, 2, 1]);
        case.launch(Launch { kernel, grid, block, dynamic_shared_bytes: 0, arguments });
    }
    case.expect(output, Contents::new("output".into(), Type::U32, Vec::new()));
    case
}

impl Generator {
    fn statement(&mut self, depth: u32) -> String {
        let (rng, threads) = (&mut self.rng, self.threads);
        let [v, x, y] = [(); 3].map(|()| format!("v{}", rng.u32(..VARIABLES)));
        self.labels += 1;
        let label = self.labels;
        let ftz = pick(rng, &["", ".ftz", ".ftz"]);
        // These keep floats finite, and the second makes many subnormal.
        let finite = pick(rng, &[0xbfff_ffff_u32, 0x80ff_ffff]);
        let text = match rng.u32(..if depth == 0 { 17 } else { 11 }) {
            0..=2 => format!("{} xor.b32 {v}, {v}, a; add.u32 {x}, {x}, b;", self.load()),
            3 => {
                let [first, second] = [(); 2].map(|()| pick(rng, &["s32", "u32"]));
                let mask = pick(rng, &[u32::MAX, 0x0f0f_0f0f, 0x7f7f_7f7f]);
                let operands = pick(rng, &["a, b", "b, a"]);
                format!("and.b32 a, {x}, {mask}; mov.b32 b, {y}; dp4a.{first}.{second} {v}, {operands}, {v};")
            }
            4 => format!(
                "and.b32 a, {x}, {finite}; and.b32 b, {y}, 0xbfffffff; fma.rn{ftz}.f32 c, a, b, a;
                 add.rn{ftz}.f32 c, c, a; add.u32 {v}, {v}, c;"
            ),
            5 => format!(
                "and.b32 a, {x}, {finite}; and.b32 b, {y}, 0xbfffffff; cvt.rn.f16.f32 h0, a; cvt.rn.f16.f32 h1, b;
                 mov.b32 a, {{h0, h1}}; and.b32 b, {x}, 0xbbffbbff; and.b32 c, {v}, {};
                 fma.rn.f16x2 c, a, b, c; mov.b32 {{h0, h1}}, c; cvt.f32.f16 a, h0; cvt.f32.f16 b, h1;
                 add.rn{ftz}.f32 a, a, b; add.u32 {v}, {v}, a;",
                pick(rng, &[0xbbff_bbff_u32, 0x8003_8003, 0])
            ),
            6 => format!(
                "mad.lo.u32 a, x, {}, t; add.u32 a, a, s; cvt.u64.u32 w, a; shr.u64 w, w, 3;
                 cvt.u32.u64 b, w; add.u32 {v}, {v}, b; shl.b32 a, x, 5; add.u32 a, a, t; sub.u32 a, a, 32;
                 shr.{}32 b, a, {}; and.b32 a, a, {}; xor.b32 {x}, {x}, b; add.u32 {y}, {y}, a;",
                threads,
                pick(rng, &["s", "u"]),
                pick(rng, &[2, 5, 31]),
                pick(rng, &[7, 31, 63, -8, -64]),
            ),
            7 => format!(
                "ld.global.u32 a, [own+{}]; st.global.u32 [own+{}], {x}; add.u32 {v}, {v}, a;",
                4 * rng.u32(..2),
                4 * rng.u32(..2)
            ),
            8 => format!("setp.lt.u32 p, {x}, {y}; @p bra L{label}; mad.lo.u32 {v}, {x}, 3, {y}; L{label}:"),
            9 => format!(
                "setp.eq.u32 p, x, 1; @p bra L{label}; mad.wide.u32 w, x, 4, in; ld.global.nc.u32 {v}, [w]; L{label}:"
            ),
            10 if depth > 1 => format!("sub.u32 {v}, {x}, i;"),
            10 | 11 => {
                let (mask, bound) = (pick(rng, &[1, 5, 15, 255]), pick(rng, &["1", "4", "n"]));
                let [then, otherwise] = [(); 2].map(|()| self.statement(depth + 1));
                format!(
                    "and.b32 a, t, {mask}; setp.lt.u32 p, a, {bound}; @p bra E{label};
                     {then} bra L{label}; E{label}: {otherwise} L{label}:"
                )
            }
            12 => {
                let body = String::from_iter((0..3).map(|_| self.statement(1)));
                format!(
                    "H{label}: setp.ge.u32 p, i, n; @p bra L{label}; {body} add.u32 i, i, {threads};
                     bra H{label}; L{label}: mov.u32 i, t;"
                )
            }
            13 | 14 if threads % 32 == 0 => {
                let mode = pick(rng, &["bfly", "bfly", "down", "idx"]);
                let op = pick(rng, &["add.u32", "add.rn.ftz.f32", "max.f32", "sub.u32"]);
                let step = |by| format!("shfl.sync.{mode}.b32 b, a, {by}, 31, -1; {op} a, a, b; ");
                let steps = String::from_iter([16, 8, 4, 2, 1][rng.usize(..3)..].iter().map(step));
                format!("and.b32 a, {x}, {finite}; {steps} add.u32 {v}, {v}, a;")
            }
            15 => {
                let (ty, index) = pick(rng, &[("u32", "a"), ("s32", "a"), ("s64", "w"), ("u64", "w")]);
                let limit = pick(rng, &[threads / 2, 2 * threads + 3, 99 * threads]);
                let test = match pick(rng, &["lt", "le", "gt", "ge"]) {
                    relation if rng.bool() => format!("{relation}.{ty} p, {index}, {limit}"),
                    relation => format!("{relation}.{ty} p, {limit}, {index}"),
                };
                format!(
                    "mad.lo.u32 a, x, {threads}, t; sub.u32 a, a, {}; cvt.s64.s32 w, a; setp.{test};
                     @p bra L{label}; shr.s64 w, w, 63; cvt.u32.u64 b, w; mad.lo.u32 {v}, {x}, 5, b; L{label}:",
                    rng.u32(..3)
                )
            }
            _ => format!(
                "mov.u32 b, exchange; mad.lo.u32 a, t, 4, b; st.shared.u32 [a], {x}; bar.sync 0;
                 mad.lo.u32 a, t, {}, 3; rem.u32 a, a, {threads}; mad.lo.u32 a, a, 4, b;
                 ld.shared.u32 a, [a]; bar.sync 0; add.u32 {v}, {v}, a;",
                rng.u32(..4)
            ),
        };
        // The barrier makes sure that there is something to gain.
        text + if depth == 0 && label == 1 { " bar.sync 0;\n" } else { "\n" }
    }

    /// Loads `a` and `b` from groups of neighbouring elements.
    fn load(&mut self) -> String {
        let rng = &mut self.rng;
        let (bytes, load) = pick(
            rng,
            &[
                (1, "LD.s8 a, [w]; LD.u8 b, [w+3];"),
                (2, "LD.u16 h0, [w]; LD.u16 h1, [w+2]; mov.b32 a, {h0, h1}; LD.s16 b, [w+6];"),
                (4, "LD.u32 a, [w]; LD.u32 b, [w+16];"),
                (8, "LD.v2.u32 {a, b}, [w];"),
                (8, "LD.u64 w, [w]; mov.b64 {b, a}, w;"),
                (16, "LD.v4.u32 {a, c, d, b}, [w];"),
            ],
        );
        let (group, gap, step) = (rng.u32(..4), pick(rng, &[0, 1, 9, 11]), rng.u32(..3));
        format!(
            "shr.u32 a, i, {group}; and.b32 b, i, {}; mul.lo.u32 b, b, {step}; mad.lo.u32 a, a, {gap}, b;
             mad.lo.u32 a, x, {}, a; mad.wide.s32 w, a, {bytes}, in; {}",
            (1 << group) - 1,
            pick(rng, &[0, 7, 64]),
            load.replace("LD", pick(rng, &["ld.global", "ld.global.nc"]))
        )
    }
}

//! Random programs of matrix products, and of the work around them that a GPU does in its matrix
//! unit's layout: scaling by rows and columns, reductions of rows, and stores.
//!
//! The four tiles `t0`... hold integers. A float product gets small ones, so its sums are exact in
//! any order. Each warp has shared memory of its own, and each thread its own part of the output.

use super::pick;
use super::program::emit;
use crate::case::{Case, Contents};
use crate::job::{Argument, Buffer, Launch};
use crate::scalar::Type;
use fastrand::Rng;

mod accumulators;
mod products;

const BLOCKS: &[[u32; 3]] = &[[32, 1, 1], [32, 2, 1], [96, 1, 1], [32, 8, 1], [256, 1, 1]];
const TILES: u32 = 4;
const MAX_DEPTH: u32 = 3;

/// How many values some programs hold from start to end, so that registers are short.
const CROWD: u32 = 200;

/// Of each warp's input, and of its shared memory.
const WORDS: u32 = 1024;

/// Of each warp's output: a matrix of 16 rows, then each thread's slots and its results.
const OUTPUT_WORDS: u32 = 2048;

/// The second half of those words is masked with this, which leaves 0 or 2, as f16 and as bf16.
const SMALL_HALVES: u32 = 0xc000_c000;

/// Who is known to pass a point together.
#[derive(Clone, Copy, PartialEq)]
enum Company {
    Warp,
    Unknown,
}

struct Generator {
    rng: Rng,
    text: String,
    depth: u32,
    labels: u32,
    budget: u32,
    /// Whether warps may take different ways, which keeps two from sharing a wave.
    parts_warps: bool,
    in_place: bool,
}

/// With `in_place`, most products add straight to a tile, as in a GEMM.
pub fn case(seed: u64, in_place: bool) -> Case {
    let mut rng = Rng::with_seed(seed);
    let block = BLOCKS[seed as usize % BLOCKS.len()];
    let warps = block.iter().product::<u32>() / 32;
    let mask = |word| if word % WORDS < WORDS / 2 { u32::MAX } else { SMALL_HALVES };
    let input = Vec::from_iter((0..warps * WORDS).map(|word| (rng.u32(..) & mask(word)).into()));
    let (budget, parts_warps) = (rng.u32(8..24), rng.u32(..4) == 0);
    let generator =
        Generator { rng, text: String::new(), depth: 0, labels: 0, budget, parts_warps, in_place };
    let kept = if seed % 4 == 3 && !in_place { CROWD } else { 0 };
    let mut case = Case::new(&generator.kernel(block[0], warps, kept));
    let buffers = [Type::U32.encode(&input), vec![0; (4 * warps * OUTPUT_WORDS) as usize]]
        .map(|it| case.add_buffer(Buffer::Filled(it)));
    // A stride of 16 words and a zero, which the compiler cannot know.
    let numbers = [16u32, 0].map(|it| Argument::Bytes(it.to_le_bytes().into()));
    let arguments = buffers.map(Argument::Buffer).into_iter().chain(numbers).collect();
    let (kernel, grid) = ("random".into(), [1; 3]);
    case.launch(Launch { kernel, grid, block, dynamic_shared_bytes: 0, arguments });
    case.expect(buffers[1], Contents::new("output".into(), Type::U32, Vec::new()));
    case
}

impl Generator {
    fn line(&mut self, line: &str) {
        self.text += &format!("{}{line}\n", "    ".repeat(self.depth as usize + 1));
    }

    fn kernel(mut self, width: u32, warps: u32, kept: u32) -> String {
        emit!(self, "ld.param.u64 in, [p_in]; ld.param.u64 out, [p_out];");
        emit!(self, "ld.param.u32 stride, [p_stride]; ld.param.u32 zero, [p_zero];");
        emit!(self, "mov.u32 x, %tid.x; mov.u32 y, %tid.y; mad.lo.u32 x, y, {width}, x;");
        emit!(
            self,
            "shr.u32 warp, x, 5; and.b32 lane, x, 31; shr.u32 g, lane, 2; and.b32 q, x, 3;"
        );
        emit!(self, "mad.wide.u32 in, warp, {}, in;", 4 * WORDS);
        emit!(self, "mad.wide.u32 out, warp, {}, out;", 4 * OUTPUT_WORDS);
        emit!(self, "mad.wide.u32 own, lane, 128, out;");
        emit!(self, "mov.u32 base, memory; mad.lo.u32 base, warp, {}, base;", 4 * WORDS);
        emit!(self, "mad.wide.u32 at, lane, 16, in; mad.lo.u32 x, lane, 16, base;");
        for offset in (0..4 * WORDS).step_by(512) {
            emit!(self, "ld.global.v4.b32 {{a0, a1, a2, a3}}, [at+{offset}];");
            emit!(self, "st.shared.v4.b32 [x+{offset}], {{a0, a1, a2, a3}};");
        }
        emit!(self, "ld.global.v4.b32 {{k0, k1, k2, k3}}, [at]; mov.b32 {{low, high}}, k0;");
        emit!(self, "bar.warp.sync -1;");
        emit!(self, "mov.u32 r0, 0; mov.u32 r1, 0; mov.u32 walk, q;");
        for register in 0..4 * TILES {
            emit!(self, "mov.u32 t{register}, {};", register / 4);
        }
        for register in 0..kept {
            emit!(self, "ld.volatile.global.u32 kept{register}, [at+{}];", 4 * register);
        }
        self.product();
        while self.budget > 0 {
            self.statement(Company::Warp);
        }
        for register in 0..kept {
            emit!(self, "mad.lo.u32 r0, r0, 3, kept{register};");
        }
        let results = (0..4 * TILES).map(|it| format!("t{it}")).chain(["r0".into(), "r1".into()]);
        for (index, result) in results.enumerate() {
            emit!(self, "st.global.u32 [own+{}], {result};", 4096 + 4 * index);
        }
        format!(
            ".version 8.0\n.target sm_86\n.address_size 64
.visible .entry random(.param .u64 p_in, .param .u64 p_out, .param .u32 p_stride, .param .u32 p_zero)
{{
    .shared .align 128 .b32 memory[{}];
    .reg .b32 t<{}>, a<4>, b<4>, c<8>, k<4>, v<4>, r<2>, i<{MAX_DEPTH}>, kept<{CROWD}>;
    .reg .b32 x, y, warp, lane, g, q, base, stride, zero, walk;
    .reg .b64 in, out, own, at, w<4>;
    .reg .b16 h<4>, low, high;
    .reg .pred p, p<4>;
{}    ret;\n}}\n",
            warps * WORDS,
            4 * TILES,
            self.text
        )
    }

    /// Its first register.
    fn tile(&mut self) -> u32 {
        4 * self.rng.u32(..TILES)
    }

    fn statement(&mut self, company: Company) {
        self.budget = self.budget.saturating_sub(1);
        match (self.rng.u32(..16), company) {
            (0..2, _) if self.depth < MAX_DEPTH => self.control(company),

            (choice, _) if self.in_place && choice < 14 => self.in_place_statement(company),
            (2..4, _) => self.store_to_own(),
            (4..8, Company::Warp) => self.product(),
            (8..10, Company::Warp) => self.reduce_rows(),
            (10, Company::Warp) => self.store_matrix(),
            (11, Company::Warp) => self.load_ahead(),
            _ => self.elementwise(),
        }
    }

    fn control(&mut self, mut company: Company) {
        self.labels += 1;
        let (label, counter, tile) = (self.labels, self.depth, self.tile());
        let loops = self.rng.bool();
        let count = match self.rng.u32(..5) {
            0 => {
                company = Company::Unknown;
                format!("t{}", tile + self.rng.u32(..4))
            }
            1 if self.parts_warps => "warp".into(),
            _ => "zero".into(),
        };
        emit!(self, "add.u32 x, {count}, {}; and.b32 i{counter}, x, 3;", 1 + label % 3);
        let least = if loops { 0 } else { self.rng.u32(..3) };
        emit!(self, "L{label}: setp.le.u32 p, i{counter}, {least}; @p bra END{label};");
        self.depth += 1;
        (0..self.rng.u32(1..6)).for_each(|_| self.statement(company));
        self.depth -= 1;
        if loops {
            emit!(self, "add.u32 walk, walk, 4; sub.u32 i{counter}, i{counter}, 1; bra L{label};");
        }
        emit!(self, "END{label}:");
    }

    /// A second operand for each of a tile's registers.
    fn operands(&mut self) -> [String; 4] {
        let (tile, offset) = (self.tile(), 16 * self.rng.u32(..16));
        let each = |name: &dyn Fn(u32) -> String| [0, 1, 2, 3].map(name);
        match self.rng.u32(..10) {
            0 => return each(&|_| (offset + 3).to_string()),
            1 => return each(&|n| (offset + n).to_string()),
            2 => return each(&|n| format!("t{}", tile + n)),
            3 => return each(&|n| format!("t{}", tile + (n ^ 2))),
            4 => return each(&|n| format!("r{}", n / 2)),
            5 => {
                emit!(self, "mad.lo.u32 x, g, 80, base;");
                emit!(self, "ld.shared.v2.u32 {{v0, v1}}, [x+{offset}];");
                let second = pick(&mut self.rng, &["{v2, v3}", "{v3, v2}"]);
                emit!(self, "ld.shared.v2.u32 {second}, [x+{}];", offset + 640);
            }
            6 => {
                emit!(self, "and.b32 x, walk, 31; mad.wide.u32 at, x, 8, in;");
                emit!(
                    self,
                    "ld.global.u32 v0, [at+{offset}]; ld.global.u8 v1, [at+{}];",
                    offset + 5
                );
                return each(&|n| format!("v{}", n % 2));
            }
            7 => {
                emit!(self, "mad.lo.u32 v0, g, stride, walk; add.u32 v1, v0, 1; add.u32 x, g, 8;");
                emit!(self, "mad.lo.u32 v2, x, stride, walk; rem.u32 v3, lane, 7;");
            }
            8 => emit!(self, "ld.global.v4.u32 {{v0, v1, v2, v3}}, [own+4192];"),
            _ => {
                emit!(self, "and.b32 x, t{tile}, 1020; add.u32 x, x, base; ld.shared.u32 v0, [x];");
                emit!(
                    self,
                    "ld.volatile.shared.u32 v1, [x+4]; mov.u32 v2, warp; mov.u32 v3, zero;"
                );
            }
        }
        each(&|n| format!("v{n}"))
    }

    /// Mostly the same for the whole tile, in any order.
    fn elementwise(&mut self) {
        const FORMS: &[&str] = &[
            "add.u32 T, T, V;",
            "sub.u32 T, V, T;",
            "mad.lo.u32 T, T, 5, V;",
            "mad.lo.u32 T, V, T, T;",
            "xor.b32 T, V, T;",
            "setp.lt.s32 pN, T, V; add.u32 cN, T, 7; selp.b32 T, cN, V, pN;",
            "mul.wide.u32 wN, T, V; shr.u64 wN, wN, 9; cvt.u32.u64 cN, wN; add.u32 T, T, cN;",
            "cvt.u16.u32 hN, T; mul.lo.u16 hN, hN, 77; mov.b32 cN, {hN, hN}; add.u32 T, cN, V;",
            "cvt.rn.f32.s32 cN, T; mul.rn.f32 cN, cN, 0.375; xor.b32 T, cN, V;",
        ];
        let (tile, operands, form) = (self.tile(), self.operands(), pick(&mut self.rng, FORMS));
        let mut order = [0, 1, 2, 3];
        self.rng.shuffle(&mut order);
        for n in order {
            let form = if self.rng.u32(..16) == 0 { pick(&mut self.rng, FORMS) } else { form };
            let own = form.replace('T', &format!("t{}", tile + n)).replace('N', &n.to_string());
            self.line(&own.replace('V', &operands[n as usize]));
            if self.rng.u32(..16) == 0 {
                self.use_early(form, n, tile);
            }
        }
    }

    /// Uses a value of this thread alone, maybe before the other row's has been computed.
    fn use_early(&mut self, form: &str, n: u32, tile: u32) {
        match form.split_once(' ').map(|it| it.0) {
            Some("setp.lt.s32") => emit!(self, "@p{n} st.global.u32 [own+4200], t{tile};"),
            Some("mul.wide.u32") => emit!(self, "st.global.u64 [own+4208], w{n};"),
            Some("cvt.u16.u32") => emit!(self, "st.global.u16 [own+4216], h{n};"),
            _ => emit!(self, "st.global.u32 [own+4196], t{};", tile + n),
        }
    }

    fn reduce_rows(&mut self) {
        let (tile, op) = (self.tile(), pick(&mut self.rng, &["add.u32", "max.s32"]));
        let shuffles =
            [("bfly", "1"), ("bfly", "2"), ("bfly", "12"), ("down", "5"), ("idx", "walk")];
        let shuffles = [(); 2].map(|()| pick(&mut self.rng, &shuffles));
        for (row, first) in [(0, tile), (1, tile + 2)] {
            emit!(self, "{op} x, t{first}, t{}; {op} r{row}, r{row}, x;", first + 1);
            for (mode, lane) in shuffles {
                emit!(
                    self,
                    "shfl.sync.{mode}.b32 x, r{row}, {lane}, 31, -1; {op} r{row}, r{row}, x;"
                );
            }
        }
    }

    /// To the thread's own words, some of them twice, so that the order shows.
    fn store_to_own(&mut self) {
        let (tile, mut order) = (self.tile(), [0, 1, 2, 3]);
        self.rng.shuffle(&mut order);
        let offsets =
            pick(&mut self.rng, &[[0, 4, 8, 12], [0, 4, 8, 12], [0, 4, 0, 4], [0, 4, 4, 0]]);
        emit!(self, "mad.wide.u32 at, zero, 4, own;");
        let bases = ["own", pick(&mut self.rng, &["own", "at"])];
        for n in order {
            let (base, offset) = (bases[n / 2], 4192 + offsets[n]);
            emit!(self, "st.global.u32 [{base}+{offset}], t{};", tile + n as u32);
        }
    }

    /// By rows or by columns, to global memory or over the integer factors.
    fn store_matrix(&mut self) {
        let (tile, by_rows, shared) = (self.tile(), self.rng.bool(), self.rng.bool());
        let stride = pick(&mut self.rng, &["stride", "20"]);
        emit!(self, "bar.warp.sync -1;");
        for n in 0..4 {
            emit!(self, "add.u32 x, g, {}; mad.lo.u32 y, q, 2, {};", n / 2 * 8, n % 2);
            let (line, within) = if by_rows { ("x", "y") } else { ("y", "x") };
            if shared {
                emit!(self, "mad.lo.u32 x, {line}, {stride}, {within}; mad.lo.u32 x, x, 4, base;");
                emit!(self, "st.shared.u32 [x], t{};", tile + n);
            } else {
                emit!(
                    self,
                    "cvt.u64.u32 w0, {line}; mov.u32 v0, {stride}; mul.wide.u32 w1, v0, 4;"
                );
                emit!(self, "mad.lo.u64 at, w0, w1, out; mad.wide.u32 at, {within}, 4, at;");
                emit!(self, "st.global.u32 [at], t{};", tile + n);
            }
        }
        emit!(self, "bar.warp.sync -1;");
    }
}

//! Random programs that have no race and no undefined step, so their results are fixed.
//!
//! A thread writes only its own slots, reads another's only between two barriers, and
//! synchronises only where the generator knows who else gets there.

use super::pick;
use super::pointers::Arrays;
use crate::case::{Case, Contents};
use crate::job::Buffer;
use crate::scalar::Type;
use fastrand::Rng;

/// The registers `v0`...: any value.
pub(super) const VARIABLES: u32 = 6;
/// The words that a thread owns in each of global, shared and local memory.
pub(super) const SLOTS: u32 = 4;
pub(super) const INPUT_WORDS: u32 = 1 << 14;
pub(super) const COUNTERS: u32 = 16;

/// The registers `k0`..., which a sliceable program holds from start to end.
const KEPT: u32 = 10;
const MAX_DEPTH: u32 = 4;
const BLOCKS: &[[u32; 3]] = &[
    [1, 1, 1],
    [7, 3, 1],
    [32, 1, 1],
    [33, 1, 1],
    [64, 1, 1],
    [100, 1, 1],
    [128, 1, 1],
    [16, 16, 1],
    [8, 4, 2],
    [48, 2, 1],
    [32, 3, 1],
    [4, 5, 3],
    [1, 40, 1],
];

macro_rules! emit {
    ($generator:expr, $($format:tt)*) => {{
        let line = format!($($format)*);
        $generator.line(&line);
    }};
}
pub(super) use emit;

/// Who is known to pass a point together, leaving aside threads that have exited.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Company {
    Block,
    Warp,
    /// The lanes in the register `m<n>`.
    Lanes(u32),
    Unknown,
}

pub(super) struct Generator {
    pub rng: Rng,
    pub threads: u32,
    pub depth: u32,
    /// Whether the program may have barriers, warp operations and atomics. Without them a compiler
    /// takes simpler paths, which need testing too.
    pub cooperates: bool,
    /// Whether it keeps many values, and no lane could see another's writes without a barrier.
    /// The CPU device runs such a program's warps in slices.
    pub sliceable: bool,
    /// Whether a thread's slots lie side by side.
    pub packed: bool,
    pub arrays: Option<Arrays>,
    text: String,
    budget: u32,
    labels: u32,
    /// The labels of the enclosing loops that a lone thread may jump to.
    escapes: Vec<u32>,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Kind {
    Plain,
    /// See [`Generator::sliceable`].
    Sliceable,
    /// Either, with the statements of [`super::pointers`] too.
    Pointers,
}

pub fn case(seed: u64, kind: Kind) -> Case {
    let sliceable = kind == Kind::Sliceable || kind == Kind::Pointers && seed % 4 == 1;
    let mut rng = Rng::with_seed(seed);
    let (block, blocks) = (pick(&mut rng, BLOCKS), rng.u32(1..4));
    let threads = block.iter().product();
    let (budget, cooperates) = (rng.u32(8..60), rng.u32(..4) != 0 && !sliceable);
    let input: Vec<_> = (0..INPUT_WORDS).map(|_| rng.u32(..).into()).collect();
    let (text, escapes) = Default::default();
    let arrays = (kind == Kind::Pointers).then(|| Arrays::new(&mut rng, sliceable));
    let generator = Generator {
        rng,
        threads,
        depth: 0,
        cooperates,
        sliceable,
        packed: false,
        arrays,
        text,
        budget,
        labels: 0,
        escapes,
    };

    let mut case = Case::new(&generator.kernel(block, blocks));
    let outputs = [
        ("results", (VARIABLES + 1) * threads * blocks),
        ("owned", SLOTS * threads * blocks),
        ("counters", COUNTERS),
    ];
    let mut buffers = vec![case.add_buffer(Buffer::Filled(Type::U32.encode(&input)))];
    buffers.extend(outputs.map(|(_, n)| case.add_buffer(Buffer::Filled(vec![0; 4 * n as usize]))));
    let alias = buffers.get(2).filter(|_| kind == Kind::Pointers);
    let arguments = Vec::from_iter(buffers.iter().chain(alias).copied());
    case.launch_on("random", [blocks, 1, 1], block, &arguments);
    for ((name, _), &buffer) in outputs.into_iter().zip(&buffers[1..]) {
        case.expect(buffer, Contents::new(name.into(), Type::U32, Vec::new()));
    }
    case
}

impl Generator {
    pub fn line(&mut self, line: &str) {
        self.text += &format!("{}{line}\n", "    ".repeat(self.depth as usize + 1));
    }

    fn kernel(mut self, block: [u32; 3], blocks: u32) -> String {
        let threads = self.threads;
        self.start();
        while self.budget > 0 {
            self.statement(Company::Block);
        }
        emit!(self, "END:");
        for n in 0..if self.sliceable { KEPT } else { 0 } {
            emit!(self, "mad.lo.u32 hash, hash, 31, k{n};");
        }
        for slot in 0..SLOTS {
            emit!(self, "ld.local.u32 t, [stack+{}]; mad.lo.u32 hash, hash, 31, t;", 4 * slot);
            if self.sliceable {
                continue;
            }
            emit!(
                self,
                "mad.lo.u32 t, apart, {slot}, mine; mov.u32 s, tile; mad.lo.u32 s, t, 4, s;"
            );
            emit!(self, "ld.shared.u32 t, [s]; mad.lo.u32 hash, hash, 31, t;");
        }
        emit!(self, "mad.wide.u32 at, id, 4, results; st.global.u32 [at], hash;");
        for n in 0..VARIABLES {
            emit!(self, "st.global.u32 [at+{}], v{n};", 4 * (n + 1) * threads * blocks);
        }
        let levels = MAX_DEPTH + 1;
        let [functions, alias, arrays] = self.arrays.as_ref().map(Arrays::text).unwrap_or_default();
        format!(
            "// {blocks} blocks of {block:?} threads
.version 8.0
.target sm_86
.address_size 64
{functions}
.visible .entry random(.param .u64 p_input, .param .u64 p_results, .param .u64 p_owned, .param .u64 p_counters{alias})
{{
    .reg .u32 x, y, z, block, thread, lane, warp, id, mine, apart, hash, s, t, e<4>, u<2>;
    .reg .u32 v<{VARIABLES}>, k<{KEPT}>, c<{levels}>, n<{levels}>, m<{levels}>;
    .reg .u64 input, results, owned, counters, at, wide;
    .reg .f32 f;
    .reg .pred p, q;
    .shared .align 16 .u32 tile[{}];
    .local .align 16 .u32 stack[{SLOTS}];
{arrays}{}    ret;
}}
",
            SLOTS * threads,
            self.text
        )
    }

    /// Gives every register and slot a value. Slot `k` of a thread is word `mine + k * apart`.
    fn start(&mut self) {
        let threads = self.threads;
        for name in ["input", "results", "owned", "counters"] {
            emit!(self, "ld.param.u64 {name}, [p_{name}]; cvta.to.global.u64 {name}, {name};");
        }
        emit!(self, "mov.u32 x, %tid.x; mov.u32 y, %tid.y; mov.u32 z, %tid.z;");
        emit!(self, "mov.u32 t, %ntid.y; mad.lo.u32 thread, z, t, y;");
        emit!(self, "mov.u32 t, %ntid.x; mad.lo.u32 thread, thread, t, x;");
        emit!(self, "mov.u32 lane, %laneid; shr.u32 warp, thread, 5; mov.u32 block, %ctaid.x;");
        emit!(self, "mad.lo.u32 id, block, {threads}, thread; mov.u32 hash, 0;");
        emit!(self, "mad.wide.u32 owned, block, {}, owned;", 4 * SLOTS * threads);
        let layout = self.rng.u32(..4);
        self.packed = layout == 0;
        match layout {
            0 => emit!(self, "mul.lo.u32 mine, thread, {SLOTS}; mov.u32 apart, 1;"),
            1 => emit!(self, "sub.u32 mine, {}, thread; mov.u32 apart, {threads};", threads - 1),
            _ => emit!(self, "mov.u32 mine, thread; mov.u32 apart, {threads};"),
        }
        emit!(self, "ld.global.u32 u0, [input]; add.u32 u1, block, 5;");
        for n in 0..VARIABLES {
            let source = pick(&mut self.rng, &["x", "y", "thread", "id", "u0", "block", "3"]);
            emit!(self, "mov.u32 v{n}, {source};");
        }
        emit!(self, "mad.wide.u32 at, id, 4, input; ld.global.u32 v0, [at];");
        for n in 0..if self.sliceable { KEPT } else { 0 } {
            emit!(self, "ld.global.u32 k{n}, [at+{}];", 4 * n);
        }
        for level in 0..=MAX_DEPTH {
            emit!(self, "mov.u32 c{level}, 0;");
        }
        if self.arrays.is_some() {
            self.fill_arrays();
        }
        for slot in 0..SLOTS {
            emit!(
                self,
                "mad.lo.u32 t, apart, {slot}, mine; mov.u32 s, tile; mad.lo.u32 s, t, 4, s;"
            );
            emit!(self, "st.shared.u32 [s], t; st.local.u32 [stack+{}], v{slot};", 4 * slot);
        }
    }

    pub fn label(&mut self) -> u32 {
        self.labels += 1;
        self.labels
    }

    fn nested(&mut self, company: Company) {
        self.depth += 1;
        for _ in 0..self.rng.u32(1..5) {
            self.statement(company);
        }
        self.depth -= 1;
    }

    fn statement(&mut self, company: Company) {
        self.budget = self.budget.saturating_sub(1);
        let may_nest = self.budget > 0 && self.depth < MAX_DEPTH;
        if self.arrays.is_some() && self.rng.u32(..3) == 0 {
            return self.use_pointers();
        }
        match self.rng.u32(..32) {
            0..4 if may_nest => self.branch(company),
            4..7 if may_nest => self.repeat(company),
            7 if may_nest => self.tangle(),
            8..11 if !self.escapes.is_empty() => {
                let target = pick(&mut self.rng, &self.escapes);
                self.condition(Company::Unknown);
                emit!(self, "@p bra L{target};");
            }
            11 if self.rng.u32(..3) == 0 => {
                let (value, exit) = (self.operand(), pick(&mut self.rng, &["bra END", "exit"]));
                emit!(self, "xor.b32 t, {value}, thread; and.b32 t, t, 7; setp.eq.u32 p, t, 5;");
                emit!(self, "@p {exit};");
            }
            12..14 if company == Company::Block && (self.cooperates || self.sliceable) => {
                self.barrier()
            }
            14..18 if company != Company::Unknown && self.cooperates => self.across_lanes(company),
            18 if company == Company::Block => emit!(self, "mad.lo.u32 u0, u0, 5, u1;"),
            19..25 => self.access(),
            _ => self.arithmetic(),
        }
    }

    /// Who stays together in the construct that starts here.
    fn subgroup(&mut self, company: Company) -> Company {
        match self.rng.u32(..5) {
            0 | 1 => company,
            2 if company == Company::Block => Company::Warp,
            _ => Company::Unknown,
        }
    }

    /// Sets `t` to a value on which all of `company` agree.
    fn common_value(&mut self, company: Company) {
        let shift = self.rng.u32(..3);
        let (a, b) = match company {
            Company::Block => ("u0".into(), pick(&mut self.rng, &["block", "0"]).into()),
            Company::Warp | Company::Lanes(_) => ("u0".into(), "warp".into()),
            Company::Unknown => (self.operand(), self.operand()),
        };
        emit!(self, "shr.u32 t, {a}, {shift}; add.u32 t, t, {b};");
    }

    /// Sets `p` to a value on which all of `company` agree.
    pub fn condition(&mut self, company: Company) {
        if company == Company::Unknown && self.rng.bool() {
            let relation = pick(&mut self.rng, &["lt.u32", "ge.s32", "ne.u32", "le.s32"]);
            emit!(self, "setp.{relation} p, {}, {};", self.operand(), self.operand());
        } else {
            self.common_value(company);
            emit!(self, "and.b32 t, t, {}; setp.eq.u32 p, t, 0;", self.rng.u32(1..4));
        }
    }

    fn branch(&mut self, outer: Company) {
        let (mut inner, level) = (self.subgroup(outer), self.depth);
        let (otherwise, end) = (self.label(), self.label());
        self.condition(inner);
        if inner == Company::Unknown && outer != inner && self.cooperates && self.rng.bool() {
            let members = Self::members(outer);
            emit!(
                self,
                "vote.sync.ballot.b32 s, p, {members}; vote.sync.ballot.b32 t, !p, {members};"
            );
            emit!(self, "selp.b32 m{level}, s, t, p;");
            inner = Company::Lanes(level);
        }
        emit!(self, "@{}p bra L{otherwise};", pick(&mut self.rng, &["", "!"]));
        self.nested(inner);
        emit!(self, "bra L{end};");
        emit!(self, "L{otherwise}:");
        if self.rng.bool() {
            self.nested(inner);
        }
        emit!(self, "L{end}:");
    }

    /// A counted loop. Its counter stays readable afterwards.
    fn repeat(&mut self, outer: Company) {
        let (inner, level) = (self.subgroup(outer), self.depth);
        let (head, next, end) = (self.label(), self.label(), self.label());
        self.common_value(inner);
        emit!(self, "and.b32 n{level}, t, 3; mov.u32 c{level}, 0;");
        emit!(self, "L{head}:");
        let tests_first = self.rng.bool();
        if tests_first {
            emit!(self, "setp.ge.u32 p, c{level}, n{level}; @p bra L{end};");
        }
        let outer_escapes = self.escapes.len();
        if inner == Company::Unknown {
            self.escapes.extend([next, end]);
        }
        self.nested(inner);
        if self.rng.u32(..3) == 0 {
            self.condition(inner);
            emit!(self, "@p bra L{};", pick(&mut self.rng, &[next, end]));
            self.nested(inner);
        }
        self.escapes.truncate(outer_escapes);
        emit!(self, "L{next}: add.u32 c{level}, c{level}, 1;");
        if tests_first {
            emit!(self, "bra L{head};");
        } else {
            emit!(self, "setp.le.u32 p, c{level}, n{level}; @p bra L{head};");
        }
        emit!(self, "L{end}:");
    }

    /// Blocks that jump among each other until their fuel runs out, mostly irreducibly.
    fn tangle(&mut self) {
        let (level, end) = (self.depth, self.label());
        let labels: Vec<_> = (0..self.rng.u32(2..5)).map(|_| self.label()).collect();
        emit!(self, "mov.u32 c{level}, 0;");
        for &label in &labels {
            self.condition(Company::Unknown);
            emit!(self, "@p bra L{};", pick(&mut self.rng, &labels));
            emit!(self, "L{label}: add.u32 c{level}, c{level}, 1;");
            emit!(self, "setp.gt.u32 p, c{level}, 5; @p bra L{end};");
            self.nested(Company::Unknown);
        }
        self.condition(Company::Unknown);
        emit!(self, "@p bra L{};", pick(&mut self.rng, &labels));
        emit!(self, "L{end}:");
    }
}

//! The straight-line statements of a random program.

use super::pick;
use super::program::{COUNTERS, Company, Generator, INPUT_WORDS, SLOTS, VARIABLES, emit};

impl Generator {
    pub fn variable(&mut self) -> String {
        format!("v{}", self.rng.u32(..VARIABLES))
    }

    pub fn register(&mut self) -> String {
        match self.rng.u32(..8) {
            0 | 1 => pick(&mut self.rng, &["x", "x", "y", "thread", "lane", "warp", "id"]).into(),
            2 => pick(&mut self.rng, &["u0", "u1", "block"]).into(),
            3 => format!("c{}", self.rng.u32(..=self.depth)),
            _ => self.variable(),
        }
    }

    pub fn operand(&mut self) -> String {
        match self.rng.u32(..8) {
            0 => self.rng.u32(..40).to_string(),
            1 => pick(&mut self.rng, &[1, 2, 4, 8, 16, 31, 32, -1, -8, i32::MAX - 9]).to_string(),
            _ => self.register(),
        }
    }

    pub fn members(company: Company) -> String {
        match company {
            Company::Lanes(level) => format!("m{level}"),
            _ => "0xffffffff".into(),
        }
    }

    /// Sometimes sets `p`, and returns a guard on it.
    fn guard(&mut self) -> &'static str {
        if self.rng.u32(..5) != 0 {
            return "";
        }
        self.condition(Company::Unknown);
        "@p "
    }

    /// Sometimes makes a value count towards the results even if it is overwritten later.
    pub fn observe(&mut self, value: &str) {
        if self.rng.bool() {
            emit!(self, "mad.lo.u32 hash, hash, 31, {value};");
        }
    }

    pub fn arithmetic(&mut self) {
        const OPERATIONS: &[&str] = &[
            "add.u32",
            "add.s32",
            "add.s32",
            "sub.s32",
            "mul.lo.s32",
            "mul.hi.u32",
            "and.b32",
            "or.b32",
            "xor.b32",
            "shl.b32",
            "shr.u32",
            "shr.s32",
            "min.s32",
            "max.u32",
        ];
        let (d, a, b) = (self.variable(), self.register(), self.operand());
        match self.rng.u32(..14) {
            0 => emit!(self, "mov.u32 {d}, {b};"),
            1 => emit!(self, "mad.lo.s32 {d}, {a}, {b}, {};", self.operand()),
            2 => {
                self.condition(Company::Unknown);
                emit!(self, "selp.u32 {d}, {a}, {b}, p;");
            }
            3 => {
                let operation = pick(&mut self.rng, &["div", "rem"]);
                emit!(self, "max.u32 t, {b}, 1; {operation}.u32 {d}, {a}, t;");
            }
            4 => {
                let sign = pick(&mut self.rng, &["u", "s"]);
                emit!(self, "add.u32 t, {a}, {b}; mul.wide.{sign}32 wide, t, 12;");
                emit!(self, "shr.u64 wide, wide, {}; cvt.u32.u64 {d}, wide;", self.rng.u32(..34));
            }
            5 => {
                emit!(self, "cvt.rn.f32.s32 f, {a}; mul.rn.f32 f, f, 0.75; cvt.rzi.s32.f32 {d}, f;")
            }
            _ => {
                let (guard, operation) = (self.guard(), pick(&mut self.rng, OPERATIONS));
                emit!(self, "{guard}{operation} {d}, {a}, {b};");
            }
        }
        self.observe(&d);
    }

    pub fn access(&mut self) {
        let guard = self.guard();
        match self.rng.u32(..8) {
            0..3 => self.read_input(guard),
            3 if self.cooperates => {
                emit!(self, "and.b32 t, {}, {};", self.operand(), COUNTERS - 1);
                emit!(self, "mad.wide.u32 at, t, 4, counters;");
                emit!(self, "{guard}red.global.add.u32 [at], {};", self.register());
            }
            4 if self.packed => self.write_all_slots(guard),
            _ => self.use_own_slot(guard),
        }
    }

    fn read_input(&mut self, guard: &str) {
        const SHAPES: &[(&str, u32, &str, &str)] = &[
            ("u32", 4, "e0", "e0"),
            ("u32", 4, "e0", "e0"),
            ("s8", 1, "e0", "e0"),
            ("u16", 2, "e0", "e0"),
            ("v2.u32", 8, "{e0, e1}", "e1"),
            ("v4.u32", 16, "{e0, e1, e2, e3}", "e3"),
        ];
        let (ty, size, targets, last) = pick(&mut self.rng, SHAPES);
        let stride = pick(&mut self.rng, &[1, 1, 1, 2, 3, -1, 0]);
        if self.rng.bool() {
            // Stays inside the input without a mask, so that the address remains affine.
            let index = pick(&mut self.rng, &["x", "y", "thread", "lane", "id"]);
            let offset = pick(&mut self.rng, &["c0", "c1", "y", "warp", "7"]);
            emit!(self, "mad.lo.s32 t, {index}, {stride}, {offset}; add.s32 t, t, 800;");
        } else {
            emit!(self, "mad.lo.s32 t, {}, {stride}, {};", self.register(), self.operand());
            emit!(self, "and.b32 t, t, {};", pick(&mut self.rng, &[7, 31, INPUT_WORDS / 4 - 1]));
        }
        emit!(self, "mad.wide.{}32 at, t, {size}, input;", pick(&mut self.rng, &["u", "s"]));
        let spaces = &[".global", ".global.nc", ""][..if self.sliceable { 2 } else { 3 }];
        let (d, space) = (self.variable(), pick(&mut self.rng, spaces));
        if space.is_empty() {
            emit!(self, "cvta.global.u64 at, at;");
        }
        emit!(self, "{guard}ld{space}.{ty} {targets}, [at];");
        emit!(self, "{guard}add.u32 {d}, e0, {last};");
        self.observe(&d);
    }

    fn write_all_slots(&mut self, guard: &str) {
        let (space, start) = pick(&mut self.rng, &[("global", "owned"), ("shared", "tile")]);
        let values = [(); SLOTS as usize].map(|()| self.register()).join(", ");
        emit!(self, "mov.u64 at, {start}; mad.wide.u32 at, mine, 4, at;");
        emit!(self, "{guard}st.{space}.v4.u32 [at], {{{values}}};");
    }

    fn use_own_slot(&mut self, guard: &str) {
        emit!(self, "and.b32 t, {}, {};", self.operand(), SLOTS - 1);
        let space = pick(&mut self.rng, &["global", "shared", "local"]);
        match space {
            "global" => emit!(self, "mad.lo.u32 t, t, apart, mine; mov.u64 at, owned;"),
            "shared" => emit!(self, "mad.lo.u32 t, t, apart, mine; mov.u64 at, tile;"),
            _ => emit!(self, "mov.u64 at, stack;"),
        }
        emit!(self, "mad.wide.u32 at, t, 4, at;");
        let qualifiers = match self.rng.u32(..12) {
            0 | 1 if !self.sliceable => {
                emit!(self, "cvta.{space}.u64 at, at;");
                String::new()
            }
            2 if self.cooperates && space != "local" => format!(".volatile.{space}"),
            _ => format!(".{space}"),
        };
        let (ty, offset) = pick(&mut self.rng, &[("u32", 0), ("u32", 0), ("s16", 2), ("u8", 1)]);
        if self.rng.bool() || (self.sliceable && space != "local") {
            emit!(self, "{guard}st{qualifiers}.{ty} [at+{offset}], {};", self.register());
        } else {
            let d = self.variable();
            emit!(self, "{guard}ld{qualifiers}.{ty} {d}, [at+{offset}];");
            self.observe(&d);
        }
    }

    pub fn barrier(&mut self) {
        let d = self.variable();
        if self.rng.u32(..4) == 0 && self.cooperates {
            self.condition(Company::Unknown);
            emit!(self, "barrier.red.popc.u32 {d}, 0, p;");
        } else {
            let barrier = pick(&mut self.rng, &["bar.sync 0;", "barrier.sync 0;"]);
            emit!(self, "add.u32 t, {}, {};", self.register(), self.operand());
            emit!(
                self,
                "rem.u32 t, t, {}; mov.u32 s, tile; mad.lo.u32 s, t, 4, s;",
                SLOTS * self.threads
            );
            emit!(self, "{barrier} ld.shared.u32 {d}, [s]; {barrier}");
        }
        self.observe(&d);
    }

    pub fn across_lanes(&mut self, company: Company) {
        let (d, a, members) = (self.variable(), self.register(), Self::members(company));
        match self.rng.u32(..8) {
            0 => {
                self.condition(Company::Unknown);
                emit!(self, "vote.sync.ballot.b32 {d}, p, {members};");
            }
            1 => {
                self.condition(Company::Unknown);
                let mode = pick(&mut self.rng, &["all", "any", "uni"]);
                emit!(self, "vote.sync.{mode}.pred q, p, {members}; selp.u32 {d}, {a}, 9, q;");
            }
            2 => emit!(self, "and.b32 t, {a}, 5; match.any.sync.b32 {d}, t, {members};"),
            3 => {
                let operation = pick(&mut self.rng, &["add.u32", "min.s32", "max.u32", "xor.b32"]);
                emit!(self, "redux.sync.{operation} {d}, {a}, {members};");
            }
            _ => self.shuffle(&d, &a, &members),
        }
        self.observe(&d);
    }

    /// Keeps the result only if it came from a lane that took part.
    fn shuffle(&mut self, d: &str, a: &str, members: &str) {
        let (mode, clamp, source) = pick(
            &mut self.rng,
            &[
                ("up", 0, "sub.u32 s, lane, t"),
                ("down", 31, "add.u32 s, lane, t"),
                ("bfly", 31, "xor.b32 s, lane, t"),
                ("idx", 31, "mov.u32 s, t"),
            ],
        );
        emit!(self, "and.b32 t, {}, 31; {source};", self.operand());
        emit!(
            self,
            "shfl.sync.{mode}.b32 e0|q, {a}, t, {clamp}, {members}; selp.u32 s, s, lane, q;"
        );
        emit!(self, "mov.pred p, 1; vote.sync.ballot.b32 t, p, {members};");
        emit!(self, "bfe.u32 t, t, s, 1; setp.ne.u32 p, t, 0; selp.u32 {d}, e0, 1, p;");
    }
}

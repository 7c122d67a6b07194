//! The statements of a random program that work on addresses: walks through arrays, arithmetic that
//! relies on alignment, two parameters for one buffer, and recursion.

use super::pick;
use super::program::{Generator, SLOTS, emit};
use fastrand::Rng;

/// In each array.
const WORDS: u32 = 8;

/// A thread's `own` array, and `row` and `table`, which threads only read. Each is the first
/// variable of its space.
pub struct Arrays {
    /// Of `own`, `row` and `table`, and of the recursive function's array.
    aligns: [u32; 4],
    /// Each call is compiled anew, so there are few.
    calls_left: u32,
}

impl Arrays {
    pub fn new(rng: &mut Rng, sliceable: bool) -> Self {
        let most = if sliceable { 8 } else { 11 };
        let aligns = [(); 4].map(|()| 1 << rng.u32(5..most));
        Self { aligns, calls_left: if sliceable { 0 } else { rng.u32(..3) } }
    }

    /// What stands before the kernel, at the end of its parameters, and among its declarations.
    pub fn text(&self) -> [String; 3] {
        let [own, row, table, frame] = self.aligns;
        let functions = format!(
            "
.const .align {table} .u32 table[{WORDS}] = {{3, 0, 4, 1, 5, 0, 0, 6}};

// Gives its callee a word of its own array, and changes the word that its caller gave.
.func (.param .u32 result) descend(.param .u32 p_depth, .param .u32 p_x, .param .u64 p_word)
{{
    .local .align {frame} .u32 frame[{WORDS}];
    .reg .u32 depth, x, r, t;
    .reg .u64 word, start, at;
    .reg .pred p;
    ld.param.u32 depth, [p_depth]; ld.param.u32 x, [p_x]; ld.param.u64 word, [p_word];
    ld.u32 r, [word]; add.u32 r, r, x;
    setp.eq.u32 p, depth, 0; @p bra END;
    st.local.v4.u32 [frame], {{x, r, depth, 1}}; cvta.local.u64 start, frame;
    sub.u32 depth, depth, 1;
AGAIN:
    and.b32 t, r, 12; cvt.u64.u32 at, t; or.b64 at, start, at; mad.lo.u32 t, x, 5, 1;
    {{ .param .u32 got; call (got), descend, (depth, t, at); ld.param.u32 t, [got]; }}
    mad.lo.u32 r, r, 3, t;
    ld.local.u32 t, [frame+4]; add.u32 r, r, t;
    and.b32 t, x, 1; setp.ne.u32 p, t, 0; and.b32 x, x, -2; @p bra AGAIN;
    st.u32 [word], r;
END:
    st.param.u32 [result], r;
    ret;
}}
"
        );
        let declarations = format!(
            "    .local .align {own} .u32 own[{WORDS}];
    .shared .align {row} .u32 row[{WORDS}];
    .reg .u64 alias, start;
"
        );
        [functions, ", .param .u64 p_alias".into(), declarations]
    }
}

impl Generator {
    pub fn fill_arrays(&mut self) {
        emit!(self, "ld.param.u64 alias, [p_alias]; cvta.to.global.u64 alias, alias;");
        emit!(self, "mad.wide.u32 alias, block, {}, alias;", 4 * SLOTS * self.threads);
        emit!(self, "st.local.v4.u32 [own], {{v0, v1, v2, v3}};");
        emit!(self, "st.local.v4.u32 [own+16], {{v4, 0, v5, id}};");
        emit!(self, "setp.eq.u32 p, thread, 0; @p st.shared.v4.u32 [row], {{u0, 2, u1, 0}};");
        emit!(self, "@p st.shared.v4.u32 [row+16], {{7, block, 0, 9}}; bar.sync 0;");
    }

    pub fn use_pointers(&mut self) {
        let arrays = self.arrays.as_mut().expect("the program has arrays");
        let index = pick(&mut self.rng, &[0, 0, 1, 2]);
        let (space, name) = [("local", "own"), ("shared", "row"), ("const", "table")][index];
        let (align, choice) = (arrays.aligns[index], self.rng.u32(..8));
        if choice == 0 && arrays.calls_left > 0 {
            arrays.calls_left -= 1;
            return self.recurse();
        }
        if choice < 3 {
            return self.through_alias();
        }
        let is_generic = !self.sliceable && self.rng.bool();
        emit!(
            self,
            "{}.u64 start, {name};",
            if is_generic { format!("cvta.{space}") } else { "mov".into() }
        );
        let qualifier = if is_generic { String::new() } else { format!(".{space}") };
        emit!(self, "and.b32 t, {}, {}; mul.wide.u32 wide, t, 4;", self.operand(), WORDS - 1);
        match choice {
            3..6 => self.walk(&qualifier, space == "local"),
            _ => self.by_alignment(&qualifier, align, space == "local"),
        }
    }

    /// From the word at `wide` down, until the pointer is below the start.
    fn walk(&mut self, qualifier: &str, may_store: bool) {
        let (again, step, d) =
            (self.label(), pick(&mut self.rng, &[4, 4, 12, 256]), self.variable());
        emit!(self, "add.u64 at, start, wide;");
        emit!(self, "L{again}: ld{qualifier}.u32 s, [at]; mad.lo.u32 {d}, {d}, 3, s;");
        if may_store && self.rng.bool() {
            emit!(self, "st{qualifier}.u32 [at], {};", self.register());
        }
        emit!(self, "add.u64 at, at, -{step}; setp.ge.u64 p, at, start;");
        if self.rng.bool() {
            emit!(self, "setp.ne.and.u32 p, s, 0, p;");
        }
        emit!(self, "@p bra L{again};");
        emit!(self, "sub.u64 wide, at, start; cvt.u32.u64 t, wide; add.u32 {d}, {d}, t;");
        self.observe(&d);
    }

    /// Reaches the word at `wide` by way of bits that the array's alignment leaves clear.
    fn by_alignment(&mut self, qualifier: &str, align: u32, may_store: bool) {
        match self.rng.u32(..3) {
            0 => emit!(self, "or.b64 at, start, wide;"),
            1 => emit!(
                self,
                "xor.b64 at, start, {}; and.b64 at, at, -{align}; or.b64 at, at, wide;",
                align / 2
            ),
            _ => emit!(
                self,
                "and.b64 at, start, {}; add.u64 at, at, start; add.u64 at, at, wide;",
                align - 1
            ),
        }
        if may_store && self.rng.bool() {
            return emit!(self, "st{qualifier}.u32 [at], {};", self.register());
        }
        let d = self.variable();
        emit!(self, "ld{qualifier}.u32 {d}, [at];");
        self.observe(&d);
    }

    /// Stores to one of the thread's slots, and reads one through the buffer's other name.
    fn through_alias(&mut self) {
        let names = pick(&mut self.rng, &[["owned", "alias"], ["alias", "owned"]]);
        let (value, d) = (self.register(), self.variable());
        for (name, access) in names
            .into_iter()
            .zip([format!("st.global.u32 [at], {value}"), format!("ld.global.u32 {d}, [at]")])
        {
            emit!(self, "and.b32 t, {}, 1; mad.lo.u32 t, t, apart, mine;", self.operand());
            emit!(self, "mad.wide.u32 at, t, 4, {name}; {access};");
        }
        self.observe(&d);
    }

    fn recurse(&mut self) {
        let (x, d) = (self.register(), self.variable());
        emit!(self, "and.b32 t, {}, 3; cvta.local.u64 at, own;", self.operand());
        emit!(
            self,
            "{{ .param .u32 got; call (got), descend, (t, {x}, at); ld.param.u32 {d}, [got]; }}"
        );
        self.observe(&d);
    }
}

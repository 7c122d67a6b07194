//! Every opcode of PTX: where it is parsed, or that it is refused.

use super::{Parser, catalogue};
use crate::error::{Result, invalid, unsupported};
use crate::ir::{Approximation, FloatOp, IntegerOp, Scope, Terminator};

impl Parser<'_, '_> {
    pub(super) fn dispatch(&mut self, opcode: &str) -> Result<()> {
        match opcode {
            "mov" => self.mov(),
            "ld" => self.ld(),
            "st" if self.modifiers.flag("async") => self.counted_access(Self::st),
            "st" if self.modifiers.flag("bulk") => self.bulk_store(),
            "st" => self.st(),
            "add" | "sub" | "mul" | "mad" | "div" | "abs" | "neg" | "min" | "max" | "fma" => {
                let ty = self.modifiers.ty()?;
                match ty.format() {
                    Some(_) => self.float_arithmetic(opcode, ty),
                    None => self.integer_arithmetic(opcode, ty),
                }
            }
            "addc" | "subc" | "madc" | "mul24" | "mad24" | "rem" | "sad" => {
                let ty = self.modifiers.ty()?;
                self.integer_arithmetic(opcode, ty)
            }
            "and" => self.logic(IntegerOp::And),
            "or" => self.logic(IntegerOp::Or),
            "xor" => self.logic(IntegerOp::Xor),
            "not" => self.logic(IntegerOp::Not),
            "cnot" => self.cnot(),
            "lop3" => self.lop3(),
            "dp4a" | "dp2a" => self.dot_product(opcode == "dp4a"),
            "shl" | "shr" | "shf" | "popc" | "clz" | "brev" | "bfind" | "bfe" | "bfi" | "bmsk"
            | "szext" | "fns" | "prmt" => self.bit_operation(opcode),

            "rcp" => self.float_function(Some(FloatOp::Rcp), Approximation::Rcp),
            "sqrt" => self.float_function(Some(FloatOp::Sqrt), Approximation::Sqrt),
            "rsqrt" => self.float_function(None, Approximation::Rsqrt),
            "sin" => self.float_function(None, Approximation::Sin),
            "cos" => self.float_function(None, Approximation::Cos),
            "lg2" => self.float_function(None, Approximation::Lg2),
            "ex2" => self.float_function(None, Approximation::Ex2),
            "tanh" => self.float_function(None, Approximation::Tanh),
            "copysign" => self.copysign(),
            "testp" => self.testp(),

            "vabsdiff2" | "vabsdiff4" | "vadd2" | "vadd4" | "vavrg2" | "vavrg4" | "vmax2"
            | "vmax4" | "vmin2" | "vmin4" | "vset2" | "vset4" | "vsub2" | "vsub4" => {
                self.video(opcode)
            }
            "vabsdiff" | "vadd" | "vmad" | "vmax" | "vmin" | "vset" | "vshl" | "vshr" | "vsub" => {
                self.scalar_video(opcode)
            }

            "setp" => self.setp(),
            "set" => self.set(),
            "selp" => self.selp(),
            "slct" => self.slct(),
            "cvt" => self.cvt(),

            "ldu" => self.ldu(),
            "atom" => self.atomic(true, Scope::Device),
            "red" if self.modifiers.flag("async") => {
                self.counted_access(|it| it.atomic(false, Scope::Device))
            }
            "red" => self.atomic(false, Scope::Device),
            "multimem" => self.multimem(),
            "cvta" => self.cvta(),
            "isspacep" => self.isspacep(),
            "membar" => self.membar(),
            "fence" => self.fence(),
            "prefetch" | "prefetchu" | "applypriority" | "discard" => self.cache_hint(opcode),
            "createpolicy" => self.createpolicy(),
            "alloca" => self.alloca(),
            "stacksave" => self.stacksave(),
            "stackrestore" => self.stackrestore(),

            "tex" => self.tex(),
            "tld4" => self.tld4(),
            "txq" | "suq" => self.image_query(opcode == "suq"),
            "istypep" => self.istypep(),
            "suld" => self.suld(),
            "sust" => self.sust(),
            "sured" => self.sured(),

            "shfl" => self.shfl(),
            "vote" => self.vote(),
            "match" => self.match_lanes(),
            "redux" => self.redux(),
            "activemask" => self.activemask(),
            "elect" => self.elect(),

            "mma" => self.mma(),
            "wmma" => self.wmma(),
            "ldmatrix" => self.ldmatrix(),
            "stmatrix" => self.stmatrix(),
            "movmatrix" => self.movmatrix(),
            "cp" if self.modifiers.has("tensor") => self.tensor_copy(crate::ir::Operand::Imm(1)),
            "cp" => self.cp(),
            "tensormap" => self.tensor_map(),

            "bra" => self.bra(None),
            "brx" => self.brx(),
            "call" => self.call(),
            "ret" => {
                self.modifiers.flag("uni");
                self.ret()
            }
            "exit" => self.stop(Terminator::Exit),
            "trap" | "brkpt" => self.stop(Terminator::Trap),
            "barrier" if self.modifiers.flag("cluster") => self.cluster_barrier(),
            "mapa" | "getctarank" => self.remote_address(opcode == "mapa"),
            "clusterlaunchcontrol" => self.cluster_launch_control(),
            "bar" | "barrier" => self.barrier(opcode == "barrier"),
            "mbarrier" => self.mbarrier(),
            "pmevent" => self.pmevent(),
            "setmaxnreg" => self.setmaxnreg(),
            "nanosleep" => self.nanosleep(),
            "griddepcontrol" => self.griddepcontrol(),

            _ if catalogue::has_opcode(opcode) => {
                Err(unsupported!("the instruction `{opcode}` is not supported"))
            }
            _ => Err(invalid!("unknown instruction `{opcode}`")),
        }
    }
}

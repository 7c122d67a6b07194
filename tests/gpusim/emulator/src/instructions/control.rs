//! Branches, calls, barriers, waits, traps and the hardware's own registers.

use std::sync::LazyLock;
use std::time::Instant;

use super::{Decoded, Flow, runs, updates};
use crate::FaultKind;
use crate::code::operand::Type;
use crate::code::syntax::Syntax;
use crate::fault::{fault, unknown};
use crate::wave::{M0, VCC, Wave};

/// Every instruction here is complete before the next begins, so waits and hints do nothing.
const HINTS: &[&str] = &[
    "s_nop",
    "s_wait",
    "s_delay_alu",
    "s_clause",
    "s_setprio",
    "s_version",
    "s_wakeup",
    "s_prefetch_",
    "s_inst_prefetch",
    "s_set_inst_prefetch_distance",
    "s_icache_inv",
];

/// The real-time counter, which also serves as the shader clock.
fn clock(megahertz: u32) -> u64 {
    static START: LazyLock<Instant> = LazyLock::new(Instant::now);
    (START.elapsed().as_nanos() * u128::from(megahertz) / 1000) as u64
}

fn branch(syntax: &mut Syntax, taken: impl Fn(&Wave) -> bool + Send + Sync + 'static) -> Decoded {
    syntax.discard();
    let distance = 4 * i64::from(syntax.immediate as i16);
    updates(move |wave| {
        if taken(wave) {
            wave.pc = wave.pc.wrapping_add_signed(distance);
        }
    })
}

fn wait_at_barrier(wave: &mut Wave) -> Flow {
    wave.waiting = wave.arrived;
    if wave.waiting { Flow::Stop } else { Flow::Next }
}

fn set_mode(wave: &mut Wave, first: u32, bits: u32, value: u32) {
    let mask = (u32::MAX >> (32 - bits)) << first;
    wave.mode.0 = (wave.mode.0 & !mask) | ((value << first) & mask);
}

pub fn decode(name: &str, syntax: &mut Syntax) -> Decoded {
    let immediate = u32::from(syntax.immediate);
    match name {
        "s_branch" => branch(syntax, |_| true),
        "s_cbranch_scc0" => branch(syntax, |wave| !wave.scc()),
        "s_cbranch_scc1" => branch(syntax, Wave::scc),
        "s_cbranch_vccz" => branch(syntax, |wave| wave.mask(VCC) == 0),
        "s_cbranch_vccnz" => branch(syntax, |wave| wave.mask(VCC) != 0),
        "s_cbranch_execz" => branch(syntax, |wave| wave.exec() == 0),
        "s_cbranch_execnz" => branch(syntax, |wave| wave.exec() != 0),
        "s_getpc_b64" => {
            let result = syntax.operand()?.sgpr()?;
            updates(move |wave| wave.set_pair(result, wave.pc))
        }
        "s_setpc_b64" => {
            let address = syntax.operand()?.scalar(Type::B64)?;
            updates(move |wave| wave.pc = address.get(wave))
        }
        "s_swappc_b64" => {
            let link = syntax.operand()?.sgpr()?;
            let address = syntax.operand()?.scalar(Type::B64)?;
            updates(move |wave| {
                let address = address.get(wave);
                wave.set_pair(link, wave.pc);
                wave.pc = address;
            })
        }
        "s_call_b64" => {
            let link = syntax.operand()?.sgpr()?;
            syntax.discard();
            updates(move |wave| {
                wave.set_pair(link, wave.pc);
                wave.pc = wave.pc.wrapping_add_signed(4 * i64::from(immediate as i16));
            })
        }
        "s_endpgm" => runs(|wave, _| {
            wave.ended = true;
            Ok(Flow::Stop)
        }),
        "s_trap" | "s_sethalt" => {
            syntax.discard();
            runs(|_, _| fault(FaultKind::Trap, "the kernel trapped"))
        }
        "s_sleep" | "s_sleep_var" => {
            syntax.discard();
            runs(|_, _| Ok(Flow::Polled))
        }
        "s_barrier" => runs(|wave, _| {
            wave.arrived = true;
            Ok(wait_at_barrier(wave))
        }),
        "s_barrier_signal" | "s_barrier_wait" => match syntax.operand_text()? {
            "-1" | "0xffff" if name == "s_barrier_signal" => updates(|wave| wave.arrived = true),
            "-1" | "0xffff" => runs(|wave, _| Ok(wait_at_barrier(wave))),
            other => unknown("barrier", other),
        },
        "s_round_mode" | "s_denorm_mode" => {
            syntax.discard();
            let first = if name == "s_round_mode" { 0 } else { 4 };
            updates(move |wave| set_mode(wave, first, 4, immediate))
        }
        "s_getreg_b32" | "s_setreg_b32" | "s_setreg_imm32_b32" => hardware_register(name, syntax),
        "s_sendmsg" => match syntax.operand_text()? {
            "sendmsg(MSG_DEALLOC_VGPRS)" => updates(|_| ()),
            other => unknown("message", other),
        },
        "s_sendmsg_rtn_b32" | "s_sendmsg_rtn_b64" | "s_memtime" | "s_memrealtime" => {
            let result = syntax.operand()?.scalar(Type::B64)?;
            if name.starts_with("s_sendmsg") {
                match syntax.operand_text()? {
                    "sendmsg(MSG_RTN_GET_REALTIME)" => {}
                    other => return unknown("message", other),
                }
            }
            let megahertz = syntax.target.arch.megahertz();
            runs(move |wave, _| {
                result.set(wave, clock(megahertz));
                Ok(Flow::Polled)
            })
        }
        "s_set_gpr_idx_on" => {
            let index = syntax.operand()?.scalar(Type::B32)?;
            syntax.discard();
            updates(move |wave| {
                let fields = (immediate & 0xf00) << 4 | (index.get(wave) as u32 & 0xff);
                wave.set_sgpr(M0, (wave.sgpr(M0) & !0xf0ff) | fields);
                wave.indexing = true;
            })
        }
        "s_set_gpr_idx_off" => updates(|wave| wave.indexing = false),
        _ if name == "v_nop" || HINTS.iter().any(|prefix| name.starts_with(prefix)) => {
            syntax.discard();
            updates(|_| ())
        }
        _ => Ok(None),
    }
}

fn hardware_register(name: &str, syntax: &mut Syntax) -> Decoded {
    let immediate = u32::from(syntax.immediate);
    let (first, bits) = ((immediate >> 6) & 31, (immediate >> 11) + 1);
    let result = (name == "s_getreg_b32").then(|| syntax.operand()?.sgpr()).transpose()?;
    let text = syntax.operand_text()?;
    let register = text.split(['(', ',', ')']).nth(1).unwrap_or(text);
    let register = register.trim_start_matches("HW_REG_").trim_start_matches("WAVE_");
    let Some(result) = result else {
        let value = syntax.operand()?.scalar(Type::B32)?;
        return match register {
            "MODE" => updates(move |wave| set_mode(wave, first, bits, value.get(wave) as u32)),
            // Each wave's scratch is known without it.
            "FLAT_SCR_LO" | "FLAT_SCR_HI" => updates(|_| ()),
            _ => unknown("hardware register", text),
        };
    };
    let read: fn(&Wave) -> u32 = match register {
        "MODE" => |wave| wave.mode.0,
        "SHADER_CYCLES" => |_| clock(100) as u32 & 0xf_ffff,
        "SHADER_CYCLES_LO" => |_| clock(100) as u32,
        "SHADER_CYCLES_HI" => |_| (clock(100) >> 32) as u32,
        // Every wave is in the first slot of the first compute unit.
        "HW_ID" | "HW_ID1" | "HW_ID2" | "XCC_ID" => |_| 0,
        _ => return unknown("hardware register", text),
    };
    updates(move |wave| wave.set_sgpr(result, (read(wave) >> first) & (u32::MAX >> (32 - bits))))
}

//! Maps gfx9's, gfx10's and gfx12's mnemonics onto gfx11's.

use crate::Generation;
use crate::descriptor::Target;

const BEFORE_GFX11: &[(&str, &str)] = &[
    ("s_ff1_i32_b32", "s_ctz_i32_b32"),
    ("s_ff1_i32_b64", "s_ctz_i32_b64"),
    ("s_flbit_i32_b32", "s_clz_i32_u32"),
    ("s_flbit_i32_b64", "s_clz_i32_u64"),
    ("s_flbit_i32", "s_cls_i32"),
    ("s_flbit_i32_i64", "s_cls_i32_i64"),
    ("v_ffbh_u32", "v_clz_i32_u32"),
    ("v_ffbl_b32", "v_ctz_i32_b32"),
    ("v_ffbh_i32", "v_cls_i32"),
    ("v_cvt_rpi_i32_f32", "v_cvt_nearest_i32_f32"),
    ("v_cvt_flr_i32_f32", "v_cvt_floor_i32_f32"),
    ("v_cvt_pkrtz_f16_f32", "v_cvt_pk_rtz_f16_f32"),
    ("v_addc_co_u32", "v_add_co_ci_u32"),
    ("v_subb_co_u32", "v_sub_co_ci_u32"),
    ("v_subbrev_co_u32", "v_subrev_co_ci_u32"),
    ("v_mul_legacy_f32", "v_mul_dx9_zero_f32"),
    ("v_fma_legacy_f32", "v_fma_dx9_zero_f32"),
    ("v_fmac_legacy_f32", "v_fmac_dx9_zero_f32"),
    ("v_mad_legacy_f32", "v_mad_dx9_zero_f32"),
    ("v_mac_legacy_f32", "v_mac_dx9_zero_f32"),
    ("v_accvgpr_read_b32", "v_mov_b32"),
    ("v_accvgpr_write_b32", "v_mov_b32"),
    ("v_accvgpr_mov_b32", "v_mov_b32"),
];

const GFX12: &[(&str, &str)] = &[
    ("s_add_co_u32", "s_add_u32"),
    ("s_sub_co_u32", "s_sub_u32"),
    ("s_add_co_i32", "s_add_i32"),
    ("s_sub_co_i32", "s_sub_i32"),
    ("s_add_co_ci_u32", "s_addc_u32"),
    ("s_sub_co_ci_u32", "s_subb_u32"),
    ("s_addk_co_i32", "s_addk_i32"),
    ("v_mad_co_u64_u32", "v_mad_u64_u32"),
    ("v_mad_co_i64_i32", "v_mad_i64_i32"),
];

/// Parts of names, replaced in this order.
const PARTS_BEFORE_GFX11: &[(&str, &str)] = &[
    ("_andn1_", "_and_not0_"),
    ("_andn2_", "_and_not1_"),
    ("_orn1_", "_or_not0_"),
    ("_orn2_", "_or_not1_"),
    ("_pknorm_", "_pk_norm_"),
    ("_legacy_", "_"),
    ("ds_read", "ds_load"),
    ("ds_write", "ds_store"),
    ("ds_wrxchg", "ds_storexchg"),
    ("load2", "load_2addr"),
    ("store2", "store_2addr"),
    ("addrst64", "addr_stride64"),
    ("_dwordx16", "_b512"),
    ("_dwordx8", "_b256"),
    ("_dwordx4", "_b128"),
    ("_dwordx3", "_b96"),
    ("_dwordx2", "_b64"),
    ("_dword", "_b32"),
    ("_ubyte_d16", "_u8_d16"),
    ("load_ubyte", "load_u8"),
    ("_sbyte", "_i8"),
    ("_ushort", "_u16"),
    ("_sshort", "_i16"),
    ("_short", "_b16"),
    ("store_byte", "store_b8"),
];

pub fn canonical(mnemonic: &str, target: &Target) -> String {
    let mut name = mnemonic;
    for encoding in ["_dpp", "_sdwa", "_e32", "_e64"] {
        name = name.strip_suffix(encoding).unwrap_or(name);
    }
    let (whole, parts) = match target.arch.generation() {
        Generation::Gfx9 | Generation::Gfx10 => (BEFORE_GFX11, PARTS_BEFORE_GFX11),
        Generation::Gfx11 => Default::default(),
        Generation::Gfx12 => (GFX12, Default::default()),
    };
    name = whole.iter().find(|(from, _)| *from == name).map_or(name, |(_, to)| to);
    let mut name = name.replace("v_dual_", "v_").replace("_nc_", "_");
    for (from, to) in parts {
        if name.contains(from) {
            name = name.replace(from, to);
        }
    }
    name
}

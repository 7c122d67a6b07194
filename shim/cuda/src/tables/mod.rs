//! The undocumented tables of `cuGetExportTable`.

pub mod absent;
mod cudart;
mod handshake;
mod private;
mod tools;

use std::ffi::c_void;

/// Takes a table's UUID, read as one big-endian number.
pub fn find(id: u128) -> Option<*const c_void> {
    match id {
        0x6BD5FB6C_5BF4_E74A_8987_D93912FD9DF9 => Some(cudart::RUNTIME.address()),
        0xA094798C_2E74_2E74_93F2_0800200C0A66 => Some(tools::HOOKS.address()),
        0x42D85A81_23F6_CB47_8298_F6E78A3AECDC => Some(tools::STORAGE.address()),
        0xC693336E_1121_DF11_A8C3_68F355D89593 => Some(cudart::CONTEXT_STORAGE.address()),
        0x263E8860_7CD2_6143_92F6_BBD5006DFA7E => Some(cudart::CONTEXT_CHECKS.address()),
        0xD4082055_BDE6_704B_8D34_BA123C66E1F2 => Some(cudart::HANDSHAKE.address()),
        0x21318C60_9714_3248_8CA6_41FF7324C8F2 => Some(cudart::UNUSED.address()),
        private::ID => Some((&raw const private::TABLE).cast()),
        _ => None,
    }
}

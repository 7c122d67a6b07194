//! Converts between CUDA's description of a sampler and the runtime's.

use super::formats::{flags_of, set_switches};
use super::node_params::blank;
use anywarp_abi::cuda::*;
use anywarp_runtime::texture::{AddressMode, Sampling};
use anywarp_runtime::{Result, fail};

fn address_mode(mode: CUaddress_mode) -> Result<AddressMode> {
    Ok(match mode {
        CU_TR_ADDRESS_MODE_WRAP => AddressMode::Wrap,
        CU_TR_ADDRESS_MODE_CLAMP => AddressMode::Clamp,
        CU_TR_ADDRESS_MODE_MIRROR => AddressMode::Mirror,
        CU_TR_ADDRESS_MODE_BORDER => AddressMode::Border,
        _ => fail!(InvalidValue, "{mode} is not an address mode"),
    })
}

fn is_linear(filter: CUfilter_mode) -> Result<bool> {
    if filter > CU_TR_FILTER_MODE_LINEAR {
        fail!(InvalidValue, "{filter} is not a filter mode");
    }
    Ok(filter == CU_TR_FILTER_MODE_LINEAR)
}

fn switches(it: &mut Sampling) -> [(u32, &mut bool); 5] {
    [
        (CU_TRSF_READ_AS_INTEGER, &mut it.sampler.read_as_integer),
        (CU_TRSF_NORMALIZED_COORDINATES, &mut it.sampler.normalized_coordinates),
        (CU_TRSF_SRGB, &mut it.sampler.srgb),
        (CU_TRSF_DISABLE_TRILINEAR_OPTIMIZATION, &mut it.exact_trilinear),
        (CU_TRSF_SEAMLESS_CUBEMAP, &mut it.sampler.seamless),
    ]
}

pub(super) fn sampling(given: &CUDA_TEXTURE_DESC_v1) -> Result<Sampling> {
    let mut sampling = Sampling { anisotropy: given.maxAnisotropy, ..Sampling::default() };
    set_switches(switches(&mut sampling), given.flags)?;
    let (it, [x, y, z]) = (&mut sampling.sampler, given.addressMode.map(address_mode));
    it.address = [x?, y?, z?];
    it.linear = is_linear(given.filterMode)?;
    it.linear_between_levels = is_linear(given.mipmapFilterMode)?;
    it.level_bias = given.mipmapLevelBias;
    it.level_clamp = [given.minMipmapLevelClamp, given.maxMipmapLevelClamp];
    it.border = given.borderColor.map(f32::to_bits);
    Ok(sampling)
}

pub(super) fn describe(mut sampling: Sampling) -> CUDA_TEXTURE_DESC_v1 {
    let it = sampling.sampler;
    CUDA_TEXTURE_DESC_v1 {
        addressMode: it.address.map(|mode| mode as CUaddress_mode),
        filterMode: it.linear.into(),
        maxAnisotropy: sampling.anisotropy,
        flags: flags_of(switches(&mut sampling)),
        mipmapFilterMode: it.linear_between_levels.into(),
        mipmapLevelBias: it.level_bias,
        minMipmapLevelClamp: it.level_clamp[0],
        maxMipmapLevelClamp: it.level_clamp[1],
        borderColor: it.border.map(f32::from_bits),
        ..blank()
    }
}

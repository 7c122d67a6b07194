//! CUDA's names for the formats of arrays and of resource views, and their flags.

use crate::entry::check_flags;
use anywarp_abi::cuda::*;
use anywarp_runtime::array::Encoding::{self, *};
use anywarp_runtime::array::Format;
use anywarp_runtime::{Result, fail};

/// In the order of the views' formats, which has each with 1, 2 and 4 channels.
const PLAIN: [(CUarray_format, Encoding); 8] = [
    (CU_AD_FORMAT_UNSIGNED_INT8, U8),
    (CU_AD_FORMAT_SIGNED_INT8, S8),
    (CU_AD_FORMAT_UNSIGNED_INT16, U16),
    (CU_AD_FORMAT_SIGNED_INT16, S16),
    (CU_AD_FORMAT_UNSIGNED_INT32, U32),
    (CU_AD_FORMAT_SIGNED_INT32, S32),
    (CU_AD_FORMAT_HALF, F16),
    (CU_AD_FORMAT_FLOAT, F32),
];

/// The rest of the views' formats, in order, with their channels.
const COMPRESSED: [(CUarray_format, Encoding, u32); 10] = [
    (CU_AD_FORMAT_BC1_UNORM, Bc1, 4),
    (CU_AD_FORMAT_BC2_UNORM, Bc2, 4),
    (CU_AD_FORMAT_BC3_UNORM, Bc3, 4),
    (CU_AD_FORMAT_BC4_UNORM, Bc4, 1),
    (CU_AD_FORMAT_BC4_SNORM, Bc4Signed, 1),
    (CU_AD_FORMAT_BC5_UNORM, Bc5, 2),
    (CU_AD_FORMAT_BC5_SNORM, Bc5Signed, 2),
    (CU_AD_FORMAT_BC6H_UF16, Bc6h, 3),
    (CU_AD_FORMAT_BC6H_SF16, Bc6hSigned, 3),
    (CU_AD_FORMAT_BC7_UNORM, Bc7, 4),
];

const SRGB: [(CUarray_format, Encoding); 4] = [
    (CU_AD_FORMAT_BC1_UNORM_SRGB, Bc1),
    (CU_AD_FORMAT_BC2_UNORM_SRGB, Bc2),
    (CU_AD_FORMAT_BC3_UNORM_SRGB, Bc3),
    (CU_AD_FORMAT_BC7_UNORM_SRGB, Bc7),
];

/// Each is followed by its forms with 2 and 4 channels.
const NORMALIZED: [(CUarray_format, Encoding); 4] = [
    (CU_AD_FORMAT_UNORM_INT8X1, U8),
    (CU_AD_FORMAT_UNORM_INT16X1, U16),
    (CU_AD_FORMAT_SNORM_INT8X1, S8),
    (CU_AD_FORMAT_SNORM_INT16X1, S16),
];

fn of_views() -> impl Iterator<Item = (CUarray_format, Format)> {
    let widths = |(code, encoding)| [1, 2, 4].map(|channels| (code, encoding, channels));
    let all = PLAIN.into_iter().flat_map(widths).chain(COMPRESSED);
    all.map(|(code, encoding, channels)| (code, Format::plain(encoding, channels)))
}

fn of_arrays() -> impl Iterator<Item = (CUarray_format, Format)> {
    let normalized =
        |encoding, channels| Format { normalized: true, ..Format::plain(encoding, channels) };
    let widths =
        move |(code, encoding)| [0, 1, 2].map(|n| (code + n, normalized(encoding, 1 << n)));
    of_views()
        .chain(SRGB.map(|(code, it)| (code, Format { srgb: true, ..Format::plain(it, 4) })))
        .chain(NORMALIZED.into_iter().flat_map(widths))
        .chain([(CU_AD_FORMAT_UNORM_INT_101010_2, normalized(Unorm1010102, 4))])
}

pub(super) fn format(code: CUarray_format, channels: u32) -> Result<Format> {
    let named = || of_arrays().filter(|it| it.0 == code).map(|it| it.1);
    if let Some(format) = named().find(|it| it.channels == channels) {
        return Ok(format);
    }
    match (Vec::from_iter(named().map(|it| it.channels)), code) {
        (counts, _) if !counts.is_empty() => {
            fail!(InvalidValue, "the format {code:#x} has {counts:?} channels, not {channels}")
        }
        (
            _,
            CU_AD_FORMAT_P010
            | CU_AD_FORMAT_P016..=CU_AD_FORMAT_Y410
            | CU_AD_FORMAT_NV12..=CU_AD_FORMAT_YUV444_16bit_SemiPlanar,
        ) => fail!(NotSupported, "video formats, such as {code:#x}, are not supported"),
        _ => fail!(InvalidValue, "{code:#x} is not an array format"),
    }
}

pub(super) fn code(format: Format) -> CUarray_format {
    of_arrays().find(|it| it.1 == format).expect("every format came from a code").0
}

pub(super) fn view_format(code: CUresourceViewFormat) -> Result<Option<Format>> {
    let Some(index) = code.checked_sub(CU_RES_VIEW_FORMAT_UINT_1X8) else { return Ok(None) };
    match of_views().nth(index as usize) {
        Some((_, format)) => Ok(Some(format)),
        None => fail!(InvalidValue, "{code:#x} is not the format of a resource view"),
    }
}

pub(super) fn view_code(format: Option<Format>) -> CUresourceViewFormat {
    let index = of_views().position(|it| Some(it.1) == format);
    index.map_or(CU_RES_VIEW_FORMAT_NONE, |index| CU_RES_VIEW_FORMAT_UINT_1X8 + index as u32)
}

/// Each flag with what it turns on.
type Switches<'a, const N: usize> = [(u32, &'a mut bool); N];

pub(super) fn set_switches<const N: usize>(switches: Switches<N>, flags: u32) -> Result<()> {
    check_flags(flags, switches.iter().map(|it| it.0).sum())?;
    for (flag, switch) in switches {
        *switch = flags & flag != 0;
    }
    Ok(())
}

pub(super) fn flags_of<const N: usize>(switches: Switches<N>) -> u32 {
    switches.into_iter().map(|(flag, is_on)| flag * u32::from(*is_on)).sum()
}

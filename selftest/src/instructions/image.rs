//! The texture or the surface that a case uses.

use super::case::Case;
use super::number::Type;
use crate::session::{Place, Session, release_later};
use anywarp_driver::abi::*;
use anywarp_driver::{Result, call};
use serde::Deserialize;
use std::{mem::zeroed, ptr};

const PITCH: usize = 512;

const FORMATS: [(&str, CUarray_format); 8] = [
    ("u8", CU_AD_FORMAT_UNSIGNED_INT8),
    ("u16", CU_AD_FORMAT_UNSIGNED_INT16),
    ("u32", CU_AD_FORMAT_UNSIGNED_INT32),
    ("s8", CU_AD_FORMAT_SIGNED_INT8),
    ("s16", CU_AD_FORMAT_SIGNED_INT16),
    ("s32", CU_AD_FORMAT_SIGNED_INT32),
    ("f16", CU_AD_FORMAT_HALF),
    ("f32", CU_AD_FORMAT_FLOAT),
];

/// The flags of arrays and of samplers, the address modes and the filters.
const WORDS: [(&str, u32); 15] = [
    ("layered", CUDA_ARRAY3D_LAYERED),
    ("surface", CUDA_ARRAY3D_SURFACE_LDST),
    ("cubemap", CUDA_ARRAY3D_CUBEMAP),
    ("gather", CUDA_ARRAY3D_TEXTURE_GATHER),
    ("integer", CU_TRSF_READ_AS_INTEGER),
    ("normalized", CU_TRSF_NORMALIZED_COORDINATES),
    ("srgb", CU_TRSF_SRGB),
    ("exact_trilinear", CU_TRSF_DISABLE_TRILINEAR_OPTIMIZATION),
    ("seamless", CU_TRSF_SEAMLESS_CUBEMAP),
    ("wrap", CU_TR_ADDRESS_MODE_WRAP),
    ("clamp", CU_TR_ADDRESS_MODE_CLAMP),
    ("mirror", CU_TR_ADDRESS_MODE_MIRROR),
    ("border", CU_TR_ADDRESS_MODE_BORDER),
    ("point", CU_TR_FILTER_MODE_POINT),
    ("linear", CU_TR_FILTER_MODE_LINEAR),
];

fn code(word: &String) -> u32 {
    FORMATS.iter().chain(&WORDS).find(|it| it.0 == word).expect("the recording has no other word").1
}

#[derive(Deserialize)]
pub struct Image {
    /// `linear`, `pitch2D`, `array` or `mipmapped`.
    memory: String,
    pub format: String,
    channels: u32,
    size: [usize; 3],
    flags: Vec<String>,
}

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Sampler {
    address: [String; 3],
    filter: String,
    flags: Vec<String>,
    border: [u32; 4],
    level_filter: Option<String>,
    level_bias: f32,
    level_clamp: [f32; 2],
}

pub struct Bound<'a> {
    pub image: &'a Image,
    pub object: u64,
    /// That of the first level, or null.
    pub array: CUarray,
}

impl Image {
    fn channel_bytes(&self) -> usize {
        Type::new(&self.format).bits() as usize / 8
    }

    /// A level's bytes in a row, its rows and its depth. Layers and faces do not shrink.
    fn extent(&self, level: u32) -> [usize; 3] {
        let [columns, rows, depth] = self.size.map(|it| (it >> level).max(1));
        let has_layers = self.flags.iter().any(|it| it == "layered" || it == "cubemap");
        let row_bytes = columns * self.channels as usize * self.channel_bytes();
        [row_bytes, rows, if has_layers { self.size[2] } else { depth }]
    }

    fn copy(
        &self,
        session: &Session,
        (level, array): (u32, CUarray),
        host: &mut [u8],
        to_host: bool,
    ) -> Result<()> {
        // SAFETY: zeros are valid in C's structs.
        let mut it: CUDA_MEMCPY3D = unsafe { zeroed() };
        [it.WidthInBytes, it.Height, it.Depth] = self.extent(level);
        assert_eq!(host.len(), it.WidthInBytes * it.Height * it.Depth);
        if to_host {
            (it.srcMemoryType, it.srcArray) = (CU_MEMORYTYPE_ARRAY, array);
            (it.dstMemoryType, it.dstHost) = (CU_MEMORYTYPE_HOST, host.as_mut_ptr().cast());
            (it.dstPitch, it.dstHeight) = (it.WidthInBytes, it.Height);
        } else {
            (it.dstMemoryType, it.dstArray) = (CU_MEMORYTYPE_ARRAY, array);
            (it.srcMemoryType, it.srcHost) = (CU_MEMORYTYPE_HOST, host.as_ptr().cast());
            (it.srcPitch, it.srcHeight) = (it.WidthInBytes, it.Height);
        }
        // SAFETY: the host's side has that size.
        unsafe { call!(session.driver, cuMemcpy3D_v2(&it)) }
    }

    pub fn read_back(&self, session: &Session, array: CUarray) -> Result<Vec<u64>> {
        let mut bytes = vec![0; self.extent(0).iter().product()];
        self.copy(session, (0, array), &mut bytes, true)?;
        let value = |bytes: &[u8]| bytes.iter().rfold(0, |all, &byte| (all << 8) | u64::from(byte));
        Ok(bytes.chunks(self.channel_bytes()).map(value).collect())
    }

    /// Also gives the array of each level.
    fn resource(
        &self,
        session: &Session,
        levels: &[Vec<u8>],
    ) -> Result<(CUDA_RESOURCE_DESC_v1, Vec<CUarray>)> {
        let (driver, format, channels) = (&session.driver, code(&self.format), self.channels);
        let ([width, height, depth], flags) = (self.size, self.flags.iter().map(code).sum());
        let shape = CUDA_ARRAY3D_DESCRIPTOR {
            Width: width,
            Height: height,
            Depth: depth,
            Format: format,
            NumChannels: channels,
            Flags: flags,
        };
        // SAFETY: zeros are valid in C's structs.
        let (mut it, mut arrays): (CUDA_RESOURCE_DESC_v1, _) = (unsafe { zeroed() }, Vec::new());
        match &*self.memory {
            "linear" => {
                // SAFETY: as above.
                let linear = unsafe { &mut it.res.linear };
                (linear.format, linear.numChannels, linear.sizeInBytes) =
                    (format, channels, levels[0].len());
                (linear.devPtr, it.resType) =
                    (session.place(Place::Device, &levels[0])?, CU_RESOURCE_TYPE_LINEAR);
            }
            "pitch2D" => {
                let rows = levels[0].chunks(self.extent(0)[0]);
                let padded = Vec::from_iter(
                    rows.flat_map(|row| [row, &[0xee; PITCH][row.len()..]].concat()),
                );
                // SAFETY: as above.
                let pitched = unsafe { &mut it.res.pitch2D };
                (pitched.format, pitched.numChannels) = (format, channels);
                (pitched.width, pitched.height, pitched.pitchInBytes) = (width, height, PITCH);
                (pitched.devPtr, it.resType) =
                    (session.place(Place::Device, &padded)?, CU_RESOURCE_TYPE_PITCH2D);
            }
            "mipmapped" => {
                let mut whole = ptr::null_mut();
                // SAFETY: the call writes one handle.
                unsafe {
                    call!(driver, cuMipmappedArrayCreate(&mut whole, &shape, levels.len() as u32))
                }?;
                release_later!(session, cuMipmappedArrayDestroy(whole));
                arrays.resize(levels.len(), ptr::null_mut());
                for (level, array) in (0..).zip(&mut arrays) {
                    // SAFETY: as above.
                    unsafe { call!(driver, cuMipmappedArrayGetLevel(array, whole, level)) }?;
                }
                (it.resType, it.res.mipmap.hMipmappedArray) =
                    (CU_RESOURCE_TYPE_MIPMAPPED_ARRAY, whole);
            }
            _ => {
                let mut array = ptr::null_mut();
                // SAFETY: the call writes one handle.
                unsafe { call!(driver, cuArray3DCreate_v2(&mut array, &shape)) }?;
                release_later!(session, cuArrayDestroy(array));
                arrays.push(array);
                (it.resType, it.res.array.hArray) = (CU_RESOURCE_TYPE_ARRAY, array);
            }
        }
        Ok((it, arrays))
    }

    pub fn bind(&self, session: &Session, case: &Case) -> Result<Bound<'_>> {
        let pack = |value: &u64| value.to_le_bytes().into_iter().take(self.channel_bytes());
        let mut levels = Vec::from_iter(
            case.levels.values().map(|it| Vec::from_iter(it.values.iter().flat_map(pack))),
        );
        let ((resource, arrays), mut object) = (self.resource(session, &levels)?, 0);
        for (level, bytes) in (0..).zip(arrays.iter().copied()).zip(&mut levels) {
            self.copy(session, level, bytes, false)?;
        }
        if let Some(sampler) = &case.sampler {
            // SAFETY: the call writes one handle.
            unsafe {
                call!(
                    session.driver,
                    cuTexObjectCreate(&mut object, &resource, &sampler.describe(), ptr::null())
                )
            }?;
            release_later!(session, cuTexObjectDestroy(object));
        } else {
            // SAFETY: as above.
            unsafe { call!(session.driver, cuSurfObjectCreate(&mut object, &resource)) }?;
            release_later!(session, cuSurfObjectDestroy(object));
        }
        Ok(Bound { image: self, object, array: arrays.first().copied().unwrap_or_default() })
    }
}

impl Sampler {
    fn describe(&self) -> CUDA_TEXTURE_DESC_v1 {
        CUDA_TEXTURE_DESC_v1 {
            addressMode: self.address.each_ref().map(code),
            filterMode: code(&self.filter),
            flags: self.flags.iter().map(code).sum(),
            maxAnisotropy: 0,
            mipmapFilterMode: self.level_filter.as_ref().map_or(CU_TR_FILTER_MODE_POINT, code),
            mipmapLevelBias: self.level_bias,
            minMipmapLevelClamp: self.level_clamp[0],
            maxMipmapLevelClamp: self.level_clamp[1],
            borderColor: self.border.map(f32::from_bits),
            reserved: [0; _],
        }
    }
}

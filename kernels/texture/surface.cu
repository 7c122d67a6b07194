// Surfaces, and the queries of both kinds of image. This joins each module that uses them.

#include "query.h"

// The address of an access, or 0 if it is to be left out. Its low bits are cleared, as PTX allows.
DEVICE u64 locate(SurfaceForm form, Descriptor surface, u32 shift, u32 layer, i32 x, i32 y, i32 z) {
  if (surface.mode.is_compressed()) __anywarp_bad_handle();
  Triple<u32> size = surface.size();
  i32 length = size.x << surface.mode.size_shift() >> shift;
  x = form.counts_texels() ? x : x >> shift;
  y = form.dimensions() > 1 ? y : 0;
  z = form.is_layered() ? min(layer, 1u << 30) : form.dimensions() > 2 ? z : 0;
  if (form.clamps()) x = clamp(x, 0, length - 1), y = clamp<i32>(y, 0, size.y - 1), z = clamp<i32>(z, 0, size.z - 1);
  if ((u32(x) >= u32(length)) | (u32(y) >= size.y) | (u32(z) >= size.z)) {
    if (!form.skips()) __anywarp_outside_surface();
    return 0;
  }
  return surface.texels(0) + u64(z * size.y + y) * surface.pitch() + u64(u32(x) << shift);
}

BUILT_IN u64 __anywarp_locate(u32 known, u32 form_bits, u64 handle, u32 layer, i32 x, i32 y, i32 z) {
  SurfaceForm form = {form_bits};
  return locate(form, Descriptor::open(known, handle, SURFACE), form.size_shift(), layer, x, y, z);
}

// A value of `sust.p` in the channel's format. An integer saturates.
DEVICE u32 encode(Channel channel, u32 value) {
  if (channel.width() == 32) return value;
  if (channel.format == F16) return u16(convert<f16>(as_float(value)));
  i32 largest = (1 << channel.magnitude_bits()) - 1, least = channel.is_signed() ? -largest : 0;
  if (!channel.is_integer) value = clamp(round_to_int(as_float(value) * f32(largest)), least, largest);
  else value = channel.is_signed() ? clamp<i32>(value, least - 1, largest) : min<u32>(value, largest);
  return value & ((1 << channel.width()) - 1);
}

BUILT_IN void __anywarp_store(u32 known, u32 form, u64 handle, u32 layer, i32 x, i32 y, i32 z, u32 r, u32 g, u32 b, u32 a) {
  Descriptor surface = Descriptor::open(known, handle, SURFACE);
  u32 shift = surface.mode.size_shift();
  u64 address = locate({form}, surface, shift, layer, x, y, z), packed = 0;
  if (!address) return;
  if (shift == 4) return store_global(address, u32x4{r, g, b, a});
  Words values = {r, g, b, a};
  each([&](u32 number) INLINE {
    Channel channel = Channel::of(surface.mode, number);
    if (number < surface.mode.channels()) packed |= u64(encode(channel, values.at[number])) << number * channel.width();
  });
  if (shift == 3) store_global<u64>(address, packed);
  else if (shift == 2) store_global<u32>(address, packed);
  else if (shift == 1) store_global<u16>(address, packed);
  else store_global<u8>(address, packed);
}

BUILT_IN u32 __anywarp_query(u32 known, u32 form, u64 handle, u32 level) {
  Query query = Query(form & 15);
  Kind kind = Kind(TEXTURE << (form >> 4));
  Sampler sampler = {handle};
  if (query == IS_OF_KIND) {
    return sampler.is_valid() ? kind == SAMPLER : (Descriptor::mode_of(handle) & kind) != 0;
  }
  if (query >= FORCE_UNNORMALIZED_COORDS && sampler.is_valid()) return ask_sampler(query, sampler);
  return ask_image(query, Descriptor::open(known, handle, kind), level);
}

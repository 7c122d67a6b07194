// `tex` and `tld4`. This joins each module that uses them.

#include "blend.h"
#include "footprint.h"
#include "level.h"

// A texel of narrow channels. It stands apart so that the common fetch stays small.
BUILT_IN Words __anywarp_widen(u32 known, u32, u32 mode, u32 low, u32 high) {
  Words results;
  each([&](u32 number) INLINE {
    Channel channel = Channel::of({known ? known : mode}, number);
    results.at[number] = channel.value(channel.within({low, high, 0, 0}));
  });
  return results;
}

// `tex.1d` with a whole coordinate, which reads only linear memory.
BUILT_IN Words __anywarp_fetch(u32 known, u32, u64 handle, u32 index) {
  Descriptor texture = Descriptor::open(known, handle, TEXTURE);
  Mode mode = texture.mode;
  Words texel = {};
  u32 shift = mode.size_shift();
  u64 base = texture.texels(0);
  if ((mode.geometry() == BUFFER) & (index < texture.size().x)) {
    if (shift == 2) texel = Quad::words_at<u32>(base, index);
    else if (shift == 4) texel = Quad::words_at<u32x4>(base, index);
    else if (shift == 3) texel = Quad::words_at<u32x2>(base, index);
    else if (shift == 1) texel = Quad::words_at<u16>(base, index);
    else texel = Quad::words_at<u8>(base, index);
  }
  // Zeros stand for 0 in every format.
  if (Channel::of(mode, 0).width() == 32) return texel;
  return __anywarp_widen(known, 0, mode.bits, texel.at[0], texel.at[1]);
}

// One channel of a quad. A comparison makes it a float that is 1 where `reference` is not above it.
DEVICE Words channel_of(const Quad& quad, TextureForm form, Descriptor texture, Channel& channel, f32 reference) {
  Words values = quad(channel, form.has_whole_coordinates() ? 0 : texture.border(channel.number));
  if (form.compares()) {
    each([&](u32 n) INLINE { values.at[n] = bits_of(reference <= as_float(channel.value(values.at[n]))); });
    channel = {0, F32, false, false};
  }
  return values;
}

// All other forms. The coordinates and the level have the bits of floats or of integers.
BUILT_IN Words __anywarp_sample(u32 known, u32 form_bits, u64 handle, u64 sampler, u32 layer, u32 x, u32 y, u32 z,
                                u32 given_level, f32 reference, f32 ax, f32 ay, f32 az, f32 bx, f32 by, f32 bz,
                                i32 offset_x, i32 offset_y, i32 offset_z) {
  TextureForm form = {form_bits};
  Descriptor texture = Descriptor::open(known, handle, TEXTURE);
  Mode& mode = texture.mode;
  if (form.has_sampler()) mode = Sampler{sampler}.over(mode);
  Words results = {};
  if (mode.geometry() == BUFFER) return results;

  Triple<u32> size = texture.size();
  Triple<f32> a = {ax, ay, az}, b = {bx, by, bz};
  u32 slice = form.is_layered() ? min(layer, max(form.is_cube() ? size.z / 6 : size.z, 1u) - 1) : 0;
  if (form.is_cube()) {
    auto number = [](u32 bits) { return as_float(bits) == as_float(bits) ? flushing_product(as_float(bits), 1) : 0; };
    Triple<f32> direction = {number(x), number(y), number(z)};
    u32 face = face_of(direction);
    Triple<f32> point = seen_from(face, direction);
    x = bits_of(across_face(point.x, point.z)), y = bits_of(across_face(point.y, point.z));
    a = gradient_on_face(point, seen_from(face, a)), b = gradient_on_face(point, seen_from(face, b));
    slice = 6 * slice + face;
    mode.bits |= Mode::NORMALIZED;
  }

  bool may_filter = !form.has_whole_coordinates() & !form.gathers();
  u32 fixed_level = 0;
  if (mode.is_mipmapped() & form.has_whole_coordinates()) {
    fixed_level = form.has_level() ? 256 * clamp<i32>(given_level, 0, texture.level_count() - 1) : 0;
  } else if (mode.is_mipmapped() & may_filter) {
    auto scale = [&](u32 length) { return mode.is_normalized() ? f32(length) : 1; };
    f32 wanted = form.has_level() ? as_float(given_level) : 0;
    if (form.has_gradients()) wanted = level_from_gradients(a, b, {scale(size.x), scale(size.y), scale(size.z)});
    fixed_level = choose_level(texture, wanted);
  }

  bool is_wide = form.gathers() | (may_filter & mode.is_linear());
  bool filters = may_filter & (mode.is_linear() | mode.blends_levels());
  bool has_two_levels = mode.is_mipmapped() & mode.blends_levels() & (fixed_level % 256 != 0);
  bool has_two_slices = (form.dimensions() == 3) & is_wide;
  u32 channels = form.compares() ? 1 : mode.channels();
  Sum sums[4] = {{}, {}, {}, {}};
  for (bool is_coarser = false;; is_coarser = true) {
    u32 level = fixed_level / 256 + is_coarser;
    u32 share = !has_two_levels ? 256 : is_coarser ? fixed_level % 256 : 256 - fixed_level % 256;
    Footprint footprint(form, texture, level, {x, y, z}, slice, {offset_x, offset_y, offset_z}, is_wide);
    for (bool is_far = false;; is_far = true) {
      Quad quad;
      Words weights = footprint.choose(quad, is_far, share);
      quad.load(texture, level, is_wide);
      if (form.gathers()) {
        if (form.gathered_channel() >= mode.channels()) return results;
        Channel channel = Channel::of(mode, form.gathered_channel());
        Words values = channel_of(quad, form, texture, channel, reference);
        auto value = [&](u32 tap) INLINE { return channel.value(values.at[tap]); };
        return {value(2), value(3), value(1), value(0)};
      }
      bool is_last = (is_far | !has_two_slices) & (is_coarser | !has_two_levels);
      each([&](u32 number) INLINE {
        if (number >= channels) return;
        Channel channel = Channel::of(mode, number);
        Words values = channel_of(quad, form, texture, channel, reference);
        if (!filters) {
          results.at[number] = channel.value(values.at[0]);
          return;
        }
        sums[number].add(channel, values, weights, !is_far & !is_coarser);
        if (is_last) results.at[number] = sums[number].result(channel);
      });
      if (is_last) return results;
      if (is_far | !has_two_slices) break;
    }
  }
}

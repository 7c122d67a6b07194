// Texture and surface instructions that CUDA C++ has no words for.
#pragma once

inline const char RARE_PTX[] = R"(.version 8.0
.target sm_80, texmode_independent
.address_size 64
.global .samplerref smooth = {filter_mode = linear, addr_mode_0 = clamp_to_border};

.visible .entry rare(.param .u64 texels, .param .u64 answers, .param .texref image,
                     .param .surfref colours, .param .u64 counts)
{
  .reg .u64 out, object;
  .reg .f32 v<4>;
  .reg .b32 a<4>;
  .reg .pred p<5>;
  ld.param.u64 out, [texels];
  ld.param.u64 object, [counts];

  // Half is border. Of the other half, a quarter is the first texel and the rest the one below.
  tex.2d.v4.f32.f32 {v0, v1, v2, v3}|p0, [image, smooth, {1.0, 1.25}], {-1, 0};
  tld4.r.2d.v4.f32.f32 {a0, a1, a2, a3}, [image, {1.0, 1.0}], 2.5;
  st.v4.f32 [out], {v0, v1, v2, v3};
  st.v4.b32 [out + 16], {a0, a1, a2, a3};

  ld.param.u64 out, [answers];
  istypep.texref p1, image;
  istypep.texref p2, object;
  istypep.surfref p3, object;
  istypep.samplerref p4, object;
  selp.b32 a0, 1, 0, p0; selp.b32 a1, 1, 0, p1; selp.b32 a2, 1, 0, p2; selp.b32 a3, 1, 0, p3;
  st.v4.b32 [out], {a0, a1, a2, a3};
  selp.b32 a0, 1, 0, p4;
  txq.filter_mode.b32 a1, [smooth];
  txq.addr_mode_0.b32 a2, [smooth];
  txq.addr_mode_1.b32 a3, [image];
  st.v4.b32 [out + 16], {a0, a1, a2, a3};
  txq.channel_data_type.b32 a0, [image];
  txq.channel_order.b32 a1, [image];
  suq.channel_data_type.b32 a2, [colours];
  suq.channel_order.b32 a3, [colours];
  st.v4.b32 [out + 32], {a0, a1, a2, a3};

  sust.p.2d.v4.b32.trap [colours, {1, 0}], {0.2, -1.0, 2.0, 0.25};
  sust.p.2d.b32.zero [colours, {2, 0}], {1.0};
  sured.p.min.2d.b32.clamp [object, {7, 0}], -3;
  ret;
}
)";

// Kernels with references, which nvcc has not compiled since CUDA 12.
#pragma once

// from_line: out[thread] = line[first + thread].
// doubling: out[thread] = plane(0.25, thread / 2 + 0.25), and canvas(1, thread) is twice that.
inline const char REFERENCES_PTX[] = R"(.version 7.0
.target sm_70
.address_size 64
.global .texref line;
.global .texref plane;
.global .surfref canvas;

.visible .entry from_line(.param .u64 out, .param .u32 first)
{
  .reg .u32 %thread, %x;
  .reg .u64 %address;
  .reg .f32 %v<4>;
  ld.param.u64 %address, [out];
  ld.param.u32 %x, [first];
  mov.u32 %thread, %tid.x;
  add.u32 %x, %x, %thread;
  tex.1d.v4.f32.s32 {%v0, %v1, %v2, %v3}, [line, {%x}];
  mad.wide.u32 %address, %thread, 4, %address;
  st.f32 [%address], %v0;
  ret;
}

.visible .entry doubling(.param .u64 out)
{
  .reg .u32 %thread, %column;
  .reg .u64 %address;
  .reg .f32 %v<4>, %x, %y;
  .reg .b32 %twice;
  ld.param.u64 %address, [out];
  mov.u32 %thread, %tid.x;
  mov.f32 %x, 0.25;
  cvt.rn.f32.u32 %y, %thread;
  fma.rn.f32 %y, %y, 0.5, %x;
  tex.2d.v4.f32.f32 {%v0, %v1, %v2, %v3}, [plane, {%x, %y}];
  mad.wide.u32 %address, %thread, 4, %address;
  st.f32 [%address], %v0;
  add.f32 %twice, %v0, %v0;
  mov.u32 %column, 4;
  sust.b.2d.b32.trap [canvas, {%column, %thread}], {%twice};
  ret;
}
)";

// Where each of BC6H's modes keeps the bits of its colours.
#pragma once

#include "primitives.h"

struct Bc6hMode {
  u16 bits;
  // 0 if the other ends are not differences from the first.
  u16 difference_bits[3];
  // From the high bits: a length, a channel and a place in that channel's 64 bits. 0 ends the list.
  u16 runs[25];

  // "gy03" is bits 0 to 3 of the green of the third end, y; w, x and z are the others.
  constexpr Bc6hMode(u16 bits, u16 red, u16 green, u16 blue, const char* text)
      : bits(bits), difference_bits{red, green, blue}, runs{} {
    auto digit = [](char it) { return it <= '9' ? it - '0' : it - 'a' + 10; };
    for (u16* run = runs; *text; run++) {
      bool is_one = text[3] <= ' ';
      u32 channel = text[0] == 'r' ? 0 : text[0] == 'g' ? 1 : 2, first = digit(text[2]);
      *run = (is_one ? 1 : digit(text[3]) - first + 1) << 8 | channel << 6 | (text[1] - 'w') << 4 | first;
      text += 4 - is_one;
      text += *text == ' ';
    }
  }
};

#define BASE "rw09 gw09 bw09 "
TABLE Bc6hMode anywarp_bc6h_modes[14] = {
    {10, 5, 5, 5, "gy4 by4 bz4 " BASE "rx04 gz4 gy03 gx04 bz0 gz03 bx04 bz1 by03 ry04 bz2 rz04 bz3"},
    {7, 6, 6, 6, "gy5 gz45 rw06 bz01 by4 gw06 by5 bz2 gy4 bw06 bz3 bz5 bz4 "
                 "rx05 gy03 gx05 gz03 bx05 by03 ry05 rz05"},
    {11, 5, 4, 4, BASE "rx04 rwa gy03 gx03 gwa bz0 gz03 bx03 bwa bz1 by03 ry04 bz2 rz04 bz3"},
    {11, 4, 5, 4, BASE "rx03 rwa gz4 gy03 gx04 gwa gz03 bx03 bwa bz1 by03 ry03 bz0 bz2 rz03 gy4 bz3"},
    {11, 4, 4, 5, BASE "rx03 rwa by4 gy03 gx03 gwa bz0 gz03 bx04 bwa by03 ry03 bz12 rz03 bz4 bz3"},
    {9, 5, 5, 5, "rw08 by4 gw08 gy4 bw08 bz4 rx04 gz4 gy03 gx04 bz0 gz03 bx04 bz1 by03 ry04 bz2 rz04 bz3"},
    {8, 6, 5, 5, "rw07 gz4 by4 gw07 bz2 gy4 bw07 bz34 rx05 gy03 gx04 bz0 gz03 bx04 bz1 by03 ry05 rz05"},
    {8, 5, 6, 5, "rw07 bz0 by4 gw07 gy5 gy4 bw07 gz5 bz4 "
                 "rx04 gz4 gy03 gx05 gz03 bx04 bz1 by03 ry04 bz2 rz04 bz3"},
    {8, 5, 5, 6, "rw07 bz1 by4 gw07 by5 gy4 bw07 bz5 bz4 "
                 "rx04 gz4 gy03 gx04 bz0 gz03 bx05 by03 ry04 bz2 rz04 bz3"},
    {6, 0, 0, 0, "rw05 gz4 bz01 by4 gw05 gy5 by5 bz2 gy4 bw05 gz5 bz3 bz5 bz4 "
                 "rx05 gy03 gx05 gz03 bx05 by03 ry05 rz05"},
    {10, 0, 0, 0, BASE "rx09 gx09 bx09"},
    {11, 9, 9, 9, BASE "rx08 rwa gx08 gwa bx08 bwa"},
    {12, 8, 8, 8, BASE "rx07 rwb rwa gx07 gwb gwa bx07 bwb bwa"},
    {16, 4, 4, 4, BASE "rx03 rwf rwe rwd rwc rwb rwa gx03 gwf gwe gwd gwc gwb gwa bx03 bwf bwe bwd bwc bwb bwa"},
};
#undef BASE

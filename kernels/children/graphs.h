// Launching a graph from a kernel.
#pragma once

#include "mailbox.h"

DEVICE u64 current_graph() {
  u64 handle;
  asm("mov.u64 %0, %%current_graph_exec;" : "=l"(handle));
  return handle;
}

DEVICE bool is_uploaded(u64 graph) {
  const GLOBAL u32* halves = attributes() + facts()->device_count * ATTRIBUTES;
  for (u32 left = facts()->graph_count; left; left--, halves += 2)
    if (halves[0] == u32(graph) && halves[1] == graph >> 32) return true;
  return false;
}

// A sibling is run as a child is, ahead of the tail launches, which need not wait for it but may.
API Error cudaGraphLaunch(u64 graph, u64 stream) {
  constexpr u64 TAIL = 1ul << 56, CHILD = 2ul << 56, SIBLING = 3ul << 56;
  if (stream != TAIL && stream != CHILD && stream != SIBLING) return refuse(Cause::GraphStream);
  if (graph && graph == current_graph() && (stream != TAIL || !is_uploaded(graph) || count(&mailbox()->relaunches)))
    return refuse(Cause::Relaunch);
  if (!is_uploaded(graph)) return refuse(Cause::Graph);
  const auto record = open_record(0);
  if (!record) return last_error();
  record->graph = graph;
  return commit(record, Kind::Graph, stream == TAIL ? TAIL_STREAM : FIRE_AND_FORGET_STREAM);
}

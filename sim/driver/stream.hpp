// Streams. Work is done at the moment it is queued, unless the stream is being captured.
#pragma once

#include "driver/context.hpp"
#include "driver/graph.hpp"

struct CUstream_st {
  CUctx_st* context = nullptr;
  unsigned flags = 0;
  int priority = 0;
  CUgraph_st* capture = nullptr;
};

namespace sim::driver {

using Stream = CUstream_st;

// Also resolves the default streams' handles.
Stream& find_stream(CUstream handle);
// Fails, and spoils the capture, if the stream is being captured.
Stream& find_idle_stream(CUstream handle);
// Whether work queued now should be done; if not, it has been recorded as a node.
bool runs_now(CUstream handle);
// Makes a stream record into the same graph as the capture with this id, if that is still open.
void join_capture(Stream& stream, unsigned long long capture_id);

}  // namespace sim::driver

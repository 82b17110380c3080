#include "driver/stream.hpp"

#include <utility>

#include "driver/pool.hpp"

namespace sim::driver {
namespace {

auto& g_streams = immortal<Registry<Stream, CUDA_ERROR_INVALID_HANDLE>>();
auto& g_captures = immortal<std::unordered_map<unsigned long long, Graph*>>();
unsigned long long g_last_capture_id;
thread_local Stream g_legacy_stream;
thread_local Stream g_thread_stream;
thread_local int g_capture_mode;

// Into a new graph if `graph` is null.
void begin_capture(Stream& origin, Graph* graph, int mode) {
  require(mode >= 0 && mode <= 2);
  require(&origin != &g_legacy_stream, CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED);
  require(origin.capture == nullptr, CUDA_ERROR_ILLEGAL_STATE);
  origin.capture = graph == nullptr ? &create_graph() : graph;
  origin.capture->capture_id = ++g_last_capture_id;
  g_captures[g_last_capture_id] = origin.capture;
}

}  // namespace

Stream& find_stream(CUstream handle) {
  if (handle > per_thread_stream_handle()) {
    require(g_streams.get(handle).context->active, CUDA_ERROR_CONTEXT_IS_DESTROYED);
    return *handle;
  }
  Stream& stream = handle == per_thread_stream_handle() ? g_thread_stream : g_legacy_stream;
  stream.context = &current_context();
  return stream;
}

Stream& find_idle_stream(CUstream handle) {
  Stream& stream = find_stream(handle);
  if (stream.capture != nullptr) {
    stream.capture->spoilt = true;
    throw CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED;
  }
  return stream;
}

bool runs_now(CUstream handle) {
  Graph* capture = find_stream(handle).capture;
  if (capture != nullptr) {
    capture->nodes.push_back({CU_GRAPH_NODE_TYPE_KERNEL});
  }
  return capture == nullptr;
}

void join_capture(Stream& stream, unsigned long long capture_id) {
  if (const auto found = g_captures.find(capture_id); found != g_captures.end()) {
    require(&stream != &g_legacy_stream, CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED);
    stream.capture = found->second;
  }
}

SIM_ENTRY(5050, cuStreamCreateWithPriority, (CUstream * stream, unsigned flags, int priority)) {
  return call([&] {
    require(stream != nullptr);
    *stream = g_streams.add(Stream{&current_context(), flags, priority});
  });
}

SIM_ENTRY(2000, cuStreamCreate, (CUstream * stream, unsigned flags)) {
  return cuStreamCreateWithPriority(stream, flags, 0);
}

SIM_ENTRY(4000, cuStreamDestroy_v2, (CUstream stream)) {
  return call([&] { g_streams.remove(stream); });
}

SIM_ENTRY(5050, cuCtxGetStreamPriorityRange, (int* least, int* greatest)) {
  return call([&] {
    give_if_asked(least, 0);
    give_if_asked(greatest, -5);
  });
}

SIM_STREAM_ENTRY(5050, cuStreamGetPriority, (CUstream stream, int* priority), (stream, priority)) {
  return call([&] { at(priority) = find_stream(stream).priority; });
}

SIM_STREAM_ENTRY(5050, cuStreamGetFlags, (CUstream stream, unsigned* flags), (stream, flags)) {
  return call([&] { at(flags) = find_stream(stream).flags; });
}

SIM_STREAM_ENTRY(9020, cuStreamGetCtx, (CUstream stream, CUcontext* context), (stream, context)) {
  return call([&] { at(context) = find_stream(stream).context; });
}

SIM_STREAM_ENTRY(12050, cuStreamGetCtx_v2, (CUstream stream, CUcontext* context, void** green),
                 (stream, context, green)) {
  give_if_asked(green, nullptr);
  return cuStreamGetCtx(stream, context);
}

SIM_STREAM_ENTRY(12080, cuStreamGetDevice, (CUstream stream, CUdevice* device), (stream, device)) {
  return call([&] { at(device) = find_stream(stream).context->device; });
}

SIM_STREAM_ENTRY(2000, cuStreamQuery, (CUstream stream), (stream)) {
  return call([&] { find_idle_stream(stream); });
}

SIM_STREAM_ENTRY(2000, cuStreamSynchronize, (CUstream stream), (stream)) {
  return call([&] {
    const CUdevice device = find_idle_stream(stream).context->device;
    wait_for_card("cuStreamSynchronize", device);
    release_pool_surplus(device);
  });
}

SIM_STREAM_ENTRY(10000, cuLaunchHostFunc, (CUstream stream, void (*function)(void*), void* data),
                 (stream, function, data)) {
  bool now = false;
  const CUresult result = call([&] {
    require(function != nullptr);
    now = runs_now(stream);
  });
  if (now) {
    function(data);
  }
  return result;
}

SIM_STREAM_ENTRY(5000, cuStreamAddCallback,
                 (CUstream stream, void (*function)(CUstream, CUresult, void*), void* data,
                  unsigned flags),
                 (stream, function, data, flags)) {
  const CUresult result = call([&] {
    require(function != nullptr && flags == 0);
    find_idle_stream(stream);
  });
  if (result == CUDA_SUCCESS) {
    function(stream, result, data);
  }
  return result;
}

SIM_STREAM_ENTRY(10010, cuStreamBeginCapture_v2, (CUstream stream, int mode), (stream, mode)) {
  return call([&] { begin_capture(find_stream(stream), nullptr, mode); });
}

SIM_STREAM_ENTRY(12030, cuStreamBeginCaptureToGraph,
                 (CUstream stream, CUgraph graph, const CUgraphNode* after, const void* edges,
                  size_t count, int mode),
                 (stream, graph, after, edges, count, mode)) {
  return call([&] {
    require(count == 0 ? edges == nullptr : after != nullptr);
    begin_capture(find_stream(stream), &find_graph(graph), mode);
  });
}

SIM_STREAM_ENTRY(10000, cuStreamEndCapture, (CUstream stream, CUgraph* graph), (stream, graph)) {
  return call([&] {
    Graph* capture = find_stream(stream).capture;
    require(capture != nullptr, CUDA_ERROR_ILLEGAL_STATE);
    const auto leave = [&](Stream& member) {
      member.capture = member.capture == capture ? nullptr : member.capture;
    };
    g_streams.for_each(leave);
    leave(g_thread_stream);
    g_captures.erase(std::exchange(capture->capture_id, 0));
    give_if_asked(graph, capture->spoilt ? nullptr : capture);
    require(!capture->spoilt, CUDA_ERROR_STREAM_CAPTURE_INVALIDATED);
  });
}

SIM_STREAM_ENTRY(11030, cuStreamGetCaptureInfo_v2,
                 (CUstream stream, int* status, unsigned long long* id, CUgraph* graph,
                  const CUgraphNode** after, size_t* count),
                 (stream, status, id, graph, after, count)) {
  return call([&] {
    Graph* capture = find_stream(stream).capture;
    at(status) = capture == nullptr ? 0 : 1;
    give_if_asked(id, capture == nullptr ? 0 : capture->capture_id);
    give_if_asked(graph, capture);
    give_if_asked(after, nullptr);
    give_if_asked(count, 0);
  });
}

SIM_STREAM_ENTRY(12030, cuStreamGetCaptureInfo_v3,
                 (CUstream stream, int* status, unsigned long long* id, CUgraph* graph,
                  const CUgraphNode** after, const void** edges, size_t* count),
                 (stream, status, id, graph, after, edges, count)) {
  give_if_asked(edges, nullptr);
  return cuStreamGetCaptureInfo_v2(stream, status, id, graph, after, count);
}

SIM_STREAM_ENTRY(10000, cuStreamIsCapturing, (CUstream stream, int* status), (stream, status)) {
  return cuStreamGetCaptureInfo_v2(stream, status, nullptr, nullptr, nullptr, nullptr);
}

SIM_ENTRY(10010, cuThreadExchangeStreamCaptureMode, (int* mode)) {
  return call([&] { std::swap(at(mode), g_capture_mode); });
}

}  // namespace sim::driver

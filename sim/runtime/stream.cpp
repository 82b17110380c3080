// Streams, events and graphs.
#include "runtime/link.hpp"

namespace sim::runtime {

SIM_EXPORT int cudaStreamCreateWithPriority(CUstream* stream, unsigned flags, int priority) {
  return forward<"cuStreamCreateWithPriority">(stream, flags, priority);
}

SIM_EXPORT int cudaStreamCreateWithFlags(CUstream* stream, unsigned flags) {
  return forward<"cuStreamCreate">(stream, flags);
}

SIM_EXPORT int cudaStreamCreate(CUstream* stream) {
  return cudaStreamCreateWithFlags(stream, 0);
}

SIM_EXPORT int cudaStreamDestroy(CUstream stream) {
  return ask<"cuStreamDestroy">(stream);
}

SIM_EXPORT int cudaDeviceGetStreamPriorityRange(int* least, int* greatest) {
  return forward<"cuCtxGetStreamPriorityRange">(least, greatest);
}

SIM_EXPORT int cudaStreamGetPriority(CUstream stream, int* priority) {
  return forward<"cuStreamGetPriority">(stream, priority);
}

SIM_EXPORT int cudaStreamQuery(CUstream stream) {
  return forward<"cuStreamQuery">(stream);
}

SIM_EXPORT int cudaStreamSynchronize(CUstream stream) {
  return forward<"cuStreamSynchronize">(stream);
}

SIM_EXPORT int cudaStreamWaitEvent(CUstream stream, CUevent event, unsigned flags) {
  return forward<"cuStreamWaitEvent">(stream, event, flags);
}

SIM_EXPORT int cudaStreamAddCallback(CUstream stream, void (*function)(CUstream, int, void*),
                                     void* data, unsigned flags) {
  return forward<"cuStreamAddCallback">(stream, function, data, flags);
}

SIM_EXPORT int cudaLaunchHostFunc(CUstream stream, void (*function)(void*), void* data) {
  return forward<"cuLaunchHostFunc">(stream, function, data);
}

SIM_EXPORT int cudaEventCreateWithFlags(CUevent* event, unsigned flags) {
  return forward<"cuEventCreate">(event, flags);
}

SIM_EXPORT int cudaEventCreate(CUevent* event) {
  return cudaEventCreateWithFlags(event, 0);
}

SIM_EXPORT int cudaEventDestroy(CUevent event) {
  return ask<"cuEventDestroy">(event);
}

SIM_EXPORT int cudaEventRecord(CUevent event, CUstream stream) {
  return forward<"cuEventRecord">(event, stream);
}

SIM_EXPORT int cudaEventRecordWithFlags(CUevent event, CUstream stream, unsigned /*flags*/) {
  return cudaEventRecord(event, stream);
}

SIM_EXPORT int cudaEventQuery(CUevent event) {
  return ask<"cuEventQuery">(event);
}

SIM_EXPORT int cudaEventSynchronize(CUevent event) {
  return ask<"cuEventSynchronize">(event);
}

SIM_EXPORT int cudaEventElapsedTime(float* milliseconds, CUevent start, CUevent end) {
  return ask<"cuEventElapsedTime">(milliseconds, start, end);
}

SIM_EXPORT int cudaStreamBeginCapture(CUstream stream, int mode) {
  return forward<"cuStreamBeginCapture">(stream, mode);
}

SIM_EXPORT int cudaStreamEndCapture(CUstream stream, CUgraph* graph) {
  return forward<"cuStreamEndCapture">(stream, graph);
}

SIM_EXPORT int cudaStreamIsCapturing(CUstream stream, int* status) {
  return forward<"cuStreamIsCapturing">(stream, status);
}

SIM_EXPORT int cudaStreamGetCaptureInfo_v2(CUstream stream, int* status, unsigned long long* id,
                                           CUgraph* graph, const CUgraphNode** after,
                                           size_t* count) {
  return forward<"cuStreamGetCaptureInfo">(stream, status, id, graph, after, nullptr, count);
}

SIM_EXPORT int cudaThreadExchangeStreamCaptureMode(int* mode) {
  return ask<"cuThreadExchangeStreamCaptureMode">(mode);
}

SIM_EXPORT int cudaGraphGetNodes(CUgraph graph, CUgraphNode* nodes, size_t* count) {
  return ask<"cuGraphGetNodes">(graph, nodes, count);
}

SIM_EXPORT int cudaGraphInstantiateWithFlags(CUgraphExec* executable, CUgraph graph,
                                             unsigned long long flags) {
  return forward<"cuGraphInstantiateWithFlags">(executable, graph, flags);
}
SIM_ALIAS(cudaGraphInstantiate, cudaGraphInstantiateWithFlags);

SIM_EXPORT int cudaGraphLaunch(CUgraphExec executable, CUstream stream) {
  return forward<"cuGraphLaunch">(executable, stream);
}

SIM_EXPORT int cudaGraphExecDestroy(CUgraphExec executable) {
  return ask<"cuGraphExecDestroy">(executable);
}

SIM_EXPORT int cudaGraphDestroy(CUgraph graph) {
  return ask<"cuGraphDestroy">(graph);
}

SIM_EXPORT int cudaDeviceGraphMemTrim(int device) {
  return ask<"cuDeviceGraphMemTrim">(device);
}

}  // namespace sim::runtime

// Graph nodes that compute or copy, which XLA builds its programs from. They do nothing.
#include "driver/graph.hpp"

namespace sim::driver {
namespace {

CUresult add_work(CUgraphNode* node, CUgraph graph, int type) {
  return call([&] {
    require(node != nullptr);
    *node = &find_graph(graph).nodes.emplace_back(Node{type});
  });
}

CUresult update_work(CUgraphNode node, int type) {
  return call([&] { require(at(node).type == type); });
}

}  // namespace

SIM_ENTRY(12000, cuGraphAddKernelNode_v2,
          (CUgraphNode * node, CUgraph graph, const CUgraphNode*, size_t, const void*)) {
  return add_work(node, graph, CU_GRAPH_NODE_TYPE_KERNEL);
}

SIM_ENTRY(10000, cuGraphAddMemcpyNode,
          (CUgraphNode * node, CUgraph graph, const CUgraphNode*, size_t, const void*, CUcontext)) {
  return add_work(node, graph, CU_GRAPH_NODE_TYPE_MEMCPY);
}

SIM_ENTRY(10000, cuGraphAddMemsetNode,
          (CUgraphNode * node, CUgraph graph, const CUgraphNode*, size_t, const void*, CUcontext)) {
  return add_work(node, graph, CU_GRAPH_NODE_TYPE_MEMSET);
}

SIM_ENTRY(10000, cuGraphAddChildGraphNode,
          (CUgraphNode * node, CUgraph graph, const CUgraphNode*, size_t, CUgraph /*child*/)) {
  return add_work(node, graph, CU_GRAPH_NODE_TYPE_GRAPH);
}

SIM_ENTRY(10000, cuGraphAddEmptyNode,
          (CUgraphNode * node, CUgraph graph, const CUgraphNode*, size_t)) {
  return add_work(node, graph, CU_GRAPH_NODE_TYPE_EMPTY);
}

SIM_ENTRY(12000, cuGraphExecKernelNodeSetParams_v2, (CUgraphExec, CUgraphNode node, const void*)) {
  return update_work(node, CU_GRAPH_NODE_TYPE_KERNEL);
}

SIM_ENTRY(11000, cuGraphKernelNodeSetAttribute, (CUgraphNode node, int, const void*)) {
  return update_work(node, CU_GRAPH_NODE_TYPE_KERNEL);
}

SIM_ENTRY(10020, cuGraphExecMemcpyNodeSetParams,
          (CUgraphExec, CUgraphNode node, const void*, CUcontext)) {
  return update_work(node, CU_GRAPH_NODE_TYPE_MEMCPY);
}

SIM_ENTRY(10020, cuGraphExecMemsetNodeSetParams,
          (CUgraphExec, CUgraphNode node, const void*, CUcontext)) {
  return update_work(node, CU_GRAPH_NODE_TYPE_MEMSET);
}

SIM_ENTRY(11010, cuGraphExecChildGraphNodeSetParams, (CUgraphExec, CUgraphNode node, CUgraph)) {
  return update_work(node, CU_GRAPH_NODE_TYPE_GRAPH);
}

}  // namespace sim::driver

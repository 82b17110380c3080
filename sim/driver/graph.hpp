// Graphs. Nodes run in the order they were added, and only memory nodes do anything.
#pragma once

#include <list>

#include "driver/graph_memory.hpp"

struct CUgraphNode_st {
  int type;
  std::shared_ptr<sim::driver::GraphAllocation> allocation{};
  CUDA_MEM_ALLOC_NODE_PARAMS parameters{};
};

struct CUgraph_st {
  std::list<CUgraphNode_st> nodes;
  unsigned long long capture_id = 0;  // 0 unless streams are recording into it.
  bool spoilt = false;
};

namespace sim::driver {

using Graph = CUgraph_st;
using Node = CUgraphNode_st;

Graph& create_graph();
Graph& find_graph(CUgraph handle);
Node& add_allocation_node(Graph& graph, CUdevice device, uint64_t bytes);
Node& add_free_node(Graph& graph, CUdeviceptr address);

}  // namespace sim::driver

#include "driver/graph.hpp"

#include <map>

#include "driver/stream.hpp"

struct CUgraphExec_st {
  std::list<CUgraphNode_st> nodes;
  bool frees_on_launch;
};

namespace sim::driver {
namespace {

using Executable = CUgraphExec_st;

auto& g_graphs = immortal<Registry<Graph>>();
auto& g_executables = immortal<Registry<Executable>>();

Node& add_described_allocation(Graph& graph, CUDA_MEM_ALLOC_NODE_PARAMS& parameters) {
  Node& node =
      add_allocation_node(graph, device_at(parameters.poolProps.location), parameters.bytesize);
  parameters.dptr = node.allocation->address();
  return node;
}

// Reserves the most that the graph holds at once: a node can reuse what an earlier one freed.
void upload(const Executable& executable) {
  struct Need {
    int64_t now = 0;
    int64_t most = 0;
  };
  std::map<CUdevice, Need> needs;
  for (const Node& node : executable.nodes) {
    const bool allocates = node.type == CU_GRAPH_NODE_TYPE_MEM_ALLOC;
    if (node.allocation != nullptr && !(allocates && node.allocation->is_allocated())) {
      const auto bytes = static_cast<int64_t>(node.allocation->footprint_bytes());
      Need& need = needs[node.allocation->device()];
      need.now += allocates ? bytes : -bytes;
      need.most = std::max(need.most, need.now);
    }
  }
  for (const auto& [device, need] : needs) {
    reserve_graph_memory(device, need.most);
  }
}

void launch(const Executable& executable) {
  for (const Node& node : executable.nodes) {
    if (node.type == CU_GRAPH_NODE_TYPE_MEM_ALLOC && node.allocation->is_allocated()) {
      require(executable.frees_on_launch);
      node.allocation->free();
    }
  }
  upload(executable);
  for (const Node& node : executable.nodes) {
    if (node.type == CU_GRAPH_NODE_TYPE_MEM_ALLOC) {
      node.allocation->allocate();
    } else if (node.type == CU_GRAPH_NODE_TYPE_MEM_FREE) {
      node.allocation->free();
    }
  }
}

Executable* instantiate(CUgraph graph, unsigned long long flags) {
  Executable executable{g_graphs.get(graph).nodes,
                        (flags & CUDA_GRAPH_INSTANTIATE_FLAG_AUTO_FREE_ON_LAUNCH) != 0};
  if ((flags & CUDA_GRAPH_INSTANTIATE_FLAG_UPLOAD) != 0) {
    upload(executable);
  }
  return g_executables.add(std::move(executable));
}

}  // namespace

Graph& create_graph() {
  return *g_graphs.add();
}

Graph& find_graph(CUgraph handle) {
  return g_graphs.get(handle);
}

Node& add_allocation_node(Graph& graph, CUdevice device, uint64_t bytes) {
  Node node{CU_GRAPH_NODE_TYPE_MEM_ALLOC, std::make_shared<GraphAllocation>(device, bytes)};
  node.parameters.poolProps.location = {CU_MEM_LOCATION_TYPE_DEVICE, device};
  node.parameters.bytesize = bytes;
  node.parameters.dptr = node.allocation->address();
  return graph.nodes.emplace_back(std::move(node));
}

Node& add_free_node(Graph& graph, CUdeviceptr address) {
  return graph.nodes.emplace_back(Node{CU_GRAPH_NODE_TYPE_MEM_FREE, graph_allocation_at(address)});
}

SIM_ENTRY(10000, cuGraphCreate, (CUgraph * graph, unsigned flags)) {
  return call([&] {
    require(graph != nullptr && flags == 0);
    *graph = &create_graph();
  });
}

SIM_ENTRY(10000, cuGraphDestroy, (CUgraph graph)) {
  return call([&] {
    require(g_graphs.get(graph).capture_id == 0, CUDA_ERROR_ILLEGAL_STATE);
    g_graphs.remove(graph);
  });
}

SIM_ENTRY(11040, cuGraphAddMemAllocNode,
          (CUgraphNode * node, CUgraph graph, const CUgraphNode*, size_t,
           CUDA_MEM_ALLOC_NODE_PARAMS* parameters)) {
  return call([&] {
    require(node != nullptr);
    *node = &add_described_allocation(g_graphs.get(graph), at(parameters));
  });
}

SIM_ENTRY(11040, cuGraphAddMemFreeNode,
          (CUgraphNode * node, CUgraph graph, const CUgraphNode*, size_t, CUdeviceptr address)) {
  return call([&] {
    require(node != nullptr);
    *node = &add_free_node(g_graphs.get(graph), address);
  });
}

SIM_ENTRY(12020, cuGraphAddNode,
          (CUgraphNode * node, CUgraph handle, const CUgraphNode*, size_t,
           CUgraphNodeParams* parameters)) {
  return call([&] {
    require(node != nullptr);
    Graph& graph = g_graphs.get(handle);
    if (at(parameters).type == CU_GRAPH_NODE_TYPE_MEM_ALLOC) {
      *node = &add_described_allocation(graph, parameters->alloc);
    } else if (parameters->type == CU_GRAPH_NODE_TYPE_MEM_FREE) {
      *node = &add_free_node(graph, parameters->free.dptr);
    } else {
      *node = &graph.nodes.emplace_back(Node{parameters->type});
    }
  });
}

SIM_ENTRY(12030, cuGraphAddNode_v2,
          (CUgraphNode * node, CUgraph graph, const CUgraphNode* after, const void* /*edges*/,
           size_t count, CUgraphNodeParams* parameters)) {
  return cuGraphAddNode(node, graph, after, count, parameters);
}

SIM_ENTRY(10000, cuGraphGetNodes, (CUgraph handle, CUgraphNode* nodes, size_t* count)) {
  return call([&] {
    Graph& graph = g_graphs.get(handle);
    at(count) = nodes == nullptr ? graph.nodes.size() : std::min(*count, graph.nodes.size());
    auto node = graph.nodes.begin();
    for (size_t i = 0; nodes != nullptr && i < *count; ++i) {
      nodes[i] = &*node++;
    }
  });
}

SIM_ENTRY(10000, cuGraphNodeGetType, (CUgraphNode node, int* type)) {
  return call([&] { at(type) = at(node).type; });
}

SIM_ENTRY(11040, cuGraphMemAllocNodeGetParams,
          (CUgraphNode node, CUDA_MEM_ALLOC_NODE_PARAMS* parameters)) {
  return call([&] {
    require(at(node).type == CU_GRAPH_NODE_TYPE_MEM_ALLOC);
    at(parameters) = node->parameters;
  });
}

SIM_ENTRY(11040, cuGraphMemFreeNodeGetParams, (CUgraphNode node, CUdeviceptr* address)) {
  return call([&] {
    require(at(node).type == CU_GRAPH_NODE_TYPE_MEM_FREE);
    at(address) = node->allocation->address();
  });
}

SIM_ENTRY(11040, cuGraphInstantiateWithFlags,
          (CUgraphExec * executable, CUgraph graph, unsigned long long flags)) {
  return call([&] {
    require(executable != nullptr && (flags & CUDA_GRAPH_INSTANTIATE_FLAG_UPLOAD) == 0);
    *executable = instantiate(graph, flags);
  });
}

SIM_ENTRY(11000, cuGraphInstantiate_v2,
          (CUgraphExec * executable, CUgraph graph, CUgraphNode*, char* /*log*/, size_t)) {
  return cuGraphInstantiateWithFlags(executable, graph, 0);
}
SIM_SAME(10000, cuGraphInstantiate, cuGraphInstantiate_v2);

SIM_ENTRY(12000, cuGraphInstantiateWithParams,
          (CUgraphExec * executable, CUgraph graph, CUDA_GRAPH_INSTANTIATE_PARAMS* parameters)) {
  return call([&] {
    require(executable != nullptr);
    at(parameters).result_out = 1;
    *executable = instantiate(graph, parameters->flags);
    parameters->result_out = 0;
  });
}
SIM_SAME(12000, cuGraphInstantiateWithParams_ptsz, cuGraphInstantiateWithParams);

SIM_STREAM_ENTRY(11010, cuGraphUpload, (CUgraphExec executable, CUstream stream),
                 (executable, stream)) {
  return call([&] {
    find_idle_stream(stream);
    upload(g_executables.get(executable));
  });
}

SIM_STREAM_ENTRY(10000, cuGraphLaunch, (CUgraphExec executable, CUstream stream),
                 (executable, stream)) {
  return call([&] {
    find_idle_stream(stream);
    launch(g_executables.get(executable));
  });
}

SIM_ENTRY(10000, cuGraphExecDestroy, (CUgraphExec executable)) {
  return call([&] { g_executables.remove(executable); });
}

}  // namespace sim::driver

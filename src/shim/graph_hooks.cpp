// Graphs with allocation nodes. Launching one is not wrapped.
#include "shim/process_tracker.hpp"

namespace gpuseat::shim {
namespace {

template <typename Add>
Status count_node(const char* call, Graph graph, const AllocationNode* node, Add add) {
  MemoryTracker* tracker = process_tracker();
  if (tracker == nullptr || node == nullptr) {
    return add();
  }
  return tracker->add_to_graph({call, node->bytes}, graph, device_at(node->pool.location),
                               &node->address, add);
}

const AllocationNode* allocation_in(const NodeParameters* parameters) {
  if (parameters == nullptr || parameters->type != k_allocation_node) {
    return nullptr;
  }
  return &parameters->allocation;
}

Graphs* counted_graphs() {
  MemoryTracker* tracker = process_tracker();
  return tracker != nullptr && tracker->graphs.in_use() ? &tracker->graphs : nullptr;
}

template <typename Instantiate, typename... Rest>
Status instantiate(Instantiate call, GraphExec* instance, Graph graph, Rest... rest) {
  const Status status = call(instance, graph, rest...);
  if (status != k_success) {
    return status;
  }
  if (Graphs* graphs = counted_graphs()) {
    graphs->record_instance(*instance, graph);
  }
  return status;
}

void forget(const Opaque* handle) {
  if (Graphs* graphs = counted_graphs()) {
    graphs->forget(handle, process_tracker()->meter);
  }
}

}  // namespace

Status cuGraphAddMemAllocNode(Node* node, Graph graph, const Node* after, size_t count,
                              AllocationNode* parameters) {
  return count_node(__func__, graph, parameters, [&] {
    return driver::cuGraphAddMemAllocNode(node, graph, after, count, parameters);
  });
}

Status cuGraphAddNode(Node* node, Graph graph, const Node* after, size_t count,
                      NodeParameters* parameters) {
  return count_node(__func__, graph, allocation_in(parameters),
                    [&] { return driver::cuGraphAddNode(node, graph, after, count, parameters); });
}

Status cuGraphAddNode_v2(Node* node, Graph graph, const Node* after, const Opaque* edges,
                         size_t count, NodeParameters* parameters) {
  return count_node(__func__, graph, allocation_in(parameters), [&] {
    return driver::cuGraphAddNode_v2(node, graph, after, edges, count, parameters);
  });
}

Status cuGraphAddNode_v3(Node* node, Graph graph, const Node* after, const Opaque* edges,
                         size_t count, NodeParameters* parameters) {
  return count_node(__func__, graph, allocation_in(parameters), [&] {
    return driver::cuGraphAddNode_v3(node, graph, after, edges, count, parameters);
  });
}

Status cuGraphInstantiate(GraphExec* instance, Graph graph, Node* culprit, char* log, size_t size) {
  return instantiate(driver::cuGraphInstantiate, instance, graph, culprit, log, size);
}

Status cuGraphInstantiate_v2(GraphExec* instance, Graph graph, Node* culprit, char* log,
                             size_t size) {
  return instantiate(driver::cuGraphInstantiate_v2, instance, graph, culprit, log, size);
}

Status cuGraphInstantiateWithFlags(GraphExec* instance, Graph graph, Flags64 flags) {
  return instantiate(driver::cuGraphInstantiateWithFlags, instance, graph, flags);
}

Status cuGraphInstantiateWithParams(GraphExec* instance, Graph graph, Opaque* parameters) {
  return instantiate(driver::cuGraphInstantiateWithParams, instance, graph, parameters);
}

Status cuGraphInstantiateWithParams_ptsz(GraphExec* instance, Graph graph, Opaque* parameters) {
  return instantiate(driver::cuGraphInstantiateWithParams_ptsz, instance, graph, parameters);
}

Status cuGraphDestroy(Graph graph) {
  forget(graph);
  return driver::cuGraphDestroy(graph);
}

Status cuGraphExecDestroy(GraphExec instance) {
  forget(instance);
  return driver::cuGraphExecDestroy(instance);
}

}  // namespace gpuseat::shim

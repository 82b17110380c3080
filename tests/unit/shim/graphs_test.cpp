#include "fixture.hpp"

namespace gpuseat::shim::test {
namespace {

using GraphMemory = CappedJob;

Address allocate_on(Stream stream, Bytes mib) {
  Address address = 0;
  EXPECT_EQ(cuMemAllocAsync(&address, mib * k_mib, stream), k_success);
  return address;
}

TEST_F(GraphMemory, CountsFromItsNodesUntilGraphAndInstanceAreDestroyed) {
  const Graph graph = fake::new_handle();
  add_node_mib(graph, 40);
  add_node_mib(graph, 40);
  EXPECT_EQ(add_node_mib(graph, 900), k_out_of_memory);
  GraphExec instance = nullptr;
  cuGraphInstantiateWithFlags(&instance, graph, 0);
  cuGraphDestroy(graph);
  EXPECT_EQ(seat.use_mib(), 196);
  cuGraphExecDestroy(instance);
  EXPECT_EQ(seat.use_mib(), 100);
}

TEST_F(GraphMemory, ThatTheDriverKeepsCountsUntilItIsNeeded) {
  const Graph graph = fake::new_handle();
  add_node_mib(graph, 640);
  fake::launch_graph(0, 640 * k_mib);
  cuGraphDestroy(graph);
  EXPECT_EQ(seat.use_mib(), 740);
  EXPECT_NE(allocate_mib(900), 0);
  EXPECT_EQ(fake::peak(0), 1000 * k_mib);
}

TEST_F(GraphMemory, OfACaptureIsTheMostThatItUsesAtOnce) {
  const Stream stream = fake::new_handle();
  fake::capture_into(fake::new_handle());
  cuMemFreeAsync(allocate_on(stream, 640), stream);
  allocate_on(stream, 320);
  allocate_on(stream, 352);
  Graph graph = nullptr;
  cuStreamEndCapture(stream, &graph);
  EXPECT_EQ(seat.use_mib(), 772);
  cuGraphDestroy(graph);
  EXPECT_EQ(seat.use_mib(), 100);
}

TEST_F(GraphMemory, OfAFailedCaptureIsGivenBack) {
  const Stream stream = fake::new_handle();
  fake::capture_into(fake::new_handle());
  allocate_on(stream, 640);
  fake::capture_into(nullptr);
  Graph graph = nullptr;
  EXPECT_NE(cuStreamEndCapture(stream, &graph), k_success);
  EXPECT_EQ(seat.use_mib(), 100);
}

}  // namespace
}  // namespace gpuseat::shim::test

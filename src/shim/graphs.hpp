#pragma once

#include "shim/meter.hpp"
#include "shim/table.hpp"

namespace gpuseat::shim {

// The graph that the stream is being captured into, if any.
Graph capturing(Stream stream);

// Counts graphs' memory. The driver takes it at a launch, where a refusal would come too late for a
// program to recover, so a graph counts from when its nodes are added: for the most that they
// use at once, until the graph and its instance are both destroyed.
class Graphs {
public:
  bool in_use() const { return __atomic_load_n(&m_in_use, __ATOMIC_RELAXED); }

  // By how much an allocation node would raise the graph's footprint.
  Bytes growth(Graph graph, Ordinal device, Bytes bytes);

  void record_allocation(Graph graph, Ordinal device, Bytes bytes, Address address,
                         Reservation& reservation);
  void record_free(Graph graph, Address address);
  // `stream` is being captured into the graph; null once that has ended.
  void record_capture(Graph graph, Stream stream);
  // A graph whose capture has failed, and which the program will therefore never get to destroy.
  Graph find_abandoned();
  void record_instance(GraphExec instance, Graph graph);

  // Takes a graph or an instance. Comes before the driver's destroy, which frees the handle.
  void forget(const Opaque* handle, Meter& meter);

  // Catches up with what the driver keeps, after asking it to trim where `trimmed` is a device.
  void recount(Meter& meter, Ordinal trimmed = k_no_device);

private:
  struct Footprint {
    Bytes now[k_most_devices];
    Bytes most[k_most_devices];
    int handles;
    Stream captured_from;
  };

  struct Block {
    Footprint* footprint;
    Bytes bytes;
    Ordinal device;
  };

  struct DeviceCount {
    Bytes promised;  // to live graphs
    Bytes leftover;  // of destroyed graphs: cached, or allocations that were never freed
    Bytes counted;
  };

  int64_t measure(Ordinal device);

  Mutex m_mutex;
  Table<Footprint*> m_footprints;
  Table<Block> m_blocks;
  DeviceCount m_devices[k_most_devices]{};
  bool m_in_use = false;
};

}  // namespace gpuseat::shim

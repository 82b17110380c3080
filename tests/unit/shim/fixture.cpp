#include "fixture.hpp"

#include <sys/mman.h>
#include <unistd.h>

#include <deque>

namespace gpuseat::shim {
namespace {

// Never destroyed, as in the shim. It stays reachable, so the leak check finds only real leaks.
auto& g_trackers = *new std::deque<MemoryTracker>;

}  // namespace

// These stand in for process_tracker.cpp and seat_locks.cpp, which allow one job per process.
MemoryTracker* process_tracker() {
  return t_inside_driver ? nullptr : &g_trackers.back();
}

// A SeatFile's id is its descriptor.
int open_seat(uint64_t id, int access) {
  return open(("/proc/self/fd/" + std::to_string(id)).c_str(), access);
}

namespace test {

SeatFile::SeatFile(const SeatOptions& options) : m_file(memfd_create("seat", 0)) {
  const auto entries = static_cast<uint32_t>(options.caps_mib.size());
  layout::Header header{.magic = layout::k_magic,
                        .header_size = sizeof(layout::Header),
                        .entry_size = sizeof(layout::Entry),
                        .entry_count = entries,
                        .id = static_cast<uint64_t>(m_file),
                        .flags = options.flags,
                        .count = entries,
                        .context_bytes = fake::k_context_bytes,
                        .slot_count = options.slots};
  header.usage_offset = layout::record_size(header);
  const size_t size = layout::file_size(header);
  EXPECT_EQ(ftruncate(m_file, static_cast<off_t>(size)), 0);
  m_header = static_cast<layout::Header*>(
      mmap(nullptr, size, PROT_READ | PROT_WRITE, MAP_SHARED, m_file, 0));
  *m_header = header;
  for (uint32_t i = 0; i < entries; ++i) {
    auto& entry = const_cast<layout::Entry&>(layout::entry_of(*m_header, i));
    fake::uuid(options.cards[i]).copy(entry.uuid, sizeof entry.uuid - 1);
    entry.bytes = options.caps_mib[i] * k_mib;
    entry.index = options.cards[i];
  }
}

SeatFile::~SeatFile() {
  munmap(m_header, layout::file_size(*m_header));
  close(m_file);
}

uint64_t SeatFile::word(size_t position) const {
  const char* usage = reinterpret_cast<const char*>(m_header) + m_header->usage_offset;
  return reinterpret_cast<const uint64_t*>(usage)[position];
}

Bytes SeatFile::use(size_t entry) const {
  Bytes total = 0;
  for (size_t slot = 0; slot < m_header->slot_count; ++slot) {
    total += word(UsageWords{m_header->entry_count}.use(slot, entry));
  }
  return total;
}

void become_process_in(std::initializer_list<const SeatFile*> seats) {
  std::vector<const layout::Header*> headers;
  for (const SeatFile* seat : seats) {
    headers.push_back(&seat->header());
  }
  g_trackers.emplace_back(headers);
}

Status start_context(Ordinal device) {
  Context context = nullptr;
  fake::select(device);
  return cuDevicePrimaryCtxRetain(&context, device);
}

void start_job(std::initializer_list<const SeatFile*> seats) {
  fake::reset();
  become_process_in(seats);
  EXPECT_EQ(start_context(), k_success);
}

Address allocate_mib(Bytes mib) {
  Address address = 0;
  return cuMemAlloc_v2(&address, mib * k_mib) == k_success ? address : 0;
}

Address allocate_pooled_mib(Bytes mib, Pool pool) {
  Address address = 0;
  if (pool == nullptr) {
    return cuMemAllocAsync(&address, mib * k_mib, nullptr) == k_success ? address : 0;
  }
  return cuMemAllocFromPoolAsync(&address, mib * k_mib, pool, nullptr) == k_success ? address : 0;
}

PhysicalHandle create_physical_mib(Bytes mib, Ordinal device) {
  const PhysicalProperties properties{.location = {k_location_device, device}};
  PhysicalHandle handle = 0;
  return cuMemCreate(&handle, mib * k_mib, &properties, 0) == k_success ? handle : 0;
}

Status add_node_mib(Graph graph, Bytes mib, Ordinal device) {
  AllocationNode parameters{.pool = {.location = {k_location_device, device}},
                            .bytes = mib * k_mib};
  Node node = nullptr;
  return cuGraphAddMemAllocNode(&node, graph, nullptr, 0, &parameters);
}

Pool new_pool(Ordinal device) {
  const PoolProperties properties{.location = {k_location_device, device}};
  Pool pool = nullptr;
  EXPECT_EQ(cuMemPoolCreate(&pool, &properties), k_success);
  return pool;
}

}  // namespace test
}  // namespace gpuseat::shim

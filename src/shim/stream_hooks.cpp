// Stream-ordered allocation, and the synchronisations at which pools give memory back.
#include "shim/books.hpp"

namespace gpuseat::shim {
namespace {

// What a _ptsz function means by the null stream.
Stream per_thread(Stream stream) {
  return stream != nullptr ? stream : reinterpret_cast<Stream>(k_per_thread_stream);
}

Pool current_pool(Books& open, Stream stream) {
  const CurrentContext current = open.contexts.current(open.meter);
  Ordinal device = current.device;
  if (Context own = nullptr; key_of(stream) > k_per_thread_stream &&
                             driver::cuStreamGetCtx(stream, &own) == k_success &&
                             own != current.handle) {
    const Ordinal streams = open.contexts.device_of(own);
    device = streams != k_no_device ? streams : device;
  }
  Pool pool = nullptr;
  driver::cuDeviceGetMemPool(&pool, device);
  return pool;
}

// Whether the pool will grow cannot be known beforehand, so the most that it could is reserved.
Reservation reserve_growth(Books& open, Ordinal device, Bytes bytes, Stream stream) {
  const Bytes most = round_up(bytes, k_chunk_bytes);
  open.meter.record_activity(device);
  if (open.meter.try_add(device, most)) {
    return {&open.meter, device, most};
  }
  {
    // Memory that the stream has yet to free cannot be trimmed.
    const CaptureExemption exemption;
    driver::cuStreamSynchronize(stream);
  }
  return open.reserve(device, most);
}

// A null `handle` is the current pool of the stream's device.
template <typename Allocate>
Status count_pooled(const Address* address, Bytes bytes, Pool handle, Stream stream,
                    Allocate allocate) {
  Books* open = books();
  if (open == nullptr || bytes == 0) {
    return allocate();
  }
  PoolState* pool = open->pools.find(handle != nullptr ? handle : current_pool(*open, stream));
  if (pool == nullptr) {
    return allocate();
  }
  if (const Graph graph = capturing(stream)) {
    const Status status = open->add_to_graph(graph, pool->device, bytes, address, allocate);
    open->graphs.record_capture(graph, stream);
    return status;
  }
  Reservation reservation = reserve_growth(*open, pool->device, bytes, stream);
  const Status status = reservation.spend(allocate);
  if (status == k_success) {
    open->pools.record_allocation(*pool, reservation);
    open->memory.add(*address, {0, nullptr, pool, pool->device}, false);
  }
  return status;
}

template <typename Free>
Status count_free(Address address, Stream stream, Free free) {
  Books* open = books();
  if (open == nullptr) {
    return free();
  }
  if (const Graph graph = open->graphs.in_use() ? capturing(stream) : nullptr) {
    const Status status = free();
    if (status == k_success) {
      open->graphs.record_free(graph, address);
    }
    return status;
  }
  return open->release(open->memory, address, free);
}

Status after_capture(Status status, const Graph* graph) {
  Books* open = books();
  if (open == nullptr || !open->graphs.in_use()) {
    return status;
  }
  if (status == k_success && graph != nullptr) {
    open->graphs.record_capture(*graph, nullptr);
  }
  while (const Graph abandoned = status != k_success ? open->graphs.find_abandoned() : nullptr) {
    open->graphs.forget(abandoned, open->meter);
  }
  return status;
}

Status then_recount(Status status) {
  if (Books* open = status == k_success ? books() : nullptr) {
    open->meter.record_activity(open->contexts.current(open->meter).device);
    open->recount();
  }
  return status;
}

}  // namespace

Status cuMemAllocAsync(Address* address, size_t bytes, Stream stream) {
  return count_pooled(address, bytes, nullptr, stream,
                      [&] { return driver::cuMemAllocAsync(address, bytes, stream); });
}

Status cuMemAllocAsync_ptsz(Address* address, size_t bytes, Stream stream) {
  return count_pooled(address, bytes, nullptr, per_thread(stream),
                      [&] { return driver::cuMemAllocAsync_ptsz(address, bytes, stream); });
}

Status cuMemAllocFromPoolAsync(Address* address, size_t bytes, Pool pool, Stream stream) {
  return count_pooled(address, bytes, pool, stream, [&] {
    return driver::cuMemAllocFromPoolAsync(address, bytes, pool, stream);
  });
}

Status cuMemAllocFromPoolAsync_ptsz(Address* address, size_t bytes, Pool pool, Stream stream) {
  return count_pooled(address, bytes, pool, per_thread(stream), [&] {
    return driver::cuMemAllocFromPoolAsync_ptsz(address, bytes, pool, stream);
  });
}

Status cuMemFreeAsync(Address address, Stream stream) {
  return count_free(address, stream, [&] { return driver::cuMemFreeAsync(address, stream); });
}

Status cuMemFreeAsync_ptsz(Address address, Stream stream) {
  return count_free(address, per_thread(stream),
                    [&] { return driver::cuMemFreeAsync_ptsz(address, stream); });
}

Status cuMemPoolCreate(Pool* pool, const PoolProperties* properties) {
  const Status status = driver::cuMemPoolCreate(pool, properties);
  if (Books* open = status == k_success ? books() : nullptr) {
    open->pools.add(*pool, device_at(properties->location));
  }
  return status;
}

Status cuMemPoolDestroy(Pool pool) {
  Books* open = books();
  return open != nullptr ? open->pools.destroy(pool, open->meter) : driver::cuMemPoolDestroy(pool);
}

Status cuMemPoolTrimTo(Pool pool, size_t kept) {
  return then_recount(driver::cuMemPoolTrimTo(pool, kept));
}

Status cuDeviceGraphMemTrim(Ordinal device) {
  return then_recount(driver::cuDeviceGraphMemTrim(device));
}

Status cuStreamEndCapture(Stream stream, Graph* graph) {
  return after_capture(driver::cuStreamEndCapture(stream, graph), graph);
}

Status cuStreamEndCapture_ptsz(Stream stream, Graph* graph) {
  return after_capture(driver::cuStreamEndCapture_ptsz(stream, graph), graph);
}

Status cuStreamSynchronize(Stream stream) {
  return then_recount(driver::cuStreamSynchronize(stream));
}

Status cuStreamSynchronize_ptsz(Stream stream) {
  return then_recount(driver::cuStreamSynchronize_ptsz(stream));
}

Status cuEventSynchronize(Event event) {
  return then_recount(driver::cuEventSynchronize(event));
}

Status cuCtxSynchronize() {
  return then_recount(driver::cuCtxSynchronize());
}

Status cuCtxSynchronize_v2(Context context) {
  return then_recount(driver::cuCtxSynchronize_v2(context));
}

}  // namespace gpuseat::shim

// Stream-ordered allocation, and the synchronisations at which pools give memory back.
#include "shim/process_tracker.hpp"

namespace gpuseat::shim {
namespace {

// What a _ptsz function means by the null stream.
Stream per_thread(Stream stream) {
  return stream != nullptr ? stream : reinterpret_cast<Stream>(k_per_thread_stream);
}

Pool current_pool(MemoryTracker& tracker, Stream stream) {
  const CurrentContext current = tracker.current_context();
  Ordinal device = current.device;
  if (Context own = nullptr; key_of(stream) > k_per_thread_stream &&
                             driver::cuStreamGetCtx(stream, &own) == k_success &&
                             own != current.handle) {
    if (const Ordinal of_stream = tracker.contexts.device_of(own); of_stream != k_no_device) {
      device = of_stream;
    }
  }
  Pool pool = nullptr;
  driver::cuDeviceGetMemPool(&pool, device);
  return pool;
}

// Memory that the stream has yet to free cannot be trimmed.
void finish_pending_frees(Stream stream) {
  const CaptureExemption exemption;
  driver::cuStreamSynchronize(stream);
}

template <typename Allocate>
Status call_on_pool(Reservation&& reservation, PoolCount& pool, Bytes taken, Allocate allocate) {
  const Status status = reservation.call(allocate);
  if (status == k_success) {
    pool.record_grant(taken, reservation);
  }
  return status;
}

// Near the cap, allocates from what the pool has already reserved, which is enough for a repeated
// training step. Returns nothing if that is too little, or if the pool grew past the cap anyway,
// as it does when its spare memory is still in use on another stream.
template <typename Allocate>
std::optional<Status> allocate_in_spare_room(MemoryTracker& tracker, const Request& request,
                                             PoolCount& pool, Bytes taken, const Address* address,
                                             Stream stream, Allocate allocate) {
  const PoolCount::Reuse reuse(pool);
  // Two chunks more, since the same bytes may not pack as they did before.
  const Bytes expected = round_up(reuse.shortfall(), k_chunk_bytes) + 2 * k_chunk_bytes;
  if (!tracker.try_add(pool.device(), expected)) {
    return std::nullopt;
  }
  Reservation reservation(&tracker.meter, request, pool.device(), expected);
  const Status status = reservation.call(allocate);
  if (status != k_success) {
    return status;
  }
  const int64_t growth = reuse.measure_growth();
  const int64_t unexpected = growth - static_cast<int64_t>(expected);
  const bool fits =
      unexpected <= 0 || tracker.meter.room(pool.device()) >= static_cast<Bytes>(unexpected);
  reservation.settle(growth);
  if (fits) {
    reuse.record_grant(taken);
    return status;
  }
  driver::cuMemFreeAsync(*address, stream);
  return std::nullopt;
}

// Whether the pool will grow cannot be known beforehand, so the most that it could is reserved
// where the cap allows. Waiting for the stream and trimming the pools is the last resort.
template <typename Allocate>
Status allocate_from(MemoryTracker& tracker, const Request& request, PoolCount& pool,
                     const Address* address, Bytes taken, Stream stream, Allocate allocate) {
  const Bytes most = round_up(taken, k_chunk_bytes);
  tracker.record_activity(pool.device());
  if (tracker.try_add(pool.device(), most)) {
    return call_on_pool({&tracker.meter, request, pool.device(), most}, pool, taken, allocate);
  }
  if (const auto status =
          allocate_in_spare_room(tracker, request, pool, taken, address, stream, allocate)) {
    return *status;
  }
  finish_pending_frees(stream);
  return call_on_pool(tracker.reserve(request, pool.device(), most), pool, taken, allocate);
}

// A null `handle` is the current pool of the stream's device.
template <typename Allocate>
Status count_pooled(const Request& request, const Address* address, Pool handle, Stream stream,
                    Allocate allocate) {
  MemoryTracker* tracker = process_tracker();
  if (tracker == nullptr || request.bytes == 0) {
    return allocate();
  }
  PoolCount* pool =
      tracker->pools.find(handle != nullptr ? handle : current_pool(*tracker, stream));
  if (pool == nullptr) {
    return allocate();
  }
  if (const Graph graph = capturing(stream)) {
    const Status status = tracker->add_to_graph(request, graph, pool->device(), address, allocate);
    tracker->graphs.record_capture(graph, stream);
    return status;
  }
  const Bytes taken = pool->start_allocation(request.bytes);
  const Status status = allocate_from(*tracker, request, *pool, address, taken, stream, allocate);
  if (status == k_success) {
    tracker->memory.add(*address, {taken, nullptr, pool, pool->device()});
  } else {
    pool->end_allocation(taken, tracker->meter);
  }
  return status;
}

template <typename Free>
Status count_free(Address address, Stream stream, Free free) {
  MemoryTracker* tracker = process_tracker();
  if (tracker == nullptr) {
    return free();
  }
  if (const Graph graph = tracker->graphs.in_use() ? capturing(stream) : nullptr) {
    const Status status = free();
    if (status == k_success) {
      tracker->graphs.record_free(graph, address);
    }
    return status;
  }
  return tracker->release(tracker->memory, address, free);
}

Status after_capture(Status status, const Graph* graph) {
  MemoryTracker* tracker = process_tracker();
  if (tracker == nullptr || !tracker->graphs.in_use()) {
    return status;
  }
  if (status == k_success && graph != nullptr) {
    tracker->graphs.record_capture(*graph, nullptr);
  }
  if (status != k_success) {
    while (const Graph abandoned = tracker->graphs.find_abandoned()) {
      tracker->graphs.forget(abandoned, tracker->meter);
    }
  }
  return status;
}

Status then_recount(Status status) {
  if (MemoryTracker* tracker = tracker_after(status)) {
    tracker->recount();
    tracker->record_activity(tracker->current_context().device);
  }
  return status;
}

}  // namespace

Status cuMemAllocAsync(Address* address, size_t bytes, Stream stream) {
  return count_pooled({__func__, bytes}, address, nullptr, stream,
                      [&] { return driver::cuMemAllocAsync(address, bytes, stream); });
}

Status cuMemAllocAsync_ptsz(Address* address, size_t bytes, Stream stream) {
  return count_pooled({__func__, bytes}, address, nullptr, per_thread(stream),
                      [&] { return driver::cuMemAllocAsync_ptsz(address, bytes, stream); });
}

Status cuMemAllocFromPoolAsync(Address* address, size_t bytes, Pool pool, Stream stream) {
  return count_pooled({__func__, bytes}, address, pool, stream, [&] {
    return driver::cuMemAllocFromPoolAsync(address, bytes, pool, stream);
  });
}

Status cuMemAllocFromPoolAsync_ptsz(Address* address, size_t bytes, Pool pool, Stream stream) {
  return count_pooled({__func__, bytes}, address, pool, per_thread(stream), [&] {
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
  if (MemoryTracker* tracker = tracker_after(status)) {
    tracker->pools.add(*pool, device_at(properties->location));
  }
  return status;
}

Status cuMemPoolDestroy(Pool pool) {
  MemoryTracker* tracker = process_tracker();
  if (tracker == nullptr) {
    return driver::cuMemPoolDestroy(pool);
  }
  return tracker->pools.destroy(pool, tracker->meter);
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

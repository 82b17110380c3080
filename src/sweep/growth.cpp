#include "sweep/growth.hpp"

#include <algorithm>

namespace gpuseat::sweep {

Request whole_card_request(Request request, const MemoryGrant& memory) {
  request.memory.reset();
  request.min_memory = std::max(request.min_memory, memory.card);
  return request;
}

std::vector<Request> larger_requests(const Request& request, const MemoryGrant& outgrown) {
  if (outgrown.slice == 0) {
    // --min-memory goes by sizes that are rounded up to whole GiB.
    const Bytes sold_as = (outgrown.card + k_gib - 1) / k_gib * k_gib;
    return {whole_card_request(request, {.card = sold_as + k_gib})};
  }
  std::vector<Request> requests;
  // The user may have raised --memory since.
  const Bytes slice =
      std::max(2 * outgrown.slice, request.memory.value_or(Size{}).of(outgrown.card));
  // A slice of nearly all of a card would wait for ever beside a desktop; a whole seat does not.
  if (request.memory && slice <= outgrown.card / 4 * 3) {
    requests.push_back(request);
    requests.back().memory = Size{.bytes = slice};
  }
  requests.push_back(whole_card_request(request, outgrown));
  return requests;
}

}  // namespace gpuseat::sweep

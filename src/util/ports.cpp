#include "util/ports.hpp"

#include <netinet/in.h>
#include <sys/socket.h>
#include <unistd.h>

#include "util/processes.hpp"
#include "util/system.hpp"

namespace gpuseat {
namespace {

bool can_be_bound(unsigned port) {
  const File probe(socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC, 0));
  const sockaddr_in address{.sin_family = AF_INET, .sin_port = htons(port)};
  return bind(probe.get(), reinterpret_cast<const sockaddr*>(&address), sizeof address) == 0;
}

}  // namespace

// The job binds it only seconds later. So it lies below the range that the kernel hands out, and
// follows from the pid, in which jobs that start together differ.
unsigned find_free_port() {
  constexpr unsigned k_first = 20000;
  constexpr unsigned k_range = 9000;
  constexpr unsigned k_stride = 3433;
  constexpr unsigned k_attempts = 64;
  for (uint64_t attempt = 0; attempt < k_attempts; ++attempt) {
    const unsigned port = k_first + (getpid() + (pid_namespace() + attempt) * k_stride) % k_range;
    if (can_be_bound(port)) {
      return port;
    }
  }
  return 0;
}

}  // namespace gpuseat

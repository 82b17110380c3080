#include "ranks/rendezvous.hpp"

#include <netinet/in.h>
#include <sys/socket.h>
#include <unistd.h>

#include "core/text.hpp"
#include "probe/host.hpp"

namespace gpuseat {
namespace {

// Tells gpuseat's choice from the user's.
constexpr char k_own_choice[] = "GPUSEAT_MASTER_PORT";
constexpr const char* k_port_variables[] = {"MASTER_PORT", "PET_MASTER_PORT"};

bool is_users_choice(const char* name) {
  return !environment_text(name).empty() &&
         environment_text(name) != environment_text(k_own_choice);
}

bool tells_of_other_hosts() {
  const auto exceeds = [](const char* name, std::string_view one_host) {
    return !environment_text(name).empty() && environment_text(name) != one_host;
  };
  const std::string_view master = environment_text("MASTER_ADDR");
  return (!master.empty() && master != "localhost" && !master.starts_with("127.")) ||
         exceeds("SLURM_JOB_NUM_NODES", "1") || exceeds("NNODES", "1") ||
         exceeds("PET_NNODES", "1") || exceeds("NODE_RANK", "0");
}

bool can_be_bound(unsigned port) {
  const File probe(socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC, 0));
  const sockaddr_in address{.sin_family = AF_INET, .sin_port = htons(port)};
  return bind(probe.get(), reinterpret_cast<const sockaddr*>(&address), sizeof address) == 0;
}

}  // namespace

bool may_choose_port(bool is_known_to_be_on_one_host) {
  return std::ranges::none_of(k_port_variables, is_users_choice) &&
         (is_known_to_be_on_one_host || !tells_of_other_hosts());
}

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

void offer_port(Environment& environment, unsigned port) {
  for (const char* name : k_port_variables) {
    environment.set(name, std::to_string(port));
  }
  environment.set(k_own_choice, std::to_string(port));
}

}  // namespace gpuseat

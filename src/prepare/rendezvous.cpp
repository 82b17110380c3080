#include "prepare/rendezvous.hpp"

#include "util/ports.hpp"
#include "util/text.hpp"

namespace gpuseat {
namespace {

// Tells gpuseat's choice from the user's.
constexpr char k_own_choice[] = "GPUSEAT_MASTER_PORT";
constexpr const char* k_port_variables[] = {"MASTER_PORT", "PET_MASTER_PORT"};

bool is_users_choice(const EnvironmentBlock& inherited, const char* name) {
  return !inherited.text(name).empty() && inherited.text(name) != inherited.text(k_own_choice);
}

bool tells_of_other_hosts(const EnvironmentBlock& inherited) {
  const auto exceeds = [&](const char* name, std::string_view one_host) {
    return !inherited.text(name).empty() && inherited.text(name) != one_host;
  };
  const std::string_view master = inherited.text("MASTER_ADDR");
  return (!master.empty() && master != "localhost" && !master.starts_with("127.")) ||
         exceeds("SLURM_JOB_NUM_NODES", "1") || exceeds("NNODES", "1") ||
         exceeds("PET_NNODES", "1") || exceeds("NODE_RANK", "0");
}

}  // namespace

bool may_choose_port(const EnvironmentBlock& inherited, bool is_known_to_be_on_one_host) {
  return std::ranges::none_of(k_port_variables,
                              [&](const char* name) { return is_users_choice(inherited, name); }) &&
         (is_known_to_be_on_one_host || !tells_of_other_hosts(inherited));
}

void offer_port(Environment& environment, unsigned port) {
  for (const char* name : k_port_variables) {
    environment.set(name, std::to_string(port));
  }
  environment.set(k_own_choice, std::to_string(port));
}

void offer_port_anew(Environment& environment) {
  const bool was_offered_one = std::ranges::any_of(
      environment.variables(), [](const auto& variable) { return variable.first == k_own_choice; });
  if (const unsigned port = was_offered_one ? find_free_port() : 0) {
    offer_port(environment, port);
  }
}

}  // namespace gpuseat

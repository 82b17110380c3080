#pragma once

#include "prepare/environment.hpp"

// The port on which the ranks of a PyTorch job meet. Left alone, every job takes 29500.
namespace gpuseat {

// False if the user has chosen a port, or if the environment tells of other hosts, which would
// have to agree on it.
bool may_choose_port(const EnvironmentBlock& inherited, bool is_known_to_be_on_one_host);

void offer_port(Environment& environment, unsigned port);

// For an environment that another process prepared. A port follows from the pid that chose it, so
// all of that process's jobs would have the same.
void offer_port_anew(Environment& environment);

}  // namespace gpuseat

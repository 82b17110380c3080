#pragma once

#include "prepare/environment.hpp"

// The port on which the ranks of a PyTorch job meet. Left alone, every job takes 29500.
namespace gpuseat {

// False if the user has chosen a port, or if the environment tells of other hosts, which would
// have to agree on it.
bool may_choose_port(bool is_known_to_be_on_one_host);

// 0 if there is none.
unsigned find_free_port();

void offer_port(Environment& environment, unsigned port);

}  // namespace gpuseat

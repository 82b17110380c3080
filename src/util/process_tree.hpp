#pragma once

#include "util/units.hpp"

// Ending everything that this process has started, also what left its process group or session.
namespace gpuseat {

// From now on a descendant whose parent dies becomes this process's child, and not init's.
void adopt_orphans();

// Sends every descendant SIGTERM, then after `grace` SIGKILL, and reaps all children: wait first
// for any whose status matters. False if one is stuck in the kernel or belongs to another user.
bool end_descendants(Duration grace);

}  // namespace gpuseat

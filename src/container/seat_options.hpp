#pragma once

#include "container/command.hpp"

namespace gpuseat::container {

// What a container is to get of the seat that this process runs in.
struct Grant {
  std::vector<std::string> uuids;  // none on the CPU
  std::vector<unsigned> indices;   // the host's, for each of them
  bool host_has_indices = false;   // whether the host's job was given those
  std::string seat;                // its id; empty on the CPU
  std::string ledger;              // directories of the host
  std::string support;
};

// Throws unless this process was started by gpuseat.
Grant current_grant();

// The command with the engine's options for `grant`, and without those that would undo them.
Command with_grant(Command command, const Grant& grant);

}  // namespace gpuseat::container

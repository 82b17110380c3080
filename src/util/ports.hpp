#pragma once

namespace gpuseat {

// A TCP port for a job that this process is about to start; 0 if there is none.
unsigned find_free_port();

}  // namespace gpuseat

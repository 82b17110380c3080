// Finding the shared state, and facts about the machine that NVML and CUDA must agree on.
#pragma once

#include "state/layout.hpp"

namespace sim {

// A path, or "PID:FD:NAME" for an anonymous file that process PID holds open.
constexpr const char* k_state_variable = "GPUSIM_STATE";

// Maps the state at `location`, once per process. Null if it is absent or not a state file.
State* attach(const char* location);
// The same, for the location in the environment.
State* attach();
// The state, after a successful attach().
State& state();
// A new open file description of the attached state, or -1.
int reopen_state();

// Appends a line to the file that `variable` names, if it is set.
void log_line(const char* variable, const char* text);

void sleep_ms(uint32_t milliseconds);
int driver_major();
// The newest CUDA that the driver supports, as 1000 * major + 10 * minor.
int cuda_version();
unsigned pci_bus(int device);
// The card with a bus id such as "0000:04:00.0", or k_none.
int card_at(const char* bus_id);
bool nvlinked(int first, int second);

}  // namespace sim

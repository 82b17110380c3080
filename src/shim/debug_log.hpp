#pragma once

// The shim's part of the log that GPUSEAT_LOG=debug writes to standard error. A granted allocation
// never comes here.
namespace gpuseat::shim {

// Reads the variable once, as the process starts: later, other threads may change the environment.
void start_debug_log();

bool is_logging();

// Writes one line if the log is on. Leaves errno as it was.
__attribute__((cold, format(printf, 1, 2))) void debug(const char* format, ...);

}  // namespace gpuseat::shim

#pragma once

namespace gpuseat::shim {

// Finds the functions behind the wrappers. The loader must not be entered after vfork, so this
// cannot wait until their first use.
void resolve_exec_functions();

}  // namespace gpuseat::shim

#pragma once

// What differs in a container that gpuseat-container has started.
namespace gpuseat::shim {

// If so, its cards may have other numbers than those in the seat's file.
bool is_in_container();

// layout::k_container_cards_variable as the process was started with it; null if it was not.
const char* container_cards();

// Puts the start-up hook before the image's own PYTHONPATH, which an engine could only replace.
void add_python_hook();

}  // namespace gpuseat::shim
